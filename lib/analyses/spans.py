"""What only labels on spans have: pieces that a model loses, and a control task."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lib.analyses import predicting
from lib.analyses.experiment import Experiment
from lib.analyses.stored_model import StoredModel
from lib.corpora.table import Table
from lib.errors import InputError
from lib.models.tokens import words_of
from lib.stats.scores import Scorer
from lib.word_controls import control_labels, word_types

_CUT, _UNSEEN = "a span that is cut off at the model's limit", "a span that has no tokens"


def _lost_words(model: StoredModel, sentences: list[str]) -> list[list[Any]]:
    """For each sentence that loses any: its number, its first cut word, and those with no piece."""

    def search() -> list[list[Any]]:
        encoder, losses = model.encoder(), []
        for number, (text, kept) in enumerate(
            zip(sentences, model.tokenize(sentences), strict=True)
        ):
            whole, words = encoder._uncut(text) if kept.cut else kept, len(words_of(text))
            owners = [[word for word in tokens.words if word >= 0] for tokens in (kept, whole)]
            cut = next(iter(owners[1][len(owners[0]) :]), words)
            spelt = {
                word for word, piece in zip(whole.words, whole.texts, strict=True) if piece.strip()
            }
            if (bare := sorted(set(range(words)) - spelt)) or cut < words:
                losses.append([number, cut, bare])
        return losses

    return model.recall("lost-words", {"encoder": model.checkpoint, "sentences": sentences}, search)


def without_lost_spans(table: Table, models: Sequence[StoredModel]) -> Table:
    """Drop the spans that any of the models cannot see whole, so that all have the same rows."""
    if not table.slots:
        return table
    for model in models:
        sentence, texts = pd.factorize(table.rows["text"])
        with model.as_it_stands() as present:
            lost = _lost_words(present, present.written(list(texts)))
        losses = {at: (cut, set(bare)) for at, cut, bare in lost}
        why, spans = np.full(len(sentence), "", dtype=object), table.spans(table.rows)
        for row in np.flatnonzero(np.isin(sentence, list(losses))):
            cut, bare = losses[sentence[row]]
            if any(end > cut for _, end in spans[row]):
                why[row] = _CUT
            elif any(bare.issuperset(range(*span)) for span in spans[row]):
                why[row] = _UNSEEN
        table = table.without(why) if why.any() else table
    return table


def why_no_control(table: Table) -> str:
    """Empty if the table has a control task."""
    if not table.slots or table.regression or table.several:
        return "A control task needs one class for each word."
    if any(end - start > 1 for start, end in table.rows["span"]):
        return "A control task needs single words, and some of these spans are longer."
    return ""


def control(experiment: Experiment) -> Experiment:
    """The same probes, on labels that depend on the word's type alone."""
    table = experiment.table
    if reason := why_no_control(table):
        raise InputError(f"{reason} Give a table with such a `span`.")
    types = word_types(table.rows["text"], table.rows["span"])
    targets = control_labels(types, table.rows["target"].to_numpy())
    return replace(experiment, table=table.relabelled(targets))


def selectivity(experiment: Experiment, _: None) -> pd.DataFrame:
    made_up, real = predicting.hits(control(experiment)), predicting.hits(experiment)
    rows = experiment.tested(None)
    scorer = Scorer("mean", rows["target"], rows["cluster"])
    scores = pd.DataFrame({"accuracy": scorer.scores(real), "control": scorer.scores(made_up)})
    gap = scorer.intervals(real, minus=made_up).rename(columns={"value": "selectivity"})
    return scores.join(gap).reset_index(names="layer")
