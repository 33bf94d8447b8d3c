import os
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from probebook.cli.main import main
from probebook.corpora import tagging
from probebook.paths import PROJECT
from tests.tiny import FAMILIES, save_chat_model, save_tiny_model

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to one process, so that it is made once."""
    books = {"book", "edition", "any_book"}
    for item in items:
        group = "books" if books.intersection(item.fixturenames) else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
        if group == "books" or "parser" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


def _lacking(reason):
    """CI has everything, so a skip there would hide a test."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def session_store(tmp_path_factory):
    """No test touches the user's own store."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROBEBOOK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_store(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("PROBEBOOK_TEST_DATA", PROJECT.parent / "shared" / "data"))
    if not folder.is_dir():
        _lacking("set PROBEBOOK_TEST_DATA to a folder with treebanks/, senteval-sample/, fiction/")
    return folder.resolve()


@pytest.fixture(scope="session")
def parser():
    if tagging.parser_version() is None:
        _lacking("spaCy's English model is not installed; run `make spacy`")


@pytest.fixture(scope="session")
def chromium():
    program = shutil.which(os.environ.get("PROBEBOOK_TEST_CHROMIUM", "chromium"))
    return program or _lacking("install Chromium, or set PROBEBOOK_TEST_CHROMIUM to its path")


@pytest.fixture(scope="module")
def tab(chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        clipboard = ["clipboard-read", "clipboard-write"]
        yield browser.new_context(offline=True, permissions=clipboard).new_page()
        browser.close()


@pytest.fixture(scope="session")
def book(tmp_path_factory, tiny_bert, tiny_chat):
    out = tmp_path_factory.mktemp("book")
    options = ["--profile", "smoke", "--model", tiny_bert, "-p", "chat_model", tiny_chat]
    assert main(["build", *map(str, options), "--out", str(out)]) == 0
    return out


@pytest.fixture(scope="session")
def edition(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("read")):
        assert main(["render"]) == 0
    return folder / "_build/edition"


@pytest.fixture(params=["book", "edition"])
def any_book(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return {family: save_tiny_model(root / f"tiny-{family}", family) for family in FAMILIES}


@pytest.fixture(scope="session")
def tiny_bert(tiny_models):
    return tiny_models["bert"]


@pytest.fixture(params=FAMILIES)
def any_model(request, tiny_models):
    return tiny_models[request.param]


@pytest.fixture(scope="session")
def tiny_chat(tmp_path_factory):
    return save_chat_model(tmp_path_factory.mktemp("models") / "tiny-chat")


@pytest.fixture
def two_threads():
    """`make test` gives torch one, and a model then never runs in lanes."""
    usual = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(usual)
