"""A user's table: reading it, its labels and its folds."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["read"]


def read(
    path: str | PathLike[str], *, label: str | int | None = None, encoding: str | None = None
) -> "pd.DataFrame":
    """Labels on words or spans, as a frame for `Study`.

    Args:
        path: CoNLL-U, a word and its tag on each line, Penn brackets or jiant's JSON Lines; or a
            folder of such files, whose names give the splits.
        label: For CoNLL-U, `upos` (the default), `xpos`, `deprel` or a feature such as `Number`.
            For a word a line, a column's number from 1; by default the one
            that holds tags. For brackets,
            `constituent` (the default) or `xpos`.

    Returns:
        A row per target: text, span and label; and `span2`, `split` and `doc` where the files
        have them. If any target has several labels or none, every label is a tuple.
    """
    import warnings

    from lib.corpora.readers.word_labels import read_word_labels
    from lib.errors import InputError

    if not (source := Path(path).expanduser()).exists():
        raise InputError(f"There is no file or folder {str(path)!r}.")
    labels = read_word_labels(source, None if label is None else str(label), encoding)
    for note in labels.notes:
        warnings.warn(note, stacklevel=2)
    return labels.frame
