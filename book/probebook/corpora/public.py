"""The source `public`: the best open data for each task."""

from dataclasses import dataclass, replace
from functools import cached_property

from lib.corpora.table import Table
from lib.errors import Unavailable
from lib.support.digests import digest
from probebook.corpora import fiction, senteval, senteval_head, span_downloads, tagging
from probebook.corpora.annotation import annotate
from probebook.corpora.builders.separation import separate
from probebook.corpora.sources import Source
from probebook.corpora.task import Task
from probebook.corpora.tasks import (
    ANALOGUES,
    INFLECTED,
    OFFICIAL,
    PUBLIC,
    Example,
    Sizes,
    as_examples,
    as_frame,
)


@dataclass(frozen=True)
class Public(Source):
    """Each part is downloaded when a task needs it, unless there is a `copy`.

    Attributes:
        copy: The sources in a local folder: SentEval's rows, the novels and the span data.
    """

    copy: tuple[Source, ...] = ()

    def task(self, name: str, sizes: Sizes, *, target_cap: bool = True) -> Task:
        if PUBLIC[name] == OFFICIAL:
            return super().task(name, sizes)
        return self._built_from(name).task(name, sizes)

    def span_task(self, name: str, sizes: Sizes) -> Table:
        return self._spans.span_task(name, sizes)

    @property
    def largest(self) -> Source:
        return self._novels

    def whole_file(self, name: str) -> Task | None:
        examples, notes = self._official(name)
        if examples and name in INFLECTED:
            examples = as_examples(annotate(name, as_frame(examples)))
        return replace(separate(name, examples), notes=notes) if examples else None

    def key(self, name: str) -> str:
        if PUBLIC[name] != OFFICIAL:
            task_key = self._built_from(name).key(name)
        else:
            rows = [(example.text, example.label) for example in self._official(name)[0]]
            task_key = digest(rows, tagging.parser_version())
        return digest(task_key, [spans.key(name) for spans in self.copy[2:]])

    def _make(self, name: str, sizes: Sizes, target_cap: bool) -> Task:
        if (whole := self.whole_file(name)) is None:
            raise Unavailable("senteval-head has no file for it")
        return senteval.sample_task(whole, sizes)

    def _official(self, name: str) -> tuple[list[Example], list[str]]:
        """The task's official rows, if it has any, and doubts about how they were read."""
        if PUBLIC[name] != OFFICIAL:
            return [], []
        if not self.copy:
            return senteval_head.download(name), []
        task = self.copy[0].whole_file(name)
        return (list(task.examples), task.notes) if task else ([], [])

    def _built_from(self, name: str) -> Source:
        return self._spans if name in ANALOGUES else self._novels

    @cached_property
    def _novels(self) -> Source:
        return self.copy[1] if self.copy else Source("fiction", "text", fiction.download())

    @cached_property
    def _spans(self) -> Source:
        return self.copy[2] if self.copy else Source("spans", "trees", span_downloads.download())
