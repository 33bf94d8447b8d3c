"""All that depends on a model's family: loading, length limits, and the attention layout."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lib.errors import SAVE_MEMORY, InputError, Unavailable
from lib.models.tokens import Tokens
from lib.support.devices import check_memory, is_out_of_memory

_LIMIT_WHEN_UNSTATED = 512
_AGAIN = "Save or download it again, or choose another."
_OWN_CODE = (
    "Probebook runs no code that comes with a model. If you trust this one, load it yourself with "
    "trust_remote_code=True, and give it to Study."
)


@dataclass(frozen=True)
class AttentionBlock:
    """The parts of one self-attention block that attention norms need.

    Attributes:
        value: The module whose output ends with the value vectors of all heads.
        output: The projection that merges the heads.
        output_weight: (heads x head width, width), applied as `x @ output_weight`.
    """

    value: nn.Module
    output: nn.Module
    output_weight: Tensor


@contextmanager
def explained(failure: str, cure: str) -> Iterator[None]:
    """Silence transformers' reports, and turn its many errors into one line."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:300]
        if "trust_remote_code" in str(error):
            cause, cure = "it needs code of its own", _OWN_CODE
        elif is_out_of_memory(error):
            cause, cure = "there is not enough memory", SAVE_MEMORY
        raise InputError(f"{failure}: {cause.rstrip('. ')}. {cure}") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_tokenizer(folder: Path) -> Any:
    from transformers import AutoTokenizer

    with explained(f"Cannot load the tokenizer in {folder}", _AGAIN):
        return _with_offsets(AutoTokenizer.from_pretrained(folder, trust_remote_code=False), folder)


def chat_text(tokenizer: Any, messages: list[dict[str, Any]], label: str) -> str:
    if not tokenizer.chat_template:
        raise InputError(
            f"The text holds chat messages, and the tokenizer of {label} has no chat template. "
            "Choose a chat model, or give plain text."
        )
    with explained(f"The chat template of {label} refuses a row", "Change its messages."):
        return tokenizer.apply_chat_template(messages, tokenize=False)


def own_copy(tokenizer: Any) -> Any:
    """A copy of a tokenizer that the user has loaded."""
    return _with_offsets(deepcopy(tokenizer), type(tokenizer).__name__)


def _with_offsets(tokenizer: Any, source: str | Path) -> Any:
    if not getattr(tokenizer, "is_fast", False):
        raise InputError(
            f"The tokenizer in {source} cannot map tokens to words. "
            "Name one that has a tokenizer.json with tokenizer=.",
            arguments=["tokenizer"],
        )
    tokenizer.truncation_side = "right"
    return tokenizer


def load_model(
    source: Any, *, random_seed: int | None = None, dtype: torch.dtype = torch.float32
) -> Any:
    """The frozen stack of blocks, without dropout, task head or decoder.

    Args:
        source: A folder; or, for random weights, a configuration.
    """
    from transformers import AutoConfig, AutoModel

    options = {"dtype": dtype, "trust_remote_code": False}
    with explained(f"Cannot load the model in {source}", _AGAIN), torch.random.fork_rng(devices=[]):
        if isinstance(source, Path):
            config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        else:
            config = deepcopy(source)
        with torch.device("meta"):
            weights = AutoModel.from_config(deepcopy(config), **options).num_parameters()
        check_memory(weights * dtype.itemsize)
        # A checkpoint of T5's encoder alone no longer says that its family has a decoder.
        two_stacks = config.is_encoder_decoder or config.model_type in ("t5", "mt5", "umt5")
        if random_seed is None:
            model, report = AutoModel.from_pretrained(source, output_loading_info=True, **options)
        else:
            torch.default_generator.manual_seed(random_seed)
            model, report = AutoModel.from_config(config, **options), {"missing_keys": []}
    unused = ("pooler.", "decoder.") if two_stacks else ("pooler.",)
    if missing := sorted(name for name in report["missing_keys"] if not name.startswith(unused)):
        raise InputError(
            f"{source} lacks {len(missing)} of the model's weights, such as {missing[0]}. "
            + (
                f"It comes with code. {_OWN_CODE}"
                if hasattr(config, "auto_map")
                else "Give a complete checkpoint."
            )
        )
    if model.main_input_name != "input_ids":
        raise InputError(f"{source} is not a model of text. Choose another.")
    model = model.get_encoder() if two_stacks else model
    for part in (module for module in model.modules() if hasattr(module, "base_model_prefix")):
        part.config.use_cache, part.config.return_dict = False, True
    return model.eval().requires_grad_(False)


def vocabulary_size(model: Any) -> int:
    """How many ids have a vector."""
    stated = getattr(model.config.get_text_config(), "vocab_size", None)
    return stated or model.get_input_embeddings().num_embeddings


def token_limit(model: Any, tokenizer: Any) -> int:
    """The most tokens that one sentence may have, special ones included."""
    stated = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    positions = stated if stated > 0 else _LIMIT_WHEN_UNSTATED
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        positions -= padding + 1  # the RoBERTa family numbers positions from after its padding id
    return min(positions, tokenizer.model_max_length)


def model_inputs(model: Any, batch: Sequence[Tokens]) -> dict[str, Tensor]:
    """For sentences of one length: (sentences, tokens) ids, and for pairs any type ids."""
    columns = {"input_ids": [tokens.ids for tokens in batch]}
    if any(t.segments for t in batch) and getattr(model.config, "type_vocab_size", 0) > 1:
        columns["token_type_ids"] = [t.segments or (0,) * len(t) for t in batch]
    return {name: torch.tensor(rows, device=model.device) for name, rows in columns.items()}


def attention_blocks(model: Any) -> list[AttentionBlock]:
    """One entry per block, lowest first.

    Raises:
        Unavailable: If the family's layout is not known.
    """
    match model.config.model_type:
        case "bert" | "roberta" | "xlm-roberta" | "camembert" | "electra":
            parts = [
                (b.attention.self.value, b.attention.output.dense) for b in model.encoder.layer
            ]
        case "distilbert":
            parts = [(b.attention.v_lin, b.attention.out_lin) for b in model.transformer.layer]
        case "gpt2":
            parts = [(b.attn.c_attn, b.attn.c_proj) for b in model.h]
        case other:
            raise Unavailable(
                f"Attention norms need the layout of the attention blocks, and that of {other} "
                "models is not known. BERT, RoBERTa, DistilBERT and GPT-2 models have it."
            )
    if any(list(out.children()) or not out.weight.is_floating_point() for _, out in parts):
        raise Unavailable("Attention norms need plain projections, not adapted or quantised ones.")
    # GPT-2's projections keep their weights the other way round from nn.Linear.
    return [
        AttentionBlock(value, out, out.weight.T if isinstance(out, nn.Linear) else out.weight)
        for value, out in parts
    ]


@contextmanager
def explicit_attention(model: Any) -> Iterator[None]:
    """Use eager attention for a while: the fused kernels return no weights."""
    usual = model.config._attn_implementation
    model.set_attn_implementation("eager")
    try:
        yield
    finally:
        model.set_attn_implementation(usual)
