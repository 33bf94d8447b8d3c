import shutil

import nbformat
from nbformat.v4 import new_code_cell, new_notebook, new_output

from probebook.cli import glossary
from probebook.cli.pages import chapter_page, say_how_to_run
from probebook.paths import PROJECT


def test_folded_code_without_output_shares_the_next_toggle(tmp_path):
    def cell(source, *, folded=True, shows=False):
        outputs = [new_output("stream", name="stdout", text=source)] if shows else []
        tags = ["hide-input"] if folded else []
        return new_code_cell(source, outputs=outputs, metadata={"tags": tags})

    cells = [cell("a"), cell("b"), cell("c", shows=True), cell("d"), cell("e", folded=False)]
    nbformat.write(new_notebook(cells=cells), tmp_path / "chapter.ipynb")
    page = chapter_page(tmp_path / "chapter.ipynb")
    shown = [(c.source, [output.text for output in c.outputs]) for c in page.cells]
    assert shown == [("a\n\nb\n\nc", ["c"]), ("d", []), ("e", [])]


def test_a_term_is_linked_once_and_only_in_prose():
    link = glossary.linker()
    untouched = "# A probe\n`probe` $layer$ [a probe](probe.md) <!-- null --> reprobed"
    assert link(untouched) == untouched
    assert link("Probes, and an edge\nprobe.") == (
        "{term}`Probes <probe>`, and an {term}`edge probe <edge probe>`."
    )
    assert link("A probe on a layer.") == "A probe on a {term}`layer <layer>`."


def test_a_repository_adds_its_link_and_the_install_line():
    def said(repository):
        page = chapter_page(path := PROJECT / "notebooks/05_word_order.ipynb")
        say_how_to_run(page, path, repository)
        return page.cells[1].source

    assert "pip install" not in said("")
    assert "(https://example.org/a) with `pip install git+https://example.org/a`" in said(
        "https://example.org/a"
    )


def test_only_a_chapter_of_the_edition_offers_its_results(tmp_path):
    def said(name):
        path = shutil.copy(PROJECT / "notebooks/05_word_order.ipynb", tmp_path / f"{name}.ipynb")
        say_how_to_run(page := chapter_page(path), path, "")
        return page.cells[1].source

    assert "edition" in said("05_word_order") and "edition" not in said("30_mine")
