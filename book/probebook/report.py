"""The chapter that reports on one table, which `probebook probe` builds as a book of its own."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from IPython.display import HTML, Markdown, display

from lib.experiments.sources import open_table
from lib.experiments.tables import TableJobs
from lib.support.paths import PACKAGE
from probebook import markup
from probebook.chapter import Chapter
from probebook.notices import table_notice


class Report(Chapter):
    """A `Chapter` whose answer stands at the top, and whose figures are also saved for print.

    Attributes:
        data: The `Table`.
        probes, untrained, compared: Its jobs for the model, for the same model with random
            weights, and for the model to compare, if any.
    """

    figure_formats = ("pdf", "svg")

    def __init__(self, name: str, parameters: Mapping[str, Any]) -> None:
        super().__init__(name, parameters)
        settings, checkpoint = self.settings, self._checkpoint
        if not settings.wants(self.data.name):
            self.stop(f"This run's list of tasks leaves out {self.data.name}.")
        self.probes = TableJobs(settings, checkpoint, self.data)
        self.untrained = TableJobs(settings, checkpoint.untrained(), self.data, with_tokens=False)
        rival = self._rival_checkpoint
        self.compared = rival and TableJobs(settings, rival, self.data, with_tokens=False)
        self._summary = display(
            Markdown("The summary appears here when the run ends."), display_id=True
        )

    def _open_data(self) -> str:
        self.data, example = open_table(self.settings)
        return table_notice(
            self.model.label, self.data.file, self.settings.profile, example=example
        )

    def answer(self, *paragraphs: str) -> None:
        """Fill in the summary. The front page repeats its first paragraph."""
        box = Markdown(markup.callout("Summary.", "\n\n".join(filter(None, paragraphs)), "answer"))
        self._summary.update(box, metadata={"probebook": {"answer": paragraphs[0]}})

    def link(self, text: str, target: str) -> None:
        """Offer a table that `save` wrote and that is too long to show."""
        display(HTML(markup.caption(text, target)))

    def explorer(self, sentences: Sequence[dict[str, Any]]) -> None:
        """Token-by-layer maps to choose among, in a page that needs no server.

        Args:
            sentences: Each has a `title`, a `note`, its `tokens`, and `maps` from a method's name
                to (tokens, layers) values that end at the top layer.
        """
        payload = {
            "depth": self.model.depth,
            "sentences": [
                own
                | {
                    "maps": {
                        n: np.asarray(m, float).T.round(4).tolist() for n, m in own["maps"].items()
                    }
                }
                for own in sentences
            ],
        }
        # With no "<" left in it, no text can end the script element or open a comment.
        text = json.dumps(payload, separators=(",", ":")).replace("<", "\\u003c")
        page = (PACKAGE / "support/explorer.html").read_text(encoding="utf-8")
        display(HTML(page.replace("DATA", text)))
