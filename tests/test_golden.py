"""What `make stamp` runs: stored results keep their keys, and all results keep their values.

If a value moves on purpose, raise its kind's version in `lib.store.keys`, and write both here
again. Every frame and every task counts as the kind `frames`.
"""

import inspect
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
import pytest

from lib import Study, source
from lib.analyses import losses, scoring, spans
from lib.corpora.prompts import PROMPTS
from lib.models.checkpoints import find_checkpoint
from lib.store.entries import Store
from lib.store.keys import VERSIONS
from lib.support.digests import digest
from probebook import reduce
from probebook.corpora.builtin.pairs import templates
from probebook.corpora.finding import find_source
from probebook.corpora.pairs import of_frame
from probebook.corpora.task import Task
from probebook.corpora.tasks import TASK_FILES, Example, Sizes
from probebook.live import Live
from probebook.pair_study import PairStudy
from probebook.settings import Settings
from tests.lib.stored import read_vectors, stored_model
from tests.tiny import save_language_model, save_tiny_model

# How the keys begin that earlier releases gave. Users' stores hold them, so one may change only
# when its results were wrong.
RELEASED_KEYS = {
    "task": {"gridloc": "1db9e355", "probes": "e466b46f", "scalar-mixes": "9329b733"},
    "task by its opening token": {"probes": "1f924d0a", "scalar-mixes": "16270b40"},
    "task in folds": {"probes": "1c75a194 3184ea84 9d26d141 da2e2845 fc595fe8"},
    "word counts": {"gridloc": "434e79c9", "probes": "b596424a", "scalar-mixes": "8c0ad622"},
    "table": {"fold-probes": "04949252", "gridloc": "43c077f6", "scalar-mixes": "d45927cd"},
    "table in folds": {
        "fold-probes": "0e0b5eeb 349fad16 48957e9b 5b4a0116 93903b25",
        "gridloc": "34839e12 35f844dd 813a1f4e eb447e95 f0bed554",
        "scalar-mixes": "14cef129 47876276 59bc3405 972d69cb fa734131",
    },
    "table, linear": {"linear-probes": "48336d90"},
    "table, senteval": {"probes": "7f5b72d7"},
    "lopsided": {"fold-probes": "c1b86c4d", "gridloc": "ca98e852", "scalar-mixes": "06b7ee15"},
    "lopsided, linear": {"linear-probes": "97aa7c75 dbc1b587"},
    "numbers": {"fold-probes": "3f4307d4", "gridloc": "fab9b18f", "scalar-mixes": "509cc923"},
    "numbers, linear": {"linear-probes": "805ea028"},
    "words": {"edge-probes": "2ff3ef2b", "fold-probes": "e81a76e2 f6bfb7e8"},
    "several labels": {"edge-probes": "7376159b", "fold-probes": "55a9adbc"},
    "several labels, linear": {"linear-probes": "24ad248c"},
}
RELEASED_VECTORS = "11f9acf0b9e439c9e1fba4433a5278af"
# kind: (version, signature of one entry)
STORED = {
    "ablations": (1, -0.446),
    "attention-norms": (2, 4.350),
    "baselines": (2, 0.789),
    "direction-patches": (1, 3.395),
    "distances": (2, -1.507),
    "edge-probes": (1, -1.374),
    "fold-probes": (1, -10.301),
    "gridloc": (1, -23.445),
    "gridloc-maps": (1, -3.541),
    "lengths": (1, -6.872),
    "linear-probes": (2, 3.831),
    "lookups": (1, 0.693),
    "lost-words": (1, 4.455),
    "model-facts": (1, 8.189),
    "model-size": (1, 26.644),
    "online-code": (1, 23.965),
    "patches": (1, 2.798),
    "predictions": (1, -13.208),
    "preferences": (1, -17.107),
    "probes": (1, -18.532),
    "saliency": (1, -3.079),
    "scalar-mixes": (3, -1.023),
    "token-samples": (1, 11.556),
    "tokens": (1, 13.938),
    "unknown-tokens": (1, -15.522),
    "vectors": (1, 0.462),
}
FRAMES_VERSION = 1
STUDY_FRAMES = {
    "accuracy": 2.439,
    "accuracy on other rows": 3.676,
    "accuracy by seed": 6.334,
    "accuracy by row": 2.151,
    "best": 2.996,
    "best by row": 9.853,
    "layers": 8.015,
    "baselines": 0.882,
    "baselines of lopsided classes": 5.134,
    "baselines of numbers": -14.829,
    "baselines of several labels": -45.464,
    "difference": -6.101,
    "predictions": -1.198,
    "predictions of numbers": -4.681,
    "predictions of several labels": -11.184,
    "selectivity": -6.789,
    "direction": 1.077,
    "means": -8.120,
    "token scores": 2.558,
    "vectors of spans": -0.363,
    "saliency": -4.580,
    "saliency as shares": -8.558,
    "saliency of numbers": -13.656,
    "integrated gradients": -8.698,
    "top tokens": 9.072,
    "top tokens as in the paper": 7.201,
    "gridloc": 6.335,
    "gridloc by row": 0.840,
    "gridloc's accuracy": 2.066,
    "gridloc's history": 1.377,
    "ablations": 2.687,
    "scalar mix": 1.320,
    "scalar mix of spans": 1.608,
    "distances": 5.809,
    "attention norms": 6.488,
    "pairs: preference": 2.636,
    "pairs: readable": 4.122,
    "pairs: used": 5.361,
    "pairs: directions": -0.229,
    "pairs: pointed": 5.033,
}
REDUCED_FRAMES = {
    "shortened": -6.7687,
    "rounded": 0.4822,
    "frequent_tokens": 3.5516,
    "targets_only": 2.7701,
    "mask_correlation": 1.9829,
    "agreement": 2.5721,
    "centred_changes": 1.8061,
    "change_by_offset": -0.4181,
    "top_layers": 2.6980,
    "token_choices": 1.6404,
    "attended_layers": 1.2997,
    "paired_weights": -1.3670,
    "tsne": -5.1636,
    "position_fits": -0.7108,
    "r2_draws": 1.0651,
}
# How the digests of their rows begin.
TASKS = {
    "SentLen": "7b79a3a9",
    "WC": "d6d7f67e",
    "TreeDepth": "5ac31c44",
    "TopConst": "9bd80753",
    "BShift": "a2e0f826",
    "Tense": "9229855f",
    "SubjNum": "f530e1b9",
    "ObjNum": "74907b33",
    "SOMO": "e19dfbda",
    "CoordInv": "a2587589",
    "uncapped": "dbc5849d",
    "word counts": "a195e257",
    "smaller": "84e0c9a4",
    "cut down": "f4f36a11",
    "tenth": "3b6236ab",
    "shuffled labels": "6517d2e3",
    "cross-fitted": "8454de95",
    "sampling pool": "34a86f1e",
    "targets": "9410df4d",
    "shifted pairs": "8a47befc",
    "grammatical pairs": "3b70a830",
    "restored pairs": "c32d3a1c",
    "POS": "8431563d",
    "Deps": "0d4d906d",
    "templates": "1692115d",
}

_WORDS = "an owl met two cats and the fox ran off".split()
EXAMPLES = [
    Example(" ".join(_WORDS[n * s % 10] for s in range(1, 4 + n % 5)) + f" {n} .", "OI"[n % 2])
    for n in range(130)
]
SPLITS = EXAMPLES[:90], EXAMPLES[90:110], EXAMPLES[110:]
TABLE = pd.DataFrame(
    [(example.text, example.label) for example in EXAMPLES], columns=["text", "label"]
)
TABLE["split"] = np.repeat(["train", "validation", "test"], [90, 20, 20])
FOLDED = TABLE.drop(columns="split").assign(scene=TABLE.index // 2)
LOPSIDED = TABLE.assign(label=np.where(TABLE.index % 5, "long", "short")).replace(
    "validation", "train"
)
NUMBERS = TABLE.assign(label=TABLE["text"].str.len() + 0.5)
WORDS = TABLE.assign(span=[(1, 2)] * 130)
SEVERAL = TABLE.assign(
    span=[(1, 3)] * 130, span2=[(0, 1)] * 130, label=[list("ab"[: n % 3]) for n in range(130)]
)
PAIRS = pd.DataFrame([(f"{n} a b", f"{n} c b", "the", "M") for n in range(24)], columns=PROMPTS)


@pytest.fixture(scope="module", autouse=True)
def as_if_stamped():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "edits", dict)
        yield


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return find_checkpoint(save_tiny_model(tmp_path_factory.mktemp("golden") / "model", words=()))


@pytest.fixture(scope="module")
def study(checkpoint):
    usual = {"epochs": 4, "seeds": 2, "gridloc_epochs": 2, "device": "cpu"}
    return partial(Study, model=checkpoint, **usual)


@pytest.fixture
def papers(study, empty_store):
    task = Task.of("BShift", *SPLITS)
    return study(task, probe="senteval", gridloc_batches="by length", from_layer=1)


@pytest.fixture
def pair_study(study, tmp_path, empty_store):
    headed = save_language_model(tmp_path / "headed", "gpt2")
    return partial(
        PairStudy, of_frame("a", PAIRS, []), stored_model(find_checkpoint(headed)), study
    )


# Keys


def _trained_studies(checkpoint):
    """By name: a study with the options that a chapter would give it, and the calls that train."""
    settings = {"model": str(checkpoint.folder), "profile": "smoke", "device": "cpu", "seeds": 1}
    settings |= {"epochs": 1, "gridloc_seeds": 2, "gridloc_epochs": 1, "gridloc_train_size": 100}
    live = Live(Settings.from_parameters(settings), reads="example")
    (model,) = live.models
    of_task = partial(live.study, model=model)
    of_table = partial(Study, model=model, seeds=1, epochs=1, gridloc_epochs=1, device="cpu")
    splits = EXAMPLES[:110], EXAMPLES[110:120], EXAMPLES[120:]
    task, lengths = Task.of("BShift", *splits), Task.of("SentLen", *splits)
    every = ["accuracy", "gridloc", "scalar_mix"]
    return {
        "task": (of_task(task), every),
        "task by its opening token": (of_task(task, pooling="cls"), ["accuracy", "scalar_mix"]),
        "task in folds": (of_task(task.cross_fitted()), ["accuracy"]),
        "word counts": (of_task(lengths.as_word_counts()), every),
        "table": (of_table(TABLE), every),
        "table in folds": (of_table(FOLDED, group="scene"), every),
        "table, linear": (of_table(TABLE, probe="linear", penalty=2), ["accuracy"]),
        "table, senteval": (of_table(TABLE, probe="senteval"), ["accuracy"]),
        "lopsided": (of_table(LOPSIDED), every),
        "lopsided, linear": (of_table(LOPSIDED, probe="linear"), ["accuracy"]),
        "numbers": (of_table(NUMBERS), every),
        "numbers, linear": (of_table(NUMBERS, probe="linear"), ["accuracy"]),
        "words": (of_table(WORDS), ["selectivity", "scalar_mix"]),
        "several labels": (of_table(SEVERAL), ["accuracy", "scalar_mix"]),
        "several labels, linear": (of_table(SEVERAL, probe="linear"), ["accuracy"]),
    }


@pytest.fixture
def recalled(monkeypatch, empty_store):
    """The kind, key and value of each entry that is asked of an empty store."""
    entries, recall = [], Store.recall

    def noting(store, kind, key, compute):
        entries.append((kind, key, recall(store, kind, key, compute)))
        return entries[-1][-1]

    monkeypatch.setattr(Store, "recall", noting)
    return entries


@pytest.mark.filterwarnings("ignore")
def test_what_earlier_releases_stored_is_still_found(checkpoint, recalled, monkeypatch):
    # The bytes of the model's files vary with `transformers`.
    monkeypatch.setattr(
        "lib.models.checkpoints.digest", lambda *parts: "key" if len(parts) == 2 else digest(*parts)
    )
    trained = "probes fold-probes linear-probes gridloc scalar-mixes edge-probes".split()
    keys = {}
    for name, (study, calls) in _trained_studies(checkpoint).items():
        recalled.clear()
        for call in calls:
            getattr(study, call)()
        asked = sorted({(kind, key[:8]) for kind, key, _ in recalled if kind in trained})
        keys[name] = {kind: " ".join(key for of, key in asked if of == kind) for kind, _ in asked}
    assert keys == RELEASED_KEYS
    assert [folder.name for folder in Store().root.glob("vectors/*")] == [RELEASED_VECTORS]


# Values


def _arrays(value):
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("list")
    if isinstance(value, list) and isinstance(value[0], list):
        value = np.hstack([part for row in value for part in row])
    if isinstance(value, dict) or (isinstance(value, list) and isinstance(value[0], dict)):
        for item in value.values() if isinstance(value, dict) else value[:3]:
            yield from _arrays(item)
    elif value is not None:
        if isinstance(value, list) and isinstance(value[0], tuple):
            value = list(map(str, value))
        array = np.asarray(value)
        array = np.char.str_len(array) if array.dtype.kind == "U" else array
        yield np.nan_to_num(array.astype(float).ravel(), nan=-1)


def _signature(value):
    """A number that moves with the values' order, signs, level and spread."""
    total = 0
    for array in _arrays(value):
        mean, spread = array.mean(), array.std() + 1e-4
        direction = np.sin(np.arange(1, len(array) + 1) ** 2)
        total += (array - mean) @ direction / spread / len(array) ** 0.5
        total += np.arcsinh(mean / spread) + np.log(spread)
    return total


def _frame_signature(frame):
    """Neighbouring columns have opposite weights, or a wider interval's two ends would cancel."""
    columns = pd.DataFrame(frame).to_dict("list").values()
    return sum(weight * _signature(column) for weight, column in zip(cycle([1, -0.5]), columns))


def test_the_signature_sees_signs_order_level_and_spread():
    values = np.random.default_rng(0).normal(size=500)
    for changed in (-values, values[::-1], values + 0.1, values * 1.1):
        assert abs(_signature(changed) - _signature(values)) > 0.05


def test_the_signature_of_a_frame_sees_a_wider_interval():
    middle = np.array([0.6, 0.7, 0.75, 0.65])
    narrow, wide = ({"low": middle - half, "high": middle + half} for half in (0.1, 0.12))
    assert abs(_frame_signature(narrow) - _frame_signature(wide)) > 0.03


def test_every_kind_has_values_for_its_version():
    versions = {kind: version for kind, (version, _) in STORED.items()}
    assert versions | {"frames": FRAMES_VERSION} == VERSIONS


def _ablations(study):
    scores = study.saliency(explain="prediction").merge(study.gridloc())
    scores["integrated"] = study.saliency(method="integrated", explain="prediction")["saliency"]
    return study.ablations(scores, by=["saliency", "integrated", "weight"], counts=[0, 2])


def test_stored_values(checkpoint, study, papers, pair_study, recalled):
    model, pairs = stored_model(checkpoint), papers.table.shifted_pairs()
    report, words = study(TABLE), study(WORDS)
    calls = {
        "probes": papers.accuracy,
        "saliency": papers.saliency,
        "gridloc": papers.gridloc_history,
        "gridloc-maps": papers.gridloc,
        "ablations": lambda: _ablations(papers),
        "scalar-mixes": papers.scalar_mix,
        "distances": lambda: papers.distances(pairs),
        "attention-norms": lambda: papers.attention_norms(pairs),
        "tokens": papers.tokens,
        "token-samples": lambda: papers.tokens(papers.test, kinds=[("word", ".")], most=40),
        "fold-probes": report.accuracy,
        "predictions": report.predictions,
        "baselines": report.baselines,
        "online-code": report.description_length,
        "lengths": report.lengths,
        "linear-probes": study(TABLE, probe="linear").penalties,
        "lookups": words.baselines,
        "edge-probes": words.scalar_mix,
        "lost-words": lambda: spans._lost_words(model, ["an \u200b owl", "a " * 200]),
        "unknown-tokens": lambda: losses.text_doubts(
            model, pd.DataFrame({"text": ["an owl 梟", "an owl 猫", "a cat"], "row": 0})
        ),
        "model-facts": model.facts,
        "model-size": lambda: model.cost(["a cat"]),
        "preferences": pair_study,
        "patches": lambda: pair_study().used(),
        "direction-patches": lambda: pair_study().directions(),
    }
    signatures = {"vectors": _signature(read_vectors(checkpoint, list(TABLE["text"])).pooled())}
    for kind, call in calls.items():
        recalled.clear()
        call()
        signatures[kind] = _signature([value for of, _, value in recalled if of == kind][-1])
    assert signatures == pytest.approx({k: value for k, (_, value) in STORED.items()}, abs=0.02)


@pytest.mark.filterwarnings("ignore")
def test_the_frames_of_a_study(study, papers, pair_study):
    pairs, other = papers.table.shifted_pairs(), TABLE[100:]
    linear = partial(study, probe="linear")
    report, folded, lopsided = study(TABLE), linear(FOLDED, group="scene"), linear(LOPSIDED)
    numbers, words, several, paired = linear(NUMBERS), linear(WORDS), linear(SEVERAL), pair_study()
    last = folded.replace(pooling="last")
    frames = {
        "accuracy": folded.accuracy(),
        "accuracy on other rows": lopsided.accuracy(LOPSIDED[100:]),
        "accuracy by seed": papers.accuracy(by_seed=True),
        "accuracy by row": papers.accuracy(by_row=True),
        "best": folded.best(),
        "best by row": folded.best(by_row=True),
        "layers": folded.layers(),
        "baselines": folded.baselines(),
        "baselines of lopsided classes": lopsided.baselines(),
        "baselines of numbers": numbers.baselines(),
        "baselines of several labels": several.baselines(),
        "difference": scoring.curves(folded.experiments[0], last.experiments[0]),
        "predictions": report.predictions(other),
        "predictions of numbers": numbers.predictions(),
        "predictions of several labels": several.predictions(),
        "selectivity": words.selectivity(),
        "direction": folded.direction(2),
        "means": folded.replace(probe="means").predictions(),
        "token scores": folded.token_scores(2)["score"],
        "vectors of spans": several.vectors(2).ravel(),
        "saliency": papers.saliency(),
        "saliency as shares": report.saliency(other, by_seed=False),
        "saliency of numbers": numbers.saliency(),
        "integrated gradients": papers.saliency(method="integrated", explain="prediction")[
            "saliency"
        ],
        "top tokens": folded.top_tokens(),
        "top tokens as in the paper": papers.top_tokens(),
        "gridloc": report.gridloc(),
        "gridloc by row": papers.gridloc(by_row=True),
        "gridloc's accuracy": report.gridloc_accuracy(),
        "gridloc's history": papers.gridloc_history(),
        "ablations": _ablations(papers).drop(columns="ranking"),
        "scalar mix": report.scalar_mix(),
        "scalar mix of spans": several.scalar_mix().drop(columns="updates"),
        "distances": papers.distances(pairs),
        "attention norms": papers.attention_norms(pairs),
        "pairs: preference": paired.preference(),
        "pairs: readable": paired.readable(),
        "pairs: used": paired.used(),
        "pairs: directions": paired.directions(),
        "pairs: pointed": paired.pointed(),
    }
    signatures = {name: _frame_signature(frame) for name, frame in frames.items()}
    assert signatures == pytest.approx(STUDY_FRAMES, abs=0.02)


def _drawn(frame, *columns, seed=0):
    """With seeded numbers for the model's, so that no rounding can change a rank or a winner."""
    values = np.random.default_rng(seed).random((len(columns), len(frame)), "float32")
    return frame.assign(**dict(zip(columns, values, strict=True)))


def test_the_frames_of_each_measuring_helper(papers):
    pairs = papers.table.shifted_pairs()
    shifted, pool = pairs.query("side == 'shifted'"), papers.table.sampling_pool(None)
    saliency = _drawn(papers.saliency(shifted), "saliency")
    weights = _drawn(papers.gridloc(shifted), "weight")
    by_row = _drawn(papers.gridloc(by_row=True), "weight").assign(correct=True)
    norms = _drawn(papers.attention_norms(pairs), "original", "reordered")
    tags = shifted.assign(tags=shifted["text"].str.upper().str.split())
    sample = papers.tokens(pool, kinds=[("word", "."), ("word", "the")], most=100)
    noise = np.random.default_rng(0).normal(size=(len(sample), 4, 6))
    sample["vectors"] = list(noise + sample["position"].to_numpy()[:, None, None] / 10)
    fits, changes = reduce.position_fits(sample), reduce.centred_changes(norms)
    frames = {
        "shortened": reduce.shortened(saliency["saliency"]) - saliency["saliency"].to_numpy(),
        "rounded": reduce.rounded(saliency, "saliency"),
        "frequent_tokens": reduce.frequent_tokens(saliency),
        "targets_only": reduce.targets_only(_drawn(papers.distances(pairs), "distance")),
        "mask_correlation": reduce.mask_correlation(saliency),
        "agreement": reduce.agreement(saliency, [_drawn(saliency, "saliency", seed=1)], "pearson"),
        "centred_changes": changes,
        "change_by_offset": reduce.change_by_offset(changes),
        "top_layers": reduce.top_layers(by_row),
        "token_choices": reduce.token_choices(weights),
        "attended_layers": reduce.attended_layers(weights, tags),
        "paired_weights": reduce.paired_weights(by_row, _drawn(by_row, "weight", seed=1)),
        # Its coordinates vary between processors.
        "tsne": reduce.tsne(sample, [1]).drop(columns=["x", "y"]),
        "position_fits": fits,
        "r2_draws": reduce.r2_draws(fits.query("token == '.'")),
    }
    functions = inspect.getmembers(reduce, inspect.isfunction)
    helpers = {name for name, f in functions if f.__module__ == reduce.__name__ and name[0] != "_"}
    assert set(frames) == helpers - {"by_target_word"}  # which works on what was saved
    signatures = {name: _frame_signature(frame) for name, frame in frames.items()}
    assert signatures == pytest.approx(REDUCED_FRAMES, abs=1e-3)


def _rows_digest(rows):
    if isinstance(rows, pd.DataFrame):
        return digest(rows.index, rows.to_dict("list"))[:8]
    return digest(_rows_digest(rows.rows), rows.classes, rows.folds, rows.variant)[:8]


def test_the_sentences_of_the_builtin_tasks(empty_store):
    builtin, sizes = find_source("builtin"), Sizes(400, 80, 240)
    tasks = {name: builtin.task(name, sizes) for name in TASK_FILES}
    tense, shift = tasks["Tense"], tasks["BShift"]
    variants = {
        "uncapped": builtin.task("Tense", sizes, target_cap=False),
        "word counts": tasks["SentLen"].as_word_counts(),
        "smaller": tense.smaller(100),
        "cut down": tasks["WC"].cut_down(300, 20),
        "tenth": tense.tenth(3),
        "shuffled labels": tense.with_shuffled_labels(),
        "cross-fitted": tense.cross_fitted(),
        "sampling pool": tense.sampling_pool(100),
        "targets": pd.concat([task.with_targets() for task in tasks.values()]),
        "shifted pairs": shift.shifted_pairs(),
        "grammatical pairs": shift.grammatical_pairs(),
        "restored pairs": tasks["CoordInv"].restored_pairs(),
        "POS": builtin.span_task("POS", Sizes(60, 20, 20)),
        "Deps": builtin.span_task("Deps", Sizes(60, 20, 20)),
        "templates": pd.concat(templates(40).values()),
    }
    assert {name: _rows_digest(rows) for name, rows in (tasks | variants).items()} == TASKS
