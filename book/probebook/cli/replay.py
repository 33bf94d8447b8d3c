"""`build --replay`: run the chapters on saved results, with no model, no data and no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lib.errors import InputError
from lib.support.digests import digest, source_digest
from probebook.cli.compiler import Compiler
from probebook.cli.cores import lanes
from probebook.cli.execute import run_chapters
from probebook.cli.kernels import Kernels
from probebook.cli.notebooks import choose, find_notebooks, parse_parameters
from probebook.cli.render import render
from probebook.cli.run_folder import RunFolder, check_not_edition
from probebook.paths import BOOK_PACKAGE, EDITION
from probebook.saved import Saved, has_saved, nothing_saved, run_path

_READING = Path("_build/edition")


def read_edition() -> RunFolder:
    """Replay and compile the edition. Only the pages that have changed are run again."""
    folder = RunFolder(_READING)
    if folder.record and not folder.record.get("edition"):
        raise InputError(f"{folder.path} holds a build of your own. Move it, and try again.")
    if not RunFolder(EDITION).record:
        raise InputError(
            "There is no reference edition in book/edition. Compute it with `make edition`, or "
            "name another build with --out DIR."
        )
    replay({"replay": "edition"}, [], only=None, out=_READING, out_given=True, as_edition=True)
    return RunFolder(_READING)


def replay(
    flags: Mapping[str, Any],
    pairs: Sequence[Sequence[str]],
    *,
    only: str | None,
    out: Path,
    out_given: bool,
    as_edition: bool = False,
) -> Path:
    """Returns the front page. `out` may be the replayed build itself."""
    notebooks = find_notebooks()
    parameters = parse_parameters(notebooks, flags, pairs)
    name = parameters["replay"]
    if not (run_path(name) / "run.json").is_file():
        raise InputError(f"{name} holds no build. Give --replay an earlier build's --out.")
    check_not_edition(out)
    source, folder = RunFolder(run_path(name)), RunFolder(out)
    measured_there = any("replayed" not in chapter for chapter in folder.finished().values())
    if measured_there and not out_given and not out.samefile(source.path):
        raise InputError(f"{out} holds another build, which this would replace. Give --out.")
    notebooks = [n for n in notebooks if n.name in source.record["chapters"]]
    saved = {
        n.name: Saved(source.path, n.name) for n in notebooks if has_saved(source.path, n.name)
    }
    chosen = choose(notebooks, only)
    if not saved:
        raise nothing_saved(name, "any chapter")
    for notebook in chosen:
        notebook.check_tag()
        if notebook.name in saved:
            saved[notebook.name].check(
                {n: parameters[n] for n in parameters if n in notebook.defaults}
            )
        elif only:
            raise nothing_saved(name, f"the chapter {notebook.name}")
    code = source_digest(), source_digest(BOOK_PACKAGE)
    marks = {
        n.name: {
            "inputs": source.record["chapters"][n.name].get("inputs", ""),
            "replayed": digest(n, saved[n.name].record, code, _changed_files(saved[n.name])),
        }
        for n in notebooks
        if n.name in saved
    }
    model, data = (source.record[part]["name"] for part in ("model", "data"))
    print(f"Replaying {model} on {data} ({source.record['settings']['profile']}).")

    with folder.reserved(), Compiler() as compiler, Kernels(live=False) as kernels:
        finished = folder.finished().items()
        kept = {n: c for n, c in finished if n in marks and marks[n].items() <= c.items()}
        if not out.samefile(source.path):
            folder.start(source.record | {"edition": as_edition}, notebooks, chosen, kept)
        due = [n for n in chosen if n.name in saved and n.name not in kept]
        run_chapters(
            due, {"replay": str(source.path), "out": str(out)}, marks, folder, kernels, lanes()
        )
        return render(folder, compiler)


def _changed_files(saved: Saved) -> list[list[str]]:
    return [measurement.changed_files() for measurement in saved.measurements.values()]
