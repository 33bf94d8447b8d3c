"""From executed notebooks and a run's record to the pages that jupyter-book compiles."""

from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from lib import markup
from lib.notices import run_notice

_NOT_RUN = "This chapter has not been run with the present code and settings."


def _cell_notes(cell: NotebookNode) -> dict[str, str]:
    """What `Chapter` attached to the cell's outputs."""
    found: dict[str, str] = {}
    for output in cell.get("outputs", []):
        found |= output.get("metadata", {}).get("probebook", {})
    return found


def notes(executed: Path) -> dict[str, str]:
    """The chapter's `answer`, and the reason if it `stopped` early."""
    cells = nbformat.read(executed, as_version=4).cells
    return {k: v for cell in cells for k, v in _cell_notes(cell).items() if k != "alt"}


def chapter_page(executed: Path) -> NotebookNode:
    """The notebook without its parameter cells, its logs, or anything after an early stop."""
    notebook = nbformat.read(executed, as_version=4)
    notebook.metadata.pop("papermill", None)
    kept = []
    for cell in notebook.cells:
        if {"parameters", "injected-parameters"} & set(cell.metadata.get("tags", [])):
            continue
        kept.append(cell)
        found = _cell_notes(cell)
        if "alt" in found:
            cell.metadata["mystnb"] = {"image": {"alt": found["alt"]}}
        if cell.cell_type == "code":
            cell.outputs = [
                o for o in cell.outputs if o.output_type != "error" and o.get("name") != "stderr"
            ]
        if "stopped" in found:
            break
    notebook.cells = kept
    return notebook


def as_front_page(page: NotebookNode) -> NotebookNode:
    """The page with its links to results mended for the folder above."""
    for output in (output for cell in page.cells for output in cell.get("outputs", [])):
        html = output.get("data", {}).get("text/html", "")
        if html.startswith('<p class="result-caption'):
            output.data["text/html"] = html.replace('href="../results/', 'href="results/')
    return page


def absent_page(name: str, chapter: dict[str, Any]) -> NotebookNode:
    cure = f"To add it, repeat the build with `--only {name}`, or without `--only`."
    text = f"# {chapter['title']}\n\n{markup.callout('Not run.', f'{_NOT_RUN} {cure}', 'warning')}"
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(text)])


def run_summary(record: dict[str, Any], finished: dict[str, dict[str, Any]]) -> str:
    """For the front page: the run, and each chapter's question with its answer."""
    model, data = record["model"], record["data"]
    parts = [run_notice(model["name"], data["name"], data["kind"], record["settings"]["profile"])]
    for name, chapter in record["chapters"].items():
        if name not in finished:
            outcome = "Not run."
        else:
            outcome = chapter.get("answer") or markup.plain(chapter.get("stopped", ""))
        parts.append(
            f"**[{chapter['title']}](notebooks/{chapter['file']}.ipynb)**\\\n{outcome or '–'}"
        )
    return "\n\n".join(parts)
