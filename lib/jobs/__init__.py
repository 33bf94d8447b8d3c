"""Heavy work as jobs with keys, and running those that the store lacks, here or on Dask."""

from lib.jobs.recipes import Job, recipe, step

__all__ = ["Job", "recipe", "step"]
