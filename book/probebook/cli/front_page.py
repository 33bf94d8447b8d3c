"""What the book's own pages take from the chapters: the findings, and each computed answer."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from probebook import markup
from probebook.cli.notebooks import REPORT
from probebook.notices import run_notice

_EDITION = (
    "This is the *reference edition*: its pages are drawn from the results of a saved run. A "
    "*task* is one question for a probe, and `public` takes "
    "[the best open data](tasks.md#public-data) for each. The "
    "[profile](manual/running.md#profiles) sets how large a run is."
)
_POINT = re.compile(r"^- .*\n(?:  .*\n)*", re.MULTILINE)
_CITATION = re.compile(r"\[([^\]]*)\]\(finding:([\w-]+)\)")


def notice(record: dict[str, Any]) -> str:
    model, data = record["model"], record["data"]
    text = run_notice(model["name"], data["name"], data["kind"], record["settings"]["profile"])
    if record.get("edition") and data["name"] == "public":
        text += f"\n\n{_EDITION}"
    if absent := sum("key" not in chapter for chapter in record["chapters"].values()):
        text += f"\n\nIt lacks {absent} of the {len(record['chapters'])} chapters."
    return text


def _link(notebook: str, finding: str, words: str) -> str:
    return f'<a href="notebooks/{notebook}.html#{finding}">{words}</a>'


def headlines(findings: Mapping[str, Iterable[Mapping[str, str]]]) -> str:
    """A card for each finding that has a figure. `findings` has their notes, by notebook."""
    cards = [
        f'<div class="headline"><img src="{note["figure"].removeprefix("../")}" alt="">\n\n'
        f"{note['lead']} {_link(file, note['finding'], f'Chapter {int(file[:2])}')}\n\n</div>"
        for file, notes in findings.items()
        for note in notes
        if note["figure"]
    ]
    return '<div class="headlines">\n{}\n</div>'.format("\n".join(cards))


def resting_on(findings: Mapping[str, Iterable[Mapping[str, str]]], text: str) -> str:
    """Link each `[words](finding:name)`. An item of a list falls with any finding it cites."""
    files = {note["finding"]: file for file, notes in findings.items() for note in notes}

    def link(cited: re.Match[str]) -> str:
        return _link(files[cited[2]], cited[2], cited[1])

    def point(item: re.Match[str]) -> str:
        stands = all(name in files for _, name in _CITATION.findall(item[0]))
        return _CITATION.sub(link, item[0]) if stands else ""

    return _POINT.sub(point, text)


def answers(record: dict[str, Any], finished: Collection[str], changed: Collection[str]) -> str:
    """Each chapter's question with its answer."""
    parts = []
    for name, chapter in record["chapters"].items():
        if name not in finished:
            outcome = "Not run."
        else:
            outcome = chapter.get("answer") or markup.plain(chapter.get("stopped", ""))
            if name == REPORT:  # its data is not the run's
                outcome = f"In the table {markup.code(record['table']['name'])}: {outcome}"
            if name in changed:
                outcome += " *The notebook has changed since this run.*"
        parts.append(
            f"**[{chapter['title']}](notebooks/{chapter['file']}.ipynb)**\\\n{outcome or '–'}"
        )
    return "\n\n".join(parts)
