"""Which of a table's columns hold what."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import regex

from lib.corpora.readers.span_cells import as_span
from lib.errors import InputError

USUAL_NAMES = {
    "text": "text sentence sent utterance review tweet content document comment message input",
    "label": "label class category target y goldlabel tag sentiment score rating intent stance",
    "split": "split set subset partition datasplit",
    "span": "span span1",
    "span2": "span2",
}
SPLIT_NAMES = {
    name: split
    for split, names in {
        "train": "train training tr trn",
        "validation": "validation valid val va dev devel development",
        "test": "test testing te tst eval evaluation heldout holdout",
    }.items()
    for name in names.split()
}
_ROLES = ("text", "text2", "label", "split", "group", "span", "span2", "word")
_NO_LETTER = regex.compile(r"[^\p{L}\p{M}\p{N}]")
_ID = regex.compile(r"(?=.*\d)[\w.:/#-]+")
_NUMBER = regex.compile(r"[-+−\d.,eE% ']+|(?i:n/?a|nan|null)")
Sample = Callable[[int], list[str]]  # gives the first cells of a column
_ROW_NUMBERS = ("", "id", "idx", "index", "row", "no", "unnamed0", "indexlevel0")


class Unnamed(InputError):
    """A column that is needed is not among the `names`."""

    def __init__(self, message: str, names: list[str], *, arguments: Sequence[str] = ()) -> None:
        super().__init__(message, arguments=arguments)
        self.names = names


@dataclass(frozen=True)
class Layout:
    """What the user has said about a table; None leaves it to be found.

    Attributes:
        needs_group: False uses the group column only if it is there.
        needs_label: False reads no labels.
        others: More roles, which get a `+`, each with a heading to read if it is there.
    """

    text_column: str | None = None
    text2_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    span_column: str | None = None
    word_column: str | None = None
    sheet: str | None = None
    regression: bool | None = None
    encoding: str | None = None
    needs_group: bool = True
    needs_label: bool = True
    others: tuple[tuple[str, str], ...] = ()

    @property
    def named(self) -> dict[str, str]:
        given = {role: getattr(self, f"{role}_column", None) for role in _ROLES}
        return {role: name for role, name in given.items() if name is not None}

    @property
    def needed(self) -> tuple[str, ...]:
        return ("text", "label") if self.needs_label else ("text",)


def folded(name: str) -> str:
    """The name's letters and digits, in lower case."""
    return _NO_LETTER.sub("", unicodedata.normalize("NFKC", name).casefold())


def roles(cells: list[str], layout: Layout) -> int:
    """How many of the text and label columns a row names. Without labels, the text is both."""
    short = [cell[:500] for cell in cells]
    candidates = (_candidates(short, role, layout) for role in ("text", "label"))
    count = sum(map(bool, candidates))
    return 2 * count if not layout.needs_label else count if len(cells) > 1 else 0


def _check_text(path: Path, names: list[str], places: dict[str, int], sample: Sample) -> None:
    """Any heading may stand over ids, and one such as `document` or `comment` over notes."""

    def letters(at: int) -> int:
        """An image that is written out as text does not count."""
        texts = (cell for cell in sample(at) if len(cell) < 500 or " " in cell)
        return sum(map(str.isalpha, "".join(texts)))

    name, cells = names[places["text"]], list(filter(None, sample(places["text"])))
    is_wrong = all(map(_ID.fullmatch, cells))
    if folded(name).rstrip("s") not in ("text", "sentence"):
        others = (letters(at) for at in range(len(names)) if at not in places.values())
        is_wrong |= 2 * sum(map(str.isalpha, "".join(cells))) <= max(others, default=0)
    if cells and is_wrong:
        raise InputError(
            f"{path}: the column {name!r} does not look like the text. {_listed(names)} "
            "Choose with text=.",
            arguments=["text"],
        )


def _are_ids(name: str, cells: list[str], layout: Layout) -> bool:
    """Whether a spare column's values recur too seldom to be classes, and are no measurements."""
    if regex.search(r"(^|[\W_])(?i:id)$|\p{Ll}I[dD]$", name):
        return True
    values = list(filter(None, cells))
    if all(map(_NUMBER.fullmatch, values)) and (layout.regression or not "".join(values).isdigit()):
        return False
    numbered = all(map(_ID.fullmatch, values))
    return (
        len(set(values)) >= (len(values) / 3 if numbered else len(values))
        and len(set(values)) >= 10
    )


def may_be_groups(cells: list[str], rows: int) -> bool:
    """From a sample of a column. In a part of a large table, no group need recur."""
    distinct = len(set(cells))
    recurs = distinct < len(cells) or (rows > len(cells) and all(map(_ID.fullmatch, cells)))
    return distinct >= 5 and recurs


def _listed(names: list[str]) -> str:
    return f"Its columns are: {', '.join(repr(name[:40]) for name in names[:40] if name)}."


def _candidates(names: list[str], role: str, layout: Layout) -> list[int]:
    if role == "label" and not layout.needs_label:
        return []
    if (given := layout.named.get(role)) is not None:
        exact = [at for at, name in enumerate(names) if name == given.strip()]
        wanted = folded(given) or given
        return exact or [at for at, name in enumerate(names) if folded(name) == wanted]
    usual = USUAL_NAMES.get(role, "").split()
    usual += [f"{name}s" for name in usual if len(name) > 1]
    if role == "label":
        usual.append("classes")
    free = set(usual) - {folded(name) for name in layout.named.values()}
    return [at for at, name in enumerate(names) if folded(name) in free]


def find_places(
    path: Path, names: list[str], layout: Layout, sample: Sample
) -> tuple[dict[str, int], list[str]]:
    """Each role's column, from 0; and a note if one is a guess."""
    listed = _listed(names)
    places = {}
    for role in _ROLES:
        matches, given = _candidates(names, role, layout), layout.named.get(role)
        argument = role.removesuffix("2")  # both texts of a pair are given as `text`
        if role in ("split", "span") and not matches and str(given).lower() == "none":
            continue
        if role.startswith("span") and given is None:
            wanted = "span" in places if role == "span2" else layout.word_column is None
            matches = [at for at in matches if wanted and any(map(as_span, sample(at)))]
        if len(matches) > 1:
            choices = " or ".join(repr(names[at]) for at in matches)
            doubt = f"{path}: the {role} could be {choices}. {listed}"
            if len({names[at] for at in matches}) == 1:
                raise InputError(f"{doubt} Rename one of them.")
            raise InputError(f"{doubt} Choose with {argument}=.", arguments=[argument])
        if matches:
            places[role] = matches[0]
        elif given is not None and (role != "group" or layout.needs_group):
            message = f"{path} has no column {given!r}. {listed} Correct {argument}=."
            raise Unnamed(message, names, arguments=[argument])
    if len(set(places.values())) < len(places):
        raise InputError(f"{path}: one column is given two roles. {listed} Name different ones.")
    by_name = {folded(name): at for at, name in enumerate(names)}
    places |= {
        f"+{role}": by_name[folded(name)] for role, name in layout.others if folded(name) in by_name
    }
    if sum(role in places for role in ("text2", "span", "word")) > 1:
        raise InputError(f"{path}: a row has a second text, a span or a word. Name only one.")
    missing = [role for role in layout.needed if role not in places]
    spare = [
        at
        for at, name in enumerate(names)
        if at not in places.values() and folded(name) not in _ROW_NUMBERS
    ]
    if missing == ["label"]:
        spare = [at for at in spare if not _are_ids(names[at], sample(at), layout)]
        if not spare:
            message = f"{path} has no label column. {listed} Add one, or choose with label=."
            raise Unnamed(message, names, arguments=missing)
    notes = []
    if len(missing) == len(spare) == 1:
        places[missing[0]] = spare[0]
        notes.append(f"The one spare column, {names[spare[0]]!r}, is taken for the {missing[0]}.")
    elif missing:
        raise Unnamed(
            f"{path}: cannot tell which column holds the {' and which the '.join(missing)}. "
            f"{listed} Choose with {' and '.join(f'{role}=' for role in missing)}; "
            "if there is no header, give the columns' numbers, from 1. To contrast two sentences "
            "or answers in each row, head them good and bad, and any shared question `question`.",
            names,
            arguments=missing,
        )
    if layout.text_column is None:
        _check_text(path, names, places, sample)
    return places, notes


def without_header(rows: list[list[str]], layout: Layout) -> dict[str, int] | None:
    """Columns given by number, or those of a SentEval file."""
    named = {role: name for role, name in layout.named.items() if name.lower() != "none"}
    width = len(rows[0])
    numbers = [str(number + 1) for number in range(width)]
    if {"text", "label"} <= set(named) and set(named.values()) <= set(numbers):
        distinct = len(set(named.values())) == len(named)
        return {role: int(number) - 1 for role, number in named.items()} if distinct else None
    led_by_splits = all(row[0].lower() in SPLIT_NAMES for row in rows)
    if not named and width >= 3 and led_by_splits:
        return {"text": width - 1, "label": 1} | ({} if layout.split_column else {"split": 0})
    return None
