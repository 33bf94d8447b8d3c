"""Labels on words and spans: what every reader of them gives, and the frame that `Study` takes."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

Span = tuple[int, int]  # in words from 0, with the end left out
SLOTS = ("span", "span2")


class Target(NamedTuple):
    """A tuple as the label holds any number of labels."""

    label: str | tuple[str, ...]
    span: Span
    span2: Span | None = None


class Labelled(NamedTuple):
    """A sentence. No word of it holds a space."""

    words: Sequence[str]
    targets: Sequence[Target]
    doc: str = ""
    split: str = ""


def each_word(labels: Iterable[str]) -> list[Target]:
    """A target for every word, from the words' labels in order."""
    return [Target(label, (at, at + 1)) for at, label in enumerate(labels)]


def slots_of(rows: pd.DataFrame) -> list[str]:
    """The names of the columns of spans; none where whole sentences are labelled."""
    return [slot for slot in SLOTS if slot in rows]


def one_word(form: str) -> str:
    """A word is an item between spaces, so a form such as "10 000" must not split."""
    return "_".join(form.split()) or "_"


def span_frame(sentences: Iterable[Labelled]) -> pd.DataFrame:
    """A row per target: text, span, label, and `span2`, `split` and `doc` where there are any."""
    rows = [
        (text, span, span2, label, sentence.split or None, sentence.doc or None)
        for sentence in sentences
        for text in [" ".join(sentence.words)]
        for label, span, span2 in sentence.targets
    ]
    frame = with_shared_text(rows, ["text", *SLOTS, "label", "split", "doc"])
    return frame.dropna(axis=1, how="all") if rows else frame


def with_shared_text(rows: Sequence[Sequence[Any]], columns: Sequence[str]) -> pd.DataFrame:
    """A frame whose `text` holds Python's own strings. pandas' would be a copy for each span."""
    frame = pd.DataFrame(rows, columns=list(columns), dtype=object)
    for name in frame.columns.drop("text"):
        frame[name] = frame[name].infer_objects()
    return frame


def marked(text: str, spans: Iterable[Span]) -> str:
    """The text with [the first span] and {any second} in brackets."""
    parts = re.split(r"(\S+)", text)
    for (start, end), marks in zip(spans, ("[]", "{}"), strict=False):
        parts[2 * start + 1] = marks[0] + parts[2 * start + 1]
        parts[2 * end - 1] += marks[1]
    return "".join(parts)
