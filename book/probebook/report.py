"""The chapter that reports on one table, which `probebook probe` builds as a book of its own."""

from collections.abc import MutableMapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.display import Markdown, display

from probebook import markup
from probebook.chapter import Chapter

if TYPE_CHECKING:
    from probebook.live import Gathered


class Report(Chapter):
    """A `Chapter` of a table, whose answer stands at the top."""

    _reads = "table"

    def __init__(self, name: str, variables: MutableMapping[str, Any]) -> None:
        super().__init__(name, variables)
        waiting = Markdown("The summary appears here when the run ends.")
        self._summary = display(waiting, display_id=True)

    @property
    def table_name(self) -> str:
        return self._live.table.name

    @property
    def of_spans(self) -> bool:
        return bool(self._live.table.slots)

    def table_study(self, *, all_models: bool = False) -> "Gathered":
        """The `Study` of the table, with the run's model or with all of `models`."""
        if not self.settings.wants((table := self._live.table).name):
            self.stop(f"This run's list of tasks leaves out {table.name}.")
        return self._live.study(table, self._live.models if all_models else None)

    def what_was_read(self) -> dict[str, Any]:
        """The table's rows and their faults, as frames and plain values that can be saved."""
        from lib.corpora.readers.tables import read_like
        from lib.experiments.fits import hidden_units
        from lib.experiments.spans import why_no_control

        table = self._live.table
        files = (Path(file).expanduser() for file in self.settings.test)
        others = [self._live.fitted(read_like(file, table)) for file in files]
        return {
            "sentences": table.describe(),
            "other tables": [f"In {t.file}: {doubt}" for t in others for doubt in t.doubts()],
            "rows": table.rows[["row", "label", "target", "repeat", "cluster"]],
            "dropped": table.dropped,
            "leaks": table.leaks[["row"]],
            "classes": table.classes,
            "slots": len(table.slots),
            "several": table.several,
            "passes": (experiment := self.table_study()._experiments[0]).passes,
            "batch size": experiment.batch_size,
            "metric": experiment.metric,
            "why no control": why_no_control(table),
            "columns": table.columns,
            "cross_validated": table.cross_validated,
            "carved": "validation" not in set(table.rows["split"]) and not table.cross_validated,
            "hidden_units": hidden_units(table),
        }

    def answer(self, *paragraphs: str, omit: str = "") -> None:
        """Fill in the summary. The front page repeats its first paragraph.

        Args:
            omit: The tag of the cells that are about another kind of table. The page drops them.
        """
        box = Markdown(markup.callout("Summary.", "\n\n".join(filter(None, paragraphs)), "answer"))
        self._summary.update(box, metadata={"probebook": {"answer": paragraphs[0], "omit": omit}})
