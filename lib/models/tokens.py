"""A sentence's tokens, and the words that they belong to."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

import pandas as pd
import regex

from lib.errors import InputError
from lib.support.scripts import UNSPACED

SPECIAL = -1
# Joins a pair of sentences into one text. Unicode keeps this code point for a program's own use.
PAIR = " \ufdd0 "
MASK = "\ufdd1"  # the same for the model's own mask token, which no typed text can be


@dataclass(frozen=True)
class Tokens:
    """One tokenised sentence. Every tuple has an item per token.

    Attributes:
        ids: Vocabulary numbers.
        names: The tokenizer's own spellings, such as `##s` or `Ġthe`.
        texts: The characters of the sentence that each token covers.
        words: The index of each token's word; -1 for a token that the tokenizer added.
        cut: Whether the sentence ran past the model's limit and lost its end.
        segments: For a pair of sentences, the tokenizer's type ids. They are not stored.
    """

    ids: tuple[int, ...]
    names: tuple[str, ...]
    texts: tuple[str, ...]
    words: tuple[int, ...]
    cut: bool
    segments: tuple[int, ...] = field(default=(), compare=False, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def first_pooled(self) -> int:
        """Where mean pooling starts: 1 after an opening token such as [CLS], otherwise 0."""
        return int(self.words[0] == SPECIAL and len(self) > 1)

    def pieces(self, span: Sequence[int]) -> tuple[int, int]:
        """The tokens of the words from a start to an end, which is left out; in the same form."""
        first, owners = self._owners
        return first + bisect_left(owners, span[0]), first + bisect_left(owners, span[1])

    def core(self, span: Sequence[int]) -> int:
        """The token that stands for some words: their mask, or else their last that is no mark.

        With no mask, the sentence's last token stays, since a decoder predicts from it.
        """
        start, end = self.pieces(span)
        masks = [at for at, text in enumerate(self.texts) if MASK in text]
        if not masks and span[1] > max(self.words):
            return end - 1
        spelt = [at for at in range(start, end) if _letters(self.texts[at])]
        return ([at for at in masks if start <= at < end] or spelt or [end - 1])[-1]

    @cached_property
    def _owners(self) -> tuple[int, list[int]]:
        """Where the sentence's own tokens start, and their words."""
        owners = [word for word in self.words if word != SPECIAL]
        return self.words.index(owners[0]), owners


def tokenize(tokenizer: Any, sentences: Sequence[str], *, limit: int) -> list[Tokens]:
    """Tokenise sentences whose words are their whitespace items.

    Text that looks like a special token stays ordinary text.
    """
    split = [sentence.split() for sentence in sentences]
    texts = [" ".join(words) for words in split]
    filled = (text.replace(MASK, "a") for text in texts)  # any word of one piece would do
    inputs = [tuple(text.split(PAIR, 1)) if PAIR in text else text for text in filled]
    batch = tokenizer(inputs, truncation=True, max_length=limit, split_special_tokens=True)
    reserved = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    result = []
    for row, (words, text, encoded) in enumerate(zip(split, texts, batch.encodings, strict=True)):
        if not words or not encoded.ids:
            raise InputError(f"Sentence {row + 1} has no tokens. Remove blank sentences.")
        pieces = list(_pieces(tokenizer, encoded, text, reserved))
        excess = len(pieces) - limit
        if excess > 0:  # spelling out has lengthened a sentence that was at the limit
            end = max(at for at, (_, _, span, _) in enumerate(pieces) if span) + 1
            del pieces[end - excess : end]
        ids, names, spans, types = zip(*pieces, strict=True)
        # A token that starts on the space after a word belongs to the next word.
        ends = [end - 1 for end in accumulate(len(word) + 1 for word in words)]
        owners = (min(bisect_right(ends, s[0]), len(words) - 1) if s else SPECIAL for s in spans)
        covered = (text[slice(*span)].strip() if span else "" for span in spans)
        cut = bool(encoded.overflowing) or excess > 0
        segments = types if PAIR in text else ()
        result.append(Tokens(ids, names, tuple(covered), tuple(owners), cut, segments))
    return result


def _pieces(
    tokenizer: Any, encoded: Any, text: str, reserved: set[int]
) -> Iterator[tuple[int, str, tuple[int, int] | None, int]]:
    """Id, name, span of characters and type id; a token that the tokenizer added has no span."""
    second = text.find(PAIR) + len(PAIR)
    columns = encoded.ids, encoded.tokens, encoded.offsets, encoded.sequence_ids, encoded.type_ids
    for number, name, (start, end), sequence, kind in zip(*columns, strict=True):
        if sequence:  # the offsets of a second sentence start again
            start, end = start + second, end + second
        if (
            sequence is not None
            and MASK in text[start:end]
            and name != "▁"
            and tokenizer.mask_token
        ):
            yield tokenizer.mask_token_id, tokenizer.mask_token, (start, end), kind
        elif sequence is not None and number in reserved and text[start:end] == name:
            # SentencePiece vocabularies hold `</s>` as a piece, which typed text can match.
            for at in range(start, end):
                for part in tokenizer.backend_tokenizer.model.tokenize(text[at]):
                    yield part.id, part.value, (at, at + 1), kind
        else:
            end = start if name == "▁" else end  # the bare space marker claims the next letter
            yield number, name, None if sequence is None else (start, end), kind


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


def readable_names(tokens: pd.DataFrame, sentences: Sequence[str]) -> list[str]:
    """For each row of a `token_table`, its name; or the characters that it covers, if the name
    spells their bytes. `Ġthe` and `##s` stay, while `ĠÐ»` becomes `▁л`.
    """
    names = []
    columns = (tokens[name] for name in ("sentence", "word", "token", "text"))
    for sentence, word, name, text in zip(*columns, strict=True):
        if not text.isascii() and (not name.isascii() or name.startswith("<0x")):
            match = regex.search(regex.escape(text), sentences[sentence].split()[word], regex.I)
            written = match[0] if match else text
            marker = "##" if name.startswith("##") else "▁" if name.startswith(("Ġ", "▁")) else ""
            name = name if name.removeprefix(marker) in (written, text) else marker + written
        names.append(name)
    return names


def whole_words(tokens: pd.DataFrame, sentences: Sequence[str]) -> list[str]:
    """For each row of a `token_table`, the lower-cased word that the token is part of.

    Punctuation, the tokenizer's own markers, and scripts without spaces stay as their tokens.
    """
    split = {number: sentences[number].lower().split() for number in tokens["sentence"].unique()}
    words = []
    for row in tokens.itertuples():
        if row.word == SPECIAL:
            words.append(row.token)
        elif row.text and (not _letters(row.text) or regex.search(UNSPACED, row.text)):
            words.append(row.text)
        else:
            word = split[row.sentence][row.word]
            letters = _letters(word)
            words.append(word[letters[0] : letters[-1] + 1] if letters else word)
    return words


def _letters(text: str) -> list[int]:
    return [at for at, mark in enumerate(text) if unicodedata.category(mark)[0] in "LMN"]
