"""What a notebook shows, and the files that it writes beside its page."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn
from uuid import uuid4

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import HTML, Markdown, display, update_display
from matplotlib.figure import Figure

from lib import plots
from lib.support import explorer
from probebook import figures, markup, saved
from probebook.findings import Assertion, Finding
from probebook.paths import PROJECT
from probebook.settings import CHAPTER_VARIABLE
from probebook.written import SET_ASIDE, Written, tree

_FOR_PRINT = ("pdf", "svg")


class Page:
    """Start a page, and remove the tables and figures of its last run.

    Args:
        name: The chapter's. Its files go to a folder of that name in `out`/results.
        model: What a table's `model` column says, unless it has its own.
    """

    def __init__(self, name: str, out: Path, model: str) -> None:
        self.name, self._model_label = name, model
        self._written, self._folder = Written(out), f"results/{name}"
        self._first_labels: dict[str, str] = {}
        self._summary_id, self._has_answer = uuid4().hex, False
        if not self._written.has_list:  # an earlier release may have written here
            self._written.adopt(dict.fromkeys(tree(out / "results").values(), SET_ASIDE))
        self._written.remove(self._folder, keep=[f"{self._folder}/{saved.FOLDER}"])
        plots.use_style()

    def published(self, name: str) -> pd.DataFrame:
        """A table from book/published."""
        return pd.read_csv(PROJECT / "book" / "published" / f"{name}.csv")

    def save(self, name: str, data: pd.DataFrame) -> str:
        """Write a tidy table to the chapter's results, and return its link from the page."""
        tidy = data.reset_index() if any(data.index.names) else data.copy()
        if "model" not in tidy:
            tidy.insert(0, "model", self._model_label)
        return self._write(f"{name}.csv", markup.as_csv(tidy))

    def figure(self, figure: Figure, name: str, data: pd.DataFrame | None, caption: str) -> None:
        """Show a figure, and save it for print and for phones, with the tables behind it.

        The caption is plain text, whose first sentence is its label.
        """
        lacking, image = plots.find_fonts(figure), plots.image(figure, "png")
        table = "" if data is None else self.save(name, data)
        label = caption.partition(". ")[0]
        if self._first_labels.setdefault(name, label) != label:  # one table, several figures
            name = "_".join([name, *re.findall(r"\w+", label.lower())])
        links = {}
        if table:
            drawn = self._write(f"drawn_{name}.csv", markup.as_csv(figures.drawn(figure)))
            links = {"CSV": drawn, "full table": table}
        for kind in _FOR_PRINT:
            links[kind.upper()] = self._write(f"{name}.{kind}", plots.image(figure, kind))
        size, notes = {"width": round(figure.get_figwidth() * 96)}, {"alt": caption}
        if figure.get_figwidth() > plots.PHONE_WIDTH:
            figures.narrow(figure)
            notes["phone"] = self._write(f"{name}_for_phones.png", plots.image(figure, "png"))
            notes["phone size"] = 'width="{:.0f}" height="{:.0f}"'.format(*figure.bbox.size)
        plt.close(figure)
        bundle = {"image/png": image, "text/plain": caption}
        display(bundle, raw=True, metadata={"image/png": size, "probebook": notes})
        display(HTML(markup.caption(caption, links, name=name)))
        if lacking:
            advice = (
                f"No installed font has {markup.code(lacking[:20])}, so the figure shows boxes. "
                "Its CSV has the text. To draw it, install a font such as Noto, and delete the "
                "fontlist file in Matplotlib's cache."
            )
            self.say(markup.callout("Missing letters.", advice, "warning"))

    def table(
        self, shown: pd.DataFrame, name: str, data: pd.DataFrame, caption: str, *, digits: int = 2
    ) -> None:
        """Show a table, with a link to the tidy `data` behind it."""
        display(HTML(markup.table(shown, digits)))
        display(HTML(markup.caption(caption, {"CSV": self.save(name, data)}, name=name)))

    def link(self, caption: str, link: str) -> None:
        """Offer what `save` wrote."""
        display(HTML(markup.caption(caption, {"CSV": link})))

    def explore(
        self,
        sentences: Sequence[str] | pd.DataFrame,
        maps: Mapping[str, pd.DataFrame],
        *,
        first: Sequence[Any] = (),
        layer: int | None = None,
    ) -> None:
        """Show the explorer. Each map has a `value` by row, token and layer.

        Args:
            sentences: Those of the rows from 0, or a frame with `row`, `text` and a `note`.
            first: The labels, in that frame's index, of the rows that a sample must include.
            layer: On which it opens.
        """
        if isinstance(sentences, pd.DataFrame):
            rows = explorer.sample(sentences, first)
        else:
            rows = pd.DataFrame({"row": range(len(sentences)), "text": sentences, "note": ""})
        display(HTML(explorer.page(rows, maps, least=10, layer=layer)))

    def say(self, *sentences: str) -> None:
        """Show computed Markdown. Pass any text from the data through `markup.code`."""
        display(Markdown(" ".join(sentences)))

    def note(self, reason: str) -> None:
        """Say in plain text why a part of the analysis is missing."""
        self.say(markup.callout("Not shown.", markup.plain(reason)))

    def answer(self, *sentences: str) -> None:
        """The chapter's computed answer, in Markdown. The page of answers repeats it."""
        text, self._has_answer = " ".join(sentences), True
        box = Markdown(markup.callout("Answer.", text, "answer"))
        display(box, metadata={"probebook": {"answer": text}})

    def summary(self, *paragraphs: str, omit: str = "") -> None:
        """A report's answer, which stands at its top. The front page repeats the first paragraph.

        Args:
            omit: Tags, with spaces between, of cells that do not apply. The page drops them.
        """
        box = Markdown(markup.callout("Summary.", "\n\n".join(filter(None, paragraphs)), "answer"))
        notes = {"probebook": {"answer": paragraphs[0], "omit": omit}}
        update_display(box, display_id=self._summary_id, metadata=notes)

    def _keep_place_for_summary(self) -> None:
        display(
            Markdown("The summary appears here when the run ends."), display_id=self._summary_id
        )

    def _show_finding(self, function: Assertion) -> None:
        finding = Finding.of(function)
        try:
            figure = function()
        except Exception:  # other results may even lack what it asserts something of
            withdrawn = {"probebook": {"withdrawn": finding.name}}
            display(Markdown(finding.withdrawal), metadata=withdrawn)
            return
        link = self._write(f"{finding.name}.svg", plots.image(figure, "svg")) if figure else ""
        plt.close(figure or "all")
        notes = {"finding": finding.name, "lead": finding.lead, "figure": link}
        display(Markdown(finding.text), metadata={"probebook": notes})

    def stop(self, reason: str) -> NoReturn:
        """End the notebook. The reason replaces the rest of the page."""
        box = Markdown(markup.callout("This chapter ends here.", markup.plain(reason)))
        display(box, metadata={"probebook": {"stopped": reason}})
        warnings.filterwarnings("ignore", message="To exit: use")
        # A build goes on, and so 0, which papermill counts as success. Run alone, it has failed.
        raise SystemExit(0 if self._has_answer or CHAPTER_VARIABLE in os.environ else reason)

    def _write(self, file: str, content: bytes) -> str:
        """Returns its link from the page."""
        self._written.write({f"{self._folder}/{file}": content})
        return f"../{self._folder}/{file}"
