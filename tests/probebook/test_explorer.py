"""The explorer and the report's buttons, in Chromium."""

import random

import pandas as pd
import pytest
from playwright.sync_api import expect

from probebook.cli.main import main
from probebook.corpora.builtin.lexicon import NOUNS

pytestmark = pytest.mark.slow
LABELS = {"numeric": lambda row: row % 17 / 4, "many classes": lambda row: f"class {row % 24}"}


@pytest.fixture(scope="module", params=LABELS)
def report(request, tmp_path_factory, tiny_bert):
    rng, folder = random.Random(0), tmp_path_factory.mktemp("report")
    texts = [" ".join(rng.choices(NOUNS["tool"][:12], k=rng.randint(4, 9))) for _ in range(288)]
    table = pd.DataFrame({"text": texts, "label": map(LABELS[request.param], range(288))})
    table.to_csv(folder / "mine.csv", index=False)
    options = ["--model", tiny_bert, "--profile", "smoke", "--out", folder / "out"]
    assert main(["probe", *map(str, [folder / "mine.csv", *options])]) == 0
    return folder / "out/html"


def _shows_its_own_sentence(explorer):
    title = explorer.locator("[name=sentence] option:checked").inner_text()
    tokens = [t for t in explorer.locator("th div").all_inner_texts() if not t.startswith("[")]
    return "".join(tokens).replace("##", "") == title.partition(": ")[2].replace(" ", "").lower()


def test_the_keyboard_alone_works_it(tab, report):
    tab.goto((report / "index.html").as_uri())
    explorer, press = tab.locator(".explorer"), tab.keyboard.press
    explorer.locator("[name=sentence]").focus()
    before = explorer.locator(".map").inner_html()
    press("ArrowDown")
    assert explorer.locator(".map").inner_html() != before and _shows_its_own_sentence(explorer)
    for key in ("Tab", "Tab", "Home", "ArrowRight"):
        press(key)
    expect(explorer.locator(".chosen th")).to_have_text("1")
    for key in ("Tab", "ArrowUp", "ArrowRight"):
        press(key)
    second = explorer.locator("th div").nth(1).inner_text()
    expect(explorer.locator(".readout")).to_contain_text(f"{second} at layer 2: ")
    expect(explorer.locator("[name=layer]")).to_have_value("2")
    press("Tab")
    assert not explorer.locator(":focus").count()
    tab.emulate_media(media="print")
    expect(explorer.locator(".key i")).to_be_visible()
    expect(explorer.locator("td").first).to_have_css("print-color-adjust", "exact")
    tab.emulate_media(media="screen")


def test_after_back_the_map_is_that_of_the_named_sentence(tab, report):
    tab.goto((report / "index.html").as_uri())
    tab.locator("[name=sentence]").select_option(index=7)
    tab.goto((report / "search.html").as_uri())
    tab.go_back()
    tab.evaluate("() => new Promise((done) => setTimeout(done, 100))")
    assert _shows_its_own_sentence(tab.locator(".explorer"))


def test_every_listed_mistake_opens(tab, report):
    tab.goto((report / "index.html").as_uri())
    rows = pd.read_csv(report / "results/own_data/errors.csv")["row"][:10]
    assert tab.locator("[data-explore]").count() == 10
    for row in rows:
        tab.get_by_role("button", name=f"row {row}", exact=True).click()
        expect(tab.locator("[name=sentence] option:checked")).to_contain_text(f"row {row}: ")
        assert _shows_its_own_sentence(tab.locator(".explorer"))


def test_the_methods_paragraph_is_copied(tab, report):
    tab.goto((report / "index.html").as_uri())
    tab.locator("button.copy").click()
    expect(tab.locator("button.copy")).to_have_text("Copied")
    assert tab.evaluate("navigator.clipboard.readText()").startswith("We probed tiny-bert")


@pytest.mark.parametrize("stem", ["02_probes", "13_token_positions", "15_own_data"])
def test_the_chapters_have_it_too(tab, book, stem):
    tab.goto((book / f"html/notebooks/{stem}.html").as_uri())
    explorer = tab.locator(".explorer")
    explorer.locator("[name=sentence]").select_option(index=1)
    assert _shows_its_own_sentence(explorer)
    explorer.locator("td").first.hover()
    assert " at layer " in explorer.locator(".readout").inner_text()
