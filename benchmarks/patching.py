"""A whole layer-by-token map on GPT-2, against a loop that makes one batched pass for each site."""

from argparse import Namespace
from copy import deepcopy
from statistics import median
from typing import Any

import torch
import transformers
from torch import Tensor

from benchmarks.common import Result, ratios, side_by_side
from lib.intervention import patch
from probebook.corpora.builtin.pairs import templates
from probebook.corpora.task import Task

PAIRS = 32


@torch.no_grad()
def hook_loop(
    model: Any, text: Tensor, source: Tensor, place: int, answers: Tensor, direction: Any = None
) -> Tensor:
    """(pairs, layers + 1, tokens) effects, from (pairs, tokens) ids and (pairs, 2) answers."""
    blocks = next(own for own in model.modules() if isinstance(own, torch.nn.ModuleList))
    names = ("ln_f", "final_layer_norm", "norm")
    norms = [getattr(model.base_model, own) for own in names if hasattr(model.base_model, own)]
    # A decoder is spared the logits of its other positions.
    options = {"logits_to_keep": 1, "use_cache": False} if norms else {}

    def difference(ids: Tensor) -> Tensor:
        logits = model(ids, **options).logits[:, -1 if norms else place]
        return logits.gather(1, answers).diff()[:, 0]

    before, donors = difference(text), model(source, output_hidden_states=True).hidden_states
    effects = torch.zeros(len(text), len(donors), text.shape[1])
    for layer, donor in enumerate(donors):
        for at in range(text.shape[1]):

            def patched(states: Tensor, layer: int = layer, at: int = at) -> Tensor:
                states, change = states.clone(), donors[layer][:, at] - states[:, at]
                if direction is not None:
                    unit = direction[layer] / direction[layer].norm()
                    change = (change @ unit)[:, None] * unit
                states[:, at] += change
                return states

            if donor is donors[-1]:
                hook = [*blocks, *norms][-1].register_forward_hook(lambda _, __, out: patched(out))
            else:
                hook = blocks[layer].register_forward_pre_hook(lambda _, a: (patched(a[0]), *a[1:]))
            effects[:, layer, at] = difference(text) - before
            hook.remove()
    return effects


@torch.no_grad()
def nnsight_loop(model: Any, text: Tensor, source: Tensor, answers: Tensor) -> Tensor:
    """The same for GPT-2, with a trace for each site."""
    from nnsight import NNsight

    traced, options = NNsight(model), {"logits_to_keep": 1, "use_cache": False}
    places = [traced.transformer.drop, *traced.transformer.h[:-1], traced.transformer.ln_f]
    donors = model(source, output_hidden_states=True).hidden_states
    before = model(text, **options).logits[:, -1].gather(1, answers).diff()[:, 0]
    effects = torch.zeros(len(text), len(donors), text.shape[1])
    for layer, place in enumerate(places):
        for at in range(text.shape[1]):
            with traced.trace(text, **options):
                place.output[:, at] = donors[layer][:, at]
                logits = traced.lm_head.output[:, -1].save()
            effects[:, layer, at] = logits.gather(1, answers).diff()[:, 0] - before
    return effects


def measure(_: Task, arguments: Namespace) -> list[Result]:
    model = transformers.AutoModelForCausalLM.from_pretrained("gpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained("gpt2")
    pairs = templates(40)["number"].replace(r" \[MASK\].*", "", regex=True)
    single = pairs[["text", "source"]].map(lambda own: len(tokenizer(own).input_ids)) == 5
    pairs = pairs[single.all(axis=1)][:PAIRS]
    text, source = (
        torch.tensor(tokenizer(list(pairs[own])).input_ids) for own in ("text", "source")
    )
    words = pairs[["answer", "source_answer"]].map(lambda own: tokenizer(f" {own}").input_ids[0])

    def ours() -> Tensor:
        found = patch(pairs, model=model, tokenizer=tokenizer)
        return torch.tensor(found["effect"].to_numpy()).view(len(pairs), -1, 5).float()

    answers, other = torch.tensor(words.to_numpy()), deepcopy(model)  # nnsight changes its model
    theirs = {
        "a hook loop, one batched pass a site": lambda: hook_loop(model, text, source, 4, answers),
        "nnsight, one batched trace a site": lambda: nnsight_loop(other, text, source, answers),
    }
    for side in theirs.values():
        torch.testing.assert_close(ours(), side(), atol=1e-3, rtol=0)
    seconds = side_by_side({"ours": ours, **theirs}, arguments.rounds)
    rate = f"{len(pairs) / median(seconds['ours']):.1f} pairs/s"
    work = "patching GPT-2, 13 layers × 5 tokens"
    return [Result(work, name, ratios(seconds[name], seconds["ours"]), rate) for name in theirs]
