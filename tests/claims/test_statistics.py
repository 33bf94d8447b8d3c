"""Each shared statistic, on results made to hold, to fail or to straddle."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from lib.errors import Unavailable
from lib.stats import levels
from probebook.claims import mohebbi, niu, peak, twelve
from probebook.claims.checks import outcome

LAYERS = np.arange(1, 13)
WORDS = {
    "[CLS]": ("", "opening"),
    **{word: (word, "word") for word in ("the", "a", "and", "but", "of", "in", "to", ".")},
    "##s": ("s", "suffix"),
    "##ed": ("ed", "suffix"),
    "[SEP]": ("", "closing"),
}


def _right(accuracy, sentences=2000):
    """Exactly these accuracies for layers 1 to 12, in three seeds."""
    by_layer = np.arange(sentences)[:, None] < sentences * np.r_[0.5, accuracy]
    return np.stack([by_layer] * 3)


def _scores(high=(), *, targets=(), by=1.0, noise=0.01):
    """60 sentences of the same tokens, of which those in `high` score `by` more."""
    rows = [
        (seed, sentence, at, token, text, at - 1, role, token in targets)
        for seed in range(3)
        for sentence in range(60)
        for at, (token, (text, role)) in enumerate(WORDS.items())
    ]
    names = ["seed", "sentence", "position", "token", "text", "word", "role", "target"]
    index = pd.MultiIndex.from_tuples(rows, names=names)
    values = 0.1 + noise * np.random.default_rng(0).normal(size=(len(rows), 12))
    lifted = index.get_level_values("token").isin(high)[:, None] * np.broadcast_to(by, 12)
    return pd.DataFrame(values + lifted, index, LAYERS)


def test_another_depth_answers_with_the_nearest_layers():
    assert twelve(pd.DataFrame([range(25)])).loc[0].tolist() == list(range(2, 25, 2))
    assert twelve(pd.DataFrame([range(13)])).loc[0].tolist() == list(range(1, 13))
    assert twelve(pd.DataFrame([range(4)])).loc[0].tolist() == [1] * 4 + [2] * 4 + [3] * 4
    assert peak(pd.DataFrame([range(7), [9, 1, 2, 3, 3, 2, 1]])).tolist() == [12, 6]


@pytest.mark.parametrize(
    ("upper", "sentences", "expected"),
    [(0.8, 2000, "met"), (0.7, 2000, "missed"), (0.755, 2000, "open"), (0.8, 50, "open")],
)
def test_a_verdict_follows_the_value_and_the_test_size(upper, sentences, expected):
    checks = mohebbi.m9_upper_half_detects_swaps(_right([0.5] * 6 + [upper] * 6, sentences))
    assert [check.value for check in checks] == pytest.approx([upper, upper - 0.5], abs=0.021)
    assert outcome(checks) == expected


def test_length_must_fall_steadily_and_far():
    falls = [np.linspace(0.9, end, 12) for end in (0.4, 0.85, 0.99)]
    assert [outcome(mohebbi.m1_length_fades(_right(f))) for f in falls] == [
        "met",
        "missed",
        "missed",
    ]


OTHERS = ["the", "of", "in", "to"]


@pytest.mark.parametrize(
    ("statistic", "holding", "by"),
    [
        (mohebbi.m2_final_tokens_lead, ["."], -1),
        (mohebbi.m5_number_tokens_lead, ["##s", "a"], 1),
        (mohebbi.m6_verb_endings_lead, ["##ed"], 1),
    ],
)
def test_token_rankings(statistic, holding, by):
    assert outcome(statistic(_scores(["[CLS]", *holding], by=by))) == "met"
    assert outcome(statistic(_scores(OTHERS))) == "missed"
    assert (
        outcome(statistic(_scores(holding, by=by * (LAYERS == 12)) + _scores(OTHERS) / 2))
        == "missed"
    )


def test_a_token_that_is_not_frequent_cannot_be_ranked():
    with pytest.raises(Unavailable, match="the ending -s"):
        mohebbi.m5_number_tokens_lead(_scores().query("token != '##s' or sentence < 5"))


def test_coordinators_must_both_rise():
    def found(rising):
        return mohebbi.m15_coordinators_rise(_scores(rising, by=LAYERS) + 2 * _scores(["the"]))

    assert [check.outcome for check in found(["and", "but"])] == ["met"] * 3
    assert [check.outcome for check in found(["but"])] == ["met", "met", "missed"]


def test_saliency_must_find_the_swap_in_shifted_sentences_only():
    pair = {"targets": ["of", "in"]}
    late, never = _scores(["of", "in"], by=LAYERS > 1, **pair), _scores(**pair)
    sides = [(late, never), (late, late), (never, never)]
    found = [mohebbi.m10_saliency_finds_swaps({"shifted": s, "original": o}) for s, o in sides]
    assert list(map(outcome, found)) == ["met", "missed", "missed"]


def test_distance_ratios():
    weak_at_one = np.where(LAYERS == 5, 0.1, 0.4)
    (ratio, *_) = mohebbi.m11_swapped_tokens_move(_scores(["of"], targets=["of"], by=weak_at_one))
    assert (ratio.value, ratio.outcome) == (pytest.approx(2, abs=0.05), "missed")
    but, and_ = (_scores([w], targets=[w], by=by) for w, by in [("but", 0.2), ("and", 0.02)])
    checks = mohebbi.m16_coordinators_move(
        pd.concat([but.query("sentence < 30"), and_.query("sentence >= 30")])
    )
    assert [check.value for check in checks] == pytest.approx([3, 1.2], abs=0.05)
    with pytest.raises(Unavailable, match="and"):
        mohebbi.m16_coordinators_move(but)


def test_the_change_must_stay_at_the_pair_and_spread():
    change = torch.zeros(12, 30, 30)
    change[:, 10:12, 10:12] = 1
    change[6:, 10:12, 20] = 2
    pair = {"original": torch.zeros_like(change), "reordered": change, "swapped": [10, 11]}
    assert [check.value for check in mohebbi.m13_change_stays_at_the_pair([pair] * 3)] == (
        pytest.approx([12, 2 / 3, 1 / 3])
    )
    assert outcome(mohebbi.m13_change_stays_at_the_pair([pair | {"swapped": [5, 6]}])) == "missed"


def test_position_r2_is_the_usual_one():
    rng = np.random.default_rng(0)
    tokens = pd.DataFrame(
        {"sentence": range(80), "position": rng.integers(20, size=80), "token": "a"}
    )
    vectors = torch.tensor(rng.normal(size=(80, 2, 3)))
    vectors[:, 1, 0] += torch.tensor(tokens["position"])
    estimates = mohebbi.position_estimates({"tokens": tokens, "vectors": vectors}, [0, 1])
    errors = estimates.sub(tokens["position"].to_numpy(), axis=0) ** 2
    r2 = mohebbi.position_r2(estimates).loc[0]
    assert r2.tolist() == pytest.approx(1 - errors.mean() / tokens["position"].var(ddof=0))
    assert r2[0] < 0.1 and r2[1] > 0.9


def test_tau_over_checkpoints_equals_scipy():
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [levels.LEVELS, range(3), range(4), LAYERS], names=["task", "seed", "epoch", "layer"]
    )
    history = pd.DataFrame({"weight": rng.random(len(index))}, index).reset_index()
    tops = history.loc[history.groupby(["task", "seed", "epoch"])["weight"].idxmax()]
    tops = tops.assign(level=tops["task"].map(levels.LEVELS))
    expected = [
        stats.kendalltau(t["level"], t["layer"])[0] for t in (tops, tops.query("level > 1"))
    ]
    ten, eight, _ = niu.n7_only_surface_tasks_stand_apart(history)
    assert [ten.value, eight.value] == pytest.approx(expected)


def _layer_weights(tops):
    """From (seeds, sentences) top layers."""
    index = pd.MultiIndex.from_product(map(range, tops.shape), names=["seed", "sentence"])
    return dict.fromkeys(levels.LEVELS, pd.DataFrame(np.eye(12)[tops.ravel() - 1], index, LAYERS))


def test_variation_by_sentence_is_not_variation_by_seed():
    by_sentence = _layer_weights(np.tile([3, 9], (5, 50)))
    by_seed = _layer_weights(np.arange(1, 6)[:, None].repeat(100, axis=1))
    statistics = (niu.n8_layers_vary_by_sentence, niu.n9_layers_vary_by_seed)
    assert [outcome(own(by_sentence)) for own in statistics] == ["met", "missed"]
    assert [outcome(own(by_seed)) for own in statistics] == ["missed", "met"]
    one_apart = _layer_weights(np.array([[1], [1], [5]]).repeat(100, axis=1))
    assert outcome(niu.n9_layers_vary_by_seed(one_apart)) == "met"
    assert outcome(niu.n9_layers_vary_by_seed({"BShift": by_sentence["BShift"]})) == "open"


@pytest.mark.parametrize(("late", "expected"), [(0.05, "met"), (0.2, "missed")])
def test_weights_must_drift_and_then_settle(late, expected):
    path = [0.5, 0.4, 0.3, 0.3, late, 0]
    rows = [
        ("SOMO", seed, epoch, layer, weight)
        for seed in range(3)
        for epoch, share in enumerate(path)
        for layer, weight in [(1, share), (2, 1 - share)]
    ]
    checks = niu.n10_weights_settle(
        pd.DataFrame(rows, None, "task seed epoch layer weight".split())
    )
    assert [check.value for check in checks] == pytest.approx([0.5, late])
    assert outcome(checks) == expected


def test_token_weights():
    steady = dict.fromkeys(levels.LEVELS, _scores(["of"], targets=["of"]))
    wandering = dict.fromkeys(levels.LEVELS, _scores(targets=["of"]))
    for statistic in [
        niu.n11_layers_pick_one_token,
        niu.n14_probes_look_at_the_deciding_word,
        niu.n15_word_order_looks_at_the_swap,
    ]:
        assert [outcome(statistic(own)) for own in (steady, wandering)] == ["met", "missed"]
    assert niu.n16_top_constituents_look_at_the_start(steady)[1].value == pytest.approx(len(WORDS))
    odd = [steady | {task: wandering[task]} for task in ("TreeDepth", "WC")]
    assert [outcome(niu.n12_tree_depth_is_the_exception(own)) for own in odd] == ["met", "missed"]
    looks = [{"SentLen": _scores([token])} for token in ("[CLS]", "[SEP]")]
    assert [outcome(niu.n13_length_looks_at_the_opening(own)) for own in looks] == ["met", "missed"]


@pytest.mark.parametrize(("low_seeds", "expected"), [(5, "met"), (3, "open"), (0, "missed")])
def test_parts_of_speech(low_seeds, expected):
    rng, others = np.random.default_rng(0), ["PUNCT", "ADJ", "DET", "NOUN", "PRON"]
    words = pd.DataFrame({"seed": np.arange(5).repeat(900), "sentence": np.arange(4500) % 90})
    words["tag"] = rng.choice(["ADP", "VERB", *others], len(words))
    low = (words["tag"] == "ADP") & (words["seed"] < low_seeds)
    words["depth"] = (rng.integers(5, 10, len(words)) - 3 * low) / 12
    assert outcome(niu.n17_prepositions_are_attended_low(words)) == expected
    sizes = [
        abs(stats.pointbiserialr(both["tag"] == tag, both["depth"])[0])
        for tag in others
        for _, both in words[words["tag"].isin(["ADP", tag])].groupby("seed")
    ]
    assert niu.n18_tags_go_with_layers(words)[0].value == pytest.approx(np.mean(sizes))
