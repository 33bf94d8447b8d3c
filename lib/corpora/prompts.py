"""The prompts of minimal pairs: a text and a source, each with its answer."""

from pathlib import Path

import pandas as pd

from lib.errors import InputError
from lib.models.tokens import MASK
from lib.support.phrases import row_list
from lib.support.scripts import ends_sentence

PROMPTS = ["text", "source", "answer", "source_answer"]
_BLANK = r"(?i)\[mask\]|<mask>|_{3,}"


def checked_prompts(frame: pd.DataFrame, path: str | Path = "The table") -> pd.DataFrame:
    """The frame's `PROMPTS`, with `MASK`."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"The pairs are a {type(frame).__name__}. Give a DataFrame.")
    if not set(PROMPTS) <= set(frame) or frame.empty:
        raise InputError(f"{path} needs rows with the columns {', '.join(PROMPTS)}.")
    rows = frame[PROMPTS].map(lambda cell: "" if pd.isna(cell) else str(cell))
    rows[PROMPTS[2:]] = rows[PROMPTS[2:]].map(str.strip)
    rows[PROMPTS[:2]] = rows[PROMPTS[:2]].replace(_BLANK, "[MASK]", regex=True)
    for name in PROMPTS:
        for row, cell in rows[name].items():
            if not cell.strip() or cell.count("[MASK]") > (name in PROMPTS[:2]):
                fault = "has a [MASK] too many" if cell.strip() else "is empty"
                raise InputError(
                    f"{path}, row {row}: the {name} {fault}. A pair predicts one word."
                )
    spaced = frame["answer"].map(lambda cell: str(cell).startswith(" ")).to_numpy()
    rows.loc[spaced] = rows[spaced].replace(r"(?<=\S)\[MASK\]", " [MASK]", regex=True)
    return rows.map(lambda cell: cell.replace("[MASK]", MASK))


def whole_sentences(rows: pd.DataFrame) -> list[str]:
    """A note if prompts look finished, as when the answer was left in."""
    ended = rows["text"].map(lambda text: MASK not in text and ends_sentence(text[-1]))
    note = (
        "A prompt has no [MASK] and ends a sentence, so a decoder predicts what follows it, in {}."
    )
    return [note.format(row_list(rows.index.to_series()[ended]))] if ended.any() else []
