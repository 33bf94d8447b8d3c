"""The rendered books in headless Chromium, from disk and with no network."""

from pathlib import Path
from urllib.parse import unquote, urldefrag, urlsplit
from urllib.request import url2pathname

import pytest
from playwright.sync_api import sync_playwright

_FAULTS = """() => [
    ...[...document.images].filter((i) => !i.naturalWidth).map((i) => `image ${i.src}`),
    ...[...document.querySelectorAll(".math")]
        .filter((m) => !m.querySelector("mjx-container") ||
            m.querySelector("mjx-merror, [style*=red]"))
        .map((m) => `equation ${m.textContent}`),
]"""


@pytest.fixture(scope="module")
def tab(chromium):
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        yield browser.new_context(offline=True).new_page()
        browser.close()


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


def test_the_findings_fit_one_screen(tab, edition):
    tab.set_viewport_size({"width": 1366, "height": 768})
    tab.goto((edition / "html/index.html").as_uri())
    findings = tab.locator(".findings")
    assert findings.locator("img").count() == 1 and "The 41 claims" in findings.inner_text()
    box = findings.bounding_box()
    assert box["y"] + box["height"] <= 768


def test_the_explorer_works(tab, any_book):
    tab.goto((any_book / "html/notebooks/15_own_data.html").as_uri())
    explorer, seen = tab.locator(".explorer"), set()
    for sentence, method in [(0, 0), (1, 0), (1, 1)]:
        explorer.locator("[name=sentence]").select_option(index=sentence)
        explorer.locator("[name=method]").select_option(index=method)
        seen.add(explorer.locator(".map").inner_html())
    assert len(seen) == 3
    explorer.locator("td").first.hover()
    assert " at layer " in explorer.locator(".readout").inner_text()
