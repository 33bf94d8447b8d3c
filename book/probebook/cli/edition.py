"""`make edition`: measure what book/edition lacks or has out of date, and keep it.

The edition is each chapter's saved results, a record of the run, and two files that a replay
derives for those who do not run one: the verdicts and the overview.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lib.errors import BuildError, InputError
from lib.support.phrases import listing
from probebook import saved
from probebook.cli import stamp
from probebook.cli.main import main as probebook
from probebook.cli.notebooks import find_notebooks
from probebook.cli.replay import read_edition
from probebook.cli.run_folder import RunFolder
from probebook.paths import EDITION
from probebook.settings import RENEWING_VARIABLE
from probebook.written import write_whole

BUILD = Path("_build/reference")
LIMIT = 65_000_000  # bytes
_DERIVED = ("claims.csv", "overview.png")
_SHARED = ("model", "data")  # and the settings, by all the chapters


def outstanding() -> list[str]:
    """Only a replay can tell whether a chapter's measuring code has changed."""
    replayed = read_edition().finished() if RunFolder(EDITION).record else {}
    current = {name for name, chapter in replayed.items() if "outdated" not in chapter}
    return [notebook.name for notebook in find_notebooks() if notebook.name not in current]


def keep(build: Path) -> int:
    """Put the build's chapters in the edition, unless they do not fit it. Returns its bytes."""
    folder, edition = RunFolder(build), RunFolder(EDITION)
    measured = folder.finished()
    chapters = folder.record["chapters"]
    earlier = {name for name in chapters if saved.has_saved(EDITION, name)} - measured.keys()
    if earlier and (unlike := _differences(folder.record, edition.record)):
        raise InputError(
            f"{build} differs from the edition in {listing(unlike)}, so it would have to renew "
            f"{listing(sorted(earlier))} as well. Name those in --only too, or drop what differs."
        )
    with folder.reserved(), tempfile.TemporaryDirectory(dir=EDITION.parent, prefix=".") as scratch:
        renewed = RunFolder(Path(scratch) / "edition")
        renewed.record = folder.record | {"chapters": {}}
        for name, chapter in chapters.items():
            source = edition if name in earlier else folder
            known = source.record["chapters"][name]
            kept = {part: known[part] for part in ("inputs", "source") if part in known}
            renewed.record["chapters"][name] = {n: chapter[n] for n in ("file", "title")} | kept
            if name in earlier or name in measured:
                for file, path in saved.Saved(source.path, name).files.items():
                    write_whole(renewed.results / name / saved.FOLDER / file, path.read_bytes())
        renewed.save()
        size = sum(file.stat().st_size for file in renewed.path.rglob("*") if file.is_file())
        if size >= LIMIT:
            raise InputError(f"The edition would take {size / 1e6:.1f} MB; the limit is 65.")
        if EDITION.exists():
            EDITION.rename(Path(scratch) / "previous")
        renewed.path.rename(EDITION)
    return size


def _differences(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    settings = ours["settings"]
    changed = [name for name, old in theirs["settings"].items() if settings.get(name, old) != old]
    return [part for part in _SHARED if ours[part]["digest"] != theirs[part]["digest"]] + changed


def main(argv: Sequence[str]) -> int:
    """Takes the flags of `probebook build`."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--only", action="append")
    parser.add_argument("--data", default="public")
    parser.add_argument("--profile", default="edition")
    asked, flags = parser.parse_known_args(argv)
    stamp.check()
    if due := asked.only or outstanding():
        flags += ["--data", asked.data, "--profile", asked.profile, "--only", ",".join(due)]
        if not asked.only:  # a chapter that is named is measured whole
            os.environ[RENEWING_VARIABLE] = "1"
        try:
            status = probebook(["build", *flags, "--out", str(BUILD)])
        finally:
            os.environ.pop(RENEWING_VARIABLE, None)
        if status or "--dry-run" in flags:
            return status
        print(f"Wrote {EDITION}, {keep(BUILD) / 1e6:.1f} MB.")
    replayed = read_edition().results
    for file in (replayed / name for name in _DERIVED):
        if file.exists():
            shutil.copyfile(file, EDITION / "results" / file.name)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (InputError, BuildError) as error:
        print(f"probebook: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
