"""A chapter's measurements on disk: Parquet frames, and a record of what they came from."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lib.errors import InputError
from lib.models.facts import ModelFacts
from lib.support.digests import checksum, digest
from lib.support.phrases import listing
from lib.support.versions import VERSIONS
from probebook.parameters import SETTINGS
from probebook.paths import EDITION
from probebook.settings import LOCATIONS, PROFILES, Settings
from probebook.written import Written

FORMAT = 1
FOLDER = "saved"  # among the chapter's results
_RECORD = "saved.json"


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
    """What `write` left in a chapter's results.

    Attributes:
        record: `code`, `versions`, `inputs` and `settings` say what the results came from.
            `tasks`, `notes` and `stopped` are what else measuring found.
    """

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
        saved = self.record["settings"]
        return replace(PROFILES[saved["profile"]], **saved | {"tasks": tuple(saved["tasks"])})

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

    def why_outdated(self, code: str) -> str:
        """Empty if measuring again would give the same."""
        versions = self.record["versions"].items()
        changed = [kind for kind, version in versions if VERSIONS.get(kind) != version]
        causes = ["the chapter's measuring code"] * (code != self.record["code"])
        return listing(causes + [f"the method behind {kind}" for kind in changed], "")

    def results(self) -> Any:
        def load(node: dict[str, Any]) -> Any:
            if "frame" in node:
                file = self.folder / Path(node["frame"]).name
                if not file.is_file() or checksum(file) != node["checksum"]:
                    raise InputError(f"{file} is missing or damaged. Build that chapter again.")
                return pd.read_parquet(file)
            return {k: load(own) for k, own in node["dict"]} if "dict" in node else node["value"]

        return load(self.record["results"])

    @property
    def files(self) -> dict[str, Path]:
        names = [_RECORD, *re.findall(r'"frame": "(\w+\.parquet)"', json.dumps(self.record))]
        return {name: self.folder / name for name in names}


def write(
    written: Written,
    chapter: str,
    results: Any,
    about: About,
    settings: Settings,
    parameters: Mapping[str, Any],
    **record: Any,
) -> None:
    """Save frames and plain values, nested in dicts. A list of frames is stacked into one."""
    files: dict[str, bytes] = {}

    def keep(value: Any, name: str) -> dict[str, Any]:
        if isinstance(value, dict):
            return {"dict": [[k, keep(own, f"{name} {k}")] for k, own in value.items()]}
        if isinstance(value, list) and value and isinstance(value[0], pd.DataFrame):
            value = pd.concat(value, ignore_index=True)
        if not isinstance(value, pd.DataFrame):
            return {"value": value}
        stem = "_".join(re.findall(r"\w+", name, re.ASCII))[:80]
        file = f"{len(files):02}_{stem}.parquet"
        files[file] = value.to_parquet(compression="zstd")
        return {"frame": file, "checksum": hashlib.sha256(files[file]).hexdigest()}

    # A path says where things were on one machine, so only its digest is kept.
    record |= {
        "about": asdict(about),
        "settings": {n: value for n, value in asdict(settings).items() if n not in LOCATIONS},
        "parameters": {n: value for n, value in sorted(parameters.items()) if n not in SETTINGS},
        "given": {n: _given(value) for n, value in sorted(parameters.items()) if n != "out"},
        "results": keep(results, ""),
    }
    text = json.dumps({"format": FORMAT} | record, indent=1, default=_plain)
    written.replace(f"results/{chapter}/{FOLDER}", files | {_RECORD: text.encode()})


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
