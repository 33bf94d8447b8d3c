"""Freezing a finished reference build as book/edition. `make edition` runs this module."""

import shutil
import sys
import tempfile
from pathlib import Path

import nbformat

from lib.cli import pages
from lib.cli.notebooks import changed_chapters
from lib.cli.run_folder import RunFolder
from lib.errors import InputError
from lib.paths import EDITION

LIMIT = 25_000_000  # bytes


def freeze(build: Path, target: Path = EDITION) -> int:
    """Replace the edition, unless the build is unfit. Returns its size in bytes."""
    folder = RunFolder(build)
    if folder.record.get("book") != "whole" or folder.record["settings"]["profile"] != "reference":
        raise InputError(f"{build} holds no book at the reference profile. Run `make edition`.")
    with folder.reserved(), tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
        chapters = folder.record["chapters"]
        stale = (set(chapters) - set(folder.finished())) | changed_chapters(chapters)
        if stale:
            raise InputError(
                f"{build} lacks {', '.join(sorted(stale))} as now written. Build again."
            )
        frozen = RunFolder(Path(scratch) / "edition")
        shutil.copytree(folder.results, frozen.results)
        frozen.notebooks.mkdir()
        frozen.record = folder.record | {"edition": True}
        for name, chapter in chapters.items():
            # Parameter cells, logs and papermill's notes hold paths on the build's machine.
            nbformat.write(pages.without_logs(folder.executed(chapter)), frozen.executed(chapter))
            chapter["outputs"] = frozen.outputs_digest(name, chapter)
        frozen.save()
        size = sum(file.stat().st_size for file in frozen.path.rglob("*") if file.is_file())
        if size >= LIMIT:
            raise InputError(f"The edition would take {size / 1e6:.1f} MB; the limit is 25.")
        if target.exists():
            target.rename(Path(scratch) / "previous")
        frozen.path.rename(target)
    return size


if __name__ == "__main__":
    try:
        print(f"Wrote {EDITION}, {freeze(Path(sys.argv[1])) / 1e6:.1f} MB.")
    except InputError as error:
        print(f"probebook: {error}", file=sys.stderr)
        sys.exit(2)
