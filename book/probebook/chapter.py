"""A notebook's link to the book: its settings, its tasks and its studies."""

import os
from collections.abc import Callable, Collection, Mapping, MutableMapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from lib.errors import InputError, Unavailable, check_choice
from probebook import comparison, saved
from probebook.corpora.builders.sampling import SENTEVAL_SIZES
from probebook.corpora.tasks import INFLECTED, NEEDS_SPACY, TASK_FILES
from probebook.markup import listing
from probebook.measuring import MeasuringPage
from probebook.paths import EXAMPLE_TABLE
from probebook.settings import CHAPTER_VARIABLE

if TYPE_CHECKING:
    from lib.models.checkpoints import Checkpoint
    from lib.study import Study
    from probebook.corpora.task import Task
    from probebook.pair_study import PairStudy

# While a large run fills the store, the one task that chapters are given; or REST, for none.
only_task: ContextVar[str | None] = ContextVar("only_task", default=None)
REST = "the rest"


class OtherTask(BaseException):
    """Skips work that is not for the task with which the store is being filled."""


def _is_wanted(task: str) -> bool:
    return only_task.get() in (None, task)


class Chapter(MeasuringPage):
    """Start a chapter, and state its model, data and profile on the page.

    Whatever needs the model or the data, such as `study`, belongs in a function that is given to
    `measure`, since a replay has neither.

    Args:
        name: The notebook's name without its number; its results go to a folder of that name.
        variables: The notebook's `globals()`, of which its parameters are read. A replay sets the
            chapter's own parameters to their saved values.
        reads: What the run gives it: `tasks`; a report's `table` or `pairs`; or the `example`.
        model: Takes the place of the run's, in a chapter that makes its own data. If it cannot be
            found, the first measurement ends the page with the reason.

    Attributes:
        settings: The profile, with the parameters that override it.
        model, compared_models: The `ModelFacts` of the model, and of any to compare it with.
        data_kind: Such as `builtin`, `senteval`, `public` or `treebank`.
        claims: Judges the papers' claims: see `Ledger`.
        example_table: The path of the book's small table of active and passive sentences.
    """

    example_table = EXAMPLE_TABLE

    def __init__(
        self,
        name: str,
        variables: MutableMapping[str, Any],
        *,
        reads: str = "tasks",
        model: str | None = None,
    ) -> None:
        check_choice("reads", reads, ("tasks", "table", "pairs", "example"))
        if (reads != "tasks" or model) and not _is_wanted(REST):
            raise OtherTask
        super().__init__(name, variables, reads="example" if model else reads, model=model)

    # Studies

    def study(self, table: Any = None, **arguments: Any) -> "Study":
        """A `Study` with the run's model and settings, and any other `arguments` of `Study`.

        Args:
            table: A task or its name, a path, or a DataFrame; by default a report's own table. A
                task gets the papers' probes, and its frames of tokens start at layer 1.
        """
        if table is None and self._reads == "table":
            table = self._live.table
            if not self.settings.wants(table.name):
                self.stop(f"This run's list of tasks leaves out {table.name}.")
        elif isinstance(table, str) and (table in TASK_FILES or not _is_path(table)):
            table = self.task(table)
        is_own = isinstance(table, str | os.PathLike | pd.DataFrame)
        if is_own and not _is_wanted(REST):
            raise OtherTask
        study = self._live.study(table, **arguments)
        for checkpoint in (experiment.model.checkpoint for experiment in study.experiments):
            self._current.models["" if checkpoint.loaded else checkpoint.key] = checkpoint.title
            if checkpoint.loaded:  # like a frame, it has no path to check
                self._current.files[""] = ""
        if is_own and self._reads != "example":
            path = "" if isinstance(table, pd.DataFrame) else os.fspath(table)
            self._current.tables[path] = path and saved.path_digest(path)
        return study

    def studies(
        self, *names: str, word_counts: bool = False, most: int | None = None, **arguments: Any
    ) -> dict[str, "Study"]:
        """A `study` of each of these `tasks`, by its name.

        Args:
            word_counts: SentLen is a regression, as in Mohebbi et al.
        """
        tasks = self.tasks(*names, most=most)
        if word_counts and "SentLen" in tasks:
            tasks["SentLen"] = tasks["SentLen"].as_word_counts()
        return {name: self.study(task, **arguments) for name, task in tasks.items()}

    def span_studies(self) -> dict[str, "Study"]:
        """A study of each of Tenney's tasks that the data has, with the report's probes."""
        from lib.corpora.table import losses
        from probebook.live import span_tables

        options = {"seeds": self.settings.span_seeds, "epochs": self.settings.span_epochs}
        studies, leaks, lacking = {}, [], dict[str, list[str]]()
        for name, table in span_tables(self._live.source, self.settings, _is_wanted).items():
            if isinstance(table, str):
                lacking.setdefault(table, []).append(name)
                continue
            studies[name] = self.study(table, probe="mlp", pooling="mean", **options)
            for loss in losses(studies[name].table.dropped):
                self._doubt(f"{name}: {loss}")
            if count := len(studies[name].table.leaks):
                leaks.append(f"{count:,} in {name}")
        if leaks:
            doubt = "Held-out targets whose sentence or document is in an earlier split"
            self._doubt(f"{doubt}: {listing(leaks)}.")
        if lacking:
            reasons = [f"No {listing(names, joint='or')}: {why}." for why, names in lacking.items()]
            tell = self.note if studies else self.stop
            tell(" ".join([*reasons, "The data source named spans has all eight."]))
        if not studies:
            raise OtherTask
        self._current.tasks = sorted({*self._current.tasks, *studies})
        return studies

    def pair_studies(self) -> dict[str, "PairStudy"]:
        """A `PairStudy` of each property and model, by a title. The templates take every model."""
        from probebook.own_files import open_pairs
        from probebook.pair_study import PairStudy

        live, is_own_file = self._live, self.settings.pairs is not None
        models = live.models[:1] if is_own_file else self.all_models(needed=False)
        studies, sets = {}, open_pairs(self.settings)
        for model in (model for model in models if model.random_seed is None):
            try:
                for pairs in sets:
                    title = model.label if is_own_file else f"{model.label}, {pairs.name}"
                    studies[title] = PairStudy(pairs, live.stored(model), live.study)
                    for doubt in pairs.notes + [f"{title}: {x}" for x in studies[title].losses]:
                        self._doubt(doubt)
            except InputError as error:
                if is_own_file:
                    raise
                self.note(str(error))
        return studies or self.stop("None of this run's models can be patched.")

    def with_fewer(
        self, call: Callable[["Study"], Any], studies: Any, *, tenths: Sequence[int] = (3, 1)
    ) -> dict[str, Any]:
        """`call` of a task's study, or of each in a dict, at some tenths of the training size."""

        def smaller(study: Any, size: int) -> Any:
            if isinstance(study, dict):
                return {name: smaller(each, size) for name, each in study.items()}
            return call(study.replace(study.table.smaller(size)))

        sizes = ((self.settings.train_size or SENTEVAL_SIZES[0]) * share // 10 for share in tenths)
        return {f"trained on ≤ {size:,}": smaller(studies, size) for size in sizes}

    # Tasks and tables

    def task(self, name: str, **options: Any) -> "Task":
        """One of the `tasks`."""
        return self.tasks(name, **options)[name]

    def tasks(
        self,
        *names: str,
        target_cap: bool | None = None,
        train_size: int | None = None,
        largest: bool = False,
        most: int | None = None,
    ) -> dict[str, "Task"]:
        """The tasks of these names that the run has, or the first `most` of them.

        The page says why any is missing, and ends there if all are.

        Args:
            largest: With the data `public`, build them from the novels, which have the most text.
        """
        # The first few are always chosen from the whole list, even if only one is wanted now.
        chosen = names if most else [name for name in names if _is_wanted(name)]
        if not any(map(_is_wanted, names)):
            raise OtherTask
        tasks, reasons = self._find_tasks(chosen, target_cap, train_size, largest)
        if not tasks:
            self.stop(" ".join(dict.fromkeys(reasons)))
        if most is not None and len(tasks) > most:
            tasks = dict(list(tasks.items())[:most])
            reasons.append(
                f"To save time, this chapter takes only {listing(tasks)}; the parameter "
                "most_tasks allows more."
            )
        if not (tasks := {name: task for name, task in tasks.items() if _is_wanted(name)}):
            raise OtherTask
        if reasons:
            self.note(" ".join(reasons))
        for doubt in (note for task in tasks.values() for note in task.notes):
            of = [name for name, task in tasks.items() if doubt in task.notes]
            self._doubt(doubt if len(of) == len(tasks) else f"{listing(of)}: {doubt}")
        self._current.tasks = sorted({*self._current.tasks, *tasks})
        if self.data_kind == "public" and not (train_size or largest):
            self._current.sizes |= {name: len(task.rows) for name, task in tasks.items()}
        return tasks

    def available(self, *names: str) -> list[str]:
        """Which of these tasks the run has. Unlike `tasks`, this says nothing on the page."""
        return list(self._find_tasks(names, None, None, False)[0])

    def _find_tasks(
        self, names: Sequence[str], target_cap: bool | None, train_size: int | None, largest: bool
    ) -> tuple[dict[str, "Task"], list[str]]:
        """The tasks that the run has, and the reasons why it lacks the others."""
        cap = self.settings.target_cap if target_cap is None else target_cap
        tasks, reasons = {}, []
        for name in names:
            if check_choice("task", name, TASK_FILES) in self.settings.tasks:
                try:
                    tasks[name] = self._live.task(name, train_size, cap, largest)
                except Unavailable as reason:
                    reasons.append(str(reason))
        if left_out := [name for name in names if name not in self.settings.tasks]:
            reasons.append(f"This run's list of tasks leaves out {listing(left_out)}.")
        return tasks, reasons

    def target_words(self) -> dict[str, pd.Series]:
        """`Task.target_words` of the tasks on tense and number, for `reduce.by_target_word`."""
        tasks = self._find_tasks(INFLECTED, None, None, False)[0]
        if self.settings.cross_fit:
            tasks = {name: task.cross_fitted() for name, task in tasks.items()}
        if unknown := [name for name, task in tasks.items() if task.with_targets().empty]:
            self.note(
                f"The intervals for {listing(unknown)} are too narrow without their target words. "
                f"{NEEDS_SPACY}"
            )
        return {name: task.target_words() for name, task in tasks.items()}

    def whole_file(self, name: str) -> "Task | None":
        """Every row of a task, if the data is SentEval's own files."""
        if not _is_wanted(name):
            raise OtherTask
        return self._live.source.whole_file(name)

    def describe(self, study: "Study") -> pd.DataFrame:
        """A row for each model: the task, its splits' sizes, and its number of classes.

        Beside them stand the share of the `majority` class, the `chance_ceiling` two standard
        errors above that, and whether the task is an `analogue`.
        """
        table = study.table
        tested = table.rows["target"].iloc[table.tested]
        share = tested.value_counts(normalize=True).max()
        facts = {
            "task": table.name,
            **{split: len(rows) for split, rows in table.folds[0]._asdict().items()},
            "classes": len(table.classes),
            "majority": share,
            "chance_ceiling": share + 2 * (share * (1 - share) / len(tested)) ** 0.5,
            "analogue": getattr(table, "analogue", False),
        }
        return pd.DataFrame([{"model": model} | facts for model in study.models])

    def what_was_read(self) -> dict[str, Any]:
        """The rows of a report's table and their faults, as frames and plain values."""
        return self._live.what_was_read

    def unread_text(self) -> str:
        """A warning if the tokenizer loses much of a report's table; otherwise an empty string."""
        from lib.analyses.losses import UNREAD

        return " ".join(
            doubt for doubt in self._live.study(self._live.table).doubts() if UNREAD in doubt
        )

    # Models

    def compared(self, study: "Study") -> dict[str, "Study"]:
        """The same study of each model to compare, by its label."""
        return {model.label: study.replace(model=model) for model in self._live.models[1:]}

    def compare(self, studies: Mapping[str, "Study"], *, one_token: bool = False) -> dict[str, Any]:
        """For each model to compare, its `accuracy` by seed, and each study's paired `curves`.

        Args:
            one_token: The studies pool by the model's summary token, so the others use their own.
        """
        from lib.analyses.scoring import curves as paired

        compared = {}
        for facts, model in zip(self.compared_models, self._live.models[1:], strict=True):
            options: dict[str, Any] = {"pooling": facts.summary_pooling} if one_token else {}
            accuracy, curves = [], {}
            for name, study in studies.items():
                other = study.replace(model=model, **options)
                accuracy.append(other.accuracy(by_seed=True))
                curves[name] = paired(study.experiments[0], other.experiments[0])
                curves[name].insert(0, "model", self.model.label)
            compared[facts.label] = {"accuracy": accuracy, "curves": curves}
        return compared

    def show_compared(
        self, compared: Any, quantity: str = "test accuracy", *, saved: Collection[str] = ()
    ) -> None:
        """Draw the `curves` that `compare` measured, and save any seed's `accuracy`.

        Args:
            saved: The models whose scores the chapter saves itself.
        """
        comparison.show(self, compared, quantity, saved)

    def listed_models(self) -> list["Checkpoint"]:
        """The models of the parameter `models`, or else the run's one model."""
        return self._live.models[: len(self.settings.model_list) or 1]

    def all_models(self, *, needed: bool = True) -> list["Checkpoint"]:
        """The run's model and its `other_models`. If those are `needed`, it ends without any."""
        from probebook.other_models import find_others

        # A build has tried the download already, and its record names what it found.
        main, download = self._live.models[0], CHAPTER_VARIABLE not in os.environ
        others, missing = find_others(self.settings, main, download=download)
        lack = f"{listing(missing)} could not be downloaded. " if missing else ""
        if needed and not others:
            self.stop(f"{lack}This run has no second model; other_models can name one.")
        if missing:
            self.note(lack)
        return [main, *others]

    def published_as(self, name: str) -> list[str]:
        """The labels of `all_models` whose weights are those of `roberta-base`, say, on the hub."""
        from probebook.other_models import is_published

        return [model.label for model in self.all_models() if is_published(model, name)]

    def model_folders(self) -> tuple[str, str]:
        """The folders of the model and its tokenizer, if plain `transformers` calls can run it."""
        from transformers import AutoConfig, logging

        from lib.analyses.stored_model import unload

        logging.set_verbosity_error()  # or it reports the weights of the head that is left out
        logging.disable_progress_bar()
        unload()  # the caller loads a copy of its own
        model = self._live.models[0]
        config = AutoConfig.from_pretrained(model.folder)
        if config.is_encoder_decoder or hasattr(config, "num_decoder_layers"):  # T5's encoder too
            self.stop("These plain calls run an encoder or a decoder, and this model has both.")
        return str(model.folder), str(model.tokenizer_folder)


def _is_path(text: str) -> bool:
    """Whether it is meant as one, and is not a misspelt task."""
    return not text.isalpha() or Path(text).exists()
