"""The two ends of `make edition`: a build starts from book/edition, and is frozen as it."""

import shutil
import sys
import tempfile
from pathlib import Path

import nbformat

from lib.errors import InputError
from probebook import saved
from probebook.cli import pages
from probebook.cli.notebooks import changed_chapters
from probebook.cli.run_folder import RunFolder
from probebook.paths import EDITION
from probebook.written import write_whole

LIMIT = 60_000_000  # bytes


def thaw(build: Path, source: Path = EDITION) -> None:
    """Start a new build from the edition, so that it runs only the chapters missing or outdated."""
    folder, edition = RunFolder(build), RunFolder(source)
    with folder.reserved():
        if edition.record and not folder.record:
            folder.copy_from(edition, edition=False)


def freeze(build: Path, target: Path = EDITION) -> int:
    """Replace the edition, unless the build is unfit. Returns its size in bytes."""
    folder = RunFolder(build)
    if folder.record.get("book") != "whole" or folder.record["settings"]["profile"] != "reference":
        raise InputError(f"{build} holds no book at the reference profile. Run `make edition`.")
    with folder.reserved(), tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
        finished = folder.finished()
        # An edition may grow by the chapter, but it never loses one that the book still has.
        owed = {n for n, c in folder.record["chapters"].items() if "key" in c} | (
            RunFolder(target).finished().keys() & folder.record["chapters"].keys()
        )
        if stale := (owed - finished.keys()) | changed_chapters(finished):
            raise InputError(
                f"{build} lacks {', '.join(sorted(stale))} as now written. Build again."
            )
        frozen = RunFolder(Path(scratch) / "edition")
        for file in folder.written.files("results"):
            write_whole(frozen.path / file.relative_to(build), file.read_bytes())
        frozen.notebooks.mkdir()
        frozen.record = folder.record | {"edition": True}
        for chapter in finished.values():
            # Parameter cells, logs and papermill's notes hold paths on the build's machine.
            nbformat.write(pages.without_logs(folder.executed(chapter)), frozen.executed(chapter))
        if _size(frozen.path) >= LIMIT:
            print("The saved results do not fit, so this edition can be read but not replayed.")
            for results in frozen.results.glob(f"*/{saved.FOLDER}"):
                shutil.rmtree(results)
        for name, chapter in finished.items():
            chapter["outputs"] = frozen.outputs_digest(name, chapter)
        frozen.save()
        if (size := _size(frozen.path)) >= LIMIT:
            raise InputError(f"The edition would take {size / 1e6:.1f} MB; the limit is 60.")
        if target.exists():
            target.rename(Path(scratch) / "previous")
        frozen.path.rename(target)
    return size


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


if __name__ == "__main__":
    try:
        match sys.argv[1:]:
            case ["thaw", build]:
                thaw(Path(build))
            case ["freeze", build]:
                print(f"Wrote {EDITION}, {freeze(Path(build)) / 1e6:.1f} MB.")
            case _:
                raise InputError("Give thaw or freeze, and a build's folder.")
    except InputError as error:
        print(f"probebook: {error}", file=sys.stderr)
        sys.exit(2)
