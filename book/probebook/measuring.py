"""A page that measures: it calls a function and saves its frames, or replays what was saved."""

import os
import warnings
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn
from uuid import uuid4

import pandas as pd
from IPython.display import Markdown, display, update_display
from matplotlib.figure import Figure

from lib import source
from lib.errors import Doubt, InputError
from lib.store import keys
from probebook import markup, parameters, saved
from probebook.claims.ledger import Ledger
from probebook.code import code_digest, imported_files
from probebook.findings import Assertion
from probebook.notices import drawn_from, origins, outdated_notice, run_notice
from probebook.page import Page
from probebook.paths import EDITION
from probebook.saved import Measurement, Saved
from probebook.settings import CHAPTER_VARIABLE, RENEWING_VARIABLE, Settings

if TYPE_CHECKING:
    from probebook.live import Live


class MeasuringPage(Page):
    """The half of `Chapter` that works in a replay too."""

    def __init__(
        self,
        name: str,
        variables: MutableMapping[str, Any],
        *,
        reads: str = "tasks",
        model: str | None = None,
    ) -> None:
        # A copied notebook that kept the old name would overwrite that chapter's results.
        if name != (expected := os.environ.get(CHAPTER_VARIABLE, name)):
            raise InputError(
                f"The notebook calls itself {name!r}. Write Chapter({expected!r}, ...)."
            )
        self._variables, self._parameters = variables, parameters.read(name, variables)
        self._reads = reads
        asked = Settings.from_parameters(self._parameters)
        self._replayed: Saved | None = None
        if asked.replay:
            if not saved.has_saved(run := saved.run_path(asked.replay), name):
                raise saved.nothing_saved(asked.replay, f"the chapter {name}")
            self._replayed = Saved(run, name)
            self._replayed.check(self._parameters)
            variables.update(self._replayed.record["parameters"])
            self.settings, about = self._replayed.settings, self._replayed.about
        else:
            from probebook.live import Live

            self._sources = Live(asked, reads=reads, own_model=model)
            self.settings, about = asked, self._sources.about
            self._heading = saved.heading(about, asked, self._parameters, parameters.declared(name))
        super().__init__(name, Path(asked.out or "_build/alone").expanduser(), about.model.label)
        if self._replayed:
            self._written.replace(f"results/{name}/{saved.FOLDER}", self._replayed.files)
        self.model, self.compared_models, self.data_kind = about.model, about.rivals, about.kind
        self.claims = Ledger(self, self.settings, about.kind, papers_model=about.papers_model)
        self._data = about.data
        self._measured: dict[str, Measurement] = {}
        self._current = Measurement("")  # gathers what the function now being called comes across
        self._said: dict[str, str] = {}  # each text, and the measurement that showed it
        self._notice_id, self._origins_id = uuid4().hex, uuid4().hex
        display(self._run_notice(), display_id=self._notice_id)
        if reads in ("table", "pairs"):
            self._keep_place_for_summary()

    @property
    def _live(self) -> "Live":
        if self._replayed:
            raise InputError(
                "A replay has no model and no data. Move this call into a function that "
                "measures, or drop replay."
            )
        if self._sources.why_no_model:
            self._current.files[""] = ""  # so that the next build tries again
            self.stop(self._sources.why_no_model)
        return self._sources

    def measure(self, function: Callable[[], Any]) -> Any:
        """Call the function, save what it returns under its name, and give that back.

        It may return frames and plain values, nested in dicts. A list of frames is stacked into
        one. A replay does not call the function, and gives what was saved.
        """
        source.check_unchanged()
        name = function.__name__
        code = code_digest(function, ignoring=(MeasuringPage, Settings))  # those are recorded apart
        if self._replayed:
            result = self._replay(self._replayed, name, code)
        else:
            if not self._kept_from_edition(name, code):
                self._call(function, name, code)
            # Reading back makes a run and its replay see exactly the same frames.
            result = self._replay(Saved(self._written.root, self.name), name, code)
        if name in self._parameters:
            parameters.note_replaced(self._variables, name, result, self._parameters[name])
        return result

    def measure_optional(self, function: Callable[[], Any]) -> Any:
        """As `measure`, for what the page can do without. A replay that lacks it gives None."""
        if self._replayed and self._replayed.measurement(function.__name__) is None:
            self._say_outdated("what the chapter measures", function.__name__)
            return None
        return self.measure(function)

    def from_edition(self, chapter: str) -> dict[str, Any]:
        """What another chapter measured for the reference edition, by its functions' names."""
        if not saved.has_saved(EDITION, chapter):
            return {}
        results = Saved(EDITION, chapter)
        return {name: results.load(each.result) for name, each in results.measurements.items()}

    def _call(self, function: Callable[[], Any], name: str, code: str) -> None:
        measurement = self._current = Measurement(code, source.edits())
        files: dict[str, bytes | Path] = {}
        keys.paths_read.clear()
        try:
            with self._doubts_on_the_page():
                measurement.result, files = saved.pack(name, function())
        except _Stopped as stop:
            measurement.stopped = str(stop)
        finally:
            self._current = Measurement("")
        measurement.versions = {kind: keys.VERSIONS[kind] for kind in sorted(keys.used)}
        paths = keys.paths_read | imported_files(self._variables)
        paths -= {*measurement.tables, *self.settings.test}  # which are recorded apart
        measurement.files |= {path: saved.path_digest(path) for path in sorted(paths)}
        self._save(name, measurement, files)

    @contextmanager
    def _doubts_on_the_page(self) -> Iterator[None]:
        usual = warnings.showwarning

        def show(message: Any, category: type[Warning], *place: Any) -> None:
            self._doubt(str(message)) if category is Doubt else usual(message, category, *place)

        with warnings.catch_warnings(action="always", category=Doubt):
            warnings.showwarning = show  # type: ignore[assignment]
            yield

    def _kept_from_edition(self, name: str, code: str) -> bool:
        """Under `make edition`, copy the edition's result if measuring would give it again."""
        if RENEWING_VARIABLE not in os.environ or not saved.has_saved(EDITION, self.name):
            return False
        edition = Saved(EDITION, self.name)
        kept = edition.measurement(name)
        same_run = edition.settings.recorded == self.settings.recorded and all(
            edition.record[part] == self._heading[part] for part in ("about", "parameters")
        )
        if not same_run or kept is None or kept.why_outdated(name, code):
            return False
        files = {file: edition.folder / file for file in saved.frame_files(kept.result)}
        self._save(name, kept, dict(files))
        return True

    def _save(self, name: str, measurement: Measurement, files: dict[str, bytes | Path]) -> None:
        self._measured[name] = measurement
        saved.write(self._written, self.name, self._heading, self._measured, files)

    def _replay(self, results: Saved, name: str, code: str) -> Any:
        """Say on the page what a measurement came across, and give its result."""
        if (measurement := results.measurement(name)) is None:
            self.stop(f"{saved.UNSAVED} {name}. To measure it, drop replay.")
        self._measured[name] = measurement
        # A cell that is run again has lost what it showed.
        self._said = {text: by for text, by in self._said.items() if by != name}
        if causes := markup.listing(measurement.why_outdated(name, code), ""):
            self._say_outdated(causes, name)
        for reason in measurement.notes:
            if self._is_new(reason, name):
                self.note(reason)
        for doubt in measurement.doubts:
            self._doubt(doubt, name)
        self.claims.tasks |= set(measurement.tasks)
        self._name_the_data(measurement, name)
        if measurement.stopped:
            self.stop(measurement.stopped)
        return results.load(measurement.result)

    def _say_outdated(self, causes: str, name: str) -> None:
        if self._is_new(notice := outdated_notice(causes), name):
            display(Markdown(notice), metadata={"probebook": {"outdated": causes}})

    def _name_the_data(self, measurement: Measurement, name: str) -> None:
        if measurement.sizes:
            show = display if self._is_new("Data.", name) else update_display
            self.claims.sizes |= measurement.sizes
            callout = markup.callout("Data.", markup.plain(origins(self.claims.sizes)))
            show(Markdown(callout), display_id=self._origins_id)
        if any(earlier.tables for earlier in self._measured.values()):
            update_display(self._run_notice(), display_id=self._notice_id)

    def _run_notice(self) -> Markdown:
        """It names the notebook's own tables, in place of the run's data if that goes unused."""
        paths = {path for measurement in self._measured.values() for path in measurement.tables}
        names = [Path(path).name or "a table made in the notebook" for path in sorted(paths)]
        kind = self.data_kind
        if names and not self.claims.tasks and self._reads == "tasks":
            kind = "table"
        else:
            names.insert(0, self._data)
        facts = self.model.label, markup.listing(names), kind, self.settings.profile
        return Markdown(run_notice(*facts, replayed=bool(self._replayed)))

    def _is_new(self, text: str, by: str) -> bool:
        """Whether the page has yet to say this. Many measurements come across the same things."""
        is_new = text not in self._said
        self._said.setdefault(text, by)
        return is_new

    @property
    def _is_measuring(self) -> bool:
        return bool(self._current.code)

    def note(self, reason: str) -> None:
        """Say in plain text why a part of the analysis is missing."""
        if self._is_measuring:
            self._current.notes.append(reason)
        else:
            super().note(reason)

    def _doubt(self, doubt: str, by: str = "") -> None:
        if self._is_measuring:
            self._current.doubts += [] if doubt in self._current.doubts else [doubt]
        elif self._is_new(doubt, by):
            self.say(markup.callout("Take care.", markup.plain(doubt), "warning"))

    def stop(self, reason: str) -> NoReturn:
        """End the notebook. The reason replaces the rest of the page, and a build goes on."""
        if self._is_measuring:
            raise _Stopped(reason)
        super().stop(reason)

    def finding(self, function: Assertion) -> Assertion:
        """Show the function's docstring, if these are the edition's results and its asserts pass.

        If it returns a small figure, that goes on the front page with the docstring's first part.
        """
        if self._replayed and self._replayed.folder.resolve().is_relative_to(EDITION):
            self._show_finding(function)
        return function

    def figure(
        self, figure: Figure, name: str, data: pd.DataFrame | None, caption: str, *, task: str = ""
    ) -> None:
        """Show a figure, and save it with the `data` behind it.

        The caption is plain text, whose first sentence is its label. The sources of the tasks in
        `data`, or of the one `task` that is drawn, are added to it.
        """
        shown = set() if data is None else set(self.claims.sizes)
        if task:
            shown = {task}
        elif data is not None and "task" in [*data.columns, *data.index.names]:
            shown = set(data.reset_index(allow_duplicates=True)["task"])
        sizes = {task: size for task, size in self.claims.sizes.items() if task in shown}
        super().figure(figure, name, data, f"{caption.strip()} {drawn_from(sizes)}".strip())


class _Stopped(BaseException):
    """Ends a measuring function, so that the reason is saved before the page ends."""
