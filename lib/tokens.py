"""A sentence's tokens, and the words that they belong to."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import pandas as pd

from lib.errors import InputError

SPECIAL = -1


@dataclass(frozen=True)
class Tokens:
    """One tokenised sentence. Every tuple has an item per token.

    Attributes:
        ids: Vocabulary numbers.
        names: The tokenizer's own spellings, such as `##s` or `Ġthe`.
        texts: The characters of the sentence that each token covers.
        words: The index of each token's word; -1 for a token that the tokenizer added.
        cut: Whether the sentence ran past the model's limit and lost its end.
    """

    ids: tuple[int, ...]
    names: tuple[str, ...]
    texts: tuple[str, ...]
    words: tuple[int, ...]
    cut: bool

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def first_pooled(self) -> int:
        """Where mean pooling starts: 1 after an opening token such as [CLS], otherwise 0."""
        return int(self.words[0] == SPECIAL and len(self) > 1)


def tokenize(tokenizer: Any, sentences: Sequence[str], *, limit: int) -> list[Tokens]:
    """Tokenise sentences whose words are their whitespace items.

    Text that looks like a special token stays ordinary text.
    """
    split = [sentence.split() for sentence in sentences]
    texts = [" ".join(words) for words in split]
    batch = tokenizer(texts, truncation=True, max_length=limit, split_special_tokens=True)
    result = []
    for row, (words, text, found) in enumerate(zip(split, texts, batch.encodings, strict=True)):
        if not words or not found.ids:
            raise InputError(f"Sentence {row + 1} has no tokens. Remove blank sentences.")
        # A token that starts on the space after a word belongs to the next word.
        ends = [end - 1 for end in accumulate(len(word) + 1 for word in words)]
        owners = [
            SPECIAL if sequence is None else min(bisect_right(ends, start), len(words) - 1)
            for (start, _), sequence in zip(found.offsets, found.sequence_ids, strict=True)
        ]
        covered = [text[start:end].strip() for start, end in found.offsets]
        cut = bool(found.overflowing)
        result.append(
            Tokens(tuple(found.ids), tuple(found.tokens), tuple(covered), tuple(owners), cut)
        )
    return result


def token_table(sentences: Sequence[Tokens]) -> pd.DataFrame:
    """A row per token: sentence, position, token, text (lower-cased), word and role.

    The role is the same in every family: `opening` ([CLS]), `closing` ([SEP]), `word` (a whole
    word), `suffix` (letters that end one, like ##s) or `part` (any other piece).
    """
    rows = [
        (
            number,
            at,
            tokens.names[at],
            tokens.texts[at].lower(),
            tokens.words[at],
            _role(tokens, at),
        )
        for number, tokens in enumerate(sentences)
        for at in range(len(tokens))
    ]
    return pd.DataFrame(rows, columns=["sentence", "position", "token", "text", "word", "role"])


def _role(tokens: Tokens, at: int) -> str:
    word = tokens.words[at]
    if word == SPECIAL:
        return "opening" if at < tokens.first_pooled else "closing"
    # A bare space marker (SentencePiece writes one before "." ) does not split a word.
    starts = at == 0 or tokens.words[at - 1] != word or not tokens.texts[at - 1]
    ends = at + 1 == len(tokens) or tokens.words[at + 1] != word
    if starts and ends:
        return "word"
    follows_letter = not starts and tokens.texts[at - 1][-1].isalpha()
    return "suffix" if ends and follows_letter and tokens.texts[at].isalpha() else "part"
