import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lib.corpora import inversions
from lib.corpora.tasks import Example
from lib.errors import InputError
from lib.extraction import Encoder


def test_realignment_with_different_piece_counts(tiny_bert):
    pair = inversions.example_swap("the xyz dog .", "xyz dog")
    original, inverted = Encoder(tiny_bert).tokenize([pair.original.text, pair.inverted.text])
    assert original.names == ("[CLS]", "the", "x", "##y", "##z", "dog", ".", "[SEP]")
    moved_to = inversions.realign(original, inverted, pair.order)
    assert moved_to.tolist() == [0, 1, 3, 4, 5, 2, 6, 7]

    def labelled_map(tokens):
        ids = torch.tensor(tokens.ids, dtype=torch.float64)
        return (1000 * ids[:, None] + ids)[None]

    reordered = inversions.reorder_map(labelled_map(inverted), moved_to)
    assert torch.equal(reordered, labelled_map(original))


def test_clauses_realign_token_for_token_or_not_at_all(any_model):
    inverted = Example("The men ate it , and she baked a pie today .", "I")
    (pair,) = inversions.restored_pairs([inverted], inversions.Casing([]))
    assert pair.original.text == "She baked a pie today , and the men ate it ."
    before, after = Encoder(any_model).tokenize([pair.original.text, pair.inverted.text])
    moved_to = inversions.realign(before, after, pair.order).tolist()
    matched = [(i, j) for i, j in enumerate(moved_to) if j != inversions.UNMATCHED]
    assert all(before.names[i] == after.names[j] for i, j in matched)
    lost = {before.words[i] for i, j in enumerate(moved_to) if j == inversions.UNMATCHED}
    assert lost <= {0, 7}  # only the words that gain or lose the opening position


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
    assert inversions.restored_pairs([Example(text, "I")], inversions.Casing([])) == []


@given(st.lists(st.sampled_from(["the", "The", "dog", "ran", ",", ".", "'", "--"]), max_size=9))
def test_a_swap_never_touches_the_first_word_or_punctuation(words):
    for at in inversions.swap_places(words):
        assert at >= 1
        assert words[at].isalpha() and words[at + 1].isalpha()
        assert words[at].lower() != words[at + 1].lower()


def test_a_capital_that_opens_a_quotation_stays_in_place():
    assert inversions.swap_places(["'", "The", "dog", "saw", "Mole", "."]) == [2, 3]


def test_centring_puts_the_pair_at_offset_zero_and_zeros_outside():
    change = torch.arange(1.0, 10.0).view(1, 3, 3)
    window = inversions.centre_map(change, 1, range(-2, 3))
    assert window[0, 2, 2] == change[0, 1, 1]
    assert torch.equal(window[:, 1:4, 1:4], change)
    assert window.sum() == change.sum()


def test_an_example_swap_needs_two_neighbours():
    with pytest.raises(InputError, match="swapped_words"):
        inversions.example_swap("the dog ran", "the ran")
