"""Parsing with spaCy, an optional extra."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from probebook.corpora.parses import ROOT, Parse

MODEL = "en_core_web_sm"


def parser_version() -> str | None:
    """The versions that decide a parse; None if spaCy or its model is not installed."""
    try:
        return f"spaCy {version('spacy')}, {MODEL} {version(MODEL)}"
    except PackageNotFoundError:
        return None


@cache
def pipeline() -> Any:
    import spacy

    return spacy.load(MODEL, exclude=["ner", "lemmatizer", "senter"])


def parse_words(sentences: Iterable[Sequence[str]]) -> Iterator[Parse]:
    """Parse each list of words as one sentence, without tokenising it again."""
    from spacy.tokens import Doc

    nlp = pipeline()
    documents = (
        Doc(nlp.vocab, words=list(words), sent_starts=[True] + [False] * (len(words) - 1))
        for words in sentences
    )
    for document in nlp.pipe(documents, batch_size=128):
        yield Parse(
            tuple(token.text for token in document),
            tuple(token.pos_ for token in document),
            tuple(token.tag_ for token in document),
            tuple(str(token.morph) or "_" for token in document),
            tuple(ROOT if token.head.i == token.i else token.head.i for token in document),
            tuple(token.dep_.lower() for token in document),
        )
