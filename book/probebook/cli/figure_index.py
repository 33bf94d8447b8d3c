"""Each figure and table of the two papers, with a link to ours and to its verdicts."""

import csv
from collections.abc import Collection, Mapping

from probebook.claims.boxes import anchor, badge
from probebook.cli.verdict_pages import PAPERS, Run
from probebook.paths import PROJECT

FILE = PROJECT / "book" / "paper_figures.csv"


def entries(run: Run, shown: Mapping[str, Collection[str]]) -> str:
    """Markdown with a heading for each, so that a search finds it.

    Args:
        shown: The anchors on each chapter's page.
    """
    with FILE.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    parts = []
    for paper, title in PAPERS.items():
        parts.append(f"## {title}")
        for row in (row for row in rows if row["paper"] == paper):
            sentences = [row["shows"], _ours(row, run, shown), row["note"], _verdicts(row, run)]
            parts += [f"### {row['name']}", " ".join(filter(None, sentences))]
    return "\n\n".join(parts)


def _ours(row: Mapping[str, str], run: Run, shown: Mapping[str, Collection[str]]) -> str:
    place = f"result-{row['result']}"
    if place not in shown.get(row["chapter"], ()):
        return "This run did not draw ours."
    file = run.record["chapters"][row["chapter"]]["file"]
    return f'<a href="notebooks/{file}.html#{place}">See ours, in chapter {int(file[:2])}</a>.'


def _verdicts(row: Mapping[str, str], run: Run) -> str:
    return " ".join(
        f'<a href="verdicts.html#{anchor(claim)}">{claim}</a> {badge(run.claims["verdict"][claim])}'
        for claim in row["claims"].split()
    )
