import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer

from lib.errors import InputError
from lib.extraction import Encoder
from lib.tokens import token_table
from tests.tiny import LAYERS, POSITIONS, WIDTH

SENTENCES = [
    "The badgers burrowed under the hedge , and the farmer grumbled .",
    "Run",
    "She sharpens two scythes .",
    "Marmalade beats Marmalade",
]
HALF = {"rtol": 2e-3, "atol": 2e-3}


def test_vectors_equal_plain_transformers_in_input_order(any_model):
    encoding = Encoder(any_model).encode(SENTENCES)
    tokenizer, model = (
        AutoTokenizer.from_pretrained(any_model),
        AutoModel.from_pretrained(any_model),
    )
    opens = "gpt2" not in any_model.name
    assert encoding.pooled("mean").shape == (len(SENTENCES), LAYERS + 1, WIDTH)
    for row, sentence in enumerate(SENTENCES):
        with torch.no_grad():
            output = model(**tokenizer(sentence, return_tensors="pt"), output_hidden_states=True)
        plain = torch.cat(output.hidden_states).transpose(0, 1)
        torch.testing.assert_close(encoding.states()[row].float(), plain, **HALF)
        torch.testing.assert_close(encoding.pooled()[row], plain[int(opens) :].mean(0), **HALF)
        torch.testing.assert_close(encoding.pooled("last")[row], plain[-1], **HALF)
        if opens:
            torch.testing.assert_close(encoding.pooled("cls")[row], plain[0], **HALF)


def test_vectors_do_not_depend_on_the_batch(any_model):
    encoder = Encoder(any_model)
    assert any(len(set(map(len, b))) > 1 for b in encoder._batches(encoder.tokenize(SENTENCES)))
    together = encoder.encode(SENTENCES).states()
    for sentence, states in zip(SENTENCES, together, strict=True):
        torch.testing.assert_close(states, encoder.encode([sentence]).states()[0], **HALF)


def test_extra_spaces_change_nothing(any_model):
    first, second = Encoder(any_model).tokenize([" The  owl\tslept .", "The owl slept ."])
    assert first == second


def test_each_word_gets_exactly_its_own_pieces(any_model):
    (tokens,) = Encoder(any_model).tokenize(["Marmalade beats Marmalade"])
    pieces = list(zip(tokens.words, tokens.texts, strict=True))
    words = ["".join(text for owner, text in pieces if owner == word) for word in range(3)]
    assert words == ["Marmalade", "beats", "Marmalade"]


def test_a_word_without_tokens_shifts_no_other(tiny_bert):
    (tokens,) = Encoder(tiny_bert).tokenize(["the \u200b dog"])
    assert tokens.words == (-1, 0, 2, -1)


def test_text_that_looks_like_a_special_token_is_text(any_model):
    (tokens,) = Encoder(any_model).tokenize(["Type [SEP] or </s> or <|endoftext|> now"])
    assert not {"[SEP]", "</s>", "<|endoftext|>"} & set(tokens.names[:-1])


def test_a_long_sentence_is_cut_at_the_models_limit(any_model):
    encoding = Encoder(any_model).encode(["the " * 600, "the"])
    assert [tokens.cut for tokens in encoding.tokens] == [True, False]
    assert len(encoding.tokens[0]) == POSITIONS - 2 * ("roberta" in any_model.name)


def test_roles(tiny_bert):
    table = token_table(Encoder(tiny_bert).tokenize(["The dogs 's a. ."]))
    assert list(zip(table["token"], table["role"], strict=True)) == [
        ("[CLS]", "opening"),
        ("the", "word"),
        ("dog", "part"),
        ("##s", "suffix"),
        ("'", "part"),
        ("s", "part"),
        ("a", "part"),
        (".", "part"),
        (".", "word"),
        ("[SEP]", "closing"),
    ]


def _edited(source, target, change):
    shutil.copytree(source, target)
    weights = load_file(source / "model.safetensors")
    change(weights)
    save_file(weights, target / "model.safetensors", metadata={"format": "pt"})
    return target


def test_values_too_large_for_half_precision_stay_finite(tiny_bert, tmp_path):
    large = {"encoder.layer.2.output.LayerNorm.bias": torch.full((WIDTH,), 1e6)}
    pooled = (
        Encoder(_edited(tiny_bert, tmp_path / "m", lambda w: w.update(large)))
        .encode(["a"])
        .pooled()
    )
    assert pooled[0, -1].mean() == pytest.approx(1e6, rel=1e-3)


def test_missing_weights_are_an_error(tiny_bert, tmp_path):
    name = "encoder.layer.1.output.dense.weight"
    with pytest.raises(InputError, match=name):
        Encoder(_edited(tiny_bert, tmp_path / "m", lambda weights: weights.pop(name)))


def test_a_folder_without_a_tokenizer_needs_one_named(tiny_bert, tmp_path):
    bare = shutil.copytree(tiny_bert, tmp_path / "m", ignore=shutil.ignore_patterns("tok*", "voc*"))
    with pytest.raises(InputError, match="--tokenizer"):
        Encoder(bare)
    borrowed = Encoder(bare, tokenizer=tiny_bert).encode(SENTENCES).pooled()
    assert torch.equal(borrowed, Encoder(tiny_bert).encode(SENTENCES).pooled())


@pytest.mark.parametrize("sentences", [[], "a string", ["fine", " "]])
def test_bad_sentences_are_refused(tiny_bert, sentences):
    with pytest.raises(InputError):
        Encoder(tiny_bert).encode(sentences)


def test_a_decoder_has_no_cls_pooling(tiny_models):
    with pytest.raises(InputError, match="last"):
        Encoder(tiny_models["gpt2"]).encode(SENTENCES).pooled("cls")
