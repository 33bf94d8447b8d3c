"""One model on some minimal pairs: what it prefers, what can be read, and what it uses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch

from lib.corpora.folds import FOLDS
from lib.corpora.readers.columns import Layout
from lib.corpora.readers.pairs import LEAST_PAIRS, PROMPTS, Pairs
from lib.corpora.readers.tables import LEAST_ROWS, read_table
from lib.corpora.table import losses
from lib.errors import InputError
from lib.experiments import fits
from lib.extraction import Encoding, select
from lib.fitting.linear import LinearProbes
from lib.intervention import differences, effects
from lib.jobs import Job, recipe, step
from lib.jobs.runner import Runner
from lib.models.checkpoints import Checkpoint
from lib.models.heads import Pair, Predictor
from lib.models.tokens import MASK, SPECIAL

RANDOM_DIRECTIONS = 20
_MOST_PLACES = 16


@dataclass(frozen=True)
class Headed:
    """A checkpoint as a job's input, for which no `Encoder` is loaded."""

    checkpoint: Checkpoint

    @property
    def key(self) -> str:
        return self.checkpoint.key


@lru_cache(maxsize=1)
def predictor(model: Headed, device: torch.device) -> Predictor:
    return Predictor(model.checkpoint, device)


@recipe("preferences")
def _preferences(model: Headed, rows: list[list[str]], device: torch.device) -> dict[str, Any]:
    """Each pair's two `margins` for the right form, in nats; or its one; or why it has none."""
    own, margins = predictor(model, device), list[Any]()
    if len(rows[0]) == 2:
        for good, bad in rows:
            cut = "being longer than the model's limit" * (own.is_cut(good) or own.is_cut(bad))
            margins.append(cut or [own.log_probability(good) - own.log_probability(bad)])
    else:
        pairs = [own.pair(*row) for row in rows]
        found = differences(own, [pair for pair in pairs if isinstance(pair, Pair)])
        right = iter((found * torch.tensor([-1, 1])).tolist())
        margins = [pair if isinstance(pair, str) else next(right) for pair in pairs]
    return {"masked": own.masked, "margins": margins}


def _pairs(own: Predictor, rows: list[list[str]]) -> list[Pair]:
    return [pair for row in rows if isinstance(pair := own.pair(*row), Pair)]


def _at_words(pair: Pair, words: Iterable[int]) -> Pair:
    """With the sites that the probes read: the `Tokens.core` of each of these words."""
    ours, theirs = pair.text.tokens, pair.source.tokens
    shared = sorted({*words} & {*ours.words} & {*theirs.words} - {SPECIAL})
    return pair._replace(sites=[(ours.core((w, w + 1)), theirs.core((w, w + 1))) for w in shared])


@recipe("patches")
def _patches(model: Headed, rows: list[list[str]], device: torch.device) -> pd.DataFrame:
    own = predictor(model, device)
    pairs = [_at_words(pair, pair.text.tokens.words) for pair in _pairs(own, rows)]
    return effects(own, pairs).drop(columns="direction")


@recipe("direction-patches")
def _along(
    model: Headed,
    rows: list[list[str]],
    changed: list[int],
    probes: LinearProbes,
    encoding: Encoding,
    targets: list[int],
    fitting: list[int],
    device: torch.device,
) -> pd.DataFrame:
    """At the changed word. The probe's direction is 0, and the means' is 1."""
    vectors, second = select(encoding, fitting).pooled("core"), torch.tensor(targets)[fitting] == 1
    means = vectors[second].mean(dim=0) - vectors[~second].mean(dim=0)
    drawn = torch.randn(RANDOM_DIRECTIONS, *means.shape, generator=torch.Generator().manual_seed(0))
    probe = (probes.weight[:, 1] - probes.weight[:, 0]).float()
    own = predictor(model, device)
    pairs = [_at_words(pair, [word]) for pair, word in zip(_pairs(own, rows), changed, strict=True)]
    found = effects(own, pairs, torch.stack([probe, means, *drawn]))
    return pd.concat([found, effects(own, pairs).assign(direction=-1)], ignore_index=True)


class PairStudy:
    """Its calls give placeholders for tidy frames. A `place` is a word, named by its distance from
    the changed word or from the prediction, so that prompts of any length can be averaged.

    Args:
        study: Makes a `Study` of the model, with placeholders, from a table and options.

    Raises:
        InputError: If the model has no head, or too few of the pairs suit it.
    """

    def __init__(
        self, pairs: Pairs, checkpoint: Checkpoint, study: Callable[..., Any], runner: Runner
    ) -> None:
        self._model, self._study, self.has_sources = Headed(checkpoint), study, pairs.has_sources
        self._columns = PROMPTS if pairs.has_sources else ["good", "bad"]
        found = runner.run(_preferences(model=self._model, rows=self._listed(pairs.rows)))
        rows = pairs.rows.assign(margins=found["margins"])
        reasons = rows["margins"].map(lambda own: own if isinstance(own, str) else "")
        self._masked = found["masked"]
        if pairs.has_sources and not self._masked:
            late = (reasons == "") & (rows["changed"] >= rows["text"].map(self._prediction) + 1)
            reasons[late] = "a changed word that comes after the prediction"
        self.losses = losses(
            reasons[reasons != ""].rename("reason").rename_axis("row").reset_index()
        )
        self._rows = rows = rows[reasons == ""]
        fitting = (rows["split"] == "train").sum() if pairs.has_sources else FOLDS
        if len(rows) < LEAST_PAIRS or not FOLDS <= fitting < len(rows):
            said = [f"Too few pairs suit {checkpoint.label}.", *self.losses]
            raise InputError(" ".join([*said, "Give more, or choose another model."]))
        self._test = rows[rows["split"] == "test"] if pairs.has_sources else rows
        self._mapped = self._test if pairs.only_test else rows

    def preference(self) -> pd.DataFrame:
        """row, and for each of its prompts the `margin` of the right form, in nats."""
        margins = self._rows["margins"].explode().astype(float).rename("margin")
        return margins.rename_axis("row").reset_index()

    def places(self) -> pd.DataFrame:
        """Those that half of the pairs have, in order: place, and its commonest `word`."""
        words = self._words.groupby("place")
        places = words.agg(count=("row", "size"), order=("word", "mean"))
        places["word"] = words["text"].agg(lambda own: own.mode()[0].replace(MASK, "[MASK]"))
        places = places[places["count"] >= len(self._rows) / 2]
        # In a long prompt, those nearest to the changed word and to the prediction.
        distance = places.index.str.extract(r"(\d+)", expand=False).fillna("0").astype(int)
        kept = places.iloc[np.argsort(distance, kind="stable")[:_MOST_PLACES]]
        return kept.sort_values("order")[["word"]].reset_index()

    def readable(self) -> Job:
        """row, layer, place, and whether a linear probe there is `correct` on a pair's prompts."""
        if not self.has_sources:
            sentences = (
                self._rows[self._columns].stack().rename("text").rename_axis(["row", "label"])
            )
            table = sentences.reset_index()
            correct = self._of(table, group="row", probe="linear").correct()
            return correct.pipe(_by_pair, table["row"], "sentence")
        frames = []
        for place in self.places()["place"]:
            pairs = (table := self._at(place)).groupby("split")["row"].nunique()
            if pairs.get("train", 0) >= FOLDS and "test" in pairs and len(table) >= LEAST_ROWS:
                study = self._of(table, probe="linear", penalty=1.0).but(pooling="core")
                frames.append(study.correct().pipe(_by_pair, table["row"], place))
        return step(pd.concat, frames, ignore_index=True)

    def used(self) -> Job:
        """row, layer, place, the `effect` of patching there, and the pair's `total`."""
        found = _patches(model=self._model, rows=self._listed(self._mapped))
        return found.pipe(lambda own: self._placed(own, self._mapped.index, ["effect", "total"]))

    def directions(self) -> Job:
        """row, layer, kind, `effect` at the changed word, and `total`; random ones are averaged."""
        experiment = (
            self._of(self._at("changed"), probe="linear").but(pooling="core")._experiments[0]
        )
        fold = experiment.table.whole
        found = _along(
            model=self._model,
            rows=self._listed(self._test),
            changed=self._test["changed"].tolist(),
            probes=fits.probes(experiment, fold, experiment.runs[0]),
            encoding=fits.all_vectors(experiment),
            targets=experiment.table.rows["target"].tolist(),
            fitting=fold.train + fold.validation,
        )

        def frame(own: pd.DataFrame) -> pd.DataFrame:
            kinds = {-1: "whole vector", 0: "probe", 1: "difference of means"}
            own = own.assign(row=self._test.index[own["row"]], kind=own["direction"].map(kinds))
            groups = own.fillna({"kind": "random"}).groupby(["kind", "row", "layer"])
            return groups[["effect", "total"]].mean().reset_index()

        return found.pipe(frame)

    def pointed(self) -> Job:
        """row, layer, place, and the `saliency` and GridLoc's `weight`, from whole prompts."""
        table = self._prompts
        study = self._of(table, probe="mlp", pooling="mean")

        def frame(saliency: pd.DataFrame, weights: pd.DataFrame) -> pd.DataFrame:
            weights = weights.assign(weight=weights["weight"] * weights["layer_weight"])
            parts = []
            for own, name in [(saliency, "saliency"), (weights, "weight")]:
                words = own.groupby(["row", "layer", "word"])[name].sum() / own["seed"].nunique()
                placed = self._placed(words.reset_index(), pd.Index(table["row"]), [name])
                parts.append(placed.groupby(["row", "layer", "place"]).mean())
            return pd.concat(parts, axis=1).reset_index()

        return step(frame, study.saliency(), study.gridloc())

    def _listed(self, rows: pd.DataFrame) -> list[list[str]]:
        return rows[self._columns].to_numpy().tolist()

    def _seen(self, text: str) -> str:
        return text if self._masked else text.partition(MASK)[0].strip()

    def _prediction(self, text: str) -> int:
        """The number of the word that holds the mask, or of a decoder's last."""
        return (text.partition(MASK)[0] if self._masked else self._seen(text)).count(" ")

    @cached_property
    def _words(self) -> pd.DataFrame:
        """row, word, place, and the word's text."""
        words = []
        for row, text, changed in self._rows[["text", "changed"]].itertuples():
            last = self._prediction(text)
            for at, word in enumerate(self._seen(text).split(" ")):
                near = at == changed or (at != last and (at < last) == (changed <= last))
                anchor, offset = ("changed", at - changed) if near else ("prediction", at - last)
                words.append((row, at, f"{anchor} {offset:+}".removesuffix(" +0"), word))
        return pd.DataFrame(words, columns=["row", "word", "place", "text"])

    @cached_property
    def _prompts(self) -> pd.DataFrame:
        """row, text, label and split, for both prompts of every pair."""
        rows = self._rows.rename_axis("row").reset_index()
        sides = [
            rows.assign(text=rows[side].map(self._seen), label=rows["second"] ^ (side == "source"))
            for side in ("text", "source")
        ]
        return pd.concat(sides, ignore_index=True)[["row", "text", "label", "split"]]

    def _at(self, place: str) -> pd.DataFrame:
        words = self._words[self._words["place"] == place]
        spans = words[["row"]].assign(span=[(at, at + 1) for at in words["word"]])
        return self._prompts.merge(spans)

    def _of(self, table: pd.DataFrame, group: str = "row", **options: Any) -> Any:
        layout = Layout("text", None, "label", group_column=group, regression=False)
        return self._study(read_table(table, layout), **options)

    def _placed(self, frame: pd.DataFrame, rows: pd.Index, values: list[str]) -> pd.DataFrame:
        frame = frame.assign(row=rows[frame["row"]])[["row", "layer", "word", *values]]
        shown = self._words[self._words["place"].isin(self.places()["place"])]
        return frame.merge(shown[["row", "word", "place"]]).drop(columns="word")


def _by_pair(correct: pd.DataFrame, pairs: pd.Series, place: str) -> pd.DataFrame:
    correct = correct.assign(row=pairs.to_numpy()[correct["row"]], place=place)
    return correct.groupby(["row", "layer", "place"])["correct"].mean().reset_index()
