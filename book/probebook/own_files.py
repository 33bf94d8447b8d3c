"""The table and the pairs that a run's settings name."""

from dataclasses import asdict, fields, replace
from pathlib import Path

from lib.corpora.readers.columns import Layout
from lib.corpora.readers.tables import read_table
from lib.corpora.table import Table
from probebook.corpora.builtin.pairs import templates
from probebook.corpora.finding import find_source
from probebook.corpora.pairs import Pairs, of_frame, read_pairs
from probebook.paths import EXAMPLE_TABLE
from probebook.settings import Settings


def open_table(settings: Settings) -> tuple[Table, bool]:
    """The table that `table` or else `data` names, or the example; and whether it is that."""
    given = asdict(settings)
    layout = Layout(**{f.name: given[f.name] for f in fields(Layout) if f.name in given})
    if settings.table is not None:
        return read_table(Path(settings.table).expanduser(), layout), False
    if (source := find_source(settings.data, settings.encoding)).kind == "table":
        return read_table(source.files[0], layout), False
    grouped = replace(layout, group_column=layout.group_column or "scene", encoding=None)
    return read_table(EXAMPLE_TABLE, grouped), True


def open_pairs(settings: Settings) -> list[Pairs]:
    """The user's file, or else the templates."""
    if settings.pairs is None:
        return [of_frame(name, rows, []) for name, rows in templates(settings.test_pairs).items()]
    path = Path(settings.pairs).expanduser()
    return [read_pairs(path, sheet=settings.sheet, encoding=settings.encoding)]
