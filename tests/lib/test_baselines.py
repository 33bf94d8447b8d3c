import math

import numpy as np
import pytest
import torch

from lib.baselines import predict_baseline
from lib.corpora.folds import Fold
from lib.description_length import block_ends, frequency_code, online_code

FOLD = Fold(list(range(300)), list(range(300, 400)), list(range(400, 600)))
RANDOM = np.random.default_rng(0)
WORDS = [RANDOM.choice(list("abcdefgh"), RANDOM.integers(3, 12)) for _ in range(600)]
TEXTS = [" ".join(words) for words in WORDS]


def _accuracy(name, targets, texts=TEXTS):
    targets = np.array(targets, dtype=int)
    return (predict_baseline(name, texts, targets, FOLD, metric="accuracy") == targets[400:]).mean()


def test_each_baseline_reads_its_own_cue_and_not_the_others():
    middling = [5 < len(words) < 10 for words in WORDS]
    cued = np.arange(600) % 2
    marked = [text[:-1] + "xy"[cue] for text, cue in zip(TEXTS, cued, strict=True)]
    assert _accuracy("sentence length", middling) == _accuracy("bag of words", cued, marked) == 1
    assert _accuracy("sentence length", cued, marked) < 0.6
    assert (
        _accuracy("bag of words", cued, [t.replace("x", "猫").replace(" ", "的") for t in marked])
        == 1
    )


def test_the_majority_is_that_of_the_training_rows():
    assert _accuracy("majority class", np.arange(600) < 200) == 0
    estimates = predict_baseline("majority class", TEXTS, np.arange(600.0), FOLD, metric="r2")
    assert set(estimates) == {149.5}


def test_no_baseline_sees_the_test_labels():
    targets = np.arange(600) % 2
    flipped = np.where(np.arange(600) < 400, targets, 1 - targets)
    for name in ("sentence length", "bag of words"):
        both = [
            predict_baseline(name, TEXTS, t, FOLD, metric="accuracy") for t in (targets, flipped)
        ]
        assert np.array_equal(*both)


def test_the_online_code_is_short_only_where_the_label_is():
    generator = torch.Generator().manual_seed(0)
    targets = torch.randint(4, (1000,), generator=generator)
    vectors = torch.randn(1000, 2, 16, generator=generator)
    vectors[torch.arange(1000), 1, targets] += 8
    bits = online_code(vectors, targets, classes=4, epochs=100)
    assert block_ends(1000) == [16, 32, 62, 125, 250, 500, 1000]
    assert bits[0].tolist() == [32, 32]
    noise, planted = bits.sum(dim=0) / 1000
    assert 1.99 < noise < 2.2 and planted < 1


def test_no_probe_learns_from_the_block_that_it_codes():
    """So the costs of that block's labels simply add up, whatever the others are."""
    vectors = torch.randn(80, 1, 4, generator=torch.Generator().manual_seed(0))
    vectors[-3:] = vectors[-1].clone()

    def last_block(*ending):
        targets = torch.cat([torch.arange(77) % 3, torch.tensor(ending)])
        return float(online_code(vectors, targets, classes=3, epochs=8)[-1])

    costs = [last_block(label, label, label) for label in range(3)]
    assert sum(costs) / 3 == pytest.approx(last_block(0, 1, 2), abs=1e-4)
    assert len(set(costs)) == 3


def test_the_frequency_code_by_hand():
    targets = torch.tensor([0] * 8 + [1] * 2 + [0] * 10)
    assert frequency_code(targets, classes=2) == pytest.approx(10 - 10 * math.log2(9 / 12))


@pytest.mark.parametrize(
    ("first", "second", "space"),
    [
        ("मेला", "माले", " "),
        ("கடல்", "கடில", " "),
        ("上海", "海上", ""),
        ("ลม", "มล", ""),
        ("ការ", "រាក", ""),
    ],
)
def test_the_bag_of_words_tells_apart_words_of_the_same_letters(first, second, space):
    cued, letters = np.arange(600) % 2, dict(zip("abcdefgh", "天地人日月水火木", strict=True))
    texts = [
        space.join([*map(letters.get, words), (first, second)[cue], letters[words[0]]])
        for words, cue in zip(WORDS, cued, strict=True)
    ]
    assert _accuracy("bag of words", cued, texts) == 1
