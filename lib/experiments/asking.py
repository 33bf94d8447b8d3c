"""What every call of a `Study` goes through: reading other data, planning, and labelling frames."""

import warnings
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from lib.corpora.readers.tables import read_like
from lib.corpora.table import Table, row_list
from lib.errors import InputError, as_arguments
from lib.experiments.experiment import Experiment, describe_model, lengths, stacked, unread_text
from lib.experiments.spans import fitted
from lib.jobs import Job, step
from lib.jobs.runner import Runner

Data: TypeAlias = pd.DataFrame | str | PathLike[str]
# A DataFrame; but in a chapter's measuring cell, a placeholder for one.
Frame: TypeAlias = Any


class Asking:
    """Puts a question to the experiment of each model."""

    _table: Table
    _experiments: list[Experiment]
    _runner: Runner
    _lengths_checked = False

    def _ask(
        self, question: Callable[..., Job], on: Any = None, *, labelled: bool = True, **options: Any
    ) -> Frame:
        return self._give(self._plan(question, self._read(on, labelled=labelled), **options))

    def _ask_of_pairs(self, question: Callable[..., Job], pairs: pd.DataFrame) -> Frame:
        original, shifted = (pairs[pairs["side"] == side] for side in ("original", "shifted"))
        others = {"shifted": self._read(shifted, labelled=False), "orders": list(shifted["order"])}
        return self._ask(question, original, labelled=False, **others)

    def _plan(self, question: Callable[..., Job], on: Table | None, **options: Any) -> Job:
        self._check_pooling()
        frames = {e.checkpoint.label: question(e, on, **options) for e in self._experiments}
        return step(_labelled, frames, (on or self._table).rows.filter(["row", "document"]))

    @as_arguments()
    def _give(self, job: Job) -> Any:
        try:
            result = self._runner.run(job)
            self._warn_of_losses()
            return result
        finally:
            if any(experiment.checkpoint.loaded for experiment in self._experiments):
                self._runner.unload()  # so that a model which is trained further is noticed

    @as_arguments()
    def _read(self, on: Any, *, labelled: bool = True, name: str = "") -> Table | None:
        if on is None:
            return None
        return warned(self._fitted(read_like(source(on), self._table, labelled=labelled)), name)

    def _fitted(self, table: Table) -> Table:
        return fitted(table, [own.checkpoint for own in self._experiments], self._runner)

    def _warn_of_losses(self) -> None:
        """Once. The last model comes first, since it may still be loaded."""
        for experiment in () if self._lengths_checked else reversed(self._experiments):
            cut = self._table.rows["row"][self._runner.run(lengths(experiment, None))["cut"]]
            if len(cut) and not self._table.slots:  # spans that are cut have been dropped
                label = experiment.checkpoint.label
                warnings.warn(f"Cut at the limit of {label}: {row_list(cut)}.", stacklevel=6)
            if unread := self._runner.run(unread_text(experiment.checkpoint, self._table.texts)):
                warnings.warn(unread, stacklevel=6)
        self._lengths_checked = True

    @as_arguments()
    def _check_pooling(self) -> None:
        for experiment in (e for e in self._experiments if e.pooling == "cls"):
            if describe_model(experiment.checkpoint, self._runner).summary_pooling != "cls":
                raise InputError(
                    f"{experiment.checkpoint.label} has no opening token that sees the whole "
                    "sentence. Pool with last or mean."
                )


def source(data: Any) -> pd.DataFrame | Path:
    if not isinstance(data, pd.DataFrame | str | PathLike):
        raise InputError(f"The data is a {type(data).__name__}. Give a DataFrame or a path.")
    return data if isinstance(data, pd.DataFrame) else Path(data).expanduser()


def warned(table: Table, name: str = "") -> Table:
    for doubt in table.doubts():
        warnings.warn(f"In {name}: {doubt}" if name else doubt, stacklevel=5)
    return table


def _labelled(frames: dict[str, pd.DataFrame], labels: pd.DataFrame) -> pd.DataFrame:
    """The models' frames as one, with rows in the table's order and under its labels."""
    for model, frame in frames.items():
        if "row" in frame:
            frame = frames[model] = frame.sort_values("row", kind="stable")
            places = frame["row"].to_numpy(int)
            for name, column in labels.items():
                frame[name] = column.array.take(places)
        frame.insert(0, "model", model)
    return stacked(list(frames.values()))
