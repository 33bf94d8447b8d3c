"""A chapter's measurements on disk: Parquet frames, and a record of what they came from."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lib import source
from lib.errors import InputError
from lib.models.facts import ModelFacts
from lib.store.keys import VERSIONS
from lib.support.digests import checksum, digest, file_digest, files_digest
from lib.support.phrases import listing
from probebook.parameters import SETTINGS
from probebook.paths import EDITION
from probebook.settings import PROFILES, Settings
from probebook.written import Written

FORMAT = 2  # in format 1, a chapter had one measuring function
FOLDER = "saved"  # among the chapter's results
_RECORD = "saved.json"
UNSAVED = "The saved results have nothing called"


@dataclass(frozen=True)
class About:
    """What a page must know of the model and the data.

    Attributes:
        rivals: The models to compare.
        papers_model: Whether the weights are those of bert-base-uncased.
        data, kind: The label and the kind of the source or the table; or `example`.
    """

    model: ModelFacts
    rivals: list[ModelFacts]
    papers_model: bool
    data: str
    kind: str


@dataclass
class Measurement:
    """What one measuring function gave, and what that came from.

    Attributes:
        code: The function's `code_digest`; empty in format 1.
        edits, versions: The identity of the library's code: see `lib.source`.
        models: The names of those that were studied, by their digests.
        tables: The digest of each of the notebook's own tables, by its path; a frame has none.
        files: The same for its other tables, its own models and its own modules.
        tasks, sizes: As in `Ledger`.
        notes, doubts, stopped: What the page said meanwhile.
        result: The value, with the name and the checksum of a file in place of each frame.
    """

    code: str
    edits: dict[str, str] = field(default_factory=dict)
    versions: dict[str, int] = field(default_factory=dict)
    models: dict[str, str] = field(default_factory=dict)
    tables: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    tasks: list[str] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    stopped: str = ""
    result: dict[str, Any] = field(default_factory=lambda: {"value": None})

    def why_outdated(self, name: str, code: str) -> list[str]:
        """What has changed since, if anything has. `code` is the function's digest now."""
        if not self.code:
            return ["the release of Probebook"]
        causes = [f"the notebook's function {name}"] if code != self.code else []
        if self.edits != source.edits():
            causes.append("the library's code")
        changed = [kind for kind, number in self.versions.items() if VERSIONS.get(kind) != number]
        causes += [f"how {kind.replace('-', ' ')} are computed" for kind in changed]
        for path in self.changed_files():
            causes.append(f"the {'table' if path in self.tables else 'file'} {Path(path).name}")
        return causes

    def changed_files(self) -> list[str]:
        """The files that now differ. A replay needs no data, so one that is absent does not."""
        digests = self.tables | self.files
        present = (path for path in digests if path and Path(path).expanduser().exists())
        return [path for path in present if path_digest(path) != digests[path]]


def path_digest(path: str) -> str:
    """A digest of a file, or of a folder such as a treebank's or a model's."""
    file = Path(path).expanduser()
    if file.is_dir():
        return files_digest(file, filter(Path.is_file, file.rglob("*")))
    return file_digest(file)


def run_path(replay: str) -> Path:
    return EDITION if replay == "edition" else Path(replay).expanduser()


def has_saved(run: Path, chapter: str) -> bool:
    return (run / "results" / chapter / FOLDER / _RECORD).is_file()


def nothing_saved(replay: str, what: str) -> InputError:
    cure = (
        "Drop replay to measure it, or add it with `make edition`."
        if replay == "edition"
        else "Give the --out of a build that ran it; repeat a build that an earlier release made."
    )
    return InputError(f"{replay} has no saved results of {what}. {cure}")


class Saved:
    """A chapter's saved results, of any format."""

    def __init__(self, run: Path, chapter: str) -> None:
        self.folder = run / "results" / chapter / FOLDER
        try:
            self.record = record = json.loads((self.folder / _RECORD).read_bytes())
            newer = record["format"] > FORMAT
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.folder / _RECORD} is damaged. Build it again.") from error
        if newer:
            raise InputError(f"{self.folder} is from a newer Probebook. Upgrade to replay it.")

    @property
    def about(self) -> About:
        about = self.record["about"]
        model, *rivals = (ModelFacts(**facts) for facts in [about["model"], *about["rivals"]])
        return About(**about | {"model": model, "rivals": rivals})

    @property
    def settings(self) -> Settings:
        saved = {name: value for name, value in self.record["settings"].items() if name in SETTINGS}
        saved = {name: tuple(v) if isinstance(v, list) else v for name, v in saved.items()}
        return replace(PROFILES[saved["profile"]], **saved)

    def check(self, parameters: Mapping[str, Any]) -> None:
        """Refuse any that is neither at its default nor as it was when these were measured."""
        usual = {
            f.name: f.default for f in fields(Settings) if f.name in ("model", "data", "profile")
        }
        usual |= self.record["defaults"]
        others = sorted(
            name
            for name, value in parameters.items()
            if name not in ("replay", "out")
            and (name in SETTINGS or name in usual)
            and value not in (None, usual.get(name))
            and _given(value) != self.record["given"].get(name)
        )
        if others:
            raise InputError(
                f"A replay shows the results as they were measured, so it cannot change "
                f"{listing(others)}. Drop {'those' if others[1:] else 'that'}, or drop replay."
            )

    @cached_property
    def measurements(self) -> dict[str, Measurement]:
        """By the names of their functions."""
        record = self.record
        if record["format"] > 1:
            return {name: Measurement(**entry) for name, entry in record["functions"].items()}
        # A function called `results` gets the whole dict, and any other the key of its name.
        whole = record["results"]
        nodes = {re.sub("[^A-Za-z]", "_", str(key)): node for key, node in whole.get("dict", [])}
        if self.folder.parent.name == "first_probe":
            nodes = {name: dict(node["dict"])["value"] for name, node in nodes.items()}
        said = {part: record[part] for part in ("tasks", "notes", "doubts", "stopped")}
        return {
            name: Measurement("", sizes=record.get("sizes", {}), result=node, **said)
            for name, node in (nodes | {"results": whole}).items()
        }

    def measurement(self, name: str) -> Measurement | None:
        if self.record["format"] == 1 and self.record["stopped"]:  # nothing else was saved then
            name = "results"
        return self.measurements.get(name)

    def load(self, node: dict[str, Any]) -> Any:
        """The value of a measurement's `result`."""
        if "dict" in node:
            return {key: self.load(child) for key, child in node["dict"]}
        if "frame" not in node:
            return node["value"]
        file = self.folder / Path(node["frame"]).name
        if not file.is_file() or checksum(file) != node["checksum"]:
            raise InputError(f"{file} is missing or damaged. Build that chapter again.")
        frame = pd.read_parquet(file)
        return frame["value"].rename(node["series"]) if "series" in node else frame

    @property
    def files(self) -> dict[str, Path]:
        """The record and all its frames, by name."""
        frames = (name for m in self.measurements.values() for name in frame_files(m.result))
        return {name: self.folder / name for name in [_RECORD, *frames]}


def frame_files(node: dict[str, Any]) -> Iterator[str]:
    if "frame" in node:
        yield Path(node["frame"]).name
    for _, child in node.get("dict", []):
        yield from frame_files(child)


def pack(name: str, value: Any) -> tuple[dict[str, Any], dict[str, bytes | Path]]:
    """A function's value as a measurement's `result`, and the Parquet files that it names.

    The value is made of frames and plain values, nested in dicts. A list of frames is stacked.
    """
    files: dict[str, bytes | Path] = {}

    def node(value: Any, keys: str) -> dict[str, Any]:
        if isinstance(value, dict):
            return {"dict": [[key, node(child, f"{keys} {key}")] for key, child in value.items()]}
        if isinstance(value, pd.Series):
            return node(value.to_frame("value"), keys) | {"series": value.name}
        if isinstance(value, list) and value and isinstance(value[0], pd.DataFrame):
            value = pd.concat(value, ignore_index=True)
        if not isinstance(value, pd.DataFrame):
            return {"value": value}
        words = "_".join([f"{len(files):02}", *re.findall(r"\w+", keys, re.ASCII)])[:60]
        content = files[f"{name}-{words}.parquet"] = value.to_parquet(compression="zstd")
        return {"frame": f"{name}-{words}.parquet", "checksum": hashlib.sha256(content).hexdigest()}

    return json.loads(json.dumps(node(value, ""), default=_plain)), files


def heading(
    about: About, settings: Settings, parameters: Mapping[str, Any], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """What all of a chapter's measurements share. Of a path, only the digest is kept."""
    chapters_own = {
        name: value for name, value in sorted(parameters.items()) if name not in SETTINGS
    }
    record = {
        "format": FORMAT,
        "about": asdict(about),
        "settings": settings.recorded,
        "parameters": chapters_own,
        "defaults": {name: defaults[name] for name in chapters_own},
        "given": {n: _given(value) for n, value in sorted(parameters.items()) if n != "out"},
    }
    return json.loads(json.dumps(record, default=_plain))


def write(
    written: Written,
    chapter: str,
    shared: dict[str, Any],
    measurements: Mapping[str, Measurement],
    new_files: Mapping[str, bytes | Path],
) -> None:
    """Save a `heading` and the measurements so far, and remove the files of any others."""
    functions = {name: asdict(measurement) for name, measurement in measurements.items()}
    record = json.dumps(shared | {"functions": functions}, indent=1).encode()
    folder = f"results/{chapter}/{FOLDER}"
    written.write(
        {f"{folder}/{name}": file for name, file in {**new_files, _RECORD: record}.items()}
    )
    kept = [_RECORD, *(name for m in measurements.values() for name in frame_files(m.result))]
    written.remove(folder, keep=[f"{folder}/{name}" for name in kept])


def _given(value: Any) -> str:
    """A flag that may be repeated comes as a list, even of one."""
    return digest(str(value[0] if isinstance(value, list) and len(value) == 1 else value))


def _plain(value: Any) -> Any:
    if isinstance(value, range | np.ndarray | np.generic):
        return np.asarray(value).tolist()
    if isinstance(value, Path):
        return value.name
    raise InputError(
        f"A {type(value).__name__} cannot be saved. Measure data frames, numbers or text, in dicts."
    )
