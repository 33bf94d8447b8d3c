"""What every computed page says about the run that it comes from."""

from probebook import markup


def run_notice(model: str, data: str, kind: str, profile: str) -> str:
    """Markdown that names the model, data and profile, and says what they can show."""
    if kind == "table":
        return table_notice(model, data, profile, example=False)
    if kind == "builtin":
        limits = (
            "The built-in corpus is written by a small grammar, so this page demonstrates the "
            "method and is no evidence about the papers."
        )
    elif kind == "senteval":
        limits = "The tasks are read from files in SentEval's format, and taken to be its own."
    else:
        limits = "The tasks are rebuilt from this corpus; the papers used SentEval's own files."
    if kind != "builtin" and profile in ("smoke", "quick"):
        limits += " This profile is a small trial: expect noise."
    return _notice(model, data, profile, limits)


def table_notice(model: str, file: str, profile: str, *, example: bool) -> str:
    limits = "The table is used whole; the profile sets only the seeds and epochs."
    if example:
        limits = (
            "This is a worked example, on a small table that a language model wrote and labelled "
            "for the book. It is no evidence about the papers."
        )
    if profile == "smoke":
        limits += " This profile barely trains: it only checks that everything runs."
    return _notice(model, file, profile, limits)


def _notice(model: str, data: str, profile: str, limits: str) -> str:
    facts = f"Model {markup.code(model)}, data {markup.code(data)}, profile {markup.code(profile)}."
    return markup.callout("This run.", f"{facts} {limits}")
