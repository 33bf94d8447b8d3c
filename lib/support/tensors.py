"""Taking NumPy arrays and pandas Series where a method wants tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lib.errors import InputError


def as_tensor(values: Any) -> Tensor:
    """A tensor, or a stand-in for one, is left as it is. A Series may hold an array in each row."""
    if not isinstance(values, np.ndarray | pd.Series | pd.DataFrame | list | tuple):
        return values
    array = np.asarray(values)
    array = np.array(array.tolist() if array.dtype == object else array, order="C")
    if array.dtype.kind not in "biuf":
        raise InputError("Give numbers. For labels, pandas.factorize numbers the classes from 0.")
    return torch.from_numpy(array if array.dtype.kind == "f" else array.astype(np.int64))


def as_tensors(sentences: Any) -> Sequence[Tensor]:
    """A tensor for each sentence, since their lengths differ."""
    return [as_tensor(sentence) for sentence in sentences]
