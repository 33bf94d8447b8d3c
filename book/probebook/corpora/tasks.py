"""The ten probing tasks of Conneau et al. (2018), whatever their source."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from lib.errors import InputError, unknown

TASK_FILES = {
    "SentLen": "sentence_length.txt",
    "WC": "word_content.txt",
    "TreeDepth": "tree_depth.txt",
    "TopConst": "top_constituents.txt",
    "BShift": "bigram_shift.txt",
    "Tense": "past_present.txt",
    "SubjNum": "subj_number.txt",
    "ObjNum": "obj_number.txt",
    "SOMO": "odd_man_out.txt",
    "CoordInv": "coordination_inversion.txt",
}
SPLITS = {"tr": "train", "va": "validation", "te": "test"}
# Tenney et al.'s, in the order of a classical pipeline.
SPAN_TASKS = ("POS", "Consts", "Deps", "Entities", "SRL", "Coref", "SPR", "Relations")
# Built from dependency trees, where the data has no constituency trees.
ANALOGUES = ("TreeDepth", "TopConst")
# One word's form decides the label.
INFLECTED = ("Tense", "SubjNum", "ObjNum")
# Where the source `public` finds each task.
OFFICIAL = "SentEval's own rows, in our splits"
PUBLIC = (
    dict.fromkeys(["SentLen", "WC"], "the novels")
    | dict.fromkeys(ANALOGUES, "PropBank's trees of EWT")
    | dict.fromkeys(["BShift", *INFLECTED, "SOMO", "CoordInv"], OFFICIAL)
)
NEEDS_SPACY = (
    "Install spaCy and its English model: run `make spacy` in a checkout, or else "
    "`pip install 'spacy>=3.8,<3.9'` and `python -m spacy download en_core_web_sm`."
)


class Sizes(NamedTuple):
    """Sentences wanted in each split; None means all that there are.

    Attributes:
        firm_test: Where a corpus is short of sentences, the other splits give way first.
    """

    train: int | None
    validation: int | None
    test: int | None
    firm_test: bool = False

    @property
    def splits(self) -> tuple[int | None, ...]:
        return self.train, self.validation, self.test


@dataclass(frozen=True)
class Example:
    """One labelled sentence, its words joined by single spaces.

    Attributes:
        tags: Each word's universal part of speech; empty where the source has none.
        targets: Indices of the words that decide the label, where known.
        document: Shared by the sentences of one document; 0 where that is unknown.
    """

    text: str
    label: str
    tags: tuple[str, ...] = ()
    targets: tuple[int, ...] = ()
    document: int = 0

    @property
    def words(self) -> list[str]:
        return self.text.split(" ")


def as_frame(examples: Sequence[Example]) -> pd.DataFrame:
    """text, label, `tags`, the targets as `marked`, and the `document` if all have one."""
    rows = [(e.text, e.label, e.tags, e.targets, e.document) for e in examples]
    frame = pd.DataFrame(rows, columns=["text", "label", "tags", "marked", "document"])
    return frame if rows and frame["document"].all() else frame.drop(columns="document")


def as_examples(rows: pd.DataFrame) -> list[Example]:
    """The reverse of `as_frame`, which needs only the text and the label."""
    optional = (rows.get(name, [()] * len(rows)) for name in ("tags", "marked"))
    documents = rows.get("document", [0] * len(rows))
    return list(map(Example, rows["text"], rows["label"], *optional, documents))


def own_sentences(*sentences: str, label: str = "", allowed: Sequence[str] = ("",)) -> pd.DataFrame:
    """A frame of the sentences that a reader gave as a notebook's parameters."""
    for sentence in sentences:
        if not any(character.isalnum() for character in str(sentence)):
            raise InputError(f"The example sentence {sentence!r} has no words. Write a sentence.")
    if label not in allowed:
        raise unknown("label for the example", str(label), allowed)
    return as_frame([Example(" ".join(str(sentence).split()), label) for sentence in sentences])
