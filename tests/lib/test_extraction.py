import shutil

import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer

from lib.errors import InputError
from lib.extraction import Encoder
from lib.models.tokens import readable_names, token_table, whole_words
from tests.tiny import LAYERS, POSITIONS, WIDTH, WITHOUT_OPENING, edit_json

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
    model = model.encoder if any_model.name == "tiny-t5" else model
    opens = any_model.name not in WITHOUT_OPENING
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
    encoder, sentences = Encoder(any_model), [*SENTENCES, "a 1", "a 2"]
    assert any(batch[1:] for batch in encoder._batches(encoder.tokenize(sentences)))
    together = encoder.encode(sentences).states()
    for sentence, states in zip(sentences, together, strict=True):
        torch.testing.assert_close(states, encoder.encode([sentence]).states()[0], **HALF)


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
    assert (
        "".join(t for t, word in zip(tokens.texts, tokens.words, strict=True) if word == 3)
        == "</s>"
    )
    assert len(Encoder(any_model).tokenize(["a </s> " * 600])[0]) <= POSITIONS


@pytest.mark.parametrize("text", ["the \u200b dog", "\u200b"])
def test_a_zero_width_space_gives_no_nan_and_moves_no_word(any_model, text):
    encoding = Encoder(any_model).encode([text])
    assert encoding.pooled().isfinite().all()
    (tokens,) = encoding.tokens
    third = "".join(t for t, word in zip(tokens.texts, tokens.words, strict=True) if word == 2)
    assert third == "".join(text.split()[2:])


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
    with pytest.raises(InputError, match="tokenizer="):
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


def test_random_weights_differ_from_the_trained_ones_and_follow_their_seed(any_model):
    trained = Encoder(any_model)._model.state_dict()
    first, again, other = (Encoder(any_model, random_seed=n)._model.state_dict() for n in (0, 0, 1))
    matrices = [name for name, weight in trained.items() if weight.ndim == 2]
    assert len(matrices) > 10
    for name in matrices:
        assert torch.equal(first[name], again[name])
        assert not torch.equal(first[name], trained[name]) and not torch.equal(
            first[name], other[name]
        )


@pytest.mark.parametrize(
    ("family", "kind"),
    [
        ("bert", "AutoModelForSequenceClassification"),
        ("roberta", "AutoModelForMaskedLM"),
        ("llama", "AutoModelForCausalLM"),
        ("t5", "T5EncoderModel"),
    ],
)
def test_a_checkpoint_with_another_head_gives_the_same_vectors(tiny_models, tmp_path, family, kind):
    getattr(transformers, kind).from_pretrained(tiny_models[family]).save_pretrained(tmp_path)
    headed = Encoder(tmp_path, tokenizer=tiny_models[family]).encode(SENTENCES).pooled()
    assert torch.equal(headed, Encoder(tiny_models[family]).encode(SENTENCES).pooled())


def test_a_trainers_parent_folder_lists_its_checkpoints(tiny_bert, tmp_path):
    shutil.copytree(tiny_bert, tmp_path / "checkpoint-500")
    with pytest.raises(InputError, match="checkpoint-500"):
        Encoder(tmp_path)


def test_code_in_a_models_folder_is_never_run(tiny_bert, tmp_path):
    folder = shutil.copytree(tiny_bert, tmp_path / "m")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    edit_json(folder / "config.json", lambda config: config.update(own))
    with pytest.raises(InputError, match="needs code of its own"):
        Encoder(folder)
    assert not (tmp_path / "ran").exists()


def test_a_model_and_tokenizer_with_no_stated_limit_cut_at_512(tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models["t5"], tmp_path / "m")
    edit_json(folder / "config.json", lambda config: config.pop("max_position_embeddings"))
    (tokens,) = Encoder(folder).tokenize(["the " * 600])
    assert (len(tokens), tokens.cut) == (512, True)


def test_pieces_are_gathered_into_whole_words(any_model):
    texts = ['"Marmalade," she said.']
    tokens = token_table(Encoder(any_model).tokenize(texts))
    words = pd.Series(whole_words(tokens, texts))[tokens["word"] >= 0]
    assert set(words) == {'"', "marmalade", ",", "she", "said", "."}


@pytest.mark.parametrize("family", ["gpt2", "roberta", "llama"])
def test_tokens_that_spell_bytes_are_shown_as_the_characters_written(tiny_models, family):
    texts = ["Сова and the ã 梟"]
    tokens = token_table(Encoder(tiny_models[family]).tokenize(texts))
    names = pd.Series(readable_names(tokens, texts))
    assert set("".join(names[tokens["word"] >= 0])) - set("Ġ▁") == set(texts[0]) - {" "}
    assert (names == tokens["token"])[tokens["word"].isin([1, 2])].all()
