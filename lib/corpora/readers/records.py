"""Tables whose columns come with names: JSON, Parquet and data frames."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lib.corpora.readers import cells
from lib.corpora.readers.reading import too_large
from lib.errors import InputError


class Records(NamedTuple):
    """`column` gives the values at a place, and converts no others. `numbers` name the rows.

    `check` refuses a column that is too large, before any of it is kept.
    """

    names: list[str]
    numbers: Sequence[Any]
    column: Callable[[int], Iterable[Any]]
    check: Callable[[int], object] = lambda _: None


def of_frame(frame: pd.DataFrame) -> Records:
    def column(at: int) -> pd.Series:
        return frame.iloc[:, at].astype(object).where(frame.iloc[:, at].notna(), None)

    return Records([str(heading) for heading in frame.columns], frame.index, column)


def json_objects(path: Path, lines: list[str]) -> tuple[Sequence[int], list[dict[str, Any]]]:
    """The row numbers and the objects of JSON Lines, or of one JSON array."""

    def load(text: str, line: int) -> Any:
        try:
            return json.loads(text)
        except RecursionError as error:
            raise InputError(
                f"{path}, line {line}: this is nested too deeply. Flatten it."
            ) from error
        except ValueError as error:
            raise InputError(
                f"{path}, line {line + getattr(error, 'lineno', 1) - 1}: this is not JSON Lines. "
                'Write one object a line, such as {"text": "It rained.", "label": "past"}.'
            ) from error

    numbers: Sequence[int] = [n for n, line in enumerate(lines, start=1) if line.strip()]
    if numbers and lines[numbers[0] - 1].lstrip().startswith("["):
        records = load("\n".join(lines), 1)
        numbers = range(1, len(records) + 1)
    elif len(numbers) > cells.MOST_ROWS:
        raise cells.too_many_rows(path)
    else:
        records = [load(lines[number - 1], number) for number in numbers]
    for number, record in zip(numbers, records, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: not an object. Give each row named fields.")
    return numbers, records


def of_json(path: Path, lines: list[str]) -> Records:
    numbers, records = json_objects(path, lines)
    keys = list(dict.fromkeys(key for record in records for key in record))
    names = [key.strip() for key in keys]
    return Records(names, numbers, lambda at: (record.get(keys[at]) for record in records))


def of_parquet(path: Path, data: bytes) -> Records:
    import pyarrow
    from pyarrow import parquet

    unreadable = InputError(f"{path} is not a readable Parquet file. Save it again.")
    try:
        file = parquet.ParquetFile(io.BytesIO(data))
        names = file.schema_arrow.names
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise unreadable from error

    def parts(at: int, convert: Callable[[Any], Any]) -> Iterator[Any]:
        """A column in small batches: a file need not repeat a value, so it hides its size."""
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        chunks = (group.column(place) for group in groups for place in range(group.num_columns))
        in_column = (c for c in chunks if f"{c.path_in_schema}.".startswith(f"{names[at]}."))
        stored, size = sum(c.total_uncompressed_size + c.num_values for c in in_column), 0
        batches = file.iter_batches(64, columns=[names[at]], use_threads=False)
        try:
            while max(stored, size) <= cells.MOST_BYTES:
                if (batch := next(batches, None)) is None:
                    return
                if (size := size + batch.nbytes) <= cells.MOST_BYTES:
                    yield convert(batch.column(0))
        except MemoryError:
            pass
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InputError(
                f"{path}: the column {names[at]!r} cannot be read. Save it again, as text."
            ) from error
        raise too_large(path, cells.MOST_BYTES)

    def column(at: int) -> Iterator[Any]:
        values = chain.from_iterable(parts(at, lambda part: part.to_pylist()))
        classes = _class_names(file.schema_arrow.metadata or {}, names[at])
        return (_named(value, classes) for value in values) if classes else values

    return Records(
        [name.strip() for name in names],
        range(1, file.metadata.num_rows + 1),
        column,
        lambda at: sum(parts(at, len)),
    )


def _class_names(metadata: dict[bytes, bytes], column: str) -> dict[int, str | None]:
    """Those of a ClassLabel of Hugging Face, or of a list of them. It writes -1 for no label."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        feature = json.loads(metadata[b"huggingface"])["info"]["features"][column]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        return {-1: None, **dict(enumerate(feature["names"]))}
    return {}


def _named(value: Any, classes: dict[int, str | None]) -> Any:
    return (
        [_named(item, classes) for item in value]
        if isinstance(value, list)
        else classes.get(value, value)
    )
