"""Any model either gives the outputs of its own blocks, or is refused in one line."""

import re
import shutil
from copy import deepcopy

import pytest
import sentencepiece
import torch
import transformers

from lib.errors import InputError
from lib.extraction import Encoder
from lib.models.checkpoints import find_checkpoint
from probebook.paths import PROJECT
from tests.tiny import STEMS, edit_json, save_small_model

RUN = """albert bart bert big_bird bloom camembert convbert deberta deberta-v2 distilbert electra
falcon falcon_mamba fnet gemma2 gemma3 gpt2 gpt_neox gptj llama longformer mamba mamba2
marian mistral mixtral
mobilebert modernbert mpnet mt5 nystromformer olmo2 opt phi3 qwen2 qwen3 qwen3_5 roberta rwkv t5 xlm
xlm-roberta xlnet""".split()
REFUSED = {
    "clip": "Cannot run clip on text",
    "deepseek_v4": "does not give a vector for each token at each layer",
    "vit": "not a model of text",
    "whisper": "not a model of text",
}
SIZES = {
    "mamba2": {"num_heads": 8, "n_groups": 1},
    "rwkv": {"attention_hidden_size": 32, "num_hidden_layers": 3, "rescale_every": 2},
}
SENTENCES = [
    "the men and the children , but that does she .",
    "a b c d e",
    "f g h i j",
    "he",
    "a b",
]


def _refusal(*arguments, **options):
    with pytest.raises(InputError) as caught:
        Encoder(*arguments, **options).encode(SENTENCES)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def _by_hooks(model, family, ids):
    """(tokens, layers + 1, width): what the first block is given, and what each block gives."""
    if family == "albert":  # one block, called once for each layer
        blocks = [model.encoder.albert_layer_groups[0]]
    elif family == "xlm":  # no blocks: a layer starts with its attention, and ends with a norm
        blocks = [model.attentions[0], *model.layer_norm2]
    else:
        blocks = next(m for m in model.modules() if isinstance(m, torch.nn.ModuleList))
    calls = []
    for block in blocks:
        block.register_forward_hook(
            lambda _, given, named, out: calls.append(([*given, *named.values()][0], out)),
            with_kwargs=True,
        )
    last = model(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state
    outputs = [out if torch.is_tensor(out) else out[0] for _, out in calls[family == "xlm" :]]
    # XLNet puts the tokens first, and Longformer pads them.
    layers = [s.flatten(0, 1)[: ids.shape[1]] for s in [calls[0][0], *outputs[:-1], last]]
    return torch.stack(layers, dim=1)


@pytest.mark.parametrize("family", RUN)
@torch.no_grad()
def test_a_family_gives_its_blocks_outputs_alone_and_among_other_lengths(
    family, tmp_path, two_threads
):
    model, tokenizer = save_small_model(tmp_path, family, **SIZES.get(family, {}))
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    model = getattr(model, "language_model", model)
    encoder = Encoder(tmp_path / family, tokenizer=tmp_path / "tokenizer")
    for sentence, states in zip(SENTENCES, encoder.encode(SENTENCES).states(), strict=True):
        plain = _by_hooks(deepcopy(model), family, torch.tensor([tokenizer(sentence).input_ids]))
        for ours in (states, encoder.encode([sentence]).states()[0]):
            torch.testing.assert_close(ours.float(), plain, rtol=2e-3, atol=2e-3)
    assert encoder.layers == plain.shape[1] - 1


@pytest.mark.parametrize("family", REFUSED)
def test_a_family_is_refused_with_the_reason(family, tmp_path):
    save_small_model(tmp_path, family)
    assert REFUSED[family] in _refusal(tmp_path / family, tokenizer=tmp_path / "tokenizer")


def test_the_manual_lists_those_families():
    manual = (PROJECT / "book/manual/models.md").read_text("utf-8")
    assert {*RUN, *REFUSED} <= set(re.findall(r"`([\w-]+)`", manual))


def test_layers_of_two_widths(tmp_path):
    save_small_model(tmp_path, "opt", word_embed_proj_dim=16)
    refusal = _refusal(tmp_path / "opt", tokenizer=tmp_path / "tokenizer")
    assert "differ in width (32 and 16)" in refusal


def test_a_model_that_mixes_the_sentences_of_a_batch(tiny_bert):
    model = transformers.AutoModel.from_pretrained(tiny_bert)
    model.embeddings.register_forward_hook(lambda _, __, out: out + 3 * out.roll(1, 0))
    assert "in each batch" in _refusal(model, tokenizer=tiny_bert)


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_half_precision_runs_or_names_float32(tmp_path, precision):
    save_small_model(tmp_path, "deberta")
    given = {"name": tmp_path / "deberta", "tokenizer": tmp_path / "tokenizer"}
    try:
        lower = Encoder(**given, precision=precision).encode(SENTENCES).pooled()
    except InputError as error:
        assert re.fullmatch(
            f"Cannot run deberta on text in {precision}: .* Use float32.", str(error)
        )
    else:
        torch.testing.assert_close(
            lower, Encoder(**given).encode(SENTENCES).pooled(), atol=0.1, rtol=0.1
        )


def test_return_dict_false_changes_nothing(any_model, tmp_path):
    folder = shutil.copytree(any_model, tmp_path / "m")
    edit_json(folder / "config.json", lambda config: config.update(return_dict=False))
    assert torch.equal(*(Encoder(own).encode(SENTENCES).pooled() for own in (folder, any_model)))


def test_a_token_added_without_resizing(tiny_bert, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_bert)
    tokenizer.add_tokens(["zyzzyva"])
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"'zyzzyva'.*resize_token_embeddings"):
        Encoder(tiny_bert, tokenizer=tmp_path).encode(["A zyzzyva ."])


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_vocabulary_that_has_lost_its_end(tiny_bert, tmp_path, share):
    folder = shutil.copytree(tiny_bert, tmp_path / "m", ignore=shutil.ignore_patterns("tok*"))
    numbers = transformers.AutoTokenizer.from_pretrained(tiny_bert).get_vocab()
    kept = sorted(numbers, key=numbers.get)[: int(share * len(numbers))]
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in kept))
    if share < 1:
        assert "vocab.txt" in _refusal(folder)
    else:
        assert Encoder(folder).tokenize(SENTENCES) == Encoder(tiny_bert).tokenize(SENTENCES)


def _train_pieces(file):
    ids = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    names = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    with file.open("wb") as writer:
        options = {"vocab_size": 60, "minloglevel": 2, **ids, **names}
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(STEMS), model_writer=writer, **options
        )
    return sentencepiece.SentencePieceProcessor(str(file))


def test_a_tokenizer_that_is_only_a_sentencepiece_model(tmp_path):
    save_small_model(tmp_path, "deberta-v2")
    pieces = _train_pieces(tmp_path / "deberta-v2/spm.model")
    (tokens,) = Encoder(tmp_path / "deberta-v2").tokenize(["the owl slept"])
    assert list(tokens.ids) == [1, *pieces.encode("the owl slept"), 2]


def test_marians_tokenizer_is_refused_for_having_no_offsets(tmp_path):
    save_small_model(tmp_path, "marian")
    for side in ("source", "target"):
        _train_pieces(tmp_path / f"marian/{side}.spm")
    (tmp_path / "marian/vocab.json").write_text('{"<pad>": 0, "</s>": 1, "<unk>": 2}')
    assert "cannot map tokens to words" in _refusal(tmp_path / "marian")


@pytest.mark.parametrize(
    ("family", "task", "head"),
    [
        ("bert", None, ""),
        ("bert", "FEATURE_EXTRACTION", ""),
        ("bert", "SEQ_CLS", "ForSequenceClassification"),
        ("bert", "TOKEN_CLS", "ForTokenClassification"),
        ("llama", "CAUSAL_LM", "ForCausalLM"),
        ("t5", "SEQ_2_SEQ_LM", "ForSeq2SeqLM"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_the_cure_for_an_adapter_works(tiny_models, tmp_path, monkeypatch, family, task, head):
    import peft

    monkeypatch.chdir(tmp_path)
    base = tiny_models[family]
    model = getattr(transformers, f"AutoModel{head}").from_pretrained(base, num_labels=5)
    adapted = peft.get_peft_model(model, peft.LoraConfig(task_type=task, init_lora_weights=False))
    adapted.save_pretrained("adapter")
    _, cure, advice = _refusal("adapter").split("`")
    exec(cure, {"peft": peft})
    assert f"tokenizer={str(base)!r}" in advice
    merged, loaded, plain = (
        Encoder(own, tokenizer=base).encode(SENTENCES).pooled() for own in ("merged", adapted, base)
    )
    torch.testing.assert_close(merged, loaded, atol=5e-3, rtol=5e-3)
    assert (merged - plain).abs().max() > 0.05


@pytest.mark.parametrize("family", ["fnet", "mamba"])
def test_vectors_that_a_release_got_wrong_are_not_found(tiny_bert, tmp_path, monkeypatch, family):
    save_small_model(tmp_path, family)
    folders = tmp_path / family, tiny_bert
    now = [find_checkpoint(folder, tiny_bert).key for folder in folders]
    monkeypatch.setattr("lib.models.checkpoints._ONCE_WRONG", {})
    then = [find_checkpoint(folder, tiny_bert).key for folder in folders]
    assert now[0] != then[0] and now[1] == then[1]
