"""What a command loads, and the kernels that it starts."""

import subprocess
import sys

import psutil
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from lib.errors import BuildError
from probebook.cli import kernels as module
from probebook.cli.kernels import Kernels
from probebook.paths import EXAMPLE_TABLE
from probebook.settings import CHAPTER_VARIABLE


def _printed(kernels, chapter, source):
    notebook = new_notebook(cells=[new_code_cell(source)])
    NotebookClient(notebook, kernel_manager_class=kernels.manager(chapter)).execute()
    return notebook.cells[0].outputs[0].text.split()


def test_showing_a_table_loads_neither_torch_nor_jupyter(tmp_path):
    script = (
        "import sys; from probebook.cli.main import main; "
        f"main(['tasks', '--data', {str(EXAMPLE_TABLE)!r}, '--out', {str(tmp_path)!r}]); "
        "print(any(name in sys.modules for name in ['torch', 'nbformat']))"
    )
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert "200 rows" in lines[0] and lines[-1] == "False"


@pytest.mark.slow
@pytest.mark.parametrize("forks", {module._FORKS, False})
def test_each_kernel_knows_its_chapter_and_nothing_of_another(forks, monkeypatch):
    monkeypatch.setattr(module, "_FORKS", forks)
    source = (
        f"import os, lib; print(os.environ[{CHAPTER_VARIABLE!r}], hasattr(lib, 'mark'), "
        "os.getpid()); lib.mark = 1"
    )
    with Kernels(live=False) as kernels:
        first, second = (_printed(kernels, name, source) for name in "ab")
    assert (first[:2], second[:2]) == (["a", "False"], ["b", "False"])
    assert not any(psutil.pid_exists(int(words[2])) for words in (first, second))
    with pytest.raises(BuildError, match="No kernel"):
        _printed(kernels, "c", source)
