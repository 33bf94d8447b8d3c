"""Whether a model can be probed, found by trying it and not from the name of its family."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from lib.errors import InputError
from lib.models.tokens import Tokens

_LEAST_FILLED = 0.95  # of the embedding rows; some models round their number up


def check_vocabulary(label: str, tokenizer: Any, rows: int, folder: Path | None) -> None:
    """Added tokens may lie beyond the `rows`: see `check_ids`."""
    size = tokenizer.vocab_size
    if size > rows:
        raise InputError(
            f"The tokenizer has {size:,} tokens, but {label} knows {rows:,}. "
            "Name the model's own tokenizer with tokenizer=.",
            arguments=["tokenizer"],
        )
    # Of a tokenizer's files, only a plain list still loads when it has lost its end.
    is_list = folder and (folder / "vocab.txt").is_file() and not any(folder.glob("tokenizer.json"))
    if is_list and len(tokenizer) < _LEAST_FILLED * rows:
        raise InputError(
            f"The vocab.txt in {folder} gives {size:,} tokens, but {label} has {rows:,}, so it is "
            "incomplete or another model's. Copy it again, or name another with tokenizer=.",
            arguments=["tokenizer"],
        )


def check_ids(label: str, sentences: Sequence[Tokens], rows: int) -> None:
    for tokens in sentences:
        if (largest := max(tokens.ids)) >= rows:
            raise InputError(
                f"{label} has no vector for the token {tokens.names[tokens.ids.index(largest)]!r}, "
                "which was added to its tokenizer. Call resize_token_embeddings and save the model "
                "again, or name the original tokenizer with tokenizer=.",
                arguments=["tokenizer"],
            )


def check_states(
    label: str, run: Callable[[list[Tokens]], Sequence[Tensor]], pair: list[Tokens], noise: float
) -> tuple[int, int]:
    """Returns the number of blocks and the width.

    Args:
        run: From sentences to each layer's (sentences, tokens, width).
        pair: Two sentences of one length.
        noise: The relative difference that rounding can make.
    """
    together, alone = run(pair), run(pair[1:])
    shapes = list(dict.fromkeys(tuple(states.shape) for states in together or ()))
    if not shapes or any(shape[:-1] != (2, len(pair[0])) for shape in shapes):
        raise InputError(
            f"{label} does not give a vector for each token at each layer. Choose another."
        )
    if shapes[1:]:
        widths = " and ".join(str(shape[-1]) for shape in shapes)
        raise InputError(
            f"The layers of {label} differ in width ({widths}), and the probes need one width. "
            "Choose another model."
        )
    for both, one in zip(together, alone, strict=True):
        if (both[1] - one[0]).float().norm() > noise * one.float().norm():
            raise InputError(
                f"{label} gives a sentence other vectors each time, or in each batch, so its "
                "results could not be repeated. Choose another."
            )
    return len(together) - 1, shapes[0][-1]
