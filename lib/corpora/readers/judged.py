"""Tables with a good and a bad sentence in each row, as BLiMP has them."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from lib.corpora.readers.columns import Layout, Unnamed, folded
from lib.corpora.readers.sheets import Sheet, read_file

_HEADINGS = [("good", "bad"), ("grammatical", "ungrammatical"), ("acceptable", "unacceptable")]
_COLUMNS = ("sentence", "good or bad", "pair")  # of the table that is made of them


def read_judged(path: Path, names: list[str], layout: Layout) -> Sheet | None:
    """A sheet with cells `good` and `bad`; None unless the file's `names` have such a pair."""
    short = {re.sub("^sen(tence)?|sen(tence)?$", "", folded(name)): name for name in names}
    for good, bad in _HEADINGS:
        if good in short and bad in short:
            columns = Layout(short[good], None, short[bad], "none", span_column="none")
            sheet = read_file(path, replace(columns, sheet=layout.sheet, encoding=layout.encoding))
            return replace(sheet, cells=sheet.cells.set_axis(["good", "bad"], axis=1))
    return None


def read_either(path: Path, layout: Layout) -> Sheet:
    """An ordinary table; or else a file of good and bad sentences, as a labelled row for each."""
    try:
        return read_file(path, layout)
    except Unnamed as error:
        free = (layout.text_column, layout.label_column) in [(None, None), _COLUMNS[:2]]
        if not free or not (sheet := read_judged(path, error.names, layout)):
            raise
    rows = sheet.cells.stack().reset_index().set_axis(["group", "label", "text"], axis=1).map(str)
    cells = rows[["text", "label", "group"]]
    cells.index = pd.Index(rows["group"] + " " + rows["label"], name="row")
    good, bad = (sheet.names[at] for at in sheet.places.values())
    note = f"Each row is a group of two sentences: the good from {good!r}, the bad from {bad!r}."
    return Sheet(list(_COLUMNS), {"text": 0, "label": 1, "group": 2}, cells, [*sheet.notes, note])
