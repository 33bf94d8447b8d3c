"""A notebook's link to the book: its settings, its tasks, and its one measurement."""

import os
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Markdown, display
from matplotlib.figure import Figure

from lib import plots
from lib.corpora.builders.sampling import SENTEVAL_SIZES
from lib.corpora.tasks import SPAN_TASKS, TASK_FILES, Task
from lib.errors import InputError, Unavailable, unknown
from lib.support.code import code_digest
from lib.support.digests import digest
from probebook import markup, parameters, saved
from probebook.claims.ledger import Ledger
from probebook.findings import Assertion, Finding
from probebook.notices import drawn_from, origins, outdated_notice, run_notice
from probebook.page import Page
from probebook.paths import EDITION
from probebook.settings import CHAPTER_VARIABLE, Settings

if TYPE_CHECKING:
    from lib.models.checkpoints import Checkpoint
    from probebook.live import Gathered, Live


class Chapter(Page):
    """Start a chapter, and state its model, data and profile on the page.

    Args:
        name: The notebook's name without its number; its results go to a folder of that name.
        variables: The notebook's `globals()`, of which its parameters are read. A replay sets the
            chapter's own parameters to their saved values.

    Attributes:
        model, rivals: `ModelFacts` of the model, and of any to compare.
        data_kind: As `Source.kind`.
        claims: Judges the papers' claims: see `Ledger`.
    """

    _reads = "tasks"

    def __init__(self, name: str, variables: MutableMapping[str, Any]) -> None:
        # A copied notebook that kept the old name would overwrite that chapter's results.
        if name != (expected := os.environ.get(CHAPTER_VARIABLE, name)):
            raise InputError(
                f"The notebook calls itself {name!r}. Write Chapter({expected!r}, ...)."
            )
        self._parameters = parameters.read(name, variables)
        asked = Settings.from_parameters(self._parameters)
        self._replayed: saved.Saved | None = None
        if asked.replay:
            if not saved.has_saved(run := saved.run_path(asked.replay), name):
                raise saved.nothing_saved(asked.replay, f"the chapter {name}")
            self._replayed = saved.Saved(run, name)
            self._replayed.check(self._parameters)
            variables.update(self._replayed.record["parameters"])
            self.settings, self._about = self._replayed.settings, self._replayed.about
        else:
            from probebook.live import Live

            self._sources = Live(asked, reads=self._reads)
            self.settings, self._about = asked, self._sources.about
        about = self._about
        super().__init__(name, Path(asked.out or "_build/alone").expanduser(), about.model.label)
        self.model, self.rivals, self.data_kind = about.model, about.rivals, about.kind
        self.claims = Ledger(self, self.settings, about.kind, papers_model=about.papers_model)
        self._notes: list[str] = []
        self._doubts: list[str] = []
        facts = about.model.label, about.data, about.kind, self.settings.profile
        self.say(run_notice(*facts, replayed=bool(self._replayed)))

    @property
    def key(self) -> str:
        """For a notebook's own stored step that reads the chapter."""
        return digest(asdict(replace(self.settings, out=None)), asdict(self._about))

    def measure(self, function: Callable[[], Any]) -> Any:
        """Call the function, fill in its placeholders, and save what it returns; or replay that.

        It may return frames and plain values, nested in dicts. A list of frames is stacked.
        """
        code = code_digest(function, ignoring=(Chapter, Settings))  # those are recorded apart
        return (
            self._replay(self._replayed, code) if self._replayed else self._measure(function, code)
        )

    def _measure(self, function: Callable[[], Any], code: str) -> Any:
        from probebook.live import provenance

        self._notes, self._doubts, self._stopped, jobs = [], [], "", None

        def keep(results: Any) -> None:
            own = {n: v for n, v in self._parameters.items() if n not in parameters.SETTINGS}
            defaults = parameters.declared(self.name)
            saved.write(
                self._written,
                self.name,
                results,
                self._about,
                self.settings,
                self._parameters,
                code=code,
                **provenance(jobs, self._live.models),
                defaults={name: defaults[name] for name in sorted(own)},
                tasks=sorted(self.claims.tasks),
                sizes=self.claims.sizes,
                notes=self._notes,
                doubts=self._doubts,
                stopped=self._stopped,
            )

        try:
            keep(self._live.run(jobs := function()))
        except SystemExit:
            keep(None)
            raise
        self._name_the_data()
        # Reading back makes a run and its replay see exactly the same frames.
        return saved.Saved(self._written.root, self.name).results()

    def _replay(self, replayed: saved.Saved, code: str) -> Any:
        results, record = replayed.results(), replayed.record
        self._written.replace(f"results/{self.name}/{saved.FOLDER}", replayed.files)
        if causes := replayed.why_outdated(code):
            self._mark_outdated(causes)
        for reason in record["notes"]:
            self.note(reason)
        self._doubts = []
        for doubt in record["doubts"]:
            self._doubt(doubt)
        self.claims.tasks, self.claims.sizes = set(record["tasks"]), record.get("sizes", {})
        self._name_the_data()
        return self.stop(record["stopped"]) if record["stopped"] else results

    def _mark_outdated(self, causes: str) -> None:
        display(Markdown(outdated_notice(causes)), metadata={"probebook": {"outdated": causes}})

    def finding(self, function: Assertion) -> Assertion:
        """Show the function's docstring, if these are the edition's results and its asserts pass.

        If it returns a small figure, that goes on the front page with the docstring's first part.
        """
        if not (self._replayed and self._replayed.folder.resolve().is_relative_to(EDITION)):
            return function
        finding = Finding.of(function)
        try:
            figure = function()
        except Exception:  # other results may even lack what it asserts something of
            display(
                Markdown(finding.withdrawal), metadata={"probebook": {"withdrawn": finding.name}}
            )
            return function
        link = self._write(f"{finding.name}.svg", plots.image(figure, "svg")) if figure else ""
        plt.close(figure or "all")
        notes = {"finding": finding.name, "lead": finding.lead, "figure": link}
        display(Markdown(finding.text), metadata={"probebook": notes})
        return function

    def _name_the_data(self) -> None:
        if self.claims.sizes:
            self.say(markup.callout("Data.", markup.plain(origins(self.claims.sizes))))

    def figure(
        self, figure: Figure, name: str, data: pd.DataFrame | None, caption: str, *, task: str = ""
    ) -> None:
        """The caption names the sources of the tasks in `data`, or of the one `task` drawn."""
        shown = set() if data is None else set(self.claims.sizes)
        if task:
            shown = {task}
        elif data is not None and "task" in [*data.columns, *data.index.names]:
            shown = set(data.reset_index(allow_duplicates=True)["task"])
        sizes = {own: size for own, size in self.claims.sizes.items() if own in shown}
        super().figure(figure, name, data, f"{caption.strip()} {drawn_from(sizes)}".strip())

    def note(self, reason: str) -> None:
        self._notes.append(reason)
        super().note(reason)

    def _doubt(self, doubt: str) -> None:
        if doubt not in self._doubts:
            self._doubts.append(doubt)
            self.say(markup.callout("Take care.", markup.plain(doubt), "warning"))

    # The rest needs the model or the data, and so belongs in the function that measures.

    @property
    def _live(self) -> "Live":
        if self._replayed:
            raise InputError(
                "A replay has no model and no data. Move this call into the function that "
                "measures, or drop replay."
            )
        return self._sources

    def study(
        self, task: str | Task, models: "list[Checkpoint] | None" = None, **options: Any
    ) -> "Gathered":
        """A `Study` with the papers' probes and the run's settings, whose calls are gathered.

        Its frames of tokens start at layer 1, as the papers' figures do.

        Args:
            models: In place of the run's own.
            options: Other arguments of `Study`.
        """
        return self._live.study(
            self.task(task) if isinstance(task, str) else task, models, **options
        )

    def studies(
        self, *names: str, word_counts: bool = False, most: int | None = None, **options: Any
    ) -> dict[str, "Gathered"]:
        """A `study` of each of the `tasks`.

        Args:
            word_counts: SentLen is a regression, as in Mohebbi et al.
        """
        found = self.tasks(*names, most=most)
        if word_counts and "SentLen" in found:
            found["SentLen"] = found["SentLen"].as_word_counts()
        return {name: self.study(task, **options) for name, task in found.items()}

    def span_studies(self) -> dict[str, "Gathered"]:
        """A study of each of Tenney's tasks that the data has, with the report's probes."""
        from lib.corpora.table import losses

        found, lacking, repeated, settings = {}, {}, {}, self.settings
        limits = filter(None, [settings.train_size, settings.span_train_size])
        sizes = settings.sizes._replace(train=min(limits, default=None))
        options = {"seeds": settings.span_seeds, "epochs": settings.span_epochs}
        for name in SPAN_TASKS:
            try:
                if not settings.wants(name):
                    raise Unavailable("this run's list of tasks leaves it out")
                table = self._live.fitted(self._live.source.span_task(name, sizes))
            except Unavailable as reason:
                lacking[name] = str(reason)
                continue
            for loss in losses(table.dropped):
                self._doubt(f"{name}: {loss}")
            if len(table.leaks):
                repeated[name] = f"{len(table.leaks):,} in {name}"
            found[name] = self._live.study(table, None, probe="mlp", pooling="mean", **options)
        if repeated:
            counts = markup.listing(repeated.values())
            self._doubt(
                f"Held-out targets whose sentence or document is in an earlier split: {counts}."
            )
        reasons = [
            f"No {markup.listing((n for n in lacking if lacking[n] == why), joint='or')}: {why}."
            for why in dict.fromkeys(lacking.values())
        ]
        if reasons:
            (self.note if found else self.stop)(
                " ".join([*reasons, "The data source named spans has all eight."])
            )
        self.claims.tasks |= set(found)
        return found

    def later(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """A placeholder for a slow call, which is then not made while a build only plans."""
        from lib.jobs import step

        return step(function, *arguments)

    def task(self, name: str, **options: Any) -> Task:
        """The task, or a clean end to the chapter if the data lacks it."""
        return self.tasks(name, **options)[name]

    def tasks(
        self,
        *names: str,
        target_cap: bool | None = None,
        train_size: int | None = None,
        most: int | None = None,
    ) -> dict[str, Task]:
        """Those that the data has, or the first `most`. The page says why any is missing."""
        usual = self.settings.target_cap
        cap = usual if target_cap is None else target_cap
        variant = "main" if cap == usual else "capped" if cap else "uncapped"
        sizes = self.settings.sizes._replace(train=train_size or self.settings.train_size)
        found, reasons = {}, []
        for name in names:
            if name not in TASK_FILES:
                raise unknown("task", name, TASK_FILES)
            if name in self.settings.tasks:
                try:
                    task = self._live.source.task(name, sizes, target_cap=cap)
                    found[name] = replace(task, variant=variant)
                except Unavailable as reason:
                    reasons.append(str(reason))
        if left_out := [name for name in names if name not in self.settings.tasks]:
            reasons.append(f"This run's list of tasks leaves out {markup.listing(left_out)}.")
        if not found:
            self.stop(" ".join(dict.fromkeys(reasons)))
        if most is not None and len(found) > most:
            found = dict(list(found.items())[:most])
            reasons.append(
                f"To save time, this chapter takes only {markup.listing(found)}; the parameter "
                "most_tasks allows more."
            )
        if reasons:
            self.note(" ".join(reasons))
        for doubt in (note for task in found.values() for note in task.notes):
            of = [name for name, task in found.items() if doubt in task.notes]
            self._doubt(doubt if len(of) == len(found) else f"{markup.listing(of)}: {doubt}")
        self.claims.tasks |= set(found)
        if self.data_kind == "public" and not train_size:
            self.claims.sizes |= {name: len(task.examples) for name, task in found.items()}
        return found

    def whole_file(self, name: str) -> Task | None:
        """Every row of a task, if the data is SentEval's own files."""
        return self._live.source.whole_file(name)

    def with_fewer(
        self, call: Callable[["Gathered"], Any], studies: Any, *, tenths: Sequence[int] = (3, 1)
    ) -> dict[str, Any]:
        """`call` of a study, or of each in a dict, at some tenths of the training size."""

        def smaller(study: Any, size: int) -> Any:
            if isinstance(study, dict):
                return {name: smaller(own, size) for name, own in study.items()}
            return call(study.but(study.task.smaller(size)))

        sizes = ((self.settings.train_size or SENTEVAL_SIZES[0]) * share // 10 for share in tenths)
        return {f"trained on ≤ {size:,}": smaller(studies, size) for size in sizes}

    def compared(self, study: "Gathered") -> "dict[str, Gathered]":
        """The same study of each model to compare, by its label."""
        return {rival.label: study.but(checkpoint=rival) for rival in self._live.rivals}

    def all_models(self, *, needed: bool = True) -> "list[Checkpoint]":
        """The run's model and its `other_models`. If those are `needed`, it ends without any."""
        from probebook.other_models import find_others

        # A build has tried the download already, and its record names what it found.
        main, download = self._live.models[0], CHAPTER_VARIABLE not in os.environ
        found, missing = find_others(self.settings, main, download=download)
        lack = f"{markup.listing(missing)} could not be downloaded. " * bool(missing)
        if needed and not found:
            self.stop(f"{lack}This run has no second model; other_models can name one.")
        if missing:
            self.note(lack)
        return [main, *found]
