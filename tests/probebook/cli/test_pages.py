import nbformat
from nbformat.v4 import new_code_cell, new_notebook, new_output

from probebook.cli.pages import chapter_page


def test_folded_code_without_output_shares_the_next_toggle(tmp_path):
    def cell(source, *, folded=True, shows=False):
        outputs = [new_output("stream", name="stdout", text=source)] * shows
        return new_code_cell(source, outputs=outputs, metadata={"tags": ["hide-input"] * folded})

    cells = [cell("a"), cell("b"), cell("c", shows=True), cell("d"), cell("e", folded=False)]
    nbformat.write(new_notebook(cells=cells), tmp_path / "chapter.ipynb")
    page = chapter_page(tmp_path / "chapter.ipynb")
    found = [(c.source, [output.text for output in c.outputs]) for c in page.cells]
    assert found == [("a\n\nb\n\nc", ["c"]), ("d", []), ("e", [])]
