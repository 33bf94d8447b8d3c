"""From executed notebooks and a run's record to the pages that jupyter-book compiles."""

from collections.abc import Callable, Collection
from itertools import pairwise
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from probebook import markup
from probebook.claims.boxes import LATER
from probebook.cli.notebooks import REPORT
from probebook.notices import run_notice

_NOT_RUN = (
    "This chapter has not been run with the present code and settings. To add it, repeat the "
    "build with `--only {name}`, or without `--only`."
)
_NOT_IN_EDITION = (
    'The reference edition lacks this chapter. `make book ARGS="--only {name}"` downloads BERT, '
    "runs the chapter on the built-in corpus, and writes it to `_build/book`."
)
_EDITION = (
    "This is the *reference edition*, replayed from the results of a saved run on "
    "[the best open data for each task](manual/data.md)."
)
_CHANGED = (
    "This chapter's notebook has been edited since this run. The page shows the code and the "
    "results as they were then."
)
_RECORDED = ("answer", "stopped", "outdated")


def _output_notes(output: NotebookNode) -> dict[str, str]:
    """What `Chapter` attached to it."""
    return output.get("metadata", {}).get("probebook", {})


def _cell_notes(cell: NotebookNode) -> dict[str, str]:
    return {k: v for output in cell.get("outputs", []) for k, v in _output_notes(output).items()}


def notes(executed: Path) -> dict[str, str]:
    """The chapter's `answer`, and the reason if it `stopped` early."""
    cells = nbformat.read(executed, as_version=4).cells
    return {k: v for cell in cells for k, v in _cell_notes(cell).items() if k in _RECORDED}


def chapter_page(executed: Path, *, changed: bool = False) -> NotebookNode:
    """The notebook without its parameters, its logs, what it says to omit, or what follows a stop.

    Args:
        changed: Say under the title that the notebook has been edited since.
    """
    notebook = nbformat.read(executed, as_version=4)
    stops = [at for at, cell in enumerate(notebook.cells) if "stopped" in _cell_notes(cell)]
    cells = notebook.cells[: stops[0] + 1] if stops else notebook.cells
    omitted = {"parameters", "injected-parameters", *(_cell_notes(c).get("omit") for c in cells)}
    notebook.cells = [c for c in cells if omitted.isdisjoint(c.metadata.get("tags", []))]
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [
            o for o in cell.outputs if o.output_type != "error" and o.get("name") != "stderr"
        ]
    notebook.cells = [part for c in _with_one_toggle(notebook.cells) for part in _by_figure(c)]
    for cell in notebook.cells:
        if "alt" in (found := _cell_notes(cell)):
            cell.metadata["mystnb"] = {"image": {"alt": found["alt"]}}
    if changed:
        mark = markup.callout("Changed since.", _CHANGED, "warning")
        notebook.cells.insert(1, nbformat.v4.new_markdown_cell(mark))
    return notebook


def _by_figure(cell: NotebookNode) -> list[NotebookNode]:
    """A cell has one alt text, so each figure after its first gets a cell that shows no code."""
    outputs = cell.get("outputs", [])
    starts = [at for at, output in enumerate(outputs) if "alt" in _output_notes(output)][1:]
    if not starts:
        return [cell]
    cell.outputs = outputs[: starts[0]]
    # A cell with no source would be dropped, outputs and all.
    return [cell] + [
        nbformat.v4.new_code_cell(
            cell.source, outputs=outputs[start:end], metadata={"tags": ["remove-input"]}
        )
        for start, end in pairwise([*starts, len(outputs)])
    ]


def _with_one_toggle(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Folded code that shows nothing joins the folded code after it."""
    kept: list[NotebookNode] = []
    for cell in cells:
        if kept and _is_folded(cell) and _is_folded(kept[-1]) and not kept[-1].outputs:
            cell.source = f"{kept.pop().source}\n\n{cell.source}"
        kept.append(cell)
    return kept


def _is_folded(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and "hide-input" in cell.metadata.get("tags", [])


def complete_claims(page: NotebookNode, afterword: Callable[[str], str]) -> None:
    """Add to each claim's box the HTML that `afterword` gives for it."""
    for output in (output for cell in page.cells for output in cell.get("outputs", [])):
        if claim := _output_notes(output).get("claim"):
            output.data["text/html"] = output.data["text/html"].replace(LATER, afterword(claim))


def as_front_page(page: NotebookNode) -> NotebookNode:
    """The page with its links to results mended for the folder above."""
    for output in (output for cell in page.cells for output in cell.get("outputs", [])):
        html = output.get("data", {}).get("text/html", "")
        if html.startswith('<p class="result-caption'):
            output.data["text/html"] = html.replace('href="../results/', 'href="results/')
    return page


def absent_page(name: str, chapter: dict[str, Any], *, edition: bool) -> NotebookNode:
    notice = (_NOT_IN_EDITION if edition else _NOT_RUN).format(name=name)
    text = f"# {chapter['title']}\n\n{markup.callout('Not run.', notice, 'warning')}"
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(text)])


def notice(record: dict[str, Any]) -> str:
    model, data = record["model"], record["data"]
    text = run_notice(model["name"], data["name"], data["kind"], record["settings"]["profile"])
    if record.get("edition") and data["name"] == "public":
        text += f"\n\n{_EDITION}"
    return text


def answers(record: dict[str, Any], finished: Collection[str], changed: Collection[str]) -> str:
    """For the front page: each chapter's question with its answer."""
    parts = []
    for name, chapter in record["chapters"].items():
        if name not in finished:
            outcome = "Not run."
        else:
            outcome = chapter.get("answer") or markup.plain(chapter.get("stopped", ""))
            if name == REPORT:  # its data is not the run's
                outcome = f"In the table {markup.code(record['table']['name'])}: {outcome}"
            outcome += " *The notebook has changed since this run.*" * (name in changed)
        parts.append(
            f"**[{chapter['title']}](notebooks/{chapter['file']}.ipynb)**\\\n{outcome or '–'}"
        )
    return "\n\n".join(parts)
