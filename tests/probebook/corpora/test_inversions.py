import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lib.analyses import geometry
from lib.corpora.inversions import example_swap
from lib.errors import InputError
from lib.extraction import Encoder
from probebook.corpora import inversions
from probebook.corpora.tasks import Example, as_frame


def test_realignment_with_different_piece_counts(tiny_bert):
    pair = example_swap("the xyz dog .", "xyz dog")
    original, inverted = Encoder(tiny_bert).tokenize(pair["text"])
    assert original.names == ("[CLS]", "the", "x", "##y", "##z", "dog", ".", "[SEP]")
    moved_to = geometry.realign(original, inverted, pair["order"].iloc[0])
    assert moved_to.tolist() == [0, 1, 3, 4, 5, 2, 6, 7]

    def labelled_map(tokens):
        ids = torch.tensor(tokens.ids, dtype=torch.float64)
        return (1000 * ids[:, None] + ids)[None]

    reordered = geometry.reorder_map(labelled_map(inverted), moved_to)
    assert torch.equal(reordered, labelled_map(original))


def test_clauses_realign_token_for_token_or_not_at_all(any_model):
    inverted = Example("The men ate it , and she baked a pie today .", "I")
    pair = inversions.restored_pairs(as_frame([inverted]), [])
    assert pair["text"].iloc[0] == "She baked a pie today , and the men ate it ."
    before, after = Encoder(any_model).tokenize(pair["text"])
    moved_to = geometry.realign(before, after, pair["order"].iloc[0]).tolist()
    matched = [(i, j) for i, j in enumerate(moved_to) if j != geometry.UNMATCHED]
    assert all(before.names[i] == after.names[j] for i, j in matched)
    lost = {before.words[i] for i, j in enumerate(moved_to) if j == geometry.UNMATCHED}
    assert lost <= {0, 7}  # only the words that gain or lose the opening position


def test_grammatical_swaps_exchange_adjectives_or_put_an_adverb_first():
    tagged = [
        ("A cold grey dawn came .", "O", "DET ADJ ADJ NOUN VERB PUNCT"),
        ("She spoke softly to him .", "O", "PRON VERB ADV ADP PRON PUNCT"),
        ("An old grey horse came .", "O", "DET ADJ ADJ NOUN VERB PUNCT"),
        ("The same old horse came .", "O", "DET ADJ ADJ NOUN VERB PUNCT"),
        ("She looked extremely tired .", "O", "PRON VERB ADV ADJ PUNCT"),
        ("She went away then .", "O", "PRON VERB ADV ADV PUNCT"),
        ("A cold grey came dawn .", "I", "DET ADJ ADJ VERB NOUN PUNCT"),
        ("A cold grey dawn came .", "O", ""),
    ]
    rows = as_frame([Example(text, label, tuple(tags.split())) for text, label, tags in tagged])
    shifted = inversions.grammatical_pairs(rows).query("side == 'shifted'")["text"]
    assert list(shifted) == ["A grey cold dawn came .", "She softly spoke to him ."]


def test_names_keep_their_capitals():
    casing = inversions.Casing([["With", "Mole"]])
    for text, expected in [
        ("Mole rowed and I slept .", "I slept and Mole rowed ."),
        ("I slept and the boat drifted .", "The boat drifted and I slept ."),
    ]:
        assert inversions.exchange_clauses(Example(text, "O"), 2, casing)[0].text == expected


@pytest.mark.parametrize(
    "text",
    [
        "He ran and fell and wept .",
        "And so it ends .",
        "Mr. Toad ran and fell .",
        "He ran and fell , .",
    ],
)
def test_doubtful_sentences_are_not_restored(text):
    assert inversions.restored_pairs(as_frame([Example(text, "I")]), []).empty


@given(st.lists(st.sampled_from(["the", "The", "dog", "ran", ",", ".", "'", "--"]), max_size=9))
def test_a_swap_never_touches_the_first_word_or_punctuation(words):
    for at in inversions.swap_places(words):
        assert at >= 1
        assert words[at].isalpha() and words[at + 1].isalpha()
        assert words[at].lower() != words[at + 1].lower()


def test_a_capital_that_opens_a_quotation_stays_in_place():
    assert inversions.swap_places(["'", "The", "dog", "saw", "Mole", "."]) == [2, 3]


def test_an_example_swap_is_the_frame_that_a_task_would_give():
    only_one_swap = as_frame([Example("The dog ran .", "O")])
    pd.testing.assert_frame_equal(
        example_swap("The dog  ran .", "dog ran"), inversions.shifted_pairs(only_one_swap)
    )


def test_an_example_swap_needs_two_neighbours():
    with pytest.raises(InputError, match=r"swapped words .* not two neighbours"):
        example_swap("the dog ran", "the ran")
