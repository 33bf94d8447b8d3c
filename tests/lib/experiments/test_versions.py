"""Stored results must keep their keys, and a change in what one holds must raise its version."""

from dataclasses import is_dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from probebook.corpora.inversions import shifted_pairs
from lib.corpora.readers.pairs import PROMPTS, of_frame
from lib.corpora.readers.tables import read_table
from lib.corpora.table import Table
from probebook.corpora.tasks import Example, Task
from lib.analyses import experiment, intervening, spans
from probebook.pair_study import PairStudy
from lib.jobs.recipes import Job, parts
from lib.jobs.runner import Runner
from lib.models.checkpoints import Checkpoint, find_checkpoint
from lib.store.entries import Store
from lib.store.shards import shelf_name
from lib.support.versions import VERSIONS
from probebook.live import Gathered
from tests.tiny import save_language_model, save_tiny_model

# How the keys began in the first release. Users' stores hold them, so one may go only when its
# results were wrong, as those of the baselines were for scripts with vowel signs, and the
# scalar mixes for many classes.
RELEASED_KEYS = {
    "attention-norms": "b5686149933c",
    "distances": "0aab6da5fab1",
    "erasures": "8b2f7dd461d1",
    "explanations": "b43e543606fe",
    "fold-predictions": "34751ddd9a8b de6d95586c2b",
    "fold-probes": "fc4be87bcee4",
    "fold-saliency": "c662e633646d",
    "gridloc": "597ceea793b6 5cc87d321724 8f04470343ff 9211fda5993c d7d3aaac2177",
    "gridloc-maps": "38f319c92af0 dc97290b469a",
    "lengths": "26357d4f16eb",
    "model-facts": "4dc57d82f888",
    "model-size": "04c06b03138b",
    "online-code": "fbcdbc80f831",
    "predictions": "0b727eb36ff7 2e82efb3226f",
    "probes": "3226fe7c4299 d5955d828142",
    "saliency": "f23ea48204c8",
    "table-tokens": "e95f7774947b",
    "token-samples": "56258c6bc9e3",
    "tokens": "eff89bba04f0 f841d37d4f2c",
    "tsne": "5065b4271f50",
}
# kind: (version, signature). If a value changes on purpose, raise the version and write both again.
GOLDEN = {
    "attention-norms": (2, 19.867),
    "baselines": (2, 0.789),
    "direction-patches": (1, 3.395),
    "distances": (2, -1.507),
    "edge-probes": (1, -2.559),
    "erasures": (1, 1.007),
    "explanations": (1, -17.708),
    "fold-predictions": (1, 0.460),
    "fold-probes": (1, -15.079),
    "fold-saliency": (1, -3.481),
    "gridloc": (1, -20.690),
    "gridloc-maps": (1, -3.384),
    "lengths": (1, -6.872),
    "linear-probes": (1, 3.831),
    "lookups": (1, 0.789),
    "lost-words": (1, 4.455),
    "model-facts": (1, 8.189),
    "model-size": (1, 24.852),
    "online-code": (1, 21.663),
    "patches": (1, 2.798),
    "predictions": (1, -9.653),
    "preferences": (1, -7.896),
    "probabilities": (1, 1.010),
    "probes": (1, -19.636),
    "saliency": (1, -4.819),
    "scalar-mixes": (3, -1.674),
    "table-tokens": (1, 18.144),
    "token-samples": (1, 11.556),
    "tokens": (1, 14.392),
    "tsne": (1, 12.064),
    "unknown-tokens": (1, -1.099),
    "vectors": (1, 0.462),
}


def _interventions(checkpoint):
    frame = pd.DataFrame([(f"{n} a b", f"{n} c b", "the", "M") for n in range(24)], columns=PROMPTS)
    pairs, runner = of_frame("a", frame, []), Runner(Store(), torch.device("cpu"))
    study = PairStudy(pairs, checkpoint, partial(Gathered, model=checkpoint), runner)
    preferences = intervening._preferences(model=study._model, rows=frame.to_numpy().tolist())
    return [preferences, study.used(), study.directions()]


def _jobs(checkpoint, folder, headed=None):
    """Some of every kind that is stored, by kind."""
    words = "an owl met two cats and the fox ran off".split()
    texts = (
        " ".join(words[n * s % 10] for s in range(1, 4 + n % 5)) + f" {n} ." for n in range(130)
    )
    examples = tuple(Example(text, "OI"[n % 2]) for n, text in enumerate(texts))
    task = Task("BShift", examples[:90], examples[90:110], examples[110:], built=True)
    Table.of_task(task).rows[["text", "label", "split"]].to_csv(folder / "t.csv", index=False)
    options = {
        "model": checkpoint,
        "epochs": 4,
        "seeds": 1,
        "gridloc_seeds": 2,
        "gridloc_epochs": 2,
    }
    papers = Gathered(task, probe="senteval", **options).but(gridloc_group=1)
    report, pairs = Gathered(read_table(folder / "t.csv"), **options), shifted_pairs(papers.test)
    linear = report.but(probe="linear")
    words = Gathered(read_table(report.rows.assign(span=[(1, 3)] * 130)), **options)
    asked = [
        spans._lost_words(encoder=checkpoint, sentences=["an \u200b owl", "a " * 200]),
        *(words.baselines(), words.scalar_mix()),
        experiment._describe(encoder=checkpoint),
        experiment.model_size(encoder=checkpoint),
        *(papers.but(task.as_word_counts()).runs(), papers.runs(), papers.saliency()),
        *(papers.scalar_mix(), papers.rankings(), papers.ablations([0, 2])),
        *(papers.distances(pairs), papers.attention_norms(pairs)),
        papers.tsne(papers.test, [("word", ".")], 40, [1]),
        papers.gridloc_history(own_batches=0),
        *(report.lengths(), report.accuracy(), report.baselines(), report.top_tokens()),
        *(report.description_length(), report.but(gridloc_group=1).gridloc_layers()),
        experiment.unread_text(checkpoint, ["an owl 梟", "an owl 猫", "a cat"]),
        *(report.predictions(), linear.penalties()),
    ]
    if headed:
        asked = _interventions(headed) + asked
    found = {}

    def visit(value):
        for item in parts(value):
            if isinstance(item, Job):
                visit(item.inputs)
            kind = item.recipe.kind if isinstance(item, Job) else "vectors"
            found.setdefault(kind, []).append(item)

    visit(asked)
    del found[None]
    return found


def test_what_the_first_release_stored_is_still_found(tmp_path):
    checkpoint = Checkpoint("m", Path(), Path(), "key", "key")
    jobs = _jobs(checkpoint, tmp_path)
    for kind, keys in RELEASED_KEYS.items():
        assert set(keys.split()) <= {job.key[:12] for job in jobs[kind]}, kind
    assert shelf_name(checkpoint) == "vectors/11f9acf0b9e439c9e1fba4433a5278af"


def _arrays(value):
    if hasattr(value, "pooled"):
        value = value.pooled()
    if isinstance(value, pd.DataFrame):  # t-SNE's coordinates vary between processors
        value = value.drop(columns=["x", "y"], errors="ignore").to_dict("list")
    value = vars(value) if is_dataclass(value) else value
    if isinstance(value, list) and isinstance(value[0], list):
        value = np.hstack([part for row in value for part in row])
    if isinstance(value, dict) or (isinstance(value, list) and isinstance(value[0], dict)):
        for item in value.values() if isinstance(value, dict) else value[:3]:
            yield from _arrays(item)
    elif value is not None:
        array = np.asarray(value)
        yield (np.char.str_len(array) if array.dtype.kind == "U" else array).astype(float).ravel()


def _signature(value):
    """A number that moves with the values' order, signs, level and spread."""
    total = 0
    for array in _arrays(value):
        mean, spread = array.mean(), array.std() + 1e-4
        direction = np.sin(np.arange(1, len(array) + 1) ** 2)
        total += (array - mean) @ direction / spread / len(array) ** 0.5
        total += np.arcsinh(mean / spread) + np.log(spread)
    return total


def test_the_signature_sees_signs_order_level_and_spread():
    values = np.random.default_rng(0).normal(size=500)
    for changed in (-values, values[::-1], values + 0.1, values * 1.1):
        assert abs(_signature(changed) - _signature(values)) > 0.05


def test_versions_and_values(tmp_path, empty_store):
    checkpoint = find_checkpoint(save_tiny_model(tmp_path / "model", words=()))
    headed = find_checkpoint(save_language_model(tmp_path / "headed", "gpt2"))
    jobs, runner = _jobs(checkpoint, tmp_path, headed), Runner(Store(), torch.device("cpu"))
    found = runner.run({kind: own[-1] for kind, own in jobs.items()})
    signatures = {kind: _signature(value) for kind, value in found.items()}
    assert {kind: version for kind, (version, _) in GOLDEN.items()} == VERSIONS
    assert signatures == pytest.approx({k: value for k, (_, value) in GOLDEN.items()}, abs=0.02)
