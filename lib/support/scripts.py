"""Words, full stops and spellings in any script, as Unicode describes them."""

import unicodedata
from collections.abc import Iterator

import regex

# Chinese characters, kana, and Thai, Lao, Khmer, Burmese and their like.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}]"
_ITEM = regex.compile(rf"({UNSPACED}+)|[\w--{UNSPACED}]+|[^\w\s]", regex.V1)
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cc}--\s]", regex.V1)
_LETTERS = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_ENDING = regex.compile(r"[\s\p{Terminal_Punctuation}]+", regex.REVERSE)
_BESIDE_MARK = regex.compile(r" (?:(?=\p{P})|(?<=\p{P} ))")
_FINAL = regex.compile(r"\p{Sentence_Terminal}")


def items(text: str, longest: int = 1) -> Iterator[str]:
    """Words and marks. Where no spaces show the words, every run of up to `longest` letters."""
    for match in _ITEM.finditer(text):
        letters = regex.findall(r"\X", match[1]) if match[1] else [match[0]]
        for size in range(1, longest + 1):
            yield from ("".join(letters[at : at + size]) for at in range(len(letters) - size + 1))


def is_word(text: str) -> bool:
    """As `str.isalpha`, which however rejects vowel signs and combining accents."""
    return bool(_LETTERS.fullmatch(text))


def ends_sentence(text: str) -> bool:
    """A full stop, a question mark or an exclamation mark."""
    return bool(_FINAL.fullmatch(text))


def is_full_stop(text: str) -> bool:
    return ends_sentence(text) and not regex.search(
        "QUESTION|EXCLAM|INTERRO", unicodedata.name(text)
    )


def is_punctuation(word: str) -> bool:
    return all(unicodedata.category(character)[0] in "PSC" for character in word)


def is_comma(text: str) -> bool:
    return len(text) == 1 and unicodedata.name(text, "").endswith("COMMA")


def as_seen(text: str) -> str:
    """One spelling for all that look the same: composed, and with nothing invisible."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))


def likeness(text: str) -> str:
    """The same for texts that differ only in case, final punctuation or spaces within a line."""
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold()
    ending, lines = _ENDING.match(text), []
    for line in text[: ending.start() if ending else None].lstrip(" ").splitlines():
        indent = line[: len(line) - len(line.lstrip())]
        lines.append(indent + _BESIDE_MARK.sub("", " ".join(line.split())))
    return "\n".join(lines) or text


def printable(text: str) -> str:
    """The text with a mark in place of each character that XML or a font cannot take."""
    return regex.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)
