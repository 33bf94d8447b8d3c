"""Matching the layers of models that differ in depth."""

from typing import Any


def matching_layer(layer: Any, depth: int, other_depth: int) -> Any:
    """The other model's first layer that is at least as far up. `layer` may be an array."""
    return -(-layer * other_depth // depth)
