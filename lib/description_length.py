"""The online code of Voita and Titov (2020): how many bits the labels cost, given the vectors.

A sender and a receiver both have the vectors. The first block of labels is sent in a uniform
code. Both then train a probe on all the labels sent so far, which codes the next block.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor

from lib.fitting.training import EVALUATION_BATCH
from lib.probing import train_probes

_SHARES = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.0625, 0.125, 0.25, 0.5)
_LEAST_BLOCK = 10


def block_ends(rows: int) -> list[int]:
    """The paper's shares of the data, less those too small to train and validate on."""
    return sorted({int(s * rows) for s in _SHARES if s * rows >= _LEAST_BLOCK} | {rows})


def online_code(
    vectors: Tensor,
    targets: Tensor,
    *,
    classes: int,
    seed: int = 0,
    epochs: int = 200,
    hidden: int = 50,
    device: str | torch.device = "cpu",
) -> Tensor:
    """(blocks, layers) bits for each block of `block_ends`, in the order given.

    The receiver can validate only on labels already sent, so the last fifth of them does that.

    Args:
        vectors: (sentences, layers, width).
        targets: (sentences,) class numbers below `classes`.
    """
    ends = block_ends(len(targets))
    bits = [torch.full((vectors.shape[1],), ends[0] * math.log2(classes), dtype=torch.float64)]
    for sent, end in pairwise(ends):
        learnt = sent - sent // 5
        probes = train_probes(
            vectors[:learnt],
            targets[:learnt],
            vectors[learnt:sent],
            targets[learnt:sent],
            classes=classes,
            standardise=True,
            select_by="loss",
            seed=seed,
            epochs=epochs,
            hidden=hidden,
            device=device,
        )
        logits = torch.cat([probes(part) for part in vectors[sent:end].split(EVALUATION_BATCH)])
        nats = -logits.log_softmax(dim=-1)[torch.arange(end - sent), :, targets[sent:end]]
        bits.append(nats.double().sum(dim=0) / math.log(2))
    return torch.stack(bits)


def frequency_code(targets: Tensor, *, classes: int) -> float:
    """Bits for the same blocks from the counts of the labels sent so far, each plus one.

    Lopsided classes compress with no vectors at all, so this is the cost to beat.
    """
    ends = block_ends(len(targets))
    bits = ends[0] * math.log2(classes)
    for sent, end in pairwise(ends):
        shares = (targets[:sent].bincount(minlength=classes) + 1).double() / (sent + classes)
        bits -= float(shares[targets[sent:end]].log2().sum())
    return bits
