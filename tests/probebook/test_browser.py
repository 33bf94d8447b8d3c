"""The rendered books in headless Chromium, from disk and with no network."""

from pathlib import Path
from urllib.parse import unquote, urldefrag, urlsplit
from urllib.request import url2pathname

import pandas as pd
import pytest
from playwright.sync_api import expect

from probebook.claims.rules import rules
from probebook.cli import figure_index

_FAULTS = """() => [
    ...[...document.images].filter((i) => !i.naturalWidth && i.loading != "lazy")
        .map((i) => `image ${i.src}`),
    ...[...document.querySelectorAll(".math")]
        .filter((m) => !m.querySelector("mjx-container") ||
            m.querySelector("mjx-merror, [style*=red]"))
        .map((m) => `equation ${m.textContent}`),
]"""


def _faults(tab, pages):
    faults, places, links = [], {}, set()
    listeners = {
        "pageerror": lambda error: faults.append(f"script {error}"),
        "requestfailed": lambda request: faults.append(f"request {request.url}"),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    for page in pages:
        tab.goto(page.as_uri())
        tab.evaluate("() => window.MathJax?.startup?.promise")
        faults += tab.evaluate(_FAULTS)
        places[page.as_uri()] = tab.eval_on_selector_all("[id]", "all => all.map((e) => e.id)")
        links |= set(tab.eval_on_selector_all("a[href]", "all => all.map((a) => a.href)"))
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    for link in sorted(link for link in links if link.startswith("file:")):
        file, place = urldefrag(link)
        exists = Path(url2pathname(urlsplit(file).path)).is_file()
        if not exists or (place and file in places and unquote(place) not in places[file]):
            faults.append(f"link {link}")
    return faults


def test_the_check_sees_each_kind_of_fault(tab, tmp_path):
    (page := tmp_path / "page.html").write_text(
        '<img src="no.png"><p class="math">x</p><a href="no.html"></a><a href="#no"></a>'
        "<script>no()</script>"
    )
    kinds = sorted(fault.split()[0] for fault in _faults(tab, [page]))
    assert kinds == ["equation", "image", "link", "link", "request", "script"]


def test_no_link_image_or_equation_is_broken(tab, any_book):
    html = any_book / "html"
    pages = [*html.glob("*.html"), *html.glob("notebooks/*.html"), *html.glob("manual/*.html")]
    assert len(pages) > 28
    if any_book.name == "edition":  # its manual is the other book's
        pages = [page for page in pages if page.parent.name != "manual"]
    assert _faults(tab, pages) == []


def test_the_front_page_fits_two_screens(tab, edition):
    tab.set_viewport_size({"width": 1366, "height": 768})
    tab.goto((edition / "html/index.html").as_uri())
    box = tab.locator("article").bounding_box()
    assert box["y"] + box["height"] <= 2 * 768


_CUT = """(selector) => [
    ...[...document.querySelectorAll("details")].filter((box) => !(box.open = true)),
    ...[document.documentElement, ...document.querySelectorAll(selector)]
        .filter((box) => box.scrollWidth > box.clientWidth + 1),
].map((box) => `${location.pathname}: ${box.textContent.slice(0, 60)}`)"""


@pytest.mark.parametrize(
    ("width", "whole"),
    [
        (360, ".claim-values, .verdicts, .nulls, .of-intervals, div.math, mjx-container[display]"),
        (1280, "pre, .claim-values"),
    ],
)
def test_nothing_runs_off_the_screen(tab, any_book, width, whole):
    tab.set_viewport_size({"width": width, "height": 800})
    html, cut = any_book / "html", []
    for page in [*html.glob("*.html"), *html.glob("notebooks/*.html"), *html.glob("manual/*.html")]:
        tab.goto(page.as_uri())
        tab.evaluate("() => window.MathJax?.startup?.promise")
        cut += tab.evaluate(_CUT, whole)
    assert cut == []


def test_a_phone_gets_the_narrow_figures(tab, book):
    for width, shown in [(360, "for-phones"), (1280, "")]:
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto((book / "html/notebooks/05_word_order.html").as_uri())
        # Not `:visible`, which misses a lazy image until it has loaded and has a height.
        kinds = tab.eval_on_selector_all(
            "article img", "all => all.filter((i) => i.checkVisibility()).map((i) => i.className)"
        )
        assert len(kinds) > 1 and set(kinds) == {shown}


def test_a_link_to_a_verdict_unfolds_it(tab, book):
    tab.goto((book / "html/verdicts.html").as_uri())
    tab.locator("[data-claim=M10] a").first.click()
    expect(tab.locator("#claim-m10 table")).to_be_visible()
    expect(tab.locator("#claim-m11 table")).to_be_hidden()


def test_everyday_words_find_a_chapter(tab, any_book):
    tab.goto(f"{(any_book / 'html/search.html').as_uri()}?q=swapped+words+salient")
    expect(tab.locator("ul.search a[href*='05_word_order']").first).to_be_visible()


@pytest.mark.parametrize("width", [360, 1280])
def test_the_index_leads_to_every_figure_of_the_papers(tab, edition, width):
    tab.set_viewport_size({"width": width, "height": 800})
    tab.goto((edition / "html/figures.html").as_uri())
    entries = tab.locator("section:has(> h3)")
    assert entries.count() == entries.get_by_role("link", name="See ours").count() == 32
    entries.filter(has_text="How far swapped tokens move").get_by_text("See ours").click()
    expect(tab.locator(":target")).to_contain_text("Figure 7")
    expect(tab.locator(":target")).to_be_in_viewport()


def test_every_claim_about_a_figure_is_in_the_index():
    listed = " ".join(pd.read_csv(figure_index.FILE)["claims"].dropna()).split()
    assert {rule.id for rule in rules().values() if rule.figure_or_table} <= set(listed)


@pytest.mark.parametrize("name", ["Figure 7", "Table 3"])
def test_a_search_for_a_figure_finds_its_entry(tab, book, name):
    tab.goto(f"{(book / 'html/search.html').as_uri()}?q={name}")
    entry = f"figures.html#{name.lower().replace(' ', '-')}"
    expect(tab.locator(f"ul.search li:nth-child(-n + 8) a[href='{entry}']")).to_be_visible()


def test_a_notebook_downloads_from_disk(tab, book):
    tab.goto((book / "html/notebooks/05_word_order.html").as_uri())
    with tab.expect_download() as download:
        tab.get_by_text("download this notebook").click()
    assert download.value.suggested_filename == "05_word_order.ipynb"
    assert "Chapter(" in download.value.path().read_text("utf-8")


@pytest.mark.parametrize("width", [360, 1280])
def test_the_explorer_keeps_its_method_and_layer(tab, book, width):
    """The last sentence has a map for BShift alone."""
    tab.set_viewport_size({"width": width, "height": 800})
    tab.goto((book / "html/notebooks/13_token_positions.html").as_uri())
    tab.locator("[name=method]").select_option("GridLoc for Tense")
    tab.locator("[name=layer]").fill("1")
    for sentence in (3, 1):
        tab.locator("[name=sentence]").select_option(index=sentence)
    expect(tab.locator("[name=method]")).to_have_value("GridLoc for Tense")
    expect(tab.locator(".explorer label strong")).to_have_text("1")
