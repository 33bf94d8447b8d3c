"""What a notebook shows, and the files that it writes beside its page."""

import io
import re
import warnings
from pathlib import Path
from typing import NoReturn

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import HTML, Markdown, display
from matplotlib.figure import Figure

from lib import plots
from probebook import markup
from probebook.paths import PROJECT

_FOR_PRINT = ("pdf", "svg")


class Page:
    """Start a page, and remove the tables and figures of its last run.

    Args:
        name: The chapter's. Its files go to a folder of that name in `out`/results.
        model: What a table's `model` column says, unless it has its own.
    """

    def __init__(self, name: str, out: Path, model: str) -> None:
        self.name, self._model_label = name, model
        self._folder = out / "results" / name
        self._folder.mkdir(parents=True, exist_ok=True)
        self._first_labels: dict[str, str] = {}
        self._stopped = ""
        for table in self._folder.glob("*.csv"):
            figures = (self._folder.glob(f"{table.stem}*.{suffix}") for suffix in _FOR_PRINT)
            for earlier in [table, *(file for files in figures for file in files)]:
                earlier.unlink()
        plots.use_style()

    def published(self, name: str) -> pd.DataFrame:
        """A table from book/published."""
        return pd.read_csv(PROJECT / "book" / "published" / f"{name}.csv")

    def save(self, name: str, data: pd.DataFrame) -> str:
        """Write a tidy table to the chapter's results, and return its link from the page."""
        tidy = data.reset_index() if any(data.index.names) else data.copy()
        if "model" not in tidy:
            tidy.insert(0, "model", self._model_label)
        markup.write_csv(tidy, self._folder / f"{name}.csv")
        return self._link(f"{name}.csv")

    def figure(self, figure: Figure, name: str, data: pd.DataFrame | None, caption: str) -> None:
        """Show a figure, and save it for print with the table behind it, if there is one.

        The caption is plain text, whose first sentence is its label.
        """
        image = io.BytesIO()
        plots.save(figure, image, "png")
        links = [] if data is None else [self.save(name, data)]
        label = caption.partition(". ")[0]
        if self._first_labels.setdefault(name, label) != label:  # one table, several figures
            name = "_".join([name, *re.findall(r"\w+", label.lower())])
        for suffix in _FOR_PRINT:
            plots.save(figure, self._folder / f"{name}.{suffix}", suffix)
            links.append(self._link(f"{name}.{suffix}"))
        plt.close(figure)
        bundle = {"image/png": image.getvalue(), "text/plain": caption}
        size = {"width": round(figure.get_figwidth() * 96)}
        display(bundle, raw=True, metadata={"image/png": size, "probebook": {"alt": caption}})
        self.link(caption, *links)

    def table(
        self, shown: pd.DataFrame, name: str, data: pd.DataFrame, caption: str, *, digits: int = 2
    ) -> None:
        """Show a table, with a link to the tidy `data` behind it."""
        display(HTML(markup.table(shown, digits)))
        self.link(caption, self.save(name, data))

    def link(self, caption: str, *links: str) -> None:
        """Offer what `save` wrote."""
        display(HTML(markup.caption(caption, *links)))

    def say(self, *sentences: str) -> None:
        """Show computed Markdown. Pass any text from the data through `markup.code`."""
        display(Markdown(" ".join(sentences)))

    def note(self, reason: str) -> None:
        """Say in plain text why a part of the analysis is missing."""
        self.say(markup.callout("Not shown.", markup.plain(reason), "warning"))

    def answer(self, *sentences: str) -> None:
        """The chapter's computed answer, in Markdown. The front page repeats it."""
        text = " ".join(sentences)
        box = Markdown(markup.callout("Answer.", text, "answer"))
        display(box, metadata={"probebook": {"answer": text}})

    def stop(self, reason: str) -> NoReturn:
        """End the notebook without an error. The reason replaces the rest of the page."""
        box = Markdown(markup.callout("This chapter ends here.", markup.plain(reason), "warning"))
        display(box, metadata={"probebook": {"stopped": reason}})
        warnings.filterwarnings("ignore", message="To exit: use")
        self._stopped = reason
        raise SystemExit(0)  # the one exception that papermill counts as success

    def _link(self, file: str) -> str:
        return f"../results/{self.name}/{file}"
