"""The book's jobs: each joins a method to tasks and settings, and gives tidy results."""

from lib.experiments.base import describe_model
from lib.experiments.geometry import GeometryJobs
from lib.experiments.locating import LocatingJobs
from lib.experiments.probes import ProbeJobs

__all__ = ["Experiments", "describe_model"]


class Experiments(ProbeJobs, GeometryJobs, LocatingJobs):
    """`chapter.jobs`. Its methods only describe work; `chapter.run` does it."""
