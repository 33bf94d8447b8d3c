"""The calls of a `Study` that the chapters need besides the public ones."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

from lib.corpora.builders.separation import bond
from lib.corpora.folds import link, make_folds
from lib.corpora.table import Table
from lib.corpora.tagging import HOW_TO_INSTALL
from lib.corpora.tasks import INFLECTED, Task, as_examples, as_frame
from lib.errors import InputError
from lib.experiments import agreement, fits, geometry, locating, scoring
from lib.experiments import experiment as basics
from lib.experiments.annotation import annotate
from lib.experiments.asking import Asking, Data, Frame


class ChapterCalls(Asking):
    """These are internal, and may change with the chapters."""

    def but(self, task: Task | None = None, **changes: Any) -> Self:
        """The same study of another task, or with some fields of `Experiment` changed."""
        other = copy(self)
        other._table = changes.pop("table", Table.of_task(task) if task else self._table)
        other._experiments = [replace(e, table=other._table, **changes) for e in self._experiments]
        return other

    def untrained(self, seed: int = 0) -> Self:
        """The same study of models with random weights."""
        other = copy(self)
        other._experiments = [scoring.untrained(own, seed) for own in self._experiments]
        return other

    def first_fold(self) -> Self:
        return self.but(table=replace(self._table, folds=self._table.folds[:1]))

    def cross_fitted(self) -> Self:
        """The same study of a task, in five folds that test every sentence once."""
        table, task = self._table, self._table.source
        assert task
        rows = as_frame(task.examples)
        if task.name in INFLECTED:
            rows = annotate(task.name, rows)
            if not any(rows["marked"]):
                lack = f"cross_fit needs the target words of {task.name}."
                raise InputError(f"{lack} {HOW_TO_INSTALL}")
        groups = link([bond(task.name, example) for example in as_examples(rows)])
        return self.but(table=replace(table, folds=make_folds(None, table.strata, groups)))

    def describe(self) -> Frame:
        """task, its splits' sizes, classes, the `majority` share, chance_ceiling and analogue."""
        return self._ask(basics.description)

    def lengths(self) -> Frame:
        """row, split, label, text, its number of `tokens`, and whether it was `cut` short."""
        return self._ask(basics.lengths)

    def unread_text(self) -> Any:
        """A warning if the first model's tokenizer loses much of the text, or an empty string."""
        return self._give(basics.unread_text(self._experiments[0].checkpoint, self._table.texts))

    def tokens(self, on: Data | None = None) -> Frame:
        """row, position, token, text, word, role, and `target` for those of the marked words."""
        return self._ask(basics.tokens, on, labelled=False)

    def runs(self) -> Frame:
        """Each seed's scores by layer, as in results/accuracy.csv."""
        return self._ask(scoring.runs)

    def correct(self) -> Frame:
        """row, layer, seed and `correct`. An estimate must round to its label."""
        return self._ask(fits.correct)

    def best_predictions(self) -> Frame:
        """Every row's split, and the first seed's prediction at its fold's best layer."""
        return self._ask(fits.best_predictions)

    def difference(self, other: Asking) -> Frame:
        """`paired_curves` against the first model of another study of the same rows."""
        return self._ask(scoring.difference, other=other._experiments[0])

    def gridloc_layers(self) -> Frame:
        """row, layer, seed, the layer's `weight`, and whether GridLoc is `correct` on that row."""
        return self._ask(locating.layer_weights)

    def gridloc_accuracy(self) -> Frame:
        """balanced_accuracy, low, high and chance."""
        return self._ask(locating.accuracy)

    def gridloc_history(self, *, own_batches: int | None = None) -> Frame:
        """The first fold's seed, epoch, layer, mean `weight`, `top_count` and `best` epoch.

        Args:
            own_batches: Train this one seed alone, on a batch order that no other run has.
        """
        return self._ask(locating.history, own_batches=own_batches)

    def rankings(self, on: Data | None = None) -> Frame:
        """As `saliency`, with a column for each of three methods, which explain the prediction."""
        return self._ask(agreement.rankings, on, labelled=False)

    def ablations(self, counts: Sequence[int]) -> Frame:
        """row, ranking, left_out, layer, seed; and whether that layer's probe is `correct`, and
        GridLoc `gridloc_correct`, once so many of the ranking's top tokens leave the pooling."""
        return self._ask(agreement.ablations, counts=list(counts))

    def token_vectors(self, on: Data, kinds: Sequence[tuple[str, str]], most: int) -> Frame:
        """Occurrences of some (role, text) kinds in turn, each with (layers, width) `vectors`."""
        return self._ask(geometry.token_vectors, on, labelled=False, kinds=kinds, most=most)

    def tsne(
        self, on: Data, kinds: Sequence[tuple[str, str]], most: int, layers: Sequence[int]
    ) -> Frame:
        """Those occurrences with layer, x and y; empty for fewer than ten."""
        return self._ask(geometry.tsne, on, labelled=False, kinds=kinds, most=most, layers=layers)
