"""Does the model use it? Editing a layer, and patching from one prompt of a pair into the other.

A pair is a text x with its answer y, and a source x' with y'. D is log p(y') - log p(y) at the
place of the prediction. A patch gives one token of x, at one layer, its vector in x', or only the
part of that along a direction. Its effect is D(patched) - D(x), in nats.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib.corpora.prompts import checked_prompts, whole_sentences
from lib.corpora.table import spelt_markers
from lib.errors import InputError, check_layer, warn
from lib.models import families
from lib.models.checkpoints import find_checkpoint
from lib.models.heads import Pair, Predictor
from lib.models.layers import layer_modules
from lib.models.loaded import Loaded
from lib.models.resuming import Run
from lib.models.running import Forward, blocks_of, replaced, states_in
from lib.support.devices import Halving, usual_settings
from lib.support.phrases import row_list

__all__ = ["editing", "patch"]

_PAIR_TOKENS = 256  # in the pairs that run together on a CPU
_SITE_TOKENS = 4096  # in the patched runs that do


@contextmanager
def editing(model: Any, layer: int, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Meanwhile, a loaded model's states at one layer are replaced by `change(states)`.

    This holds in `forward`, in `generate` and in a `Study` of the model, which then stores nothing.

    Args:
        layer: As in a study: 0 is the embedding output, and the last follows any final norm.
        change: From (batch, tokens, width) to the same shape. After its first step, `generate`
            gives it only the newest token.
    """
    if not isinstance(model, torch.nn.Module):
        raise InputError("Only a loaded model can be edited. Give one from `from_pretrained`.")
    if not callable(change):
        raise InputError("The change must be a function, such as lambda states: states + push.")
    stack = Loaded(model, None).stack
    with families.explained(f"Cannot edit this {type(model).__name__}", "Choose another model."):
        modules = layer_modules(stack)
    layer = check_layer(layer, len(modules), "The model")

    def changed(states: Tensor) -> Tensor:
        new = change(states)
        if getattr(new, "shape", None) != states.shape:
            raise InputError(f"The change must return states of shape {tuple(states.shape)}.")
        return torch.as_tensor(new).to(states)

    def then_change(usual: Forward, *arguments: Any, **options: Any) -> Any:
        output = usual(*arguments, **options)
        states = changed(states_in(output))
        return states if torch.is_tensor(output) else (states, *output[1:])

    if layer == 0:
        first = blocks_of(stack)[0]
        with first.register_forward_pre_hook(lambda _, given: (changed(given[0]), *given[1:])):
            yield
    else:
        with replaced({modules[layer - 1]: then_change}):
            yield


@usual_settings()
def patch(
    pairs: pd.DataFrame,
    *,
    model: Any,
    direction: Any = None,
    tokenizer: Any = None,
    special_tokens: bool = False,
    device: str | torch.device | None = None,
) -> pd.DataFrame:
    """The effect of patching each token of each pair at each layer.

    A word is patched from the same word: token by token if all the words split alike, and otherwise
    at its last token, and its last that is no mark. A pair is left out with a warning if its
    prompts differ in their numbers of words or look alike to the model, or if an answer is not
    one token.

    Args:
        pairs: With `text`, `source`, `answer` and `source_answer`. For a masked model the prompts
            hold `[MASK]`; a decoder reads them up to any `[MASK]`.
        model: A hub name, a folder, or a loaded model with its `tokenizer`. It needs its head.
        direction: (layers + 1, width), of any length. Only the part along it is patched.
        special_tokens: As in `Study`.

    Returns:
        row, layer, position, token and effect; the number of the token's `word`; and the pair's
        `total`, D(x') - D(x). Layer 0 is the embedding output.
    """
    prompts = checked_prompts(pairs)
    predictor = Predictor(find_checkpoint(model, tokenizer), device, special_tokens=special_tokens)
    outcomes = [predictor.pair(*row) for row in prompts.itertuples(index=False)]
    reasons = pd.Series([outcome if isinstance(outcome, str) else None for outcome in outcomes])
    labels = pairs.index.to_flat_index().to_series(index=reasons.index)
    losses = [f"Left out for {why}: {row_list(rows)}." for why, rows in labels.groupby(reasons)]
    if reasons.notna().all():
        raise InputError(" ".join(["No pair can be patched.", *losses]))
    markers = spelt_markers(predictor.markers(list(prompts["text"])), labels)
    for loss in losses + whole_sentences(prompts) + markers:
        warn(loss)
    directions = None if direction is None else _checked(direction, predictor)[None]
    frame = effects(predictor, [pair for pair in outcomes if isinstance(pair, Pair)], directions)
    frame["row"] = labels[reasons.isna()].to_numpy()[frame["row"]]
    return frame.drop(columns="direction")


@torch.no_grad()
def effects(
    predictor: Predictor, pairs: Sequence[Pair], directions: Tensor | None = None
) -> pd.DataFrame:
    """As `patch`, at each pair's `sites`. `row` and `direction` are places in the two arguments.

    Args:
        directions: (directions, layers + 1, width). None patches the whole vector.
    """
    frames = []
    for rows in _batches(pairs, _PAIR_TOKENS * predictor.batch_scale):
        frame = _effects(predictor, [pairs[row] for row in rows], directions)
        frames.append(frame.assign(row=np.array(rows)[frame["row"]]))
    return pd.concat(frames).sort_values(
        ["row", "direction", "layer", "position"], ignore_index=True
    )


@torch.no_grad()
def differences(predictor: Predictor, pairs: Sequence[Pair]) -> Tensor:
    """(pairs, 2): D(x) and D(x')."""
    result = torch.zeros(len(pairs), 2)
    for rows in _batches(pairs, _PAIR_TOKENS * predictor.batch_scale):
        result[rows] = torch.stack([run.difference for run in _runs(predictor, pairs, rows)], dim=1)
    return result


def _runs(predictor: Predictor, pairs: Sequence[Pair], rows: Sequence[int]) -> tuple[Run, Run]:
    texts, sources, answers, _ = zip(*(pairs[row] for row in rows), strict=True)
    return predictor.run(texts, torch.tensor(answers)), predictor.run(
        sources, torch.tensor(answers)
    )


def _effects(predictor: Predictor, pairs: list[Pair], directions: Tensor | None) -> pd.DataFrame:
    text, source = _runs(predictor, pairs, range(len(pairs)))
    sites = [
        (layer, row, position, origin, number)
        for layer in range(predictor.layers + 1)
        for row, pair in enumerate(pairs)
        for position, origin in pair.sites
        for number in range(1 if directions is None else len(directions))
    ]
    layer, row, position, origin, number = torch.tensor(sites).T

    def effect(chosen: Tensor) -> Tensor:
        old = text.states[layer[chosen], row[chosen], position[chosen]]
        change = source.states[layer[chosen], row[chosen], origin[chosen]] - old
        if directions is not None:
            along = directions[number[chosen], layer[chosen]].to(old)
            along = torch.nn.functional.normalize(along, dim=1, eps=1e-30)
            change = (change * along).sum(dim=1, keepdim=True) * along
        patched = predictor.resume(text, row[chosen], layer[chosen], position[chosen], old + change)
        return patched - text.difference[row[chosen]]

    # A vector that is the same in both prompts changes nothing, and needs no run.
    differs = text.states[layer, row, position] != source.states[layer, row, origin]
    needed = differs.any(dim=1).nonzero().flatten().cpu()
    shifts, in_parts = torch.zeros(len(sites)), Halving()
    for chosen in filter(
        len, needed.split(max(1, _SITE_TOKENS * predictor.batch_scale // text.states.shape[2]))
    ):
        shifts[chosen] = torch.cat(in_parts(effect, chosen))
    tokens = [(pairs[at].text.tokens, place) for _, at, place, _, _ in sites]
    return pd.DataFrame(
        {
            "row": row,
            "direction": number,
            "layer": layer,
            "position": position,
            "token": [prompt.names[place] for prompt, place in tokens],
            "effect": shifts.double(),
            "word": [prompt.words[place] for prompt, place in tokens],
            "total": (source.difference - text.difference)[row].double(),
        }
    )


def _batches(pairs: Sequence[Pair], tokens: int) -> Iterator[list[int]]:
    """Batches of pairs with the same two lengths, so that nothing is padded."""
    alike = defaultdict(list)
    for row, pair in enumerate(pairs):
        alike[len(pair.text.tokens), len(pair.source.tokens)].append(row)
    for (length, _), rows in alike.items():
        size = max(1, tokens // length)
        yield from (rows[at : at + size] for at in range(0, len(rows), size))


def _checked(direction: Any, predictor: Predictor) -> Tensor:
    given = torch.as_tensor(direction if torch.is_tensor(direction) else np.array(direction))
    shape = (predictor.layers + 1, predictor.width)
    if given.shape != shape or not given.isfinite().all():
        raise InputError(
            f"The direction has the shape {tuple(given.shape)}. Give finite numbers as "
            f"(layers + 1, width), here {shape}."
        )
    return given.float()
