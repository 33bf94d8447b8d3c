"""Forwards a chapter that was written for the first release. A new one imports `probebook`."""

from typing import Any

import probebook
from lib.corpora.tasks import Task


class Chapter(probebook.Chapter):
    @property
    def jobs(self) -> "Chapter":
        return self

    def accuracy(self, task: Task, pooling: str = "mean") -> Any:
        return self.study(task, pooling=pooling).runs()

    def run(self, *jobs: Any) -> Any:
        return self._live.run(jobs[0] if len(jobs) == 1 else list(jobs))
