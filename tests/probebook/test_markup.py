import csv
import warnings
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pandas as pd
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib import font_manager
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from lib import plots
from probebook import markup
from probebook.cli.kernels import Kernels
from probebook.page import Page

AWKWARD = ["<script>", "$x^$", "`", "``", "{doc}", "|", "*", "_", "[a](b)", "\\", "&amp;", " ", "a"]
texts = st.lists(st.sampled_from(AWKWARD), min_size=1).map("".join).filter(str.strip)


@given(texts)
def test_text_stays_text_in_markdown(text):
    for escape in (markup.code, markup.plain):
        page = BeautifulSoup(MarkdownIt().render(f"x {escape(text)} y"), "html.parser")
        assert page.get_text().strip() == f"x {' '.join(text.split())} y"


@given(texts)
def test_text_stays_text_in_html(text):
    text = text.replace(" ", "a")
    table = markup.table(pd.DataFrame({"token": [text]}), digits=2)
    assert BeautifulSoup(table, "html.parser").td.get_text() == text
    assert (
        BeautifulSoup(markup.caption(f"Label. {text}", {}), "html.parser").text == f"Label. {text}"
    )


def test_text_stays_text_in_figures():
    plots.use_style()
    figure, (ax,) = plots.panels([""])
    plots.token_map(ax, pd.DataFrame([{"layer": 1, "position": 0, "token": "$x^$", "v": 1}]), "v")
    figure.canvas.draw()  # as maths, this label would not parse
    assert ax.get_xticklabels()[0].get_text() == "$x^$"


def test_no_csv_cell_is_a_formula():
    tokens = ["=SUM(A1)", "@x", "-2+3", "+x", "-", "=", "-5", "NA", 'a "b", c']
    written = markup.as_csv(pd.DataFrame({"token": tokens, "value": -1.5}))
    rows = list(csv.reader(written.decode().splitlines()))[1:]
    assert [token for token, _ in rows] == [f"'{token}" for token in tokens[:4]] + tokens[4:]
    assert {value for _, value in rows} == {"-1.5"}


def test_a_figure_of_scores_leaves_a_kernels_own_plots_showing():
    cells = [
        "import matplotlib.pyplot as plt, pandas; from lib import plots",
        "plots.scores(pandas.DataFrame(dict(model='m', layer=[0, 1], accuracy=1, low=1, high=1)))",
        "plt.plot([1, 2])",
    ]
    notebook = new_notebook(cells=list(map(new_code_cell, cells)))
    with Kernels(live=False) as kernels:
        NotebookClient(notebook, kernel_manager_class=kernels.manager("any")).execute()
    shown = [[out.get("data", {}) for out in cell.outputs] for cell in notebook.cells]
    assert [sum("image/png" in data for data in outputs) for outputs in shown] == [0, 1, 1]


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_numbers_read_back_equal(values):
    values = [*values, 20240317.0, 20240349.0]
    lines = markup.as_csv(pd.DataFrame({"value": values})).splitlines()
    assert list(map(float, lines[1:])) == values


def test_an_svg_is_well_formed_whatever_its_text():
    figure, _ = plots.panels(["run\x1b[0m \x01 -- <b>"])
    assert ElementTree.fromstring(plots.image(figure, "svg")).tag.endswith("svg")


def test_a_figure_takes_an_installed_font_or_says_that_there_is_none(tmp_path, monkeypatch):
    bundled = Path(matplotlib.get_data_path())  # its STIX has the kana の, and its DejaVu has not
    fonts = [f for f in font_manager.fontManager.ttflist if Path(f.fname).is_relative_to(bundled)]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", fonts)
    page, said = Page("mine", tmp_path, "model"), []
    monkeypatch.setattr(page, "say", said.append)
    figure, _ = plots.panels(["の"])
    page.figure(figure, "a", None, "Kana.")
    with warnings.catch_warnings(action="error"):
        figure.savefig(tmp_path / "a.png")
    assert not said
    page.figure(plots.panels(["の क"])[0], "b", None, "Hindi.")
    assert "No installed font has `क`" in said[0]


def test_a_small_p_is_never_shown_as_zero():
    assert [markup.p_value(p) for p in (0.0004, 0.0042)] == ["p < 0.001", "p = 0.004"]
    assert "&lt; 0.001" in markup.table(pd.DataFrame({"p": [0.0004, None]}), 2)
