"""Which of a table's rows can be used, and which of them belong together."""

import unicodedata
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from lib.corpora.chats import as_messages, as_spoken
from lib.corpora.folds import link
from lib.corpora.readers import labels
from lib.corpora.readers.columns import folded
from lib.corpora.readers.sheets import Sheet
from lib.corpora.readers.span_cells import are_positions, has_odd_space, with_spans
from lib.corpora.spans import slots_of
from lib.corpora.table import odd_spaces
from lib.errors import InputError
from lib.models.tokens import PAIR
from lib.support.scripts import likeness

_TOTALS = ("total", "grandtotal", "sum", "mean", "average", "median", "sd", "min", "max")


def usable_rows(path: Path, sheet: Sheet) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows, reasons = sheet.cells, pd.Series("", sheet.cells.index)
    header = (rows[list(sheet.places)] == [sheet.names[at] for at in sheet.places.values()]).all(
        axis=1
    )
    reasons[header] = "repeating the header"
    for role in reversed(rows.columns.drop("group", errors="ignore")):
        reasons[~rows[role].map(_visible).astype(bool)] = f"an empty {role}"
    if "span" in rows or ("word" in rows and are_positions(rows["word"])):
        odd = rows["text"].map(cache(has_odd_space)).astype(bool) & (reasons == "")
        reasons[odd] = "a space such as a no-break one, which may or may not part two words"
    rows = rows[reasons == ""]
    if rows.empty:
        raise InputError(
            f"{path} has no row with both a text and a label. Check the columns; if they hold "
            "formulas, open and save it in a spreadsheet."
        )
    _check_chats(path, rows["text"])
    sheet.notes.extend(odd_spaces(rows["text"]))
    if "text2" in rows:
        if any(map(as_messages, [*rows["text"], *rows["text2"]])):
            raise InputError(f"{path}: a chat cannot be half of a pair. Give one text column.")
        rows = rows.assign(text=rows["text"] + PAIR + rows["text2"])
    if {"span", "word"} & set(rows):
        rows = with_spans(path, rows)
        reasons[rows.index[rows["span"].isna()]] = "naming a word that occurs more than once"
        if (rows := rows.dropna(subset="span")).empty:
            raise InputError(f"{path}: every named word occurs twice. Give positions, from 0.")
    slots = slots_of(rows)
    rows = rows.reindex(columns=["text", "label", "split", "group", *slots], fill_value="")
    rows[["label", "group"]] = rows[["label", "group"]].apply(labels.spelt_alike)
    rows["split"] = rows["split"].infer_objects()
    return rows, reasons[reasons != ""].rename("reason").reset_index()


def _visible(text: str) -> bool:
    return any(
        unicodedata.category(character) not in ("Cc", "Cf", "Zs", "Zl", "Zp") for character in text
    )


def with_numbers(
    rows: pd.DataFrame, dropped: pd.DataFrame, numbers: pd.Series
) -> tuple[pd.DataFrame, pd.DataFrame]:
    reasons = pd.Series("", rows.index).mask(numbers.isna(), "a missing number")
    closing = rows["text"].tail(len(_TOTALS)).map(folded).isin(_TOTALS).iloc[::-1].cummin()
    reasons.loc[closing.index[closing]] = "being a spreadsheet's total"
    left_out = reasons[reasons != ""].rename("reason").reset_index()
    kept = rows.assign(target=numbers)[reasons == ""].copy()
    return kept, pd.concat([dropped, left_out], ignore_index=True)


def linked(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows, with numbers for those with the `same_text`, a `repeat`, or one `cluster`."""
    slots = slots_of(rows)
    number, distinct = pd.factorize(rows["text"])
    if slots and rows["split"].nunique() > 1:  # in a treebank's splits, "Thanks !" is not "Thanks"
        plain = [unicodedata.normalize("NFKC", text).casefold() for text in distinct]
    else:
        plain = [likeness(as_spoken(text)) for text in distinct]
    # Naming a word can put spaces around it.
    texts = pd.Series([text.replace(" ", "") if slots else text for text in plain])
    same_text = pd.factorize(texts)[0][number].astype(str)
    groups, repeats = rows["group"].to_numpy(), same_text
    joined = same_text
    if slots:
        repeats = rows[slots].map(str).sum(axis=1).to_numpy() + same_text
        if rows["split"].nunique() > 1:  # or one "Thanks" would make two documents one
            joined = np.where(groups == "", same_text, "")
        rows = rows.assign(same_text=same_text.astype(int))
    return rows.assign(repeat=link(list(repeats)), cluster=link(list(joined), list(groups)))


def _check_chats(path: Path, texts: pd.Series) -> None:
    """A message that calls a tool may say nothing. In any other, the key is probably misspelt."""
    for row, text in texts.items():
        if any({"content", "tool_calls"}.isdisjoint(message) for message in as_messages(text)):
            raise InputError(f'{path}, row {row}: a message has no "content". Give each that key.')
