"""Running a language model on from the middle, with one vector replaced.

It knows no family. It calls the blocks with the arguments that the model itself gives them, and
lets the model apply its own last norm and head. `Predictor` checks that this suits the model.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lib.models.layers import find_last_norm, ordinary_id
from lib.models.running import Forward, blocks_of, hidden_states, replaced


class Run(NamedTuple):
    """Prompts of one length, unpatched."""

    states: Tensor  # (layers + 1, prompts, tokens, width)
    places: Tensor  # (prompts,) where each predicts
    answers: Tensor  # (prompts, 2) ids
    difference: Tensor  # (prompts,) the second answer's logit minus the first's
    kept: dict[nn.Module, Tensor]  # the outputs of the maps that work token by token


class Resumable:
    """`reuse` keeps the work on the tokens before a patch, and so is only for a decoder."""

    def __init__(self, model: Any, *, reuse: bool) -> None:
        self._model, self._blocks = model, blocks_of(model)
        if not self._blocks:
            raise ValueError("it does not have one block for each layer")
        self._by_token = {b: list(_by_token(b)) if reuse else [] for b in self._blocks}
        self._norm, self._in_tuples = find_last_norm(model)

    def run(self, ids: Tensor, places: Tensor, answers: Tensor) -> Run:
        """Run (prompts, tokens) ids unpatched, with (prompts,) places and (prompts, 2) answers."""
        kept: dict[nn.Module, Tensor] = {}

        def keep(module: nn.Module, usual: Forward, inputs: Tensor) -> Any:
            kept[module] = usual(inputs)
            return kept[module].clone()

        parts = (module for modules in self._by_token.values() for module in modules)
        with (
            replaced({module: partial(keep, module) for module in parts}),
            self._logits(answers[:0]),
        ):
            states = torch.stack(list(self._states(ids)))
        last = states[-1, torch.arange(len(ids)), places]
        return Run(states, places, answers, self._difference(last, answers, normed=True), kept)

    def resume(
        self, run: Run, row: Tensor, layer: Tensor, position: Tensor, vector: Tensor
    ) -> Tensor:
        """(sites,) `difference` of a row of the run, once a layer has that vector at a position.

        Each site starts at its own layer, and they must be in order of it.
        """
        sites, states = torch.arange(len(row)), run.states[layer, row]
        states[sites, position] = vector
        later = (torch.arange(states.shape[1]) >= position[:, None]).to(states.device)

        def reuse(module: nn.Module, usual: Forward, inputs: Tensor) -> Tensor:
            outputs, changed = run.kept[module][row[: len(inputs)]], later[: len(inputs)]
            outputs[changed] = usual(inputs[changed][None])[0]
            return outputs

        calls = cache(partial(self._block_calls, length=states.shape[1]))
        for at, block in enumerate(self._blocks):
            if begun := int((layer <= at).sum()):
                arguments, options = calls(begun)[at]
                with replaced({part: partial(reuse, part) for part in self._by_token[block]}):
                    output = block(states[:begun], *arguments, **options)
                states[:begun] = output[0] if self._in_tuples else output
        last, result = states[sites, run.places[row]], torch.zeros(len(row))
        for normed in (False, True):  # the last layer's states have been through any last norm
            if (mask := (layer == len(self._blocks)) == normed).any():
                result[mask] = self._difference(last[mask], run.answers[row[mask]], normed=normed)
        return result

    def _call(self, ids: Tensor) -> Any:
        return self._model(input_ids=ids.to(self._model.device), use_cache=False, return_dict=True)

    def _states(self, ids: Tensor) -> Sequence[Tensor]:
        return hidden_states(
            self._model, {"input_ids": ids.to(self._model.device), "use_cache": False}
        )

    def _difference(self, states: Tensor, answers: Tensor, *, normed: bool) -> Tensor:
        """(sites,) from (sites, width): the model runs on one token, and its blocks give these."""
        given = states[:, None]
        forwards: dict[nn.Module, Forward] = dict.fromkeys(
            self._blocks, lambda *_, **__: (given, None) if self._in_tuples else given
        )
        if normed and self._norm:
            forwards[self._norm] = lambda *_: given
        with replaced(forwards), self._logits(answers):
            logits = self._call(torch.zeros(len(states), 1, dtype=torch.long)).logits[:, 0]
        first, second = logits.gather(1, answers.to(logits.device)).float().cpu().T
        return second - first

    def _logits(self, answers: Tensor) -> Any:
        """Meanwhile, the head computes only the logits of each row's two answers; or none."""
        head = self._model.get_output_embeddings()

        def some(_: Forward, states: Tensor) -> Tensor:
            zeros = states.new_zeros(()).expand(*states.shape[:2], head.out_features)
            if not len(wanted := answers.to(states.device)):
                return zeros
            logits = states @ head.weight[wanted].mT
            logits = logits if head.bias is None else logits + head.bias[wanted][:, None]
            return zeros.scatter(2, wanted[:, None], logits)

        return replaced({head: some} if type(head) is nn.Linear else {})

    def _block_calls(self, prompts: int, length: int) -> list[Any]:
        """What each block gets besides its states. With no padding, only the shape matters."""
        calls = []

        def note(_: Forward, states: Tensor, *arguments: Any, **options: Any) -> Any:
            calls.append((arguments, options))
            return (states, None) if self._in_tuples else states

        with replaced(dict.fromkeys(self._blocks, note)), self._logits(torch.empty(0)):
            self._call(torch.full((prompts, length), ordinary_id(self._model)))
        return calls


def _by_token(module: nn.Module) -> Iterator[nn.Module]:
    """The projections of a block, and its feed-forward part whole if that is no mix of experts."""
    for name, child in module.named_children():
        plain = name == "mlp" and not hasattr(child, "experts")
        if plain or type(child).__name__ in ("Linear", "Conv1D"):
            yield child
        elif name != "mlp":
            yield from _by_token(child)
