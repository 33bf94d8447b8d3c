"""Patching, against its identities and against a plain loop of hooks."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from benchmarks.patching import hook_loop
from lib.intervention import patch
from lib.models.checkpoints import find_checkpoint
from lib.models.heads import Predictor
from lib.models.tokens import MASK
from tests.tiny import LAYERS, WIDTH, save_language_model

MASKED, DECODERS = ["bert", "roberta", "distilbert"], ["gpt2", "gpt_neox", "llama", "bloom"]
PAIRS = pd.DataFrame(
    {
        "text": ["the b c d [MASK] e", "the x c [MASK] .", "the q c d [MASK] e"],
        "source": ["the k c d [MASK] e", "the y g [MASK] .", "the r c d [MASK] e"],
        "answer": "the",
        "source_answer": "M",
    },
    index=["one", "two", "three"],
)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("headed")
    return {family: save_language_model(root / family, family) for family in MASKED + DECODERS}


def _loaded(folder):
    masked = folder.name in MASKED
    kind = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    return kind.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)


def _inputs(folder, tokenizer, row):
    """With transformers alone: the two prompts' ids, the place of the prediction, the answers."""
    filled = [
        tokenizer(row[side].replace("[MASK]", "the")).input_ids for side in ("text", "source")
    ]
    other = tokenizer(row["text"].replace("[MASK]", "M")).input_ids
    (at,) = np.flatnonzero(np.array(filled[0]) != other)
    ids, answers = torch.tensor(filled), torch.tensor([[filled[0][at], other[at]]])
    if folder.name in DECODERS:
        return ids[:1, :at], ids[1:, :at], at - 1, answers
    ids[:, at] = tokenizer.mask_token_id
    return ids[:1], ids[1:], at, answers


@pytest.mark.parametrize("along", [False, True])
@pytest.mark.parametrize("family", MASKED + DECODERS)
def test_the_map_is_that_of_a_plain_loop_of_hooks(folders, family, along):
    direction = 7 * torch.randn(LAYERS + 1, WIDTH, generator=torch.Generator().manual_seed(0))
    direction = direction if along else None
    found = patch(PAIRS, model=folders[family], direction=direction)
    model, tokenizer = _loaded(folders[family])
    for name, row in PAIRS.iterrows():
        expected = hook_loop(model, *_inputs(folders[family], tokenizer, row), direction)[0]
        ours = found[found["row"] == name].pivot_table("effect", "layer", "position")
        assert expected.abs().max() > 0.005
        np.testing.assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.parametrize("family", MASKED + DECODERS)
def test_identities(folders, family):
    assert (patch(PAIRS.assign(source=PAIRS["text"]), model=folders[family])["effect"] == 0).all()

    model, tokenizer = _loaded(folders[family])
    text, source, place, answers = _inputs(folders[family], tokenizer, PAIRS.iloc[0])
    logits = model(torch.cat([text, source])).logits.detach().log_softmax(-1)[:, place, answers[0]]
    total, found = float(logits.diff().diff(dim=0)), patch(PAIRS[:1], model=folders[family])
    assert found["total"].to_numpy() == pytest.approx(total, abs=1e-4)
    effects = found.pivot_table("effect", "layer", "position").to_numpy()
    changed = int((text != source).nonzero()[0, 1])
    # At layer 0 one token differs, and at the last only one is read: each stands for its layer.
    assert [effects[0, changed], effects[-1, place]] == pytest.approx([total] * 2, abs=1e-4)
    assert family in MASKED or (effects[:, :changed] == 0).all()

    # Every token of a layer: the source's whole layer, with a patch that changes nothing.
    predictor = Predictor(find_checkpoint(folders[family]))
    pair = predictor.pair(*PAIRS.iloc[0].str.replace("[MASK]", MASK))
    with torch.no_grad():
        ours, theirs = (predictor.run([side], answers) for side in pair[:2])
        layers, zeros = torch.arange(LAYERS + 1), torch.zeros(LAYERS + 1, dtype=torch.long)
        mixed = ours._replace(states=theirs.states)
        whole = predictor.resume(mixed, zeros, layers, zeros, theirs.states[:, 0, 0])
    assert (whole - ours.difference).tolist() == pytest.approx([total] * (LAYERS + 1), abs=1e-4)


def test_a_loaded_model_gives_the_same_and_is_left_as_it_was(folders):
    model, tokenizer = _loaded(folders["gpt2"])
    found = patch(PAIRS, model=model.train(), tokenizer=tokenizer)
    prefixes = PAIRS.replace(r" \[MASK\].*", "", regex=True)
    pd.testing.assert_frame_equal(found, patch(prefixes, model=folders["gpt2"]), atol=1e-6)
    assert model.training and not any("forward" in vars(own) for own in model.modules())


def test_prompts_of_other_lengths_are_aligned_at_their_words_last_tokens(folders):
    pair = PAIRS[:1].assign(source="the kkk c d [MASK] e")
    found = patch(pair, model=folders["bert"]).pivot_table("effect", "layer", "position")
    model, tokenizer = _loaded(folders["bert"])
    text, source = (
        torch.tensor([tokenizer(pair[side].item()).input_ids]) for side in ("text", "source")
    )
    vector = model(source, output_hidden_states=True).hidden_states[1][0, 4]
    answers = tokenizer.convert_tokens_to_ids(["the", "m"])
    before = model(text).logits[0, 5, answers].diff()
    model.bert.encoder.layer[0].register_forward_hook(
        lambda _, __, out: out.index_copy(1, torch.tensor([2]), vector[None, None])
    )
    expected = (model(text).logits[0, 5, answers].diff() - before).item()
    assert found.loc[1, 2] == pytest.approx(expected, abs=1e-5)


def test_pairs_that_do_not_suit_are_counted(folders):
    pairs = pd.concat([PAIRS] * 2, ignore_index=True)
    pairs.loc[0, "answer"], pairs.loc[1, "source"] = "xyz", "the x c c c c [MASK] ."
    pairs.loc[2, ["text", "source"]], pairs.loc[3, "answer"] = "a " * 200 + "[MASK]", "梟"
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert set(patch(pairs, model=folders["bert"])["row"]) == {4, 5}
    said = " ".join(str(own.message) for own in caught)
    assert all(
        words in said
        for words in ("one token: 2 rows (0 and 3)", "of words: 1 row (1)", "limit: 1 row (2)")
    )


@pytest.mark.parametrize(
    ("change", "cure"),
    [
        ({"pairs": PAIRS.drop(columns="source")}, "the columns text, source"),
        ({"pairs": PAIRS.assign(text="no mask")}, r"has no \[MASK\]"),
        ({"pairs": PAIRS.assign(text="[MASK] [MASK]")}, "row one: the text has a"),
        ({"pairs": PAIRS.assign(answer=None)}, "row one: the answer is empty"),
        ({"pairs": PAIRS.assign(answer="xyz")}, "No pair can be patched"),
        ({"direction": np.ones(WIDTH)}, rf"here \({LAYERS + 1}, {WIDTH}\)"),
    ],
)
def test_bad_input(folders, change, cure):
    with pytest.raises(ValueError, match=cure):
        patch(**{"pairs": PAIRS, "model": folders["bert"]} | change)


@pytest.mark.parametrize("family", ["bert", "llama", "t5"])
def test_a_model_without_a_head_is_refused(tiny_models, family):
    folder = tiny_models[family]
    for options in [
        {"model": folder},
        {"model": transformers.AutoModel.from_pretrained(folder), "tokenizer": folder},
    ]:
        with pytest.raises(ValueError, match="has no head"):
            patch(PAIRS, **options)


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama"])
@torch.no_grad()
def test_the_probability_of_a_sentence(folders, family):
    model, tokenizer = _loaded(folders[family])
    ids = tokenizer("the b c").input_ids
    if family == "bert":
        inputs = torch.tensor([ids] * 3).scatter(
            1, torch.tensor([[1], [2], [3]]), tokenizer.mask_token_id
        )
        scores = model(inputs).logits.log_softmax(-1)
        expected = sum(scores[at - 1, at, ids[at]] for at in (1, 2, 3))
    else:
        ids = torch.tensor([[tokenizer.bos_token_id] * (family == "gpt2") + ids])
        expected = -model(ids, labels=ids).loss * (ids.shape[1] - 1)
    found = Predictor(find_checkpoint(folders[family])).log_probability("the b c")
    assert found == pytest.approx(float(expected), abs=1e-4)


def test_punctuation_as_an_answer_touches_the_last_word_unless_a_space_is_given(folders):
    def total(text, *answers):
        pair = pd.DataFrame([[text, text.replace("b", "c"), *answers]], columns=PAIRS.columns)
        return patch(pair, model=folders["gpt2"])["total"][0]

    assert total("a b", ".", "?") == total("a b[MASK]", ".", "?")
    assert total("a b[MASK]", " a", " M") == total("a b", "a", "M") != total("a b[MASK]", "a", "M")


def test_a_decoder_that_looks_ahead_is_refused(folders):
    model, tokenizer = _loaded(folders["gpt2"])
    model.transformer.drop.register_forward_hook(lambda _, __, out: out + out.roll(-1, 1))
    with pytest.raises(ValueError, match="see later ones"):
        patch(PAIRS, model=model, tokenizer=tokenizer)


def test_a_word_is_read_and_patched_at_its_mask_or_its_last_letters(folders):
    masked, decoder = (Predictor(find_checkpoint(folders[own])) for own in ("bert", "gpt2"))
    tokens = masked._tokens(f"xy, {MASK}. z!")
    assert [tokens.names[tokens.core((at, at + 1))] for at in range(3)] == ["##y", "[MASK]", "z"]
    tokens = decoder._tokens("xy, z,")
    assert [tokens.names[tokens.core((at, at + 1))] for at in range(2)] == ["y", ","]


def _one(text, source):
    return PAIRS[:1].assign(text=text, source=source)


def test_half_precision_weights_are_patched_in_float32_and_left_as_they_are(folders):
    model, tokenizer = _loaded(folders["gpt2"])
    ours = patch(PAIRS, model=model.bfloat16(), tokenizer=tokenizer)
    assert model.dtype == torch.bfloat16 and not any(m._forward_hooks for m in model.modules())
    assert ours.equals(patch(PAIRS, model=model.float(), tokenizer=tokenizer))
    assert not any(module._forward_hooks for module in model.modules())


def test_a_word_is_patched_from_the_same_word_though_the_totals_agree(folders):
    predictor = Predictor(find_checkpoint(folders["gpt2"]))
    pair = predictor.pair("xyz q, c", "x pqr, c", "the", "M")
    assert len(pair.text.tokens) == len(pair.source.tokens)
    matched = [(pair.text.tokens.texts[a], pair.source.tokens.texts[b]) for a, b in pair.sites]
    assert matched == [("z", "x"), ("q", "r"), (",", ","), ("c", "c")]


def test_a_change_that_a_decoder_never_sees_is_left_out_and_listed(folders):
    pairs = pd.concat([_one("x [MASK] y", "x [MASK] z"), PAIRS[1:]])
    with pytest.warns(UserWarning, match=r"comes after the prediction: 1 row \(one\)"):
        assert set(patch(pairs, model=folders["gpt2"])["row"]) == {"two", "three"}


def test_a_prompt_keeps_its_line_breaks_and_may_have_typed_markers(folders):
    model, tokenizer = _loaded(folders["gpt2"])
    texts = ["<|endoftext|>b\n  c\n", "<|endoftext|>k\n  c\n"]
    pair = _one(*texts).assign(answer="x", source_answer="y")
    with torch.no_grad():
        logits = model(**tokenizer(texts, return_tensors="pt")).logits[:, -1]
    expected = logits[:, tokenizer.convert_tokens_to_ids(["x", "y"])].diff(dim=1).diff(dim=0)
    total = patch(pair, model=folders["gpt2"], special_tokens=True)["total"][0]
    assert total == pytest.approx(expected.item(), abs=1e-4)
    with pytest.warns(UserWarning, match="special_tokens=True"):
        patch(pair, model=folders["gpt2"])


def test_a_first_token_is_scored_after_the_end_of_text_or_its_pair_is_left_out(folders):
    model, tokenizer = _loaded(folders["gpt2"])

    def margin(*sentences):
        return Predictor(find_checkpoint(model, tokenizer)).margin(*sentences)

    after_the_mark = margin("x c", "y c")
    tokenizer.bos_token = None
    assert margin("x c", "y c") == after_the_mark
    tokenizer.eos_token = None
    assert "cannot be scored" in margin("x c", "y c") and isinstance(margin("c x", "c y"), float)
