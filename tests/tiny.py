"""Tiny random models of several families, with real tokenizers, saved as users save theirs."""

import json
import string

import torch
import transformers
from tokenizers import pre_tokenizers

from lib.corpora import lexicon

FAMILIES = ("bert", "roberta", "distilbert", "gpt2")
LAYERS, WIDTH, HEADS, POSITIONS = 3, 24, 4, 160
_TABLES = (lexicon.NOUNS, lexicon.TRANSITIVE, lexicon.INTRANSITIVE)
STEMS = [word for table in _TABLES for words in table.values() for word in words]


def _wordpiece(cls, stems):
    characters = string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, *string.punctuation]
    tokens += [f"##{piece}" for piece in [*characters, "ed", "es"]]
    tokens += ["the", "and", "but", "that", "does", "men", "children", "she", "he", "in", *stems]
    return cls(vocab={token: number for number, token in enumerate(dict.fromkeys(tokens))})


def _byte_level(cls):
    merges = [("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("Ġ", "."), ("Ġ", "a"), ("Ġ", "M"), ("a", "r")]
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>"]
    tokens += [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    return cls(vocab={token: number for number, token in enumerate(tokens)}, merges=merges)


def save_tiny_model(folder, family="bert", seed=0, words=STEMS):
    tokenizer = {
        "bert": lambda: _wordpiece(transformers.BertTokenizer, words),
        "distilbert": lambda: _wordpiece(transformers.DistilBertTokenizer, words),
        "roberta": lambda: _byte_level(transformers.RobertaTokenizer),
        "gpt2": lambda: _byte_level(transformers.GPT2Tokenizer),
    }[family]()
    inner = {"distilbert": "hidden_dim", "gpt2": "n_inner"}.get(family, "intermediate_size")
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), **{inner: 48})
    config.num_hidden_layers, config.num_attention_heads = LAYERS, HEADS
    config.hidden_size, config.max_position_embeddings = WIDTH, POSITIONS
    config.bos_token_id = config.eos_token_id = 0
    model = transformers.AutoModel.from_config(config)
    # The usual start has zero biases and nearly uniform attention, which would hide mistakes.
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, parameter in sorted(model.named_parameters()):
            is_scale = parameter.ndim == 1 and name.endswith("weight")
            parameter.normal_(float(is_scale), 0.2, generator=generator)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))
