"""A sentence's tokens, and the words that they belong to."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd
import regex

from lib.errors import InputError
from lib.support.scripts import UNSPACED

SPECIAL = -1
# Joins a pair of sentences into one text. Unicode keeps this code point for a program's own use.
PAIR = " \ufdd0 "
MASK = "\ufdd1"  # the same for the model's own mask token, which no typed text can be
TYPED = "\ufdd2"  # opens a text whose typed markers are the model's own, and which gets no others
_MARGIN = 128  # tokens past the limit, from where the rest of a text changes none before it


@dataclass(frozen=True)
class Tokens:
    """One tokenised sentence. Every tuple has an item per token.

    Attributes:
        ids: Vocabulary numbers.
        names: The tokenizer's own spellings, such as `##s` or `Ġthe`.
        texts: The characters of the sentence that each token covers, without the space before a
            word. A token for any other spacing, such as a line break, keeps it.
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
        places, owners = self._owners
        first, last = bisect_left(owners, span[0]), bisect_left(owners, span[1]) - 1
        return places[first], places[last] + 1

    def core(self, span: Sequence[int]) -> int:
        """The token that stands for some words: their mask, or else their last that is no mark.

        With no mask, the sentence's last token stays, since a decoder predicts from it.
        """
        start, end = self.pieces(span)
        masks = [at for at, text in enumerate(self.texts) if MASK in text]
        if not masks and span[1] > max(self.words):
            return self.last
        spelt = [at for at in range(start, end) if _letters(self.texts[at])]
        return ([at for at in masks if start <= at < end] or spelt or [end - 1])[-1]

    @property
    def last(self) -> int:
        """The last token that the tokenizer did not add."""
        return max(at for at, word in enumerate(self.words) if word != SPECIAL)

    @cached_property
    def _owners(self) -> tuple[list[int], list[int]]:
        """The tokens that spell the sentence's words, and those words."""
        own = (at for at, word in enumerate(self.words) if word != SPECIAL)
        places = [at for at in own if not self.texts[at].isspace()]
        return places, [self.words[at] for at in places]


def words_of(sentence: str) -> list[str]:
    return sentence.removeprefix(TYPED).split()


def markers_in(tokenizer: Any, sentences: Sequence[str]) -> list[str]:
    """For each sentence, a special token that is typed in it and will be spelt out; or nothing."""
    markers = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    pattern = regex.compile(r"\L<markers>", markers=markers)
    matches = (None if text.startswith(TYPED) else pattern.search(text) for text in sentences)
    return [match[0] if match else "" for match in matches]


def tokenize(tokenizer: Any, sentences: Sequence[str], *, limit: int) -> list[Tokens]:
    """Tokenise sentences as they are written. Their words are their whitespace items.

    Text that looks like a special token stays ordinary text, unless the sentence is `TYPED`.
    """
    reserved = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    result: list[Tokens] = []
    for typed, run in groupby(sentences, lambda sentence: sentence.startswith(TYPED)):
        encode = partial(tokenizer, add_special_tokens=not typed, split_special_tokens=not typed)
        sides = [_shortened(encode, text.removeprefix(TYPED).split(PAIR, 1), limit) for text in run]
        # Any word of one piece would do for the mask.
        filled = [tuple(side.replace(MASK, "a") for side in pair) for pair in sides]
        inputs = [pair if len(pair) == 2 else pair[0] for pair in filled]
        batch = encode(inputs, truncation=True, max_length=limit)
        frame = _frame(tokenizer) if typed else ([], [])
        for text, encoded in zip(map(PAIR.join, sides), batch.encodings, strict=True):
            if not text.strip() or not encoded.ids:
                raise InputError(
                    f"Sentence {len(result) + 1} has no tokens. Remove blank sentences."
                )
            pieces = list(_pieces(tokenizer, encoded, text, set() if typed else reserved))
            for end, usual in zip((0, -1), frame, strict=True):
                if [pieces[end].id] == usual and len(
                    pieces
                ) > 2:  # as if the tokenizer had added it
                    pieces[end] = pieces[end]._replace(span=None)
            result.append(_tokens(text, pieces, limit, cut=bool(encoded.overflowing)))
    return result


def _frame(tokenizer: Any) -> tuple[list[int], list[int]]:
    """The ids that the tokenizer puts before a text, and after it."""
    encoded = tokenizer("a").encodings[0]
    own = [at for at, sequence in enumerate(encoded.sequence_ids) if sequence is not None]
    return encoded.ids[: own[0]], encoded.ids[own[-1] + 1 :]


def _shortened(encode: Callable[[str], Any], sides: list[str], limit: int) -> list[str]:
    """A text or a pair, without most of what would be tokenised only to be cut off."""
    longest = max(sides, key=len)
    size, rest = 6 * (limit + _MARGIN), sum(map(len, sides)) - len(longest)
    while size < len(longest):
        # It must stay the longer side of a pair, which is the first to be cut.
        if len(encode(longest[:size]).input_ids) > max(limit, 4 * rest) + _MARGIN:
            return [side[:size] if side is longest else side for side in sides]
        size *= 2
    return sides


class _Piece(NamedTuple):
    id: int
    name: str
    span: tuple[int, int] | None  # of characters; a token that the tokenizer added has none
    segment: int


def _tokens(text: str, pieces: list[_Piece], limit: int, *, cut: bool) -> Tokens:
    excess = len(pieces) - limit
    if excess > 0:  # spelling out has lengthened a sentence that was at the limit
        end = max(at for at, piece in enumerate(pieces) if piece.span) + 1
        del pieces[end - excess : end]
    bounds = [match.span() for match in re.finditer(r"\S+", text)]
    starts, ends = [start for start, _ in bounds] + [len(text)], [end for _, end in bounds]
    owners, covered = [], []
    for span in (piece.span for piece in pieces):
        if span is None:
            owners.append(SPECIAL)
            covered.append("")
            continue
        word = bisect_right(ends, span[0])  # spacing belongs to the word after it
        owners.append(min(word, len(ends) - 1))
        covered.append(text[slice(*span)].strip())
        if not covered[-1]:
            gap = text[ends[word - 1] if word else 0 : starts[word]]
            is_usual = gap in ("", " ") and word < len(ends)
            covered[-1] = "" if is_usual else text[slice(*span)] or " "
    ids, names, _, segments = zip(*pieces, strict=True)
    segments = segments if PAIR in text else ()
    return Tokens(ids, names, tuple(covered), tuple(owners), cut or excess > 0, segments)


def _pieces(tokenizer: Any, encoded: Any, text: str, reserved: set[int]) -> Iterator[_Piece]:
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
            yield _Piece(tokenizer.mask_token_id, tokenizer.mask_token, (start, end), kind)
        elif sequence is not None and number in reserved and text[start:end] == name:
            # SentencePiece vocabularies hold `</s>` as a piece, which typed text can match.
            for at in range(start, end):
                for part in tokenizer.backend_tokenizer.model.tokenize(text[at]):
                    yield _Piece(part.id, part.value, (at, at + 1), kind)
        else:
            end = start if name == "▁" else end  # the bare space marker claims the next letter
            yield _Piece(number, name, None if sequence is None else (start, end), kind)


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
    starts = at == 0 or tokens.words[at - 1] != word or not tokens.texts[at - 1].strip()
    ends = at + 1 == len(tokens) or tokens.words[at + 1] != word or tokens.texts[at + 1].isspace()
    if starts and ends and not tokens.texts[at].isspace():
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
            match = regex.search(regex.escape(text), words_of(sentences[sentence])[word], regex.I)
            written = match[0] if match else text
            marker = "##" if name.startswith("##") else "▁" if name.startswith(("Ġ", "▁")) else ""
            name = name if name.removeprefix(marker) in (written, text) else marker + written
        names.append(name)
    return names


def whole_words(tokens: pd.DataFrame, sentences: Sequence[str]) -> list[str]:
    """For each row of a `token_table`, the lower-cased word that the token is part of.

    Punctuation, the tokenizer's own markers, and scripts without spaces stay as their tokens.
    """
    split = {number: words_of(sentences[number].lower()) for number in tokens["sentence"].unique()}
    words = []
    for row in tokens.itertuples():
        if row.word == SPECIAL or row.text.isspace():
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
