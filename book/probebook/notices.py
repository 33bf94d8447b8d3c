"""What every computed page says about the run that it comes from."""

from collections.abc import Mapping

from probebook import markup
from probebook.corpora.tasks import PUBLIC

_REBUILT = "The tasks are rebuilt from this corpus; the papers used SentEval's own files."
_LIMITS = {
    "builtin": "The built-in corpus is written by a small grammar, so this page demonstrates the "
    "method and is no evidence about the papers.",
    "senteval": "The tasks are read from files in SentEval's format, and taken to be its own.",
    "public": "Six of the book's tasks take their sentences from SentEval, the collection that "
    "both papers used. The others are built from open data.",
    "table": "The table is used whole; the profile sets only the seeds and epochs.",
    "pairs": "The pairs are used whole; the profile sets only the seeds and epochs.",
    "templates": "The pairs come from two templates, so they show how the model treats those.",
    "own": "The chapter has a model and data of its own, and is no evidence about the papers.",
    "example": "This is a worked example, on a small table that a language model wrote and "
    "labelled for the book. It is no evidence about the papers.",
}


def run_notice(model: str, data: str, kind: str, profile: str, *, replayed: bool = False) -> str:
    """Markdown that names the model, data and profile, and says what they can show."""
    facts = f"Model {markup.code(model)}, data {markup.code(data)}, profile {markup.code(profile)}."
    limits = _LIMITS.get(kind, _REBUILT)
    if kind in ("table", "example", "pairs", "own"):
        if profile == "smoke":
            limits += " This profile barely trains: it only checks that everything runs."
    elif kind != "builtin" and profile in ("smoke", "quick"):
        limits += " This profile is a small trial: expect noise."
    if replayed:
        limits += " The results are replayed from those that a build saved."
    return markup.callout("This run.", f"{facts} {limits}")


def outdated_notice(causes: str) -> str:
    text = f"Since these results were saved, there has been a change in {causes}."
    return markup.callout(
        "Out of date.", f"{text} To compute them again, run it without `replay`.", "warning"
    )


def origins(sizes: Mapping[str, int]) -> str:
    """Plain text on where some tasks of the source `public` come from, with their sentences."""
    parts = []
    for origin in dict.fromkeys(PUBLIC[name] for name in sizes):
        counted = (f"{size:,} for {name}" for name, size in sizes.items() if PUBLIC[name] == origin)
        parts.append(f"From {origin}: {markup.listing(counted)}.")
    return " ".join(["Sentences in all splits.", *parts]) if parts else ""


def drawn_from(sizes: Mapping[str, int]) -> str:
    """The same as `origins`, short enough for a caption."""
    parts = []
    for origin in dict.fromkeys(PUBLIC[name] for name in sizes):
        counted = [size for name, size in sizes.items() if PUBLIC[name] == origin]
        counts = " to ".join(dict.fromkeys(f"{end(counted):,}" for end in (min, max)))
        parts.append(f"{origin} ({counts} sentences{' a task' if len(counted) > 1 else ''})")
    return f"Drawn from {markup.listing(parts)}." if parts else ""
