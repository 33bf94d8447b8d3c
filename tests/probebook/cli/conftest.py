import os
import shutil
import subprocess
import sys

import pytest

from probebook.paths import PROJECT


@pytest.fixture
def project(tmp_path):
    """A copy of the checkout, to edit and break. It has three chapters, and so compiles sooner."""
    copy, junk = tmp_path / "project", shutil.ignore_patterns("__pycache__", "_build", ".*")
    for folder in ("lib", "book", "notebooks"):
        shutil.copytree(PROJECT / folder, copy / folder, ignore=junk)
    for file in ("_config.yml", "pyproject.toml", "README.md"):
        shutil.copy(PROJECT / file, copy)
    for file in (copy / "notebooks").iterdir():
        if not file.name.startswith(("01", "02", "05")):
            file.unlink()
    return copy


@pytest.fixture
def build_copy(project, tiny_bert):
    def build(*arguments):
        options = ["--profile", "smoke", "--model", tiny_bert, "--out", "a {folder}"]
        options += ["--tasks", "SubjNum"]
        command = [sys.executable, "-m", "probebook.cli", "build", *options, *arguments]
        return subprocess.run(
            command,
            cwd=project,
            env=os.environ | {"PYTHONPATH": "book"},
            capture_output=True,
            text=True,
        )

    return build
