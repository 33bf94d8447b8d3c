"""What only labels on spans have: lost pieces, a control task, word baselines and edge probes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib.corpora.folds import Fold
from lib.corpora.table import Table
from lib.edge_probing import Sentence, train_edge_probes
from lib.errors import InputError
from lib.experiments import fits
from lib.experiments.experiment import TOKENISING_BATCH, Experiment, row_frame, tidy
from lib.extraction import Encoder, Encoding
from lib.fitting.training import Journal
from lib.jobs import Job, recipe, step
from lib.jobs.runner import Runner
from lib.models.checkpoints import Checkpoint
from lib.stats.scores import Scorer
from lib.word_controls import control_labels, word_types

_CUT, _UNSEEN = "a span that is cut off at the model's limit", "a span that has no tokens"


@recipe("lost-words")
def _lost_words(encoder: Encoder, sentences: list[str]) -> list[list[Any]]:
    """For each sentence that loses any: its number, its first cut word, and those with no piece."""
    found = []
    for at in range(0, len(sentences), TOKENISING_BATCH):
        batch = sentences[at : at + TOKENISING_BATCH]
        for number, (text, own) in enumerate(zip(batch, encoder.tokenize(batch), strict=True), at):
            whole, words = encoder._uncut(text) if own.cut else own, len(text.split())
            owners = [[word for word in tokens.words if word >= 0] for tokens in (own, whole)]
            cut = next(iter(owners[1][len(owners[0]) :]), words)
            spelt = {word for word, piece in zip(whole.words, whole.texts, strict=True) if piece}
            if (bare := sorted(set(range(words)) - spelt)) or cut < words:
                found.append([number, cut, bare])
    return found


def fitted(table: Table, checkpoints: Sequence[Checkpoint], runner: Runner) -> Table:
    """Without the spans that any of the models cannot see whole, so that all have the same rows."""
    for checkpoint in checkpoints if table.slots else ():
        sentence, texts = pd.factorize(table.rows["text"])
        lost = runner.run(_lost_words(encoder=checkpoint, sentences=list(texts)))
        losses = {number: (cut, set(bare)) for number, cut, bare in lost}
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
    longer = any(end - start > 1 for start, end in table.rows["span"])
    return "A control task needs single words, and some of these spans are longer." * longer


def control(experiment: Experiment) -> Experiment:
    """The same probes, on labels that depend on the word's type alone."""
    table = experiment.table
    if reason := why_no_control(table):
        raise InputError(f"{reason} Give a table with such a `span`.")
    types = word_types(table.rows["text"], table.rows["span"])
    targets = control_labels(types, table.rows["target"].to_numpy())
    return replace(experiment, table=table.relabelled(targets))


def selectivity(experiment: Experiment, _: None) -> Job:
    controlled, rows = control(experiment), experiment.tested(None)
    scorer = Scorer("mean", rows["target"], rows["cluster"])

    def frame(real: np.ndarray, made_up: np.ndarray) -> pd.DataFrame:
        scores = pd.DataFrame({"accuracy": scorer.scores(real), "control": scorer.scores(made_up)})
        gap = scorer.intervals(real, minus=made_up).rename(columns={"value": "selectivity"})
        return scores.join(gap).reset_index(names="layer")

    return step(frame, fits.hits(experiment), fits.hits(controlled))


@recipe("edge-probes")
def _edge_probes(
    encoding: Encoding,
    labels: list[Sequence[int]],
    classes: int,
    fold: Fold,
    options: dict[str, Any],
    device: torch.device,
    journal: Journal,
) -> dict[str, Tensor]:
    states = encoding.states()

    def by_sentence(rows: list[int]) -> dict[tuple[int, ...], Sentence]:
        """Under their rows. Those of one sentence share its `Tokens`."""
        groups = defaultdict(list)
        for row in sorted(rows):
            groups[id(encoding.tokens[row])].append(row)
        sentences = {}
        for own in groups.values():
            pieces = [list(map(encoding.tokens[row].pieces, encoding._spans[row])) for row in own]
            gold = np.zeros((len(own), classes), dtype=bool)
            for at, row in enumerate(own):
                gold[at, list(labels[row])] = True
            sentence = Sentence(states[own[0]], torch.tensor(pieces), torch.from_numpy(gold))
            sentences[tuple(own)] = sentence
        return sentences

    train, validation, test = map(by_sentence, fold)
    probes = train_edge_probes(
        list(train.values()), list(validation.values()), device=device, journal=journal, **options
    )
    order = pd.Index([row for rows in test for row in rows]).get_indexer(pd.Index(fold.test))
    predicted, right = probes.counts(list(test.values()))[..., order]
    return {"weight": probes.weights[-1].cpu(), "predicted": predicted, "right": right}


def scalar_mix(experiment: Experiment, _: None, *, by_row: bool) -> Job:
    """A numeric target is cut into quartiles."""
    table, seeds = experiment.table, list(experiment.seeds)
    labels = table.rows["labels"].tolist() if table.several else table.strata[:, None].tolist()
    inputs = {
        "encoding": fits.all_vectors(experiment),
        "labels": labels,
        "classes": len(table.classes) or int(table.strata.max()) + 1,
    }
    options = {"epochs": experiment.passes, "mix_learning_rate": experiment.mix_learning_rate}
    mixes = [
        [_edge_probes(**inputs, fold=f, options=options | {"seed": seed}) for f in table.folds]
        for seed in seeds
    ]

    def frame(mixes: list[list[dict[str, Tensor]]]) -> pd.DataFrame:
        predicted, right = (
            np.stack([np.hstack([mix[name] for mix in folds]).T for folds in mixes]).astype(int)
            for name in ("predicted", "right")
        )
        rows = experiment.tested(None)
        actual = np.array([len(labels[row]) for row in rows.index])
        if by_row:
            items = row_frame(rows).assign(unit=rows["cluster"].to_numpy(), actual=actual)
            return tidy(items, seeds, 0, predicted=predicted, right=right)
        f1 = 2 * right.sum(axis=1) / np.maximum(predicted.sum(axis=1) + actual.sum(), 1)
        weight = np.array([[mix["weight"].numpy() for mix in folds] for folds in mixes])
        columns = {"weight": weight.mean(axis=1, keepdims=True), "score": f1[:, None]}
        return tidy(pd.DataFrame(index=[0]), seeds, 0, **columns)

    return step(frame, mixes)
