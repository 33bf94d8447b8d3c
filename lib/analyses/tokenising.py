"""What a model's tokenizer makes of the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from lib.analyses.experiment import Experiment, stacked
from lib.corpora.table import Table, readable
from lib.models.tokens import readable_names, token_table, whole_words


def lengths(experiment: Experiment, _: None) -> pd.DataFrame:
    rows = experiment.table.rows
    which, texts = pd.factorize(rows["text"])
    counts = (
        experiment.model.lengths(experiment.model.written(list(texts)))
        .iloc[which]
        .set_axis(rows.index)
    )
    shown = rows[["split", "label"]].assign(row=rows.index, text=rows["text"].map(readable))
    return shown.join(counts)


def tokens_of(experiment: Experiment, rows: pd.DataFrame, *, whole: bool = False) -> pd.DataFrame:
    """A row per token. `whole` adds the word that it is part of."""
    vectors = experiment.vectors(rows)

    def tabulate() -> pd.DataFrame:
        with experiment.read(vectors) as encoding:
            return token_table(encoding.tokens)

    tokens = experiment.model.recall("tokens", {"encoding": vectors}, tabulate)
    if whole:
        tokens["whole"] = whole_words(tokens, vectors.sentences)
    return _in_rows(tokens, rows, vectors.sentences)


def tokens(experiment: Experiment, on: Table | None) -> pd.DataFrame:
    return stacked([tokens_of(experiment, rows) for _, rows in experiment.tests(on)])


def token_sample(
    experiment: Experiment, on: Table | None, *, kinds: Sequence[tuple[str, str]], most: int | None
) -> pd.DataFrame:
    rows = experiment.tested(on)
    vectors = experiment.vectors(rows)

    def draw() -> dict[str, Any]:
        with experiment.read(vectors, tokens=True) as encoding:
            sample, states = _in_turn(token_table(encoding.tokens), kinds)[:most], encoding.states()
            places = zip(sample["sentence"], sample["position"], strict=True)
            chosen = [states[sentence][position] for sentence, position in places]
            return {"tokens": sample, "vectors": torch.stack(chosen) if chosen else torch.empty(0)}

    inputs = {"encoding": vectors, "kinds": kinds, "limit": most}
    sample = experiment.model.recall("token-samples", inputs, draw)
    frame = _in_rows(sample["tokens"], rows, vectors.sentences)
    return frame.assign(draw=np.arange(len(frame)), vectors=list(sample["vectors"].numpy()))


def _in_turn(tokens: pd.DataFrame, kinds: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """The first occurrence of each kind, then the second of each, and so on."""
    places, parts = tokens.groupby(["role", "text"]).indices, [tokens[:0]]
    for role, text in kinds:
        occurrences = tokens.iloc[places.get((role, text), [])]
        if len(occurrences):  # one type for each kind: "The" and "the" differ in a cased vocabulary
            parts.append(occurrences[occurrences["token"] == occurrences["token"].mode()[0]])
    chosen = pd.concat(parts).drop_duplicates()
    turn = chosen.groupby("token").cumcount()
    return chosen.loc[turn.sort_values(kind="stable").index].reset_index(drop=True)


def _in_rows(tokens: pd.DataFrame, rows: pd.DataFrame, texts: Sequence[str]) -> pd.DataFrame:
    """A `token_table` with `row` for `sentence`, and `target` for the tokens of `marked` words."""
    marked = list(rows.get("marked", [()] * len(rows)))
    places = zip(tokens["sentence"], tokens["word"], strict=True)
    target = np.array([word in marked[sentence] for sentence, word in places], dtype=bool)
    names = readable_names(tokens, texts)
    tokens = tokens.assign(sentence=rows.index[tokens["sentence"]], token=names, target=target)
    return tokens.rename(columns={"sentence": "row"})
