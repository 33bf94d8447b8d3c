"""Labels on spans, through `Study`."""

import math
import random
from functools import cache

import numpy as np
import pandas as pd
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from lib import Study
from lib.corpora.folds import Fold
from lib.edge_probing import BATCH
from lib.extraction import Encoder
from lib.stats.scores import F1Scorer, Scorer
from lib.word_controls import control_labels, look_up, word_types
from probebook.corpora.builtin.lexicon import NOUNS
from tests.tiny import LAYERS, POSITIONS, WIDTH

TOOLS = NOUNS["tool"][:8]
_encoder = cache(Encoder)
_tokenizer = cache(transformers.AutoTokenizer.from_pretrained)
odd = st.sampled_from("the Marked hammers , n't 梟 a\u200bb [SEP] </s> <s> café 🦉 \u00ad".split())
words = st.lists(odd | st.text("abM.'-é9", min_size=1, max_size=6), min_size=1, max_size=8)


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2", "xlm-roberta", "llama", "t5"])
@given(words=words, data=st.data())
def test_a_span_gets_exactly_the_pieces_that_its_words_add(tiny_models, family, words, data):
    """With no offsets: the pieces that appear when the span's words are added to those before."""
    start = data.draw(st.integers(0, len(words)))
    end = data.draw(st.integers(start + 1, len(words) + 1))
    words, encoder = ["he", *words], _encoder(tiny_models[family])

    def pieces(count):
        if not count:
            return []
        (tokens,) = encoder.tokenize([" ".join(words[:count])])
        if not {"</s>", "<s>"} & set(words):  # which transformers would take for its own marks
            options = {"add_special_tokens": False, "split_special_tokens": True}
            return _tokenizer(tiny_models[family])(" ".join(words[:count]), **options).input_ids
        return [number for number, word in zip(tokens.ids, tokens.words, strict=True) if word >= 0]

    (tokens,) = encoder.tokenize([" ".join(words)])
    assert (
        list(tokens.ids[slice(*tokens.pieces((start, end)))]) == pieces(end)[len(pieces(start)) :]
    )


def _table(label, count=60, **columns):
    rng = random.Random(0)
    sentences = [rng.choices(TOOLS, k=5) for _ in range(count)]
    rows = [(" ".join(own), (at, at + 1), label(own, at)) for own in sentences for at in range(5)]
    table = pd.DataFrame(rows, columns=["text", "span", "label"])
    return table.assign(split=np.where(table.index < 3.5 * count, "train", "test"), **columns)


def _by_word(words, at):
    return "abc"[TOOLS.index(words[at]) % 3]


def _several(words, at):
    number = TOOLS.index(words[at])
    return [name for name, divisor in [("even", 2), ("third", 3)] if number % divisor == 0]


@pytest.mark.parametrize("pooling", ["mean", "last"])
def test_vectors_pool_each_spans_own_pieces(tiny_bert, pooling):
    table = _table(_by_word, span2=[(0, 2)] * 300)
    table.loc[0, "text"] = "zebra the q of it"
    vectors = Study(table, model=tiny_bert, pooling=pooling).vectors(2)
    states = Encoder(tiny_bert).encode(["zebra the q of it"]).states()[0][:, 2].float().numpy()
    own = [states[1:6].mean(0), states[1:7].mean(0)] if pooling == "mean" else states[[5, 6]]
    assert vectors.shape == (300, 2 * WIDTH)
    np.testing.assert_allclose(vectors[0], np.concatenate(own), atol=2e-3)


def test_rows_of_one_text_share_a_fold(tiny_bert):
    study = Study(_table(_by_word).drop(columns="split"), model=tiny_bert)
    texts = study.rows["text"].to_numpy()
    for fold in study.table.folds:
        assert sum(len(set(texts[part])) for part in fold) == len(set(texts))


def test_a_label_of_the_word_alone_is_not_selective_and_one_of_its_place_is(tiny_bert):
    by_word = Study(_table(_by_word), model=tiny_bert, probe="linear")
    baselines = by_word.baselines().set_index("baseline")
    assert baselines["accuracy"]["word baseline"] == 1
    assert not baselines["beaten"]["word baseline"]
    assert baselines["beaten"][["majority class", "span length", "shuffled labels"]].all()
    assert by_word.selectivity().loc[
        0, ["accuracy", "control", "selectivity"]
    ].tolist() == pytest.approx([1, 1, 0])
    by_place = Study(_table(lambda _, at: at % 2), model=tiny_bert, probe="linear")
    assert by_place.baselines().set_index("baseline")["beaten"]["word baseline"]
    found = by_place.selectivity()
    np.testing.assert_allclose(found["accuracy"], by_place.accuracy()["accuracy"])
    np.testing.assert_allclose(
        found["selectivity"], found["accuracy"] - found["control"], atol=1e-9
    )


def test_the_control_task_goes_by_type_and_keeps_the_labels_shares():
    texts = [f"w{n % 3000} W{n % 3000}" for n in range(6000)]
    types = word_types(texts, [(0, 1)] * 3000 + [(1, 2)] * 3000)
    control = control_labels(types, np.repeat([0, 1], [5400, 600]))
    assert (control[:3000] == control[3000:]).all() and control.mean() == pytest.approx(
        0.1, abs=0.02
    )


def test_the_word_baseline_takes_the_commonest_label_of_the_word_or_else_of_all():
    keys, gold = (
        np.array([0, 0, 0, 1, 1, 2, 2, 0, 0, 1, 2, 9]),
        np.array([1, 1, 2, 2, 2, 0, 2, *[0] * 5]),
    )
    fold = Fold(list(range(7)), [7], [8, 9, 10, 11])
    assert look_up([keys], gold, fold, metric="accuracy").tolist() == [1, 2, 2, 2]
    means = look_up([keys], gold.astype(float), fold, metric="r2")
    assert means == pytest.approx([4 / 3, 2, 1, 10 / 7])


@pytest.mark.parametrize("probe", ["mlp", "linear"])
def test_several_labels_are_scored_by_micro_f1(tiny_bert, probe):
    table = _table(_several)
    study = Study(table, model=tiny_bert, probe=probe, seeds=1, epochs=80)
    scores, predictions = study.accuracy(), study.predictions()
    binary = MultiLabelBinarizer(classes=["even", "third"]).fit([])
    for layer, own in predictions.groupby("layer"):
        assert list(map(list, own["label"])) == table["label"][own["row"]].tolist()
        expected = f1_score(
            *map(binary.transform, (own["label"], own["predicted"])), average="micro"
        )
        assert scores["f1"][layer] == pytest.approx(expected)
    assert scores["f1"][0] > 0.9 and (scores["low"] <= scores["f1"]).all()
    assert study.baselines().set_index("baseline")["f1"]["word baseline"] == 1
    assert (
        len(study.layers()) == LAYERS + 1 and study.plot().axes[0].get_ylabel() == "test micro F1"
    )
    with pytest.raises(ValueError, match="one class for each word"):
        study.selectivity()


def test_with_one_label_a_row_f1_and_its_tests_are_those_of_accuracy():
    random = np.random.default_rng(0)
    gold, groups = random.integers(3, size=90), np.arange(90) // 3
    ours, theirs = random.integers(3, size=(2, 2, 90, 4))
    plain, micro = (
        Scorer("accuracy", gold, groups),
        F1Scorer("f1", np.eye(3, dtype=bool)[gold], groups),
    )
    sets = [np.eye(3, dtype=bool)[own] for own in (ours, theirs)]
    np.testing.assert_allclose(micro.intervals(*sets), plain.intervals(ours, theirs), atol=1e-12)
    np.testing.assert_allclose(micro.p_values(*sets), plain.p_values(ours, theirs))


def test_intervals_resample_sentences_and_not_their_targets(tiny_bert):
    table = _table(lambda words, _: TOOLS.index(words[0]) % 2)
    once, thrice = (
        Study(own, model=tiny_bert, probe="linear", penalty=penalty).accuracy()
        for own, penalty in [(table, 1.0), (pd.concat([table, *[table[210:]] * 2]), 1.0)]
    )
    pd.testing.assert_frame_equal(once, thrice)


def test_the_scalar_mix_of_spans_counts_labels_row_by_row(tiny_bert):
    table = _table(_several).sample(frac=1, random_state=0)
    study = Study(table, model=tiny_bert, seeds=1, epochs=30)
    mix, rows = study.scalar_mix(), study.scalar_mix(by_row=True)
    assert (rows["actual"] == table["label"].map(len)[rows["row"]].to_numpy()).all()
    assert (rows["right"] <= rows[["actual", "predicted"]].min(axis=1)).all()
    totals = rows.groupby("layer")[["right", "predicted", "actual"]].sum()
    np.testing.assert_allclose(mix["score"], 2 * totals["right"] / totals.iloc[:, 1:].sum(axis=1))
    assert mix["score"].min() > 0.8 and mix["weight"].sum() == pytest.approx(1)
    trained = study.rows.query("split == 'train'")["text"].nunique()
    assert set(mix["updates"]) == {30 * math.ceil(trained / BATCH)}


def test_a_span_that_is_cut_off_or_has_no_pieces_is_counted_and_left_out(tiny_bert):
    table, last = _table(_by_word), POSITIONS - 3  # [CLS] and [SEP] leave room for two more
    long, hidden = "the " * last + "he the", "the \u200b he"
    extra = [(long, (last - 1, last)), (long, (last, last + 1)), (long, (0, last + 2))]
    extra += [("the " * last + "xy the", (last, last + 1)), (hidden, (1, 2)), (hidden, (1, 3))]
    extra = pd.DataFrame(extra, list("uvwxyz"), ["text", "span"]).assign(label="a", split="test")
    with pytest.warns(UserWarning) as caught:
        study = Study(pd.concat([table, extra]), model=tiny_bert)
    said = " ".join(str(warning.message) for warning in caught)
    assert "limit: 2 rows (w and x)" in said and "no tokens: 1 row (y)" in said
    vectors = study.vectors(1)
    assert np.isnan(vectors[300:, 0]).tolist() == [False, False, True, True, True, False]
    own = Encoder(tiny_bert).encode([hidden]).states()[0][2, 1]
    np.testing.assert_allclose(vectors[-1], own.float(), atol=2e-3)


def test_other_data_may_have_labels_that_were_never_learnt(tiny_bert):
    table = _table(_by_word)
    study, other = Study(table[:200], model=tiny_bert, probe="linear"), table[250:].copy()
    other.loc[250:259, "label"] = "new"
    with pytest.warns(UserWarning, match="No training row has 'new'"):
        assert study.accuracy(on=other)["accuracy"][0] == pytest.approx(0.8)
        assert study.predictions(on=other).query("row == 250")["label"].unique().tolist() == ["new"]
    with pytest.raises(ValueError, match="one span a row"):
        study.accuracy(on=other.assign(span2=other["span"]))


def test_a_number_on_each_word_is_estimated(tiny_bert):
    study = Study(_table(lambda own, at: len(own[at]) + 0.5), model=tiny_bert, probe="linear")
    assert study.accuracy()["r2"][0] > 0.95
    assert study.baselines().set_index("baseline")["r2"]["word baseline"] == pytest.approx(1)


def test_what_spans_cannot_have_is_refused_with_the_cure(tiny_bert):
    study = Study(_table(_by_word), model=tiny_bert)
    for call in (study.saliency, study.top_tokens, study.gridloc, study.explore):
        with pytest.raises(ValueError, match='span="none"'):
            call()
    with pytest.raises(ValueError, match="no opening token"):
        Study(_table(_by_word), model=tiny_bert, pooling="cls")
