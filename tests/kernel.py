"""Running a notebook's cells in this process, as in a living kernel, which saves starting one."""

import ast
from base64 import b64decode
from contextlib import contextmanager
from unittest.mock import patch

import jupytext
import matplotlib
import nbformat
from bs4 import BeautifulSoup
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from lib import plots
from lib.store import keys
from probebook.paths import PROJECT

STEMS = sorted(path.stem for path in (PROJECT / "notebooks").glob("[0-9]*.py"))


def code_cells(notebook):
    """Of a chapter's stem, or of a script's text."""
    text = (
        notebook if "\n" in notebook else (PROJECT / f"notebooks/{notebook}.py").read_text("utf-8")
    )
    return [cell for cell in jupytext.reads(text, "py:percent").cells if cell.cell_type == "code"]


@contextmanager
def kernel():
    """Figures are made, but not drawn. As in a new process, no kind of result has been used."""
    matplotlib.use("agg")
    shell = InteractiveShell.instance()
    shell.showtraceback = lambda *_, **__: None
    try:
        with patch.object(plots, "image", return_value=b""), patch.object(keys, "used", {"frames"}):
            yield shell
    finally:
        shell.restore_sys_module_state()
        InteractiveShell.clear_instance()


def run_all(shell, notebook, *, each=1, **parameters):
    """Returns the text that the page ends up with. With `each=2`, every cell is run twice."""
    shown = {}
    for cell in code_cells(notebook):
        for _ in range(each):
            with capture_output() as captured:
                result = shell.run_cell(cell.source)
        for output in captured.outputs:
            place = (output.transient or {}).get("display_id", len(shown))
            if place in shown or not output.update:
                shown[place] = output.data.get("text/markdown") or output.data.get("text/html", "")
        if isinstance(result.error_in_exec, SystemExit):
            break
        result.raise_error()
        if "parameters" in cell.metadata.get("tags", []):
            shell.user_ns.update(
                {n: v for n, v in parameters.items() if f"\n{n} =" in f"\n{cell.source}"}
            )
    return "\n".join(shown.values())


def is_measuring(statement):
    decorators = map(ast.unparse, getattr(statement, "decorator_list", []))
    return any(name.startswith("chapter.measure") for name in decorators)


def definitions(stem, **variables):
    """A notebook's functions, without their decorators, and these variables for them to read."""
    statements = [s for cell in code_cells(stem) for s in ast.parse(cell.source).body]
    kept = [s for s in statements if isinstance(s, ast.Import | ast.ImportFrom | ast.FunctionDef)]
    for statement in kept:
        statement.decorator_list = []
    exec(compile(ast.Module(kept, []), stem, "exec"), names := dict(variables))
    names.update(variables)
    return names


def tables(out, chapter="*"):
    return {
        path.relative_to(out): path.read_bytes() for path in out.glob(f"results/{chapter}/*.csv")
    }


def downloaded(page):
    """The notebook that a compiled page offers."""
    link = BeautifulSoup(page.read_text("utf-8"), "html.parser").select_one("a[download$=ipynb]")
    return nbformat.reads(b64decode(link["href"].partition(",")[2]).decode(), as_version=4)
