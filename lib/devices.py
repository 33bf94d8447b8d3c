"""Choosing the torch device."""

import torch

from lib.errors import InputError


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, checked; or the best one present."""
    if name is None:
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"The device {str(name)!r} is not available here. "
            "Choose cpu, cuda, cuda:N or mps, or leave it out to use the best one present."
        ) from error
    return torch.device(name)
