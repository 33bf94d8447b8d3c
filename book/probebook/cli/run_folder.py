"""A build's folder, and its record `run.json`, which says which pages belong to the run."""

import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from lib.corpora.readers.reading import table_name
from lib.errors import InputError
from lib.support.digests import checksum, digest, files_digest
from probebook.paths import EDITION
from probebook.saved import FOLDER, Saved, has_saved
from probebook.written import REPLACE, SET_ASIDE, Written, tree, write_whole

if TYPE_CHECKING:  # `probebook tasks` would otherwise wait for Jupyter to load
    from probebook.cli.notebooks import Notebook

FORMAT = 1
JOINED_TABLES = {
    "accuracy": ["model", "task", "variant", "train_size", "pooling", "layer", "seed", "accuracy"],
    "top_tokens": ["model", "task", "variant", "layer", "rank", "token", "saliency"],
    "gridloc_layers": ["model", "task", "variant", "seed", "epoch", "layer", "weight"],
}
CLAIM_COLUMNS = ["id", "evidence", "verdict", "value", "published", "reason"]
_JOINED_FILES = [*(f"{table}.csv" for table in JOINED_TABLES), "claims.csv", "overview.png"]
_SET_ASIDE = "*/*.kept-*"
_OWN_FOLDERS = ("html", "notebooks", "results")


def check_not_edition(path: Path) -> None:
    if path.resolve().is_relative_to(EDITION.resolve()):
        raise InputError(
            f"{path} is the reference edition, which only `make edition` writes. Choose another "
            "--out, or read it with `probebook render`."
        )


def make_folder(path: Path) -> None:
    check_not_edition(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
        for folder in [path, *(path / name for name in _OWN_FOLDERS if (path / name).is_dir())]:
            tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to {path} ({error.strerror}). Choose another --out."
        ) from error


def origin(chapter: str, file: str) -> str:
    """Tells one report's file from another's, without naming the user's folders."""
    return digest(chapter, os.path.relpath(Path(file).expanduser().resolve()))


def report_folder(reports: Path, chapter: str, file: str, *, suffix: str = "") -> Path:
    """The folder of an earlier report on this file, or else the first that holds no report."""
    stem = table_name(Path(file).expanduser()) + suffix
    numbered = (f"{stem}-{number}" for number in itertools.count(2))
    folders = (RunFolder(reports / name) for name in itertools.chain([stem], numbered))
    return next(f.path for f in folders if not f.record or f.reports_on(chapter, file))


class RunFolder:
    """`record["chapters"]` lists every chapter; those that were run have a `key`."""

    def __init__(self, path: Path) -> None:
        self.path, self.written = path, Written(path)
        self.html, self.notebooks, self.results = (path / name for name in _OWN_FOLDERS)
        self.record = self._read()
        # Any other clash shows only when that file is written.
        first = [*self.html.glob("index.html"), *self.notebooks.glob("[0-9][0-9]_*.ipynb")]
        first += [path for path in (self.html, self.notebooks, self.results) if path.is_file()]
        if not self.record and first:
            raise InputError(
                f"{first[0]} is in the way, and no build made it. Move it, or choose another --out."
            )

    @contextmanager
    def reserved(self) -> Iterator[None]:
        make_folder(self.path)
        if (file := self.path / ".lock").is_dir() or (file.exists() and file.stat().st_size):
            raise InputError(f"{file} is not Probebook's. Move it, or choose another --out.")
        try:
            lock = FileLock(file).acquire(timeout=0)
        except Timeout as error:
            raise InputError(
                f"Another build is writing to {self.path}. Wait for it, or choose another --out."
            ) from error
        with lock:
            self.record = self._read()
            if not self.written.has_list:
                self._adopt() if self.record else self.written.adopt({})
            aside = set(self.results.glob(_SET_ASIDE))
            yield
            for file in sorted(
                set(self.results.glob(_SET_ASIDE)) - aside
            ):  # a kernel has no console
                print(f"A result that you had edited is kept as {file}.")
            self.written.tidy()

    def _adopt(self) -> None:
        """List the files of a folder from the first release, which kept no list."""
        sums = dict.fromkeys(tree(self.html).values(), REPLACE)
        sums |= dict.fromkeys(tree(self.results).values(), SET_ASIDE)
        for name, copy in tree(self.html / "results").items():  # it copied all of its results
            if (self.results / name).is_file():
                sums[copy] = sums[self.results / name] = checksum(copy)
        files = [self.executed(chapter) for chapter in self.record.get("chapters", {}).values()]
        files += [file for name in self.finished() for file in self._outputs(name)]
        files += [self.results / name for name in _JOINED_FILES]
        self.written.adopt(sums | {file: checksum(file) for file in files if file.is_file()})

    def reports_on(self, chapter: str, file: str) -> bool:
        if "origin" in self.record or not has_saved(self.path, chapter):
            return self.record.get("origin") == origin(chapter, file)
        # An older record lacks it, but the saved results know the path as it was typed.
        given = Saved(self.path, chapter).record["given"]
        return digest(file) in (given.get("table"), given.get("pairs"))

    def check_not_among(self, inputs: Iterable[Path]) -> None:
        ours = {file.resolve() for file in self._outputs("")}
        for file in (file for file in inputs if file.resolve() in ours):
            raise InputError(
                f"{file} is a result that this build would replace. Copy it elsewhere."
            )

    def executed(self, chapter: dict[str, Any]) -> Path:
        return self.notebooks / f"{chapter['file']}.ipynb"

    def _outputs(self, chapter: str) -> list[Path]:
        """Its results, or with no name all. Without a list, only the pages' copies show whose."""
        if self.written.has_list or not self.record:
            return self.written.files(f"results/{chapter}".rstrip("/"))
        files, copies = (tree(at / chapter) for at in (self.results, self.html / "results"))
        return [
            f
            for name, f in files.items()
            if not copies or name in copies or name.startswith(FOLDER)
        ]

    def shown_results(self) -> dict[str, Path]:
        """By their names in `results`."""
        files = {file.relative_to(self.results).as_posix(): file for file in self._outputs("")}
        return {name: file for name, file in files.items() if FOLDER not in name.split("/")[1:-1]}

    def outputs_digest(self, name: str, chapter: dict[str, Any]) -> str:
        files = [self.executed(chapter), *self._outputs(name)]
        return files_digest(self.path, [file for file in files if file.is_file()])

    def finished(self) -> dict[str, dict[str, Any]]:
        """The chapters that were run, and whose files are still as that run left them."""
        return {
            name: chapter
            for name, chapter in self.record.get("chapters", {}).items()
            if "key" in chapter and chapter["outputs"] == self.outputs_digest(name, chapter)
        }

    def up_to_date(self, keys: Mapping[str, str]) -> dict[str, dict[str, Any]]:
        """The finished chapters that have these keys, and whose own files are surely the same."""
        return {
            name: chapter
            for name, chapter in self.finished().items()
            if chapter["key"] == keys.get(name) and self._has_same_files(name)
        }

    def _has_same_files(self, chapter: str) -> bool:
        if not has_saved(self.path, chapter):
            return True
        measurements = Saved(self.path, chapter).measurements.values()
        # A frame has no path, and only running the notebook can tell where it came from.
        return not any("" in m.tables | m.files or m.changed_files() for m in measurements)

    def start(
        self,
        record: dict[str, Any],
        notebooks: Sequence["Notebook"],
        chosen: Sequence["Notebook"],
        kept: Mapping[str, dict[str, Any]],
    ) -> None:
        """Make `record` the run, and remove what an earlier one left, but for what is `kept`."""
        record["chapters"] = {
            n.name: kept.get(n.name, {"file": n.path.stem, "title": n.title}) for n in notebooks
        }
        if dropped := [n for n in self.finished() if n not in [*kept, *(c.name for c in chosen)]]:
            print(
                f"These earlier chapters are out of date, and are removed: {', '.join(dropped)}. "
                "Their training is still in the store."
            )
        earlier, self.record = self.record.get("chapters", {}), record
        self.save()
        for name, chapter in earlier.items():
            if "key" not in record["chapters"].get(name, {}):
                self.written.remove(f"notebooks/{chapter['file']}.ipynb")
                self.written.remove(f"results/{name}")
        for name in _JOINED_FILES:
            self.written.remove(f"results/{name}")

    def save(self) -> None:
        text = json.dumps({"format": FORMAT} | self.record, indent=2) + "\n"
        write_whole(self.path / "run.json", text.encode())

    def _read(self) -> dict[str, Any]:
        file = self.path / "run.json"
        if not file.is_file():
            return {}
        try:
            record = json.loads(file.read_bytes())
            newer = record["format"] > FORMAT
            names = [part for name, c in record["chapters"].items() for part in (name, c["file"])]
            sound = all(name.replace("_", "a").isalnum() for name in names)  # they become paths
        except (ValueError, KeyError, TypeError, AttributeError):
            sound = False
        if not sound:
            raise InputError(f"{file} is not a Probebook record. Choose another --out.")
        if newer:
            raise InputError(f"{file} is from a newer Probebook. Upgrade, or choose another --out.")
        return record
