"""From executed notebooks and a run's record to the pages that jupyter-book compiles."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from itertools import pairwise
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from probebook import markup
from probebook.claims.boxes import LATER
from probebook.paths import EDITION, PROJECT
from probebook.saved import has_saved

_NOT_RUN = (
    "This chapter has not been run with the present code and settings. To add it, repeat the "
    "build with `--only {name}`, or without `--only`."
)
_NOT_IN_EDITION = (
    'The reference edition lacks this chapter. `make book ARGS="--only {name}"` downloads BERT, '
    "runs the chapter on the built-in corpus, and writes it to `_build/book`."
)
_CHANGED = (
    "This chapter's notebook has been edited since this run. The page shows the code and the "
    "results as they were then."
)
_CLAIMS = (
    "## The claims, one by one\n\nEach claim of the paper has a rule that was fixed before our run."
    " Open one for its rule, and for our value with its 95% interval in brackets. "
    "[The verdicts](../verdicts.md) explains the terms."
)
_DETAILS = "## The details\n\nThese tables are for reference. Open any of them."
_LOCAL_LINK = re.compile(r"\[([^\]]*)\]\(((?:book|notebooks)/[^)]*)\)")
_RECORDED = ("answer", "stopped", "outdated", "withdrawn")


def _output_notes(output: NotebookNode) -> dict[str, str]:
    """What `Chapter` attached to it."""
    return output.get("metadata", {}).get("probebook", {})


def _cell_notes(cell: NotebookNode) -> dict[str, str]:
    return {k: v for output in cell.get("outputs", []) for k, v in _output_notes(output).items()}


def notes(executed: Path) -> dict[str, str]:
    """The chapter's `answer`, and the reason if it `stopped` early."""
    cells = nbformat.read(executed, as_version=4).cells
    return {k: v for cell in cells for k, v in _cell_notes(cell).items() if k in _RECORDED}


def findings(page: NotebookNode) -> list[dict[str, str]]:
    return [note for note in map(_output_notes, _outputs(page)) if "finding" in note]


def _outputs(page: NotebookNode) -> Iterator[NotebookNode]:
    return (output for cell in page.cells for output in cell.get("outputs", []))


def _tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.setdefault("tags", [])


def chapter_page(executed: Path, *, changed: bool = False, exercises: bool = True) -> NotebookNode:
    """The notebook without its parameters, its logs, what it says to omit, or what follows a stop.

    Args:
        changed: Say under the title that the notebook has been edited since.
    """
    notebook = nbformat.read(executed, as_version=4)
    stops = [at for at, cell in enumerate(notebook.cells) if "stopped" in _cell_notes(cell)]
    cells = notebook.cells[: stops[0] + 1] if stops else notebook.cells
    omitted = {tag for cell in cells for tag in _cell_notes(cell).get("omit", "").split()}
    omitted |= {"parameters", "injected-parameters"}
    omitted |= set() if exercises else {"exercise", "solution"}
    cells = [cell for cell in cells if _is_shown(cell, omitted)]
    notebook.cells = _moved_last(_moved_last(cells, "details", _DETAILS), "claims", _CLAIMS)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [
            o for o in cell.outputs if o.output_type != "error" and o.get("name") != "stderr"
        ]
    notebook.cells = [part for c in _with_one_toggle(notebook.cells) for part in _by_figure(c)]
    for cell in notebook.cells:
        if "alt" in (found := _cell_notes(cell)):
            _describe_figure(cell, found)
        for tag, prompt in {"solution": "Show a solution", "details": "Show it"}.items():
            if tag in _tags(cell) and cell.cell_type == "code":
                _tags(cell).append("hide-cell")
                prompts = {"code_prompt_show": prompt, "code_prompt_hide": "Hide it"}
                cell.metadata["mystnb"] = cell.metadata.get("mystnb", {}) | prompts
        if "finding" in _tags(cell):
            cell.metadata["mystnb"] = {"code_prompt_show": "Show what this finding rests on"}
    if changed:
        mark = markup.callout("Changed since.", _CHANGED, "warning")
        notebook.cells.insert(1, nbformat.v4.new_markdown_cell(mark))
    return notebook


def _is_shown(cell: NotebookNode, omitted: set[str]) -> bool:
    """Another run than the edition has no written findings, and so leaves out their code too."""
    unwritten = "finding" in _tags(cell) and not cell.get("outputs")
    return omitted.isdisjoint(_tags(cell)) and not unwritten


def _moved_last(cells: list[NotebookNode], tag: str, heading: str) -> list[NotebookNode]:
    """A notebook judges a claim as soon as it can, since a later section may lack its data."""
    if not (tagged := [cell for cell in cells if tag in _tags(cell)]):
        return cells
    others = [cell for cell in cells if tag not in _tags(cell)]
    return [*others, nbformat.v4.new_markdown_cell(heading), *tagged]


def _describe_figure(cell: NotebookNode, found: dict[str, str]) -> None:
    """Give the image its alt text, and set beside it the narrow copy that a phone shows."""
    cell.metadata["mystnb"] = {"image": {"alt": found["alt"]}}
    if "phone" in found:
        at = next(at for at, output in enumerate(cell.outputs) if "alt" in _output_notes(output))
        source = f'src="{found["phone"]}" alt="{escape(found["alt"])}"'
        size = found.get("phone size", "")  # or the page would shift under a link as it loads
        html = {"text/html": f'<img class="for-phones" loading="lazy" {source} {size}>'}
        cell.outputs.insert(at + 1, nbformat.v4.new_output("display_data", html))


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
    return cell.cell_type == "code" and "hide-input" in _tags(cell)


def rewrite_prose(page: NotebookNode, change: Callable[[str], str]) -> None:
    for cell in (cell for cell in page.cells if cell.cell_type == "markdown"):
        cell.source = change(cell.source)


def say_how_to_run(page: NotebookNode, executed: Path, repository: str) -> None:
    """After the introduction, with those lines of the parameters that the text mentions."""
    cells = nbformat.read(executed, as_version=4).cells
    prose = " ".join(cell.source for cell in page.cells if cell.cell_type == "markdown")
    lines = [line for c in cells if "parameters" in _tags(c) for line in c.source.splitlines()]
    mentioned = "\n".join(line for line in lines if f"`{line.partition(' =')[0]}`" in prose)
    other_model = 'model = "roberta-base"'
    if any(line.startswith("chat_model") for line in lines):
        other_model = 'chat_model = "HuggingFaceTB/SmolLM2-360M-Instruct"'
    how = "[Install Probebook](../manual/running.md#installing)"
    if repository:
        how = f"[Install Probebook]({repository}) with `pip install git+{repository}`"
    text = (
        f"{how}. Then "
        f"{download_link(PROJECT / 'notebooks' / executed.name, repository)} and "
        "run its cells. As it comes, it is a small trial, whose numbers may differ from these. In "
        f"its first cell, `{other_model}` tries another model"
    )
    if has_saved(EDITION, executed.stem.partition("_")[2]):
        text += ', and `replay = "edition"` takes the book\'s results with no model at all'
    text += "."
    if mentioned:
        text += f" The text mentions these too:\n\n```python\n{mentioned}\n```"
    page.cells.insert(1, nbformat.v4.new_markdown_cell(markup.callout("Run it.", text, "rerun")))


def download_link(notebook: Path, repository: str) -> str:
    """The link holds the file itself, since a page on disk may not download another file.

    Its links into the book would be dead, so they go to the repository, or else become plain text.
    """
    if not notebook.is_file():  # the run is of an earlier release
        return "open this chapter"
    copy = nbformat.read(notebook, as_version=4)
    address = rf"[\1]({repository}/blob/HEAD/\2)" if repository else r"\1"
    in_checkout = partial(re.sub, r"\]\((?=\d+_\w+\.ipynb)", "](notebooks/")
    rewrite_prose(copy, lambda text: in_checkout(text).replace("](../", "](book/"))
    rewrite_prose(copy, partial(_LOCAL_LINK.sub, address))
    content = b64encode(nbformat.writes(copy).encode()).decode()
    link = f"data:application/x-ipynb+json;base64,{content}"
    return f'<a href="{link}" download="{notebook.name}">download this notebook</a>'


def anchors(page: NotebookNode) -> set[str]:
    """The ids in a page's computed HTML."""
    html = [output.get("data", {}).get("text/html", "") for output in _outputs(page)]
    return set(re.findall(r' id="([\w-]+)"', " ".join([*html, *(c.source for c in page.cells)])))


def complete_claims(page: NotebookNode, afterword: Callable[[str], str]) -> None:
    """Add to each claim's box the HTML that `afterword` gives for it."""
    for output in _outputs(page):
        if claim := _output_notes(output).get("claim"):
            output.data["text/html"] = output.data["text/html"].replace(LATER, afterword(claim))


def as_front_page(page: NotebookNode, executed: Path) -> NotebookNode:
    """A report, with its notebook on offer, and its links mended for the folder above."""
    offer = f"To see how this report was made, {download_link(executed, '')} as it ran."
    page.cells.append(nbformat.v4.new_markdown_cell(offer))
    for output in _outputs(page):
        html = output.get("data", {}).get("text/html", "")
        if html.startswith(('<p class="result-caption', '<img class="for-phones')):
            output.data["text/html"] = html.replace('="../results/', '="results/')
    return page


def absent_page(name: str, chapter: dict[str, Any], *, edition: bool) -> NotebookNode:
    notice = (_NOT_IN_EDITION if edition else _NOT_RUN).format(name=name)
    text = f"# {chapter['title']}\n\n{markup.callout('Not run.', notice, 'warning')}"
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(text)])
