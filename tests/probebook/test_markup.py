import csv

import pandas as pd
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from lib import plots
from probebook import markup
from probebook.cli.execute import _OwnKernel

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
        BeautifulSoup(markup.caption(f"Label. {text}", None), "html.parser").text
        == f"Label. {text}"
    )


def test_text_stays_text_in_figures():
    plots.use_style()
    figure, (ax,) = plots.panels([""])
    plots.token_map(ax, pd.DataFrame([{"layer": 1, "position": 0, "token": "$x^$", "v": 1}]), "v")
    figure.canvas.draw()  # as maths, this label would not parse
    assert ax.get_xticklabels()[0].get_text() == "$x^$"


def test_no_csv_cell_is_a_formula(tmp_path):
    tokens = ["=SUM(A1)", "@x", "-2+3", "+x", "-", "=", "-5", "NA", 'a "b", c']
    markup.write_csv(pd.DataFrame({"token": tokens, "value": -1.5}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    assert [token for token, _ in rows] == [f"'{token}" for token in tokens[:4]] + tokens[4:]
    assert {value for _, value in rows} == {"-1.5"}


def test_a_figure_of_scores_leaves_a_kernels_own_plots_showing():
    cells = [
        "import matplotlib.pyplot as plt, pandas; from lib import plots",
        "plots.scores(pandas.DataFrame(dict(model='m', layer=[0, 1], accuracy=1, low=1, high=1)))",
        "plt.plot([1, 2])",
    ]
    notebook = new_notebook(cells=list(map(new_code_cell, cells)))
    NotebookClient(notebook, kernel_manager_class=_OwnKernel).execute()
    shown = [[out.get("data", {}) for out in cell.outputs] for cell in notebook.cells]
    assert [sum("image/png" in data for data in outputs) for outputs in shown] == [0, 1, 1]
