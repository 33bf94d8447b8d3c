"""The manual's tables of flags, parameters and profiles, read from the code."""

import argparse
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from probebook.cli.main import command_parser
from probebook.cli.notebooks import Notebook
from probebook.markup import plain
from probebook.paths import PROJECT
from probebook.settings import PROFILES

# The comments in the notebooks explain the other parameters.
_MEANINGS = {
    "tasks": "only these, such as Tense,BShift",
    "train_size": "sentences wanted for training, at least 100",
    "validation_size": "the same for validation, at least 20",
    "test_size": "the same for testing, at least 20",
    "target_cap": "False lifts the cap on how often one word may decide tense or number",
    "seeds": "how many times each probe is trained",
    "epochs": "the most that a probe trains",
    "tsne_points": "the most token vectors in a sample or a panel",
    "gridloc_seeds": "how many times GridLoc is trained; 0 leaves it out of a report",
    "gridloc_epochs": "how long it trains",
    "gridloc_learning_rate": "and at what rate",
    "example_sentence": "the sentence that is drawn, with spaces around its punctuation",
    "second_sentence": "another to draw",
    "third_sentence": "and another",
    "swapped_words": "two neighbours in the example sentence, to exchange",
    "mix_learning_rate": "for the logits of the scalar mix",
    "span_train_size": "the most training sentences for each of Tenney's tasks",
    "span_seeds": "their seeds",
    "span_epochs": "and their epochs",
    "most_tasks": "how many tasks the chapter takes at most",
    "other_models": "names or folders with commas between them, or none",
    "label_column": "as the flag",
    "split_column": "as the flag",
    "sheet": "as the flag",
}


def table(name: str) -> str:
    """Markdown for `flags`, `parameters` or `profiles`."""
    head, *rows = {"flags": _flags, "parameters": _parameters, "profiles": _profiles}[name]()
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def _flags() -> Iterable[Sequence[str]]:
    (commands,) = (
        action
        for action in command_parser()._actions
        if isinstance(action, argparse._SubParsersAction)
    )
    takers: dict[tuple[str, str], list[str]] = {}
    for name, command in commands.choices.items():
        for action in (a for a in command._actions if a.option_strings and a.dest != "help"):
            takers.setdefault((action.option_strings[0], str(action.help)), []).append(name)
    yield "Flag", "Commands", "Meaning"
    for (flag, meaning), names in takers.items():
        yield f"`{flag}`", ", ".join(names), plain(meaning)


def _parameters() -> Iterable[Sequence[str]]:
    """A parameter is explained above, or else by its comment in a notebook."""
    notebooks = [Notebook(path) for path in sorted(PROJECT.glob("notebooks/[0-9]*.ipynb"))]
    cells = (text for n in notebooks for _, text, tags in n.cells if "parameters" in tags)
    comments = re.findall(r"^(\w+) = .*?  # (.*)", "\n".join(cells), re.MULTILINE)
    meanings = dict(reversed(comments)) | _MEANINGS
    yield "Parameter", "Chapters", "Meaning"
    for name in dict.fromkeys(name for notebook in notebooks for name in notebook.defaults):
        numbers = [str(int(n.path.stem.split("_")[0])) for n in notebooks if name in n.defaults]
        chapters = "all" if len(numbers) == len(notebooks) else ", ".join(numbers)
        yield f"`{name}`", chapters, plain(meanings.get(name, ""))


def _profiles() -> Iterable[Sequence[str]]:
    settings = [asdict(profile) for profile in PROFILES.values()]
    yield "Parameter", *PROFILES
    for name in settings[0]:
        if len({str(each[name]) for each in settings}) > 1:
            yield f"`{name}`", *(plain(each[name]).replace("None", "–") for each in settings)
