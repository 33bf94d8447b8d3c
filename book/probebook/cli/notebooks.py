"""The book's notebooks: finding them, keeping each pair in step, and reading their parameters."""

import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import jupytext
import nbformat

from lib.errors import InputError, unknown
from lib.support.digests import checksum, digest
from probebook.parameters import SETTINGS, assignments
from probebook.paths import INSTALLED, PROJECT
from probebook.settings import Settings

REPORT = "own_data"  # the chapter that `probe` builds
PAIRS = "intervention"  # and that which `pairs` does
_NUMBERED = re.compile(r"\d+_\w+")
# The record of a run states these for every page, so even a notebook that omits one gets it.
_SHARED = "model tokenizer data encoding profile tasks device precision out".split()
_TEXT_SETTINGS = {
    "tasks",
    "test",
    "compare",
    *(f.name for f in fields(Settings) if f.type in (str, str | None)),
}


@dataclass(frozen=True)
class Notebook:
    path: Path  # the .ipynb, which is the side that papermill reads

    @property
    def name(self) -> str:
        """The chapter: the file's name without its number."""
        return self.path.stem.partition("_")[2]

    @cached_property
    def cells(self) -> list[tuple[str, str, list[str]]]:
        return read_cells(self.path)

    @property
    def key(self) -> str:
        return digest(self.cells)

    def page_key(self, inputs: str) -> str:
        return digest(self.path.stem, self, inputs)

    @property
    def title(self) -> str:
        lines = (
            line for kind, text, _ in self.cells if kind == "markdown" for line in text.split("\n")
        )
        return next((line[2:] for line in lines if line.startswith("# ")), self.name)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The assignments of the cell tagged `parameters`; None for a value that is computed."""
        source = next((text for _, text, tags in self.cells if "parameters" in tags), "")
        try:
            return assignments(source)
        except SyntaxError as error:
            raise InputError(
                f"{self.path}, line {error.lineno} of the parameters cell: {error.msg}. "
                "Write each parameter as name = value."
            ) from error

    def takes(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        return {n: value for n, value in parameters.items() if n in self.defaults or n in _SHARED}

    def check_tag(self) -> None:
        """papermill puts the parameters after that cell, or else where the notebook undoes them."""
        tagged = sum("parameters" in tags for _, _, tags in self.cells)
        if tagged != 1 and any(kind == "code" for kind, _, _ in self.cells):
            raise InputError(
                f"{self.path.with_suffix('.py')} has {tagged} cells tagged `parameters`, so it "
                "would ignore the flags. Give that tag to the one cell that sets model and data."
            )


def read_cells(path: Path) -> list[tuple[str, str, list[str]]]:
    """Kind, source and tags: what the two sides of a pair must agree on."""
    try:
        cells = jupytext.read(path).cells
    except (ValueError, nbformat.ValidationError) as error:
        raise InputError(
            f"{path} is not a readable notebook ({str(error).splitlines()[0]}). "
            "Delete it, and it is made again from the other file of its pair."
        ) from error
    return [(c.cell_type, c.source.strip(), c.metadata.get("tags", [])) for c in cells]


def in_step(notebook: Path) -> bool:
    script = notebook.with_suffix(".py")
    return notebook.exists() and script.exists() and read_cells(notebook) == read_cells(script)


def find_notebooks() -> list[Notebook]:
    """All chapters in order. Where a pair differs, its newer side first overwrites the older."""
    folder = PROJECT / "notebooks"
    files = [path for path in folder.iterdir() if path.suffix in (".py", ".ipynb")]
    stems = sorted({path.stem for path in files if _NUMBERED.fullmatch(path.stem)})
    notebooks = [Notebook(folder / f"{stem}.ipynb") for stem in stems]
    names = [notebook.name for notebook in notebooks]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two notebooks in {folder} are called {twice[0]}. Rename one.")
    for notebook in notebooks:
        if not INSTALLED and not in_step(notebook.path):
            sides = [path for path in files if path.stem == notebook.path.stem]
            _sync(max(sides, key=lambda path: path.stat().st_mtime_ns))
    return notebooks


def changed_chapters(chapters: Mapping[str, Mapping[str, Any]]) -> set[str]:
    """Of a record's chapters, those of which either file now differs from what was run."""
    changed = set()
    for name, chapter in chapters.items():
        sides = [PROJECT / "notebooks" / f"{chapter['file']}.{side}" for side in ("py", "ipynb")]
        try:
            now = {digest(read_cells(side)) for side in sides if side.is_file()}
        except InputError:  # an edit that left it unreadable
            now = {""}
        if "source" in chapter and now - {chapter["source"]}:
            changed.add(name)
    return changed


def _sync(newer: Path) -> None:
    older = newer.with_suffix(".ipynb" if newer.suffix == ".py" else ".py")
    if older.exists():
        # Both sides may have been edited, and nothing here can tell.
        backup = PROJECT / "_build" / "overwritten" / f"{checksum(older)[:8]}_{older.name}"
        backup.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(older, backup)
        print(f"Updating {older.name} from the newer {newer.name}. Its last text is in {backup}.")
    # --update keeps the outputs that someone is looking at in Jupyter.
    target = ["--to", "ipynb", "--update"] if newer.suffix == ".py" else ["--to", "py:percent"]
    command = [sys.executable, "-P", "-m", "jupytext", "--quiet", *target, str(newer)]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        cause = done.stderr.strip().splitlines()[-1]
        raise InputError(f"jupytext cannot convert {newer}: {cause}. Mend it and build again.")


def choose(notebooks: Sequence[Notebook], only: str | None) -> list[Notebook]:
    if only is None:
        return list(notebooks)
    known = [notebook.name for notebook in notebooks]
    names = [name.strip() for name in only.split(",")]
    for name in names:
        if name not in known:
            raise unknown("chapter", name, known)
    return [notebook for notebook in notebooks if notebook.name in names]


def parse_parameters(
    notebooks: Sequence[Notebook], flags: Mapping[str, Any], pairs: Sequence[Sequence[str]]
) -> dict[str, Any]:
    """The flags and the `-p` pairs as typed values; papermill only warns of a wrong name."""
    defaults = {name: value for n in notebooks for name, value in n.defaults.items()}
    parameters: dict[str, Any] = dict(flags)
    for at, (name, text) in enumerate(pairs):
        if any(name == later and text != value for later, value in pairs[at + 1 :]):
            print(f"-p {name} is given again, so {text!r} is not used.", file=sys.stderr)
        if name == "out":
            raise InputError("The parameter out is set by the build. Use --out DIR.")
        if name not in defaults:
            raise unknown("parameter", name, [known for known in defaults if known != "out"])
        default = defaults[name]
        is_text = name in _TEXT_SETTINGS or isinstance(default, str)
        value = text if is_text else _literal(text)
        if name in flags and flags[name] not in (value, [value]):
            raise InputError(
                f"--{name.replace('_', '-')} and -p {name} disagree. Give one of them."
            )
        expected = (int, float) if type(default) is float else (type(default),)
        if name not in SETTINGS and default is not None and type(value) not in expected:
            raise InputError(f"The parameter {name} is {text!r}. Give a value like {default!r}.")
        parameters[name] = value
    return parameters


def _literal(text: str) -> Any:
    """As papermill's own -p reads a value."""
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)
