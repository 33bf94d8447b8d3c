"""A model to study beside the main one."""

from lib.corpora.table import Table
from lib.corpora.tasks import Task
from lib.experiments import Experiments
from lib.experiments.base import ModelFacts
from lib.experiments.tables import TableJobs
from lib.models.checkpoints import Checkpoint
from probebook.other_models import is_published
from probebook.settings import Settings


class Subject:
    """`model` and `jobs` are like a chapter's own."""

    def __init__(self, model: ModelFacts, checkpoint: Checkpoint, settings: Settings) -> None:
        self.model, self.jobs = model, Experiments(settings, checkpoint)
        self._checkpoint, self._settings = checkpoint, settings

    def report_jobs(self, task: Task) -> TableJobs:
        """The report's probes, baselines and description length, for a task with classes."""
        return TableJobs(self._settings, self._checkpoint, Table.of_task(task), with_tokens=False)

    def is_published(self, name: str) -> bool:
        return is_published(self._checkpoint, name)
