"""From English running text to sentences."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from probebook.corpora import tagging
from probebook.corpora.parses import LONGEST, SHORTEST

_STRAIGHT = str.maketrans({"“": '"', "”": '"', "‘": "'", "’": "'", "_": None})
_ENDS = (".", "!", "?")
_QUOTES = ('"', "'")
_GUTENBERG_MARK = re.compile(r"^\*\*\* ?(?:START|END) OF .*$", re.MULTILINE)


def text_digest(lines: list[str]) -> str:
    """A digest of the text alone, whatever its name, encoding, line endings or compression."""
    return hashlib.sha256("\n".join(lines).strip().encode()).hexdigest()


def split_sentences(text: str) -> Iterator[list[str]]:
    """The words of each sentence of SentEval's lengths. Blank lines separate paragraphs."""
    if len(parts := _GUTENBERG_MARK.split(text)) == 3:
        text = parts[1]  # without the licence around a Project Gutenberg book
    text = re.sub(r"-{2,}|—", " -- ", text.translate(_STRAIGHT))
    paragraphs = (" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", text))
    for tokens in tagging.pipeline().tokenizer.pipe(paragraphs):
        start = 0
        for end in range(1, len(tokens) + 1):
            if end == len(tokens) or _is_boundary(tokens, end):
                words = [token.text for token in tokens[start:end]]
                start = end
                if _is_usable(words):
                    yield words


def _is_boundary(tokens: Any, at: int) -> bool:
    """After a final mark, its closing quotes and a space; before a capital or an opening quote."""
    following = tokens[at].text
    if not tokens[at - 1].whitespace_ or not (following[0].isupper() or following in _QUOTES):
        return False
    while at > 1 and tokens[at - 1].text in _QUOTES:
        at -= 1
    return tokens[at - 1].text in _ENDS


def _is_usable(words: list[str]) -> bool:
    """A whole sentence, not a fragment, a heading or a bracketed note."""
    bare = [word for word in words if word not in _QUOTES]
    if not SHORTEST <= len(words) <= LONGEST or not bare or "[" in words or "]" in words:
        return False
    return bare[0][0].isupper() and bare[-1] in _ENDS and not " ".join(words).isupper()
