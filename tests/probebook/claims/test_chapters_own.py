"""The statistics that stand in the notebooks, on results made to hold and to fail."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_score

from probebook import reduce
from probebook.claims.rules import MOHEBBI_TASKS
from probebook.corpora.tasks import SPAN_TASKS
from probebook.levels import LEVELS, divergence, expected_layer, gains
from probebook.paths import PROJECT
from tests.kernel import definitions
from tests.probebook.claims.made_up import LAYERS, correct, outcomes, peaking_at, scores

HOLD_FAIL = ["met", "missed"]
RISING, FALLING = (correct(np.linspace(*ends, 12)) for ends in [(0.5, 0.9), (0.9, 0.5)])


def test_m22_names_labelled_plural():
    functions = definitions("01_data")
    tags = ("DET", "PROPN", "VERB")
    assert functions["is_name_in_s"](["James", "ran"], tags[1:], (0,))
    assert not functions["is_name_in_s"](["The", "Romans", "ran"], tags, (1,))
    plurals = (pd.DataFrame({"name in s": np.arange(3000) < n, "parsed": True}) for n in (90, 5))
    assert outcomes(functions["names_labelled_plural"], *plurals) == HOLD_FAIL


def test_m19_and_m20_pooling_and_trends():
    theirs = pd.DataFrame(
        [(task, layer, layer) for task in MOHEBBI_TASKS for layer in LAYERS],
        columns=["task", "layer", "accuracy_percent"],
    )
    functions = definitions("02_probes", chapter=SimpleNamespace(published=lambda _: theirs))
    single = dict.fromkeys(MOHEBBI_TASKS, correct(0.7))
    better = dict.fromkeys(MOHEBBI_TASKS, correct(0.8))
    means = better | {"Tense": correct(0.695)}, better | {"BShift": correct(0.68)}
    both = ((mean, single) for mean in means)
    assert outcomes(functions["mean_pooling_is_as_good"], *both) == HOLD_FAIL
    alike = dict.fromkeys(MOHEBBI_TASKS, RISING)
    assert (
        outcomes(functions["trends_resemble_jawahar"], alike, alike | {"BShift": FALLING})
        == HOLD_FAIL
    )


def test_m4_readable_everywhere():
    curves = correct(0.85), correct(0.6), correct(np.linspace(0.78, 0.99, 12))
    results = outcomes(
        definitions("04_tense_and_number")["readable_everywhere"], *({"Tense": c} for c in curves)
    )
    assert results == ["met", "missed", "missed"]


def _vectors(role, gap):
    """60 words in turn nouns and verbs, which lie `gap` apart from layer 2 on."""
    vectors = np.random.default_rng(len(role)).normal(size=(60, 13, 8))
    vectors[:, 2:, 0] += gap * (np.arange(60) % 2 - 0.5)[:, None]
    return pd.DataFrame({"row": range(60), "word": 0, "role": role, "vectors": list(vectors)})


def test_m7_and_m8_two_uses_of_one_ending():
    functions = definitions("04_tense_and_number")
    tagged = pd.DataFrame({"tags": [("NOUN",), ("VERB",)] * 30})
    apart, mingled = _vectors("suffix", 8), _vectors("suffix", 0)
    splits = [functions["silhouettes"](sample, tagged) for sample in (apart, mingled)]
    expected = silhouette_score(np.stack(apart["vectors"])[:, 9], [0, 1] * 30, metric="cosine")
    assert splits[0]["draws"][9][0] == pytest.approx(expected)
    assert outcomes(functions["endings_part"], *splits) == HOLD_FAIL
    near = (functions["nearer_centre"](_vectors("word", gap), apart, tagged) for gap in (8, -8))
    assert outcomes(functions["whole_words_lie_near"], *near) == HOLD_FAIL


def test_m12_distance_follows_accuracy():
    statistic = definitions("05_word_order")["follows_accuracy"]
    assert outcomes(statistic, (LAYERS, RISING), (LAYERS, FALLING)) == HOLD_FAIL


@pytest.mark.parametrize("slopes", [(1, 0), (0, 1), (0, 0), (0.3, 0.5)])
def test_attention_follows_the_words_or_the_places_or_is_new(slopes):
    rng, pi = np.random.default_rng(0), [0, 2, 1, 3, 4]
    row, i, j = np.indices((400, 5, 5)).reshape(3, -1)
    before, new = rng.exponential(size=(2, 400, 5, 5))
    after = slopes[0] * before + slopes[1] * before[:, pi][:, :, pi] + (1 - sum(slopes)) * new
    cells = pd.DataFrame({"row": row, "layer": 1, "i": i, "j": j, "original": before.ravel()})
    norms = cells.assign(reordered=after.ravel(), start=1, moved=2)
    functions = definitions("06_attention_norms", norms_of_pairs=lambda: norms)
    sums = functions["position"]()
    assert functions["words_or_places"](sums)["value"].tolist() == pytest.approx(slopes, abs=0.03)


def test_m14_and_m17_clause_order():
    functions = definitions("07_clause_order")
    curves = peaking_at(9), peaking_at(12), correct(0.7 + 0.02 * (LAYERS == 9))
    assert outcomes(functions["climbs_and_dips"], *curves) == ["met", "missed", "missed"]
    saliency = reduce.frequent_tokens(scores("and", "but", by=LAYERS / 30, plus=["the"]))
    but, and_ = (scores(word, targets=[word], by=LAYERS) for word in ("but", "and"))
    distances = pd.concat([but.query("row < 30"), and_.query("row >= 30")])
    frames = ((accuracy, saliency, distances) for accuracy in (RISING, FALLING))
    assert outcomes(functions["curves_follow_accuracy"], *frames) == HOLD_FAIL


def _peaks(*layers):
    return {task: peaking_at(layer) for task, layer in zip(LEVELS, layers, strict=True)}


def test_n1_n2_and_n6_best_layers():
    published = pd.DataFrame({"tau": [0.5], "printed tau": [0.5]})
    functions = definitions("09_best_layers", tests=published)
    mixed, pipeline = _peaks(1, 2, 5, 8, 11, 3, 6, 7, 9, 10), _peaks(1, 2, 3, 4, 5, 6, 7, 8, 9, 10)
    assert outcomes(functions["peaks_share_the_middle"], mixed, pipeline) == HOLD_FAIL
    assert outcomes(functions["order_needs_the_surface_tasks"], mixed, pipeline) == HOLD_FAIL
    assert (
        outcomes(functions["tense_is_flat"], {"Tense": correct(0.9)}, {"Tense": RISING})
        == HOLD_FAIL
    )


def test_n3_arithmetic():
    agrees = definitions("10_scalar_mix")["arithmetic_agrees"]
    assert outcomes(agrees, np.array([0.005]), np.array([0, 0.02])) == HOLD_FAIL


def test_n4_n5_and_n19_spans():
    order = pd.Series(range(8), SPAN_TASKS)
    functions = definitions("19_spans", seed_count=3, noise=None, order=order)

    def deltas(curve):
        """From each task's F1 by layer, as a function of its place in the pipeline."""
        counts = {
            name: correct(curve(place)).rename(columns={"correct": "right"})
            for name, place in order.items()
        }
        return gains(
            functions["f1_draws"]({n: c.assign(predicted=1, actual=1) for n, c in counts.items()})
        )

    early, late, jagged = (
        deltas(lambda _, steps=steps: 0.5 + 0.1 * steps)
        for steps in (LAYERS >= 3, LAYERS >= 8, LAYERS % 2)
    )
    assert outcomes(functions["gains_peak_early"], early, late) == HOLD_FAIL
    assert outcomes(functions["layers_often_hurt"], jagged, early) == HOLD_FAIL
    spreading = deltas(lambda place: 0.1 + 0.8 * np.minimum(LAYERS / (place + 1), 1))
    narrowing = deltas(lambda place: 0.1 + 0.8 * np.minimum(LAYERS / (8 - place), 1))
    assert outcomes(functions["dispersion_follows_the_pipeline"], spreading, narrowing) == HOLD_FAIL


def test_the_summaries_of_a_mix_by_hand():
    def summary(weight, score):
        mixes = pd.DataFrame({"task": "WC", "weight": weight, "score": score})
        return definitions("10_scalar_mix")["summarise"](mixes.reset_index(names="layer")).iloc[0]

    measures = summary([0.5, 0, 0, 0.5], [0.1, 0.4, 0.3, 0.6])
    assert measures["centre of gravity"] == 1.5
    assert measures["expected layer"] == pytest.approx((0.3 - 0.2 + 0.9) / 0.5)
    assert [measures["K of s"], measures["K of Δ"]] == pytest.approx(np.log2([2, 1.5]))
    assert np.isnan(summary(1 / 3, [0.5, 0.5, 0.3])[["expected layer", "K of Δ"]]).all()


def test_tenneys_exact_scores_give_the_measures_that_their_paper_prints():
    scores = pd.read_csv(PROJECT / "book/published/tenney2019_cumulative_f1.csv")
    large = scores.query("model == 'bert-large-uncased'").pivot_table("f1", "task", "layer")
    deltas = gains(large.loc[["POS", "Deps", "Relations"]])
    assert expected_layer(deltas).round(2).tolist() == [3.39, 5.69, 9.40]
    assert divergence(deltas).round(2).tolist() == [1.60, 1.15, 0.50]


def test_habit_is_agreement_across_different_sentences_of_one_length():
    first, second = np.array([0, 0, 1, 2]), np.array([0, 1, 1, 2])
    across = np.mean([first[i] == second[j] for i in range(3) for j in range(3) if i != j])
    habit = definitions("13_token_positions")["agreement_by_habit"]
    assert habit(first, second, np.array([4, 4, 4, 5])) == pytest.approx((3 * across + 1 / 5) / 4)


def test_m21_counts_only_conclusive_agreements():
    chapter = SimpleNamespace(model=SimpleNamespace(label="bert"))
    functions = definitions("18_other_models", chapter=chapter, roberta=["roberta"])
    patterns = [
        pd.DataFrame({"bert": ours, "roberta": theirs})
        for ours, theirs in [
            ("met", ["met"] * 4 + ["missed"]),
            ("met", ["met"] * 3 + ["missed"] * 2),
            ("open", ["open"] * 5),
        ]
    ]
    assert outcomes(functions["roberta_agrees"], *patterns) == ["met", "missed", "open"]
