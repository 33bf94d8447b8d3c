"""Noise vectors with the label planted in one token of one layer."""

import torch

LAYERS, WIDTH, LAYER = 5, 16, 3


def planted_sentences(count, seed, classes=2):
    """Returns each sentence's (tokens, layers, width) states, the labels and the planted places."""
    generator = torch.Generator().manual_seed(seed)
    targets = torch.arange(count) % classes
    states, places = [], []
    for target in targets:
        length = int(torch.randint(4, 10, (), generator=generator))
        places.append(int(torch.randint(length, (), generator=generator)))
        states.append(torch.randn(length, LAYERS, WIDTH, generator=generator))
        states[-1][places[-1], LAYER, [0, 1 + target]] += 6.0  # a flag, and the label
    return states, targets, torch.tensor(places)
