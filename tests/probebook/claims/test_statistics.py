"""Each shared statistic, on results made to hold, to fail or to straddle."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lib.analyses.experiment import tidy
from lib.errors import Unavailable
from probebook import levels, reduce
from probebook.claims import mohebbi, niu
from probebook.claims.checks import as_in_bert, outcome, peak
from probebook.claims.rules import MOHEBBI_TASKS
from tests.probebook.claims.made_up import LAYERS, WORDS, correct, outcomes, scores

HOLD_FAIL = ["met", "missed"]


def _ranked(*high, **options):
    return reduce.frequent_tokens(scores(*high, **options))


def test_another_depth_answers_with_the_nearest_layers():
    assert as_in_bert(pd.DataFrame([range(25)])).loc[0].tolist() == list(range(2, 25, 2))
    assert as_in_bert(pd.DataFrame([range(13)])).loc[0].tolist() == list(range(1, 13))
    assert as_in_bert(pd.DataFrame([range(4)])).loc[0].tolist() == [1] * 4 + [2] * 4 + [3] * 4
    assert peak(pd.DataFrame([range(7), [9, 1, 2, 3, 3, 2, 1]])).tolist() == [12, 6]


@pytest.mark.parametrize(
    ("upper", "sentences", "expected"),
    [(0.8, 2000, "met"), (0.7, 2000, "missed"), (0.755, 2000, "open"), (0.8, 50, "open")],
)
def test_a_verdict_follows_the_value_and_the_test_size(upper, sentences, expected):
    checks = mohebbi.m9_upper_half_detects_swaps(correct([0.5] * 6 + [upper] * 6, sentences))
    assert [check.value for check in checks] == pytest.approx([upper, upper - 0.5], abs=0.021)
    assert outcome(checks) == expected


def test_length_must_fall_steadily_and_far():
    falls = (correct(np.linspace(0.9, end, 12)) for end in (0.4, 0.85, 0.99))
    assert outcomes(mohebbi.m1_length_fades, *falls) == ["met", "missed", "missed"]


@pytest.mark.parametrize(
    ("statistic", "holding", "by"),
    [
        (mohebbi.m2_final_tokens_lead, ["."], -1),
        (mohebbi.m5_number_tokens_lead, ["##s", "a"], 1),
        (mohebbi.m6_verb_endings_lead, ["##ed"], 1),
    ],
)
def test_token_rankings(statistic, holding, by):
    others = ["the", "of", "in", "to"]
    at_the_top_alone = _ranked(*holding, by=by * (LAYERS == 12), plus=others)
    results = outcomes(
        statistic, _ranked("[CLS]", *holding, by=by), _ranked(*others), at_the_top_alone
    )
    assert results == ["met", "missed", "missed"]


@pytest.mark.parametrize(
    ("task", "statistic"),
    [
        ("SentLen", mohebbi.m2_final_tokens_lead),
        ("ObjNum", mohebbi.m5_number_tokens_lead),
        ("Tense", mohebbi.m6_verb_endings_lead),
        ("CoordInv", mohebbi.m15_coordinators_rise),
    ],
)
def test_a_ranking_rule_reads_only_the_layers_that_are_listed_for_it(task, statistic):
    whole = _ranked(".", "##s", "a", "and", by=1 + LAYERS / 4, plus=["the", "of", "in", "to"])
    assert statistic(whole[whole["layer"].isin(reduce.RANKED_LAYERS[task])]) == statistic(whole)


def test_a_token_that_is_not_frequent_cannot_be_ranked():
    rare = reduce.frequent_tokens(scores().query("token != '##s' or row < 5"))
    with pytest.raises(Unavailable, match="the ending -s"):
        mohebbi.m5_number_tokens_lead(rare)


def test_coordinators_must_both_rise():
    def results(*rising):
        checks = mohebbi.m15_coordinators_rise(_ranked(*rising, by=LAYERS / 4, plus=["the"]))
        return [check.outcome for check in checks]

    assert results("and", "but") == ["met"] * 3
    assert results("but") == ["met", "met", "missed"]


def test_saliency_must_find_the_swap_in_shifted_sentences_only():
    late, never = (
        reduce.mask_correlation(scores("of", "in", by=by, targets=["of", "in"]))
        for by in (LAYERS > 1, 0)
    )
    sides = (
        {"shifted": s, "original": o} for s, o in [(late, never), (late, late), (never, never)]
    )
    assert outcomes(mohebbi.m10_saliency_finds_swaps, *sides) == ["met", "missed", "missed"]


def test_distance_ratios():
    def moved(word, by):
        return reduce.targets_only(scores(word, targets=[word], by=by))

    def joined(by):
        return pd.concat([moved("but", 0.2).query("row < 30"), moved("and", by).query("row >= 30")])

    weak_once = moved("of", np.where(LAYERS == 5, 0.1, 0.4))
    assert mohebbi.m11_swapped_tokens_move(weak_once)[0].value == pytest.approx(2, abs=0.05)
    assert outcomes(mohebbi.m11_swapped_tokens_move, moved("of", 0.4), weak_once) == HOLD_FAIL
    checks = mohebbi.m16_coordinators_move(joined(0.02))
    assert [check.value for check in checks] == pytest.approx([3, 1.2], abs=0.05)
    assert outcomes(mohebbi.m16_coordinators_move, joined(0.2), joined(0.02)) == HOLD_FAIL
    with pytest.raises(Unavailable, match="and"):
        mohebbi.m16_coordinators_move(moved("but", 0.2))


def test_the_change_must_stay_at_the_pair_and_spread():
    change = np.zeros((12, 30, 30))
    change[:, 10:12, 10:12] = 1
    change[6:, 10:12, 20] = 2
    layer, i, j = np.indices(change.shape).reshape(3, -1)
    norms = pd.DataFrame(
        {"layer": layer + 1, "i": i, "j": j, "original": 0, "reordered": change.ravel()}
    )
    unmatched = norms.assign(row=1, reordered=norms["reordered"].rsub(9).mask(norms["i"] == 0))
    changes = [
        reduce.change_by_offset(
            reduce.centred_changes(pd.concat([norms.assign(row=0), unmatched]).assign(start=start))
        )
        for start in (10, 5)
    ]
    checks = mohebbi.m13_change_stays_at_the_pair(changes[0])
    assert [check.value for check in checks] == pytest.approx([12, 2 / 3, 1 / 3])
    assert outcomes(mohebbi.m13_change_stays_at_the_pair, *changes) == HOLD_FAIL


def _positions(lasting):
    """All four tokens hold their position at layer 1, and those `lasting` at layer 2 too."""
    rng, samples = np.random.default_rng(0), []
    for token in ("[SEP]", ".", "the", "and"):
        position, vectors = rng.integers(20, size=80), rng.normal(size=(80, 3, 3))
        vectors[:, 1 : 2 + (token in lasting), 0] += position[:, None]
        rows = pd.DataFrame({"row": range(80), "position": position, "vectors": list(vectors)})
        samples.append(rows.assign(token=token, text=WORDS[token][0], role=WORDS[token][1]))
    return reduce.position_fits(pd.concat(samples))


def test_position_must_survive_in_the_final_tokens_alone():
    holding = _positions(["[SEP]", "."])
    failing = _positions(["[SEP]", "the"])
    assert outcomes(mohebbi.m3_position_survives_at_the_end, holding, failing) == HOLD_FAIL


def test_four_of_five_tasks_must_agree_with_their_tenths():
    alike, unlike = (
        reduce.agreement(scores("a"), [scores(w, seed=1)], "pearson") for w in ("a", "of")
    )
    four, three = (
        dict(zip(MOHEBBI_TASKS, [alike] * n + [unlike] * 2, strict=False)) for n in (4, 3)
    )
    assert outcomes(mohebbi.m18_a_tenth_agrees, four, three) == HOLD_FAIL


def test_tau_over_checkpoints():
    names = ["task", "seed", "epoch", "layer"]
    index = pd.MultiIndex.from_product([levels.LEVELS, range(3), range(4), LAYERS], names=names)
    history = pd.DataFrame(
        {"weight": np.random.default_rng(0).random(len(index))}, index
    ).reset_index()
    tops = history.loc[history.groupby(names[:3])["weight"].idxmax()]
    tops = tops.assign(level=tops["task"].map(levels.LEVELS))
    expected = [
        stats.kendalltau(t["level"], t["layer"])[0] for t in (tops, tops.query("level > 1"))
    ]
    ten, eight, _ = niu.n7_only_surface_tasks_stand_apart(history)
    assert [ten.value, eight.value] == pytest.approx(expected)
    made = (
        history.assign(
            weight=history["layer"]
            == history["task"].map(dict(zip(levels.LEVELS, peaks, strict=True)))
        )
        for peaks in ([1, 2, 5, 8, 11, 3, 6, 7, 9, 10], range(1, 11))
    )
    assert outcomes(niu.n7_only_surface_tasks_stand_apart, *made) == HOLD_FAIL


def _top_layers(tops):
    """From (seeds, sentences) top layers."""
    weight, rows = np.eye(12)[tops - 1], pd.DataFrame({"row": range(tops.shape[1])})
    weights = tidy(rows, range(len(tops)), 1, weight=weight, correct=weight > 0)
    return dict.fromkeys(levels.LEVELS, reduce.top_layers(weights))


def test_variation_by_sentence_is_not_variation_by_seed():
    by_sentence = _top_layers(np.tile([3, 9], (5, 50)))
    by_seed = _top_layers(np.arange(1, 6)[:, None].repeat(100, axis=1))
    assert outcomes(niu.n8_layers_vary_by_sentence, by_sentence, by_seed) == HOLD_FAIL
    assert outcomes(niu.n9_layers_vary_by_seed, by_seed, by_sentence) == HOLD_FAIL
    one_apart = _top_layers(np.array([[1], [1], [5]]).repeat(100, axis=1))
    one_task = {"BShift": by_sentence["BShift"]}
    assert outcomes(niu.n9_layers_vary_by_seed, one_apart, one_task) == ["met", "open"]


@pytest.mark.parametrize(("late", "expected"), [(0.05, "met"), (0.2, "missed")])
def test_weights_must_drift_and_then_settle(late, expected):
    rows = [
        ("SOMO", seed, epoch, layer, weight)
        for seed in range(3)
        for epoch, share in enumerate([0.5, 0.4, 0.3, 0.3, late, 0])
        for layer, weight in [(1, share), (2, 1 - share)]
    ]
    checks = niu.n10_weights_settle(
        pd.DataFrame(rows, None, "task seed epoch layer weight".split())
    )
    assert [check.value for check in checks] == pytest.approx([0.5, late])
    assert outcome(checks) == expected


def test_token_weights():
    def choices(*high):
        return dict.fromkeys(levels.LEVELS, reduce.token_choices(scores(*high, targets=["of"])))

    steady, wandering = choices("of"), choices()
    for statistic in [
        niu.n11_layers_pick_one_token,
        niu.n14_probes_look_at_the_deciding_word,
        niu.n15_word_order_looks_at_the_swap,
        niu.n16_top_constituents_look_at_the_start,
    ]:
        assert outcomes(statistic, steady, wandering) == HOLD_FAIL
    assert niu.n16_top_constituents_look_at_the_start(steady)[1].value == pytest.approx(len(WORDS))
    odd = (steady | {task: wandering[task]} for task in ("TreeDepth", "WC"))
    assert outcomes(niu.n12_tree_depth_is_the_exception, *odd) == HOLD_FAIL
    assert (
        outcomes(niu.n13_length_looks_at_the_opening, choices("[CLS]"), choices("[SEP]"))
        == HOLD_FAIL
    )


@pytest.mark.parametrize(("low_seeds", "expected"), [(5, "met"), (3, "open"), (0, "missed")])
def test_parts_of_speech(low_seeds, expected):
    rng, others = np.random.default_rng(0), ["PUNCT", "ADJ", "DET", "NOUN", "PRON"]
    words = pd.DataFrame({"seed": np.arange(5).repeat(900), "row": np.arange(4500) % 90})
    words["tag"] = rng.choice(["ADP", "VERB", *others], len(words))
    low = (words["tag"] == "ADP") & (words["seed"] < low_seeds)
    words["depth"] = (rng.integers(5, 10, len(words)) - 3 * low) / 12
    assert outcome(niu.n17_prepositions_are_attended_low(words)) == expected
    sizes = [
        abs(stats.pointbiserialr(both["tag"] == tag, both["depth"])[0])
        for tag in others
        for _, both in words[words["tag"].isin(["ADP", tag])].groupby("seed")
    ]
    (check,) = niu.n18_tags_go_with_layers(words)
    assert (check.value, check.outcome) == (pytest.approx(np.mean(sizes)), expected)
