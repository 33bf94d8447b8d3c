"""Tiny random models of several families, with real tokenizers, saved as users save theirs."""

import json
import string

import torch
import transformers
from tokenizers import pre_tokenizers

from probebook.corpora.builtin import lexicon

FAMILIES = (
    "bert",
    "roberta",
    "distilbert",
    "gpt2",
    "mbert",
    "minilm",
    "xlm-roberta",
    "llama",
    "t5",
)
WITHOUT_OPENING = ("tiny-gpt2", "tiny-t5")
WITHOUT_ATTENTION_NORMS = ("tiny-llama", "tiny-t5")
LAYERS, WIDTH, HEADS, POSITIONS = 3, 24, 4, 160
_TABLES = (lexicon.NOUNS, lexicon.TRANSITIVE, lexicon.INTRANSITIVE)
STEMS = [word for table in _TABLES for words in table.values() for word in words]


def _wordpiece(cls, stems, cased=False):
    characters = string.ascii_lowercase + string.digits + cased * (string.ascii_uppercase + "äß")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, *string.punctuation]
    tokens += [f"##{piece}" for piece in [*characters, "ed", "es"]]
    tokens += ["the", "and", "but", "that", "does", "men", "children", "she", "he", "in", *stems]
    vocabulary = {token: number for number, token in enumerate(dict.fromkeys(tokens))}
    return cls(vocab=vocabulary, do_lower_case=not cased)


_PIECES = ["▁", *string.ascii_letters, *string.digits, *string.punctuation]


def _unigram(cls, special, **options):
    """As in the real vocabularies, the special tokens are also pieces, with the best score."""
    pieces = [(piece, -5.0) for piece in [*_PIECES, "▁the", "▁M", "ar", "ed"]]
    return cls(vocab=[*((token, 0.0) for token in special), *pieces], **options)


def _llama():
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("▁", "M"), ("a", "r")]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *_PIECES]
    vocabulary = {token: n for n, token in enumerate([*tokens, *map("".join, merges)])}
    return transformers.LlamaTokenizer(
        vocab=vocabulary, merges=merges, add_bos_token=True, padding_side="left"
    )


def _byte_level(cls):
    merges = [("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("Ġ", "."), ("Ġ", "a"), ("Ġ", "M"), ("a", "r")]
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>"]
    tokens += [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    return cls(vocab={token: number for number, token in enumerate(tokens)}, merges=merges)


def save_language_model(folder, family, **options):
    masked = family in ("bert", "roberta", "distilbert")
    kind = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    return save_tiny_model(folder, family, kind=kind, **options)


def save_tiny_model(folder, family="bert", seed=0, words=STEMS, kind=transformers.AutoModel):
    tokenizer = {
        "bert": lambda: _wordpiece(transformers.BertTokenizer, words),
        "distilbert": lambda: _wordpiece(transformers.DistilBertTokenizer, words),
        "roberta": lambda: _byte_level(transformers.RobertaTokenizer),
        "gpt2": lambda: _byte_level(transformers.GPT2Tokenizer),
        "gpt_neox": lambda: _byte_level(transformers.GPT2Tokenizer),
        "bloom": lambda: _byte_level(transformers.GPT2Tokenizer),
        "mbert": lambda: _wordpiece(transformers.BertTokenizer, words, cased=True),
        "minilm": lambda: _wordpiece(transformers.BertTokenizer, words),
        "xlm-roberta": lambda: _unigram(
            transformers.XLMRobertaTokenizer, ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        ),
        "t5": lambda: _unigram(transformers.T5Tokenizer, ["<pad>", "</s>", "<unk>"], extra_ids=0),
        "llama": _llama,
    }[family]()
    sizes = {
        "distilbert": {"hidden_dim": 48},
        "gpt2": {"n_inner": 48},
        "t5": {"d_ff": 48, "d_kv": 6, "num_decoder_layers": 1},
        "llama": {"intermediate_size": 48, "head_dim": 6, "num_key_value_heads": 2},
    }.get(family, {"intermediate_size": 48})
    architecture = "bert" if family in ("mbert", "minilm") else family
    config = transformers.AutoConfig.for_model(architecture, vocab_size=len(tokenizer), **sizes)
    config.num_hidden_layers, config.num_attention_heads = LAYERS, HEADS
    config.hidden_size, config.max_position_embeddings = WIDTH, POSITIONS
    config.bos_token_id = config.eos_token_id = 0
    # MiniLM has BERT's layout; sentence encoders are often saved without the pooler.
    options = {"add_pooling_layer": False} if family == "minilm" else {}
    model = kind.from_config(config, **options)
    # The usual start has zero biases and nearly uniform attention, which would hide mistakes.
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, parameter in sorted(model.named_parameters()):
            is_scale = parameter.ndim == 1 and name.endswith("weight")
            parameter.normal_(float(is_scale), 0.2, generator=generator)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_chat_model(folder):
    """A decoder whose template has markers of two shapes, and ends with a line break."""
    save_language_model(folder, "llama")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|turn|>", "[END]"]})
    turn = "<|turn|>{{ turn.role + '\\n' + turn.content + ' [END]\\n' }}"
    tokenizer.chat_template = "<s>{% for turn in messages %}" + turn + "{% endfor %}"
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


_SMALL = {
    **dict.fromkeys("hidden_size d_model n_embd dim emb_dim embedding_size".split(), 32),
    **dict.fromkeys("true_hidden_size intra_bottleneck_size word_embed_proj_dim".split(), 32),
    **dict.fromkeys("intermediate_size d_ff d_inner hidden_dim ffn_dim".split(), 48),
    **dict.fromkeys("moe_intermediate_size encoder_ffn_dim decoder_ffn_dim".split(), 48),
    **dict.fromkeys("num_hidden_layers num_layers n_layer n_layers".split(), 2),
    **dict.fromkeys("encoder_layers decoder_layers num_decoder_layers".split(), 2),
    **dict.fromkeys("num_attention_heads num_heads n_head n_heads num_key_value_heads".split(), 4),
    **dict.fromkeys("encoder_attention_heads decoder_attention_heads num_experts".split(), 4),
    **dict.fromkeys("head_dim d_head d_kv rotary_dim".split(), 8),
    **dict.fromkeys("pad_token_id bos_token_id eos_token_id decoder_start_token_id".split(), 0),
    "num_experts_per_tok": 2,
}


def small_config(family, vocabulary, **changes):
    """Any family's own configuration, with every size that it has made small."""

    def shrink(values):
        small = {
            name: shrink(own) for name, own in values.items() if name.endswith("_config") and own
        }
        sizes = _SMALL | {"vocab_size": vocabulary, "depth": 1}
        small |= {name: sizes[name] for name in sizes if isinstance(values.get(name), int)}
        small |= {name: values[name][-2:] for name in ["layer_types"] if values.get(name)}
        return small | {"model_type": values["model_type"]} if "model_type" in values else small

    small = shrink(transformers.AutoConfig.for_model(family).to_dict())
    return transformers.AutoConfig.for_model(**small | changes)


def save_small_model(folder, family, **changes):
    """With a WordPiece tokenizer, which is kept apart so that no family can claim it."""
    tokenizer = _wordpiece(transformers.BertTokenizer, [])
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(small_config(family, len(tokenizer), **changes))
    with torch.no_grad():  # so that what leaks in from other tokens is large enough to see
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.1)
    model.save_pretrained(folder / family)
    tokenizer.save_pretrained(folder / "tokenizer")
    return model.eval(), tokenizer
