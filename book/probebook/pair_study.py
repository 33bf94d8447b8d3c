"""One model on some minimal pairs: what it prefers, what can be read, and what it uses."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from lib.analyses import fits
from lib.analyses.linear import fitted_to_all
from lib.analyses.stored_model import StoredModel
from lib.corpora.folds import FOLDS
from lib.corpora.prompts import PROMPTS
from lib.corpora.readers.columns import Layout
from lib.corpora.readers.tables import LEAST_ROWS, read_table
from lib.corpora.table import losses, spelt_markers
from lib.errors import InputError
from lib.extraction import select
from lib.intervention import differences, effects
from lib.models.heads import Pair, Predictor
from lib.models.tokens import MASK, SPECIAL
from lib.study import Study
from probebook.corpora.pairs import LEAST_PAIRS, Pairs

RANDOM_DIRECTIONS = 20
_MOST_PLACES = 16


def _margins(predictor: Predictor, rows: list[list[str]]) -> list[Any]:
    """Each pair's two margins for the right form, in nats; or its one; or why it has none."""
    if len(rows[0]) == 2:
        return [predictor.margin(good, bad) for good, bad in rows]
    pairs = [predictor.pair(*row) for row in rows]
    gaps = differences(predictor, [pair for pair in pairs if isinstance(pair, Pair)])
    right = iter((gaps * torch.tensor([-1, 1])).tolist())
    return [pair if isinstance(pair, str) else next(right) for pair in pairs]


def _pairs(predictor: Predictor, rows: list[list[str]]) -> list[Pair]:
    return [pair for row in rows if isinstance(pair := predictor.pair(*row), Pair)]


def _at_words(pair: Pair, words: Iterable[int]) -> Pair:
    """The pair with the sites that the probes read: the `Tokens.core` of each of these words."""
    ours, theirs = pair.text.tokens, pair.source.tokens
    shared = sorted({*words} & {*ours.words} & {*theirs.words} - {SPECIAL})
    return pair._replace(sites=[(ours.core((w, w + 1)), theirs.core((w, w + 1))) for w in shared])


class PairStudy:
    """One model on some minimal pairs. A `place` is a word, named by its distance from the changed
    word or from the prediction, so that prompts of any length can be averaged.

    Args:
        study: Makes a `Study` from a table and options.

    Attributes:
        has_sources: Whether each pair has a second prompt to patch from.

    Raises:
        InputError: If the model has no head, or too few of the pairs suit it.
    """

    def __init__(self, pairs: Pairs, model: StoredModel, study: Callable[..., Study]) -> None:
        self._model, self._make_study, self.has_sources = model, study, pairs.has_sources
        self._columns = PROMPTS if pairs.has_sources else ["good", "bad"]

        def prefer(predictor: Predictor, rows: list[list[str]]) -> dict[str, Any]:
            markers = predictor.markers([row[0] for row in rows])
            margins = _margins(predictor, rows)
            return {"masked": predictor.masked, "margins": margins, "markers": markers}

        preferences = self._recall("preferences", pairs.rows, prefer)
        rows = pairs.rows.assign(margins=preferences["margins"])
        reasons = rows["margins"].map(lambda cell: cell if isinstance(cell, str) else "")
        self._masked = preferences["masked"]
        self.losses = losses(
            reasons[reasons != ""].rename("reason").rename_axis("row").reset_index()
        )
        self.losses += spelt_markers(preferences["markers"], rows.index)
        self._rows = rows = rows[reasons == ""]
        fitting = (rows["split"] == "train").sum() if pairs.has_sources else FOLDS
        if len(rows) < LEAST_PAIRS or not FOLDS <= fitting < len(rows):
            said = [f"Too few pairs suit {model.checkpoint.label}.", *self.losses]
            raise InputError(" ".join([*said, "Give more, or choose another model."]))
        self._test = rows[rows["split"] == "test"] if pairs.has_sources else rows
        self._mapped = self._test if pairs.only_test else rows

    def preference(self) -> pd.DataFrame:
        """row, and for each of its prompts the `margin` of the right form, in nats."""
        margins = self._rows["margins"].explode().astype(float).rename("margin")
        return margins.rename_axis("row").reset_index()

    def places(self) -> pd.DataFrame:
        """The places that half of the pairs have, in order: place, and its commonest `word`."""
        words = self._words.groupby("place")
        places = words.agg(count=("row", "size"), order=("word", "mean"))
        places["word"] = words["text"].agg(lambda texts: texts.mode()[0].replace(MASK, "[MASK]"))
        places = places[places["count"] >= len(self._rows) / 2]
        # In a long prompt, those nearest to the changed word and to the prediction.
        distance = places.index.str.extract(r"(\d+)", expand=False).fillna("0").astype(int)
        kept = places.iloc[np.argsort(distance, kind="stable")[:_MOST_PLACES]]
        return kept.sort_values("order")[["word"]].reset_index()

    def readable(self) -> pd.DataFrame:
        """row, layer, place, and whether a linear probe there is `correct` on a pair's prompts."""
        if not self.has_sources:
            sentences = self._rows[self._columns].stack().rename("text")
            table = sentences.rename_axis(["row", "label"]).reset_index()
            correct = self._study(table, probe="linear").accuracy(by_row=True)
            return _by_pair(correct, table["row"], "sentence")
        frames = []
        for place in self.places()["place"]:
            pairs = (table := self._at(place)).groupby("split")["row"].nunique()
            if pairs.get("train", 0) >= FOLDS and "test" in pairs and len(table) >= LEAST_ROWS:
                study = self._study(table, probe="linear", penalty=1.0, pooling="core")
                frames.append(_by_pair(study.accuracy(by_row=True), table["row"], place))
        return pd.concat(frames, ignore_index=True)

    def used(self) -> pd.DataFrame:
        """row, layer, place, the `effect` of patching there, and the pair's `total`."""

        def patch(predictor: Predictor, rows: list[list[str]]) -> pd.DataFrame:
            pairs = [_at_words(pair, pair.text.tokens.words) for pair in _pairs(predictor, rows)]
            return effects(predictor, pairs).drop(columns="direction")

        patches = self._recall("patches", self._mapped, patch)
        return self._placed(patches, self._mapped.index, ["effect", "total"])

    def directions(self) -> pd.DataFrame:
        """row, layer, kind, `effect` at the changed word, and `total`; random ones are averaged."""
        (experiment,) = self._study(self._at("changed"), probe="linear", pooling="core").experiments
        fold, changed = experiment.table.whole, self._test["changed"].tolist()

        def patch(predictor: Predictor, rows: list[list[str]]) -> pd.DataFrame:
            fitting = fold.train + fold.validation
            with experiment.read(experiment.all_vectors) as encoding:
                vectors = select(encoding, fitting).pooled("core")
            second = torch.tensor(experiment.table.strata[fitting] == 1)
            means = vectors[second].mean(dim=0) - vectors[~second].mean(dim=0)
            weight = fitted_to_all(experiment).weight
            random = torch.Generator().manual_seed(0)
            drawn = torch.randn(RANDOM_DIRECTIONS, *means.shape, generator=random)
            directions = torch.stack([(weight[:, 1] - weight[:, 0]).float(), means, *drawn])
            at_word = zip(_pairs(predictor, rows), changed, strict=True)
            pairs = [_at_words(pair, [word]) for pair, word in at_word]
            whole = effects(predictor, pairs).assign(direction=-1)
            return pd.concat([effects(predictor, pairs, directions), whole], ignore_index=True)

        probes = fits.probes_key(experiment, fold, experiment.probe_seeds[0])
        frame = self._recall("direction-patches", self._test, patch, changed=changed, probes=probes)
        kinds = {-1: "whole vector", 0: "probe", 1: "difference of means"}
        frame = frame.assign(row=self._test.index[frame["row"]], kind=frame["direction"].map(kinds))
        groups = frame.fillna({"kind": "random"}).groupby(["kind", "row", "layer"])
        return groups[["effect", "total"]].mean().reset_index()

    def pointed(self) -> pd.DataFrame:
        """row, layer, place, and the `saliency` and GridLoc's `weight`, from whole prompts."""
        study = self._study(self._prompts, probe="mlp", pooling="mean")
        saliency, weights = study.saliency(), study.gridloc()
        weights["weight"] *= weights["layer_weight"]
        parts = []
        for tokens, name in [(saliency, "saliency"), (weights, "weight")]:
            words = tokens.groupby(["row", "layer", "word"])[name].sum() / tokens["seed"].nunique()
            placed = self._placed(words.reset_index(), pd.Index(self._prompts["row"]), [name])
            parts.append(placed.groupby(["row", "layer", "place"]).mean())
        return pd.concat(parts, axis=1).reset_index()

    def _recall(
        self, kind: str, pairs: pd.DataFrame, compute: Callable[..., Any], **inputs: Any
    ) -> Any:
        """The stored result of `compute`, which is given the model with its head, and the pairs."""
        model, rows = self._model, pairs[self._columns].to_numpy().tolist()
        inputs |= {"model": model.on_device, "rows": rows, "special tokens": model.special_tokens}
        return model.recall(kind, inputs, lambda: compute(model.predictor(), rows))

    def _seen(self, text: str) -> str:
        return text if self._masked else text.partition(MASK)[0].removesuffix(" ")

    def _prediction(self, text: str) -> int:
        """The number of the word that holds the mask, or of a decoder's last."""
        before = text.partition(MASK)[0]
        return len((before + MASK if self._masked else before).split()) - 1

    @cached_property
    def _words(self) -> pd.DataFrame:
        """row, word, place, and the word's text."""
        words = []
        for row, text, changed in self._rows[["text", "changed"]].itertuples():
            last = self._prediction(text)
            for at, word in enumerate(self._seen(text).split()):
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

    def _study(self, table: pd.DataFrame, **options: Any) -> Study:
        layout = Layout("text", None, "label", group_column="row", regression=False)
        return self._make_study(read_table(table, layout), model=self._model.checkpoint, **options)

    def _placed(self, frame: pd.DataFrame, rows: pd.Index, values: list[str]) -> pd.DataFrame:
        frame = frame.assign(row=rows[frame["row"]])[["row", "layer", "word", *values]]
        shown = self._words[self._words["place"].isin(self.places()["place"])]
        return frame.merge(shown[["row", "word", "place"]]).drop(columns="word")


def _by_pair(correct: pd.DataFrame, pairs: pd.Series, place: str) -> pd.DataFrame:
    correct = correct.assign(row=pairs.to_numpy()[correct["row"]], place=place)
    return correct.groupby(["row", "layer", "place"])["correct"].mean().reset_index()
