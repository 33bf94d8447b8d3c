"""The book's jobs: each joins a method to tasks and settings, and gives tidy results."""

from lib.experiments.agreement import AgreementJobs
from lib.experiments.base import describe_model
from lib.experiments.geometry import GeometryJobs

__all__ = ["Experiments", "describe_model"]


class Experiments(AgreementJobs, GeometryJobs):
    """`chapter.jobs`. Its methods only describe work; `chapter.run` does it."""
