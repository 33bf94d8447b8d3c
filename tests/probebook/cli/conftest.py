import pytest

from tests.probebook.cli.copies import copy_project, run_module


@pytest.fixture
def project(tmp_path):
    return copy_project(tmp_path / "project", chapters=("01", "02", "05"))


@pytest.fixture
def build_copy(project, tiny_bert):
    def build(*arguments):
        options = ["--profile", "smoke", "--model", tiny_bert, "--out", "a {folder}"]
        options += ["--tasks", "SubjNum"]
        return run_module(project, "probebook.cli", "build", *options, *arguments)

    return build
