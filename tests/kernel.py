"""Running a notebook's cells in this process, as in a living kernel, which saves starting one."""

import ast
from contextlib import contextmanager
from unittest.mock import patch

import jupytext
import matplotlib
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from lib import plots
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
    """Figures are made, but not drawn."""
    matplotlib.use("agg")
    shell = InteractiveShell.instance()
    shell.showtraceback = lambda *_, **__: None
    try:
        with patch.object(plots, "image", return_value=b""):
            yield shell
    finally:
        shell.restore_sys_module_state()
        InteractiveShell.clear_instance()


def run_all(shell, notebook, *, each=1, **parameters):
    """Returns the text that is shown. With `each=2`, every cell is run twice in a row."""
    shown = []
    for cell in code_cells(notebook):
        for _ in range(each):
            with capture_output() as captured:
                result = shell.run_cell(cell.source)
        outputs = (output.data for output in captured.outputs)
        shown += [data.get("text/markdown") or data.get("text/html", "") for data in outputs]
        if isinstance(result.error_in_exec, SystemExit):
            break
        result.raise_error()
        if "parameters" in cell.metadata.get("tags", []):
            shell.user_ns.update(
                {n: v for n, v in parameters.items() if f"\n{n} =" in f"\n{cell.source}"}
            )
    return "\n".join(shown)


def _is_run(statement):
    """A measurement or a finding, which its decorator calls at once."""
    decorators = map(ast.unparse, getattr(statement, "decorator_list", []))
    return any(name.endswith((".measure", ".finding")) for name in decorators)


def definitions(stem, **variables):
    """A notebook's own functions, with these variables in place of its results."""
    statements = [s for cell in code_cells(stem) for s in ast.parse(cell.source).body]
    kinds = ast.Import | ast.ImportFrom | ast.FunctionDef
    kept = [s for s in statements if isinstance(s, kinds) and not _is_run(s)]
    exec(compile(ast.Module(kept, []), stem, "exec"), variables)
    return variables


def tables(out, chapter="*"):
    return {
        path.relative_to(out): path.read_bytes() for path in out.glob(f"results/{chapter}/*.csv")
    }
