"""All that depends on a model's family: loading, length limits, and the attention layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lib.errors import InputError, Unavailable

_LIMIT_WHEN_UNSTATED = 512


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
def _loading(what: str, source: str | Path) -> Iterator[None]:
    """Silence transformers' reports, and turn its many errors for bad files into one."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if isinstance(source, Path):  # a hub name means a download, whose bar is welcome
        logging.disable_progress_bar()
    try:
        yield
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(
            f"Cannot load the {what} in {source}: {cause.rstrip('.')}. "
            "Save or download it again, or choose another."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_tokenizer(source: str | Path) -> Any:
    """A tokenizer that reports character offsets."""
    from transformers import AutoTokenizer

    with _loading("tokenizer", source):
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    if not tokenizer.is_fast:
        raise InputError(
            f"The tokenizer in {source} cannot map tokens to words. "
            "Name one that has a tokenizer.json with --tokenizer."
        )
    tokenizer.truncation_side = "right"
    return tokenizer


def load_model(source: str | Path, *, random_seed: int | None = None) -> Any:
    """The frozen float32 stack of blocks, without dropout, task head or decoder."""
    from transformers import AutoConfig, AutoModel

    options = {"dtype": torch.float32, "trust_remote_code": False}
    with _loading("model", source), torch.random.fork_rng(devices=[]):
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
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
            "Give a complete checkpoint."
        )
    if model.main_input_name != "input_ids":
        raise InputError(f"{source} is not a model of text. Choose another.")
    model = model.get_encoder() if two_stacks else model
    model.config.use_cache = False
    return model.eval().requires_grad_(False)


def token_limit(model: Any, tokenizer: Any) -> int:
    """The most tokens that one sentence may have, special ones included."""
    positions = getattr(model.config, "max_position_embeddings", None) or _LIMIT_WHEN_UNSTATED
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        positions -= padding + 1  # the RoBERTa family numbers positions from after its padding id
    return min(positions, tokenizer.model_max_length)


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
