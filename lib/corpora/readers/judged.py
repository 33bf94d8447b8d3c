"""Tables that contrast two sentences or answers in each row, as BLiMP does."""

import re
from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from lib.corpora.chats import as_messages
from lib.corpora.readers.columns import Layout, Unnamed, folded
from lib.corpora.readers.sheets import Sheet
from lib.corpora.spans import with_shared_text

_GOOD_OR_BAD = [("good", "bad"), ("grammatical", "ungrammatical"), ("acceptable", "unacceptable")]
_CONTRASTS = [
    *[("more", "less"), ("chosen", "rejected"), ("correct", "incorrect"), ("true", "false")],
    *[("positive", "negative"), ("matchingbehavior", "notmatchingbehavior")],
]
_NOUN = "sentence|sent|^sen|answer|response|completion|text"
_QUESTIONS = ("question", "prompt", "instruction", "context")
_COLUMNS = ("sentence", "good or bad", "pair")  # of the table that is made of them

Reader = Callable[[Layout], Sheet]


def read_judged(read: Reader, names: list[str], layout: Layout) -> Sheet | None:
    """A sheet with two columns of cells, named by their labels; None unless `names` has a pair."""
    short = {re.sub(f"^({_NOUN})|({_NOUN})$", "", folded(name)): name for name in names}
    pairs = [pair for pair in _GOOD_OR_BAD + _CONTRASTS if set(pair) <= set(short)]
    if not pairs:
        return None
    first, second = (short[side] for side in pairs[0])
    others = [("answer", second), *[("question", name) for name in _QUESTIONS if name in short][:1]]
    columns = Layout(first, split_column="none", span_column="none", others=tuple(others))
    sheet = read(replace(columns, needs_label=False, sheet=layout.sheet, encoding=layout.encoding))
    questions = sheet.cells.get("+question", [""] * len(sheet.cells))
    labels = ("good", "bad") if pairs[0] in _GOOD_OR_BAD else (first, second)
    sides = {
        label: list(map(_after, questions, sheet.cells[role]))
        for label, role in zip(labels, ("text", "+answer"), strict=True)
    }
    return replace(sheet, cells=pd.DataFrame(sides, sheet.cells.index))


def _after(question: str, answer: str) -> str:
    if not question or not answer.strip() or as_messages(answer):
        return answer
    return question + ("" if question[-1].isspace() or answer[0].isspace() else " ") + answer


def read_either(read: Reader, layout: Layout) -> Sheet:
    """An ordinary table; or else one of contrasts, as a labelled row for each side."""
    try:
        return read(layout)
    except Unnamed as error:
        free = (layout.text_column, layout.label_column) in [(None, None), _COLUMNS[:2]]
        if not free or not (sheet := read_judged(read, error.names, layout)):
            raise
    whole = sheet.cells.where((sheet.cells != "").all(axis=1), "", axis=0)  # half a pair is none
    rows = [(text, label, str(row)) for (row, label), text in whole.stack().items()]
    cells = with_shared_text(rows, ["text", "label", "group"])
    cells.index = pd.Index(cells["group"] + " " + cells["label"], name="row")
    headings = {role: repr(sheet.names[at]) for role, at in sheet.places.items()}
    aside = f"Each row is a group of two texts, from {headings['text']} and {headings['+answer']}"
    aside += f", each after its {headings['+question']}." if "+question" in headings else "."
    places = {"text": 0, "label": 1, "group": 2}
    return Sheet(list(_COLUMNS), places, cells, sheet.notes, [aside, *sheet.asides], (), True)
