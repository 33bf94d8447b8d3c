"""A notebook's link to the book: its settings, its data, its jobs and its page."""

import io
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import HTML, Markdown, display
from matplotlib.figure import Figure

from lib import plots
from lib.corpora.builders.sampling import SENTEVAL_SIZES
from lib.corpora.tasks import TASK_FILES, Task
from lib.errors import InputError, Unavailable, unknown
from lib.experiments import Experiments, describe_model
from lib.experiments.sources import find_source
from lib.experiments.subject import Subject
from lib.jobs.runner import Runner
from lib.models.checkpoints import find_checkpoint, find_rival
from lib.store import Store
from lib.support.devices import choose_device
from probebook import markup
from probebook.claims.ledger import Ledger
from probebook.notices import run_notice
from probebook.other_models import find_others, is_published
from probebook.paths import PROJECT
from probebook.settings import CHAPTER_VARIABLE, Settings

_planner: ContextVar[Runner | None] = ContextVar("planner", default=None)


class Asked(BaseException):
    """Ends a notebook that is being planned, and carries its jobs to the build."""

    def __init__(self, jobs: Any) -> None:
        self.jobs = jobs


@contextmanager
def planning(runner: Runner) -> Iterator[None]:
    """Meanwhile, chapters draw nothing, and `Chapter.run` raises `Asked`."""
    token = _planner.set(runner)
    try:
        yield
    finally:
        _planner.reset(token)
        plt.close("all")


class Chapter:
    """Start a chapter, and state its model, data and profile on the page.

    Args:
        name: The notebook's name without its number; its results go to a folder of that name.
        parameters: The notebook's variables. Those that are settings are read.

    Attributes:
        model: What is known of the model: see `ModelFacts`.
        jobs: Makes the jobs to pass to `run`.
        rival, rival_jobs: The same for the model to compare; `rival` is None if there is none.
        claims: Judges the papers' claims: see `Ledger`.
    """

    figure_formats: tuple[str, ...] = ()  # saved beside the tables

    def __init__(self, name: str, parameters: Mapping[str, Any]) -> None:
        # A copied notebook that kept the old name would overwrite that chapter's results.
        if name != (expected := os.environ.get(CHAPTER_VARIABLE, name)):
            raise InputError(
                f"The notebook calls itself {name!r}. Write Chapter({expected!r}, ...)."
            )
        self.name = name
        self.settings = settings = Settings.from_parameters(parameters)
        self._checkpoint = checkpoint = find_checkpoint(settings.model, settings.tokenizer).at(
            settings.precision
        )
        self._runner = _planner.get() or Runner(Store(), choose_device(settings.device))
        self.model = describe_model(checkpoint, self._runner)
        self.jobs = Experiments(settings, checkpoint)
        rival = find_rival(settings.compare, checkpoint) if settings.compare else None
        self._rival_checkpoint = rival
        self.rival = describe_model(rival, self._runner) if rival else None
        self.rival_jobs = Experiments(settings, rival or checkpoint)
        self.claims = Ledger(self, papers_model=is_published(checkpoint, "bert-base-uncased"))
        notice = self._open_data()
        self._results = Path(settings.out or "_build/alone").expanduser() / "results" / name
        self._results.mkdir(parents=True, exist_ok=True)
        for suffix in ("csv", *self.figure_formats):
            for earlier in self._results.glob(f"*.{suffix}"):
                earlier.unlink()
        plots.use_style()
        self.say(notice)

    def _open_data(self) -> str:
        """Returns the notice that heads the page."""
        self.source = source = find_source(self.settings.data)
        return run_notice(self.model.label, source.label, source.kind, self.settings.profile)

    def task(self, name: str, *, target_cap: bool | None = None) -> Task:
        """The task, or a clean end to the chapter if the data lacks it."""
        return self.tasks(name, target_cap=target_cap)[name]

    def tasks(
        self, *names: str, target_cap: bool | None = None, most: int | None = None
    ) -> dict[str, Task]:
        """Those that the data has, or the first `most`. The page says why any is missing."""
        usual = self.settings.target_cap
        cap = usual if target_cap is None else target_cap
        variant = "main" if cap == usual else "capped" if cap else "uncapped"
        found, reasons = {}, []
        for name in names:
            if name in self.settings.tasks:
                try:
                    task = self.source.task(name, self.settings.sizes, target_cap=cap)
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
        self.claims.tasks |= set(found)
        return found

    def prefer(self, name: str, found: Mapping[str, Task]) -> Task:
        """The task that a parameter names, or a stand-in if the data lacks it."""
        if name not in TASK_FILES:
            raise unknown("task", str(name), TASK_FILES)
        if name not in found:
            self.say(f"This run has no {name}, so {next(iter(found))} takes its place below.")
        return found.get(name) or next(iter(found.values()))

    def with_fewer(
        self, job: Callable[[Any], Any], tasks: Any, *, tenths: Sequence[int] = (3, 1)
    ) -> dict[str, Any]:
        """`job` of a task, or of a dict of tasks, at some tenths of the profile's training size."""
        versions = {}
        for share in tenths:
            size = (self.settings.train_size or SENTEVAL_SIZES[0]) * share // 10
            versions[f"trained on ≤ {size:,}"] = job(
                {name: task.smaller(size) for name, task in tasks.items()}
                if isinstance(tasks, dict)
                else tasks.smaller(size)
            )
        return versions

    def subject(self, *, untrained: bool = False, **settings: Any) -> Subject:
        """The model, or the same with random weights, for jobs with some settings changed."""
        checkpoint = self._checkpoint.untrained() if untrained else self._checkpoint
        return Subject(self.model, checkpoint, replace(self.settings, **settings))

    def other_models(self) -> list[Subject]:
        """Those of the parameter `other_models`, or a clean end to the chapter without any."""
        # A build has tried the download already, and its record names what it found.
        download = CHAPTER_VARIABLE not in os.environ
        found, missing = find_others(self.settings, self._checkpoint, download=download)
        lack = f"{markup.listing(missing)} could not be downloaded. " * bool(missing)
        if not found:
            self.stop(f"{lack}This run has no second model; other_models can name one.")
        if missing:
            self.note(lack)
        return [Subject(describe_model(c, self._runner), c, self.settings) for c in found]

    def run(self, *jobs: Any) -> Any:
        """The results of jobs, which may be nested in lists and dicts; several give a list."""
        if _planner.get():
            raise Asked(jobs)
        results = self._runner.run(jobs)
        return results[0] if len(jobs) == 1 else results

    def published(self, name: str) -> pd.DataFrame:
        """A table from book/published."""
        return pd.read_csv(PROJECT / "book" / "published" / f"{name}.csv")

    def save(self, name: str, data: pd.DataFrame) -> str:
        """Write a tidy table to the chapter's results, and return its link from the page."""
        tidy = data.reset_index() if any(data.index.names) else data.copy()
        if "model" not in tidy:
            tidy.insert(0, "model", self.model.label)
        markup.write_csv(tidy, self._results / f"{name}.csv")
        return f"../results/{self.name}/{name}.csv"

    def figure(self, figure: Figure, name: str, data: pd.DataFrame, caption: str) -> None:
        """Show a figure, with a link to the table behind it. The caption is plain text."""
        links = [self.save(name, data)]
        for suffix in self.figure_formats:
            plots.save(figure, self._results / f"{name}.{suffix}", suffix)
            links.append(f"{links[0].removesuffix('csv')}{suffix}")
        self.diagram(figure, caption, *links)

    def diagram(self, figure: Figure, caption: str, *links: str) -> None:
        """Show a figure that may have no data behind it."""
        if _planner.get():
            return
        image = io.BytesIO()
        plots.save(figure, image, "png")
        plt.close(figure)
        bundle = {"image/png": image.getvalue(), "text/plain": caption}
        size = {"width": round(figure.get_figwidth() * 96)}
        display(bundle, raw=True, metadata={"image/png": size, "probebook": {"alt": caption}})
        display(HTML(markup.caption(caption, *links)))

    def table(
        self, shown: pd.DataFrame, name: str, data: pd.DataFrame, caption: str, *, digits: int = 2
    ) -> None:
        """Show a table, with a link to the tidy `data` behind it."""
        display(HTML(markup.table(shown, digits)))
        display(HTML(markup.caption(caption, self.save(name, data))))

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
        raise SystemExit(0)  # the one exception that papermill counts as success
