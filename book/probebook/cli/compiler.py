"""jupyter-book, in a process of its own that can load while the chapters run."""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

from lib.errors import BuildError


class Compiler:
    """For one use. If it is never used, its process ends with this one."""

    def __init__(self) -> None:
        files = ["--config", "_config.yml", "--toc", "_toc.yml"]
        strict = ["--warningiserror", "--nitpick", "--keep-going", "--quiet"]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, "build", ".", *files, *strict],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | {"NO_COLOR": "1"},
        )

    def __enter__(self) -> "Compiler":
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def compile(self, stage: Path) -> Path:
        """Returns the folder of HTML. Any warning is a failure."""
        output = self._process.communicate(os.fsencode(stage.resolve()))[0].decode(errors="replace")
        if self._process.returncode:
            lines = uncoloured(output).replace(f"{stage.resolve()}/", "").splitlines()
            problems = [line for line in lines if "WARNING" in line or "ERROR" in line]
            opening = "jupyter-book failed, so the HTML was left as it was."
            raise BuildError("\n".join([opening, *(problems or lines[-30:])]))
        return stage / "_build" / "html"


def uncoloured(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def _wait_and_compile() -> None:
    """Load jupyter-book, and run it in the folder whose name then comes as the input."""
    for module in ("jupyter_book.sphinx", "myst_nb.sphinx_ext", "sphinx_book_theme"):
        importlib.import_module(module)
    from jupyter_book.cli.main import main

    if stage := sys.stdin.buffer.read():
        os.chdir(stage)
        main()


if __name__ == "__main__":
    _wait_and_compile()
