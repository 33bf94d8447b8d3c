"""Whole builds at the smoke profile, with tiny models."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from urllib.parse import unquote, urlsplit

import jupytext
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from lib import Study
from probebook.claims.rules import rules
from probebook.cli.main import main
from probebook.corpora.tasks import TASK_FILES
from probebook.paths import PROJECT
from tests.kernel import STEMS, downloaded, kernel, run_all
from tests.probebook.test_quotations import quotations
from tests.tiny import LAYERS, save_chat_model, save_language_model

pytestmark = pytest.mark.slow
# What each chapter's captions must name, of its paper's figures and tables or of its own.
CAPTIONS = {
    "00_first_probe": ["A probe", "Accuracy by layer", "Saliency by token"],
    "01_data": ["Sizes", "Lengths", "Short cuts"],
    "02_probes": ["Table A.1", "Table A.2"],
    "03_sentence_length": ["Figure 1", "Figure 2", "Figure A.1", "Figure A.2"],
    "04_tense_and_number": ["Figure 3", "Figure 4", "Figure A.3", "Figure A.4", "Rankings"],
    "05_word_order": ["Figure 5", "Figure 6", "Figure 7"],
    "06_attention_norms": ["Figure 8", "Figure 9", "Figure A.5"],
    "07_clause_order": ["Figure 10", "Figure A.6"],
    "08_control": ["Table 1"],
    "09_best_layers": ["Figure 1", "Table 1", "Our accuracy", "Our correlations"],
    "10_scalar_mix": ["Table 2", "Figure 2", "What each layer adds", "Our measures"],
    "11_gridloc": ["Figure 3", "Figure 4", "Level order"],
    "12_variance": ["Figure 5a", "Figure 5b", "Figure 5c", "Figure 6", "Shared batches"],
    "13_token_positions": ["Figure 7", "Figure 8", "Targets", "Endings", "Agreement between seeds"],
    "14_tree_depth": ["Figure 9", "Table 3a", "Table 3b"],
    "15_own_data": ["Score by layer", "Baselines", "Description length", "Top tokens"],
    "16_model_or_probe": ["Baselines", "Description length", "Geometry", "Saliency", "GridLoc"],
    "17_agreement": ["Rank agreement", "Targets", "Faithfulness", "Beyond random"],
    "18_other_models": ["Models by depth", "Best layers", "Five rules"],
    "19_spans": ["Cumulative scores", "Expected layer against dispersion", "Selectivity"],
    "21_unseen_text": ["Truth by layer", "Baselines", "Transfer", "Token by token", "Edits"],
    "22_gridloc_at_size": ["Learning", "By training size"],
}


def _build(out, model, *arguments):
    options = ["--profile", "smoke", "--model", str(model), "--out", str(out)]
    assert main(["build", *options, *map(str, arguments)]) == 0
    return out


def _soup(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def _article(book, stem):
    return _soup(book / "html/notebooks" / f"{stem}.html").article


def _shown(article):
    """The computed text, without the code that computes it."""
    return " ".join(" ".join(cell.get_text().split()) for cell in article.select(".cell_output"))


@pytest.mark.parametrize("stem", CAPTIONS)
def test_every_page_is_whole(book, stem):
    article = _article(book, stem)
    captions = " ".join(caption.get_text() for caption in article.select(".result-caption"))
    assert [name for name in CAPTIONS[stem] if name not in captions] == []
    solutions = article.select(".tag_solution")
    assert [bool(cell.select("details table")) for cell in solutions] == [True, True]
    for cell in solutions:  # on so little data, an exercise may have no answer
        cell.decompose()
    assert not article.select(".finding, .tag_finding")
    assert all(
        cell.select("details:not([open]) .cell_output")
        for cell in article.select(".cell.tag_details")
    )
    headings = [heading.get_text() for heading in article.select("h2")]
    for claim in article.select("details.claim"):
        assert claim.find_previous("h2").get_text() == headings[-1] and not claim.has_attr("open")
    assert len(article.select(".callout-answer")) == 1
    shown = _shown(article)
    data = "voice.csv" if stem in ("00_first_probe", "15_own_data") else "builtin"
    model, data = ("tiny-chat", "made in the notebook") if "21" in stem else ("tiny-bert", data)
    assert f"Model {model}, data {data}, profile smoke." in shown
    assert "is no evidence about the papers" in shown
    assert not re.search(r"\bnan\b", shown, re.IGNORECASE)
    assert not article.select(
        ".output.stream, .output.stderr, .output.traceback, .output.text_plain"
    )
    assert "injected" not in str(article) and str(book) not in str(article)
    for image in article.select("img"):
        links = image.find_next(class_="result-caption").select("a")
        assert [link.get_text() for link in links][-2:] == ["PDF", "SVG"]
        assert len(image["alt"].split()) > 3
        assert image["alt"].startswith(image.find_next(class_="result-caption").b.get_text())


def test_every_link_works_from_disk_with_no_network(book):
    pages = [path for path in (book / "html").rglob("*.html") if "_static" not in path.parts]
    tables = set()
    for page in pages:
        for element in _soup(page).select("a[href], link[href], script[src], img[src]"):
            url = urlsplit(element.get("href") or element.get("src"))
            if url.scheme or url.netloc:
                assert element.name == "a", f"{page.name} loads {url.geturl()}"
            elif url.path:
                target = page.parent / unquote(url.path)
                assert target.exists(), f"{page}: {url.path}"
                tables |= {target.resolve()} if target.suffix == ".csv" else set()
    assert len(tables) > 40
    assert all(len(pd.read_csv(table)) for table in tables)


def test_the_joined_tables(book):
    accuracy = pd.read_csv(book / "results/accuracy.csv")
    run = ["model", "task", "variant", "train_size", "pooling", "layer", "seed"]
    assert not accuracy.duplicated(run).any()
    assert accuracy["accuracy"].between(0, 1).all()
    controls = {"uncapped", "tenth", "random weights", "shuffled labels", "smaller", "other model"}
    assert set(accuracy["variant"]) == {"main", "regression", *controls}
    assert set(accuracy.query("variant == 'main' and pooling == 'cls'")["task"]) == {
        *TASK_FILES,
        "voice",
    }
    assert set(accuracy["layer"]) == set(range(LAYERS + 1))

    top = pd.read_csv(book / "results/top_tokens.csv", keep_default_na=False)
    assert set(top["task"]) == {"SentLen", "Tense", "ObjNum", "CoordInv", "voice"}
    assert (top.query("rank == 1")["saliency"].abs() == 1).all()

    weights = pd.read_csv(book / "results/gridloc_layers.csv").query("variant == 'main'")
    totals = weights.groupby(["model", "task", "seed", "epoch"])["weight"].sum()
    assert totals.tolist() == pytest.approx([1] * 11 * 2 * 2, abs=1e-4)


def test_the_table_of_claims_agrees_with_the_pages(any_book):
    claims = pd.read_csv(any_book / "results/claims.csv", keep_default_na=False, index_col="id")
    assert list(claims.index) == list(rules())
    assert (claims["value"] != "").any()
    assert ((claims["verdict"] == "not testable here") == (claims["reason"] != "")).all()
    table = _soup(any_book / "html/verdicts.html")
    chapters = {path.name: _soup(path) for path in (any_book / "html/notebooks").glob("*.html")}
    for claim, row in claims.iterrows():
        places = [table.select_one(f"[data-claim={claim}]")]
        if row["value"]:
            page, _, anchor = places[0].a["href"].removeprefix("notebooks/").partition("#")
            places.append(chapters[page].find(id=anchor))
            assert places[1].select('a[href^="#result-"]') or any_book.name != "edition"
        for place in places:
            assert place.select_one(".verdict").get_text() == row["verdict"]
            assert place.select_one(".evidence").get_text() == row["evidence"]
            values = [part.rpartition(": ")[2] for part in row["value"].split("; ")]
            assert all(value in place.get_text() for value in values)
        assert not row["null"] or all(row["null"] in place.get_text() for place in places)
        if "random weights" in row["null"] or "shuffled labels" in row["null"]:
            assert all(place.select('a[href$="model_or_probe.html"]') for place in places)


def test_a_trial_gives_no_verdict(book):
    claims = pd.read_csv(book / "results/claims.csv")
    assert set(claims["verdict"]) == {"not testable here"} and claims["value"].count() >= 36


def test_the_published_arithmetic_is_on_the_page(book):
    taus = pd.read_csv(book / "results/best_layers/published_tau.csv")
    assert (
        taus["tau"].round(3).tolist()
        == taus["printed tau"].tolist()
        == [0.596, 0.269, 0.455, 0.049]
    )
    correlations = pd.read_csv(book / "results/scalar_mix/published_correlations.csv")
    assert correlations["r"].round(3).tolist() == [
        0.321,
        0.938,
        -0.870,
        -0.792,
        -0.820,
        0.935,
        -0.907,
        -0.098,
    ]


def test_a_repeat_runs_nothing_and_a_parameter_reruns_only_its_chapters(
    book, tiny_bert, tiny_chat, tmp_path, capsys
):
    book = shutil.copytree(book, tmp_path / "book")
    _build(book, tiny_bert, "-p", "coordinators", "and", "-p", "chat_model", tiny_chat)
    assert re.findall(r"\[\d+/\d+\] (\w+)", capsys.readouterr().out) == ["clause_order"]
    record = json.loads((book / "run.json").read_text())
    assert all(chapter["seconds"] > 0 for chapter in record["chapters"].values())
    assert "Not run." not in (book / "html/answers.html").read_text(encoding="utf-8")


def test_partial_official_data_a_decoder_and_a_second_model(
    tmp_path, tiny_models, real_data, parser
):
    parameters = {"model": tiny_models["gpt2"], "compare": tiny_models["t5"], "profile": "smoke"}
    parameters |= {"data": real_data / "senteval-sample", "out": tmp_path}
    shown = {}
    for stem in [*STEMS[:21], STEMS[22]]:  # the other has a model and data of its own
        with kernel() as shell:
            shown[stem] = run_all(shell, stem, **parameters)
    for stem in ("02_probes", "04_tense_and_number", "09_best_layers", "11_gridloc", "15_own_data"):
        assert "tiny-t5 minus tiny-gpt2" in shown[stem]
    accuracy = pd.concat(map(pd.read_csv, tmp_path.glob("results/probes/accuracy*.csv")))
    tense = accuracy.query("task == 'Tense' and pooling == 'mean'")
    means = tense.groupby(["variant", "layer"])["accuracy"].mean()
    paired = pd.read_csv(tmp_path / "results/probes/comparison.csv").query("task == 'Tense'")
    gaps = means["comparison"] - means["main"]
    assert paired["value"].tolist() == pytest.approx(gaps.tolist(), abs=1e-4)
    assert "it has 68 usable sentences" in shown["05_word_order"]
    assert "Suspect plurals" in shown["01_data"] and "Table 3a" in shown["14_tree_depth"]
    assert "no evidence" not in shown["02_probes"]
    assert set(accuracy["pooling"]) == {"mean", "last"}
    assert quotations(tmp_path, (real_data / "senteval-sample").glob("*.txt")) == set()
    with kernel() as shell:
        stopped = run_all(shell, "05_word_order", replay=str(tmp_path), out=str(tmp_path))
    assert "it has 68 usable sentences" in stopped


def test_a_notebook_runs_alone_under_papermill(tmp_path, tiny_bert, empty_store):
    papermill = Path(sys.executable).with_name("papermill")
    parameters = {"model": tiny_bert, "data": "builtin", "profile": "smoke"}
    options = [part for name, value in parameters.items() for part in ("-p", name, value)]
    command = [papermill, PROJECT / "notebooks/05_word_order.ipynb", "out.ipynb", *options]
    environment = os.environ | {"JUPYTER_PREFER_ENV_PATH": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    written = {path.stem for path in tmp_path.glob("_build/alone/results/*/*.csv")}
    assert "distances" in written


@pytest.mark.parametrize("stem", STEMS)
def test_a_download_runs_on_another_model(book, tmp_path, stem):
    notebook = downloaded(book / "html/notebooks" / f"{stem}.html")
    prose = " ".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert not re.search(r"\]\((?!https:)", prose)  # a link into the book would be dead
    model = save_language_model(tmp_path / "another", "distilbert", words=["is", "are", "was"])
    chat_model = save_chat_model(tmp_path / "chat" / "another")
    parameters = {"model": str(model), "chat_model": str(chat_model), "profile": "smoke"}
    with chdir(tmp_path), kernel() as shell:
        shown = run_all(shell, jupytext.writes(notebook, "py:percent"), **parameters)
    assert "Model `another`" in shown
    assert list(tmp_path.glob(f"_build/alone/results/{stem[3:]}/*.csv"))


def test_a_page_shows_the_parameters_that_it_mentions(book):
    shown = _article(book, "05_word_order").select_one(".callout-rerun pre").get_text()
    assert re.findall(r"(\w+) =", shown) == ["example_sentence", "swapped_words"]


def test_the_manual_has_every_public_call(book):
    text = _soup(book / "html/manual/calls.html").article.get_text()
    calls = [name for name in vars(Study) if not name.startswith("_")]
    assert [name for name in calls if f"Study.{name}" not in text] == []
    assert "Study.top_tokens(on=None, *, count=4)" in text and "lib.intervention.patch(" in text


def test_a_chat_model_that_cannot_be_found_ends_its_chapter_alone(tmp_path, tiny_bert, capsys):
    absent = tmp_path / "absent"
    options = ["--only", "unseen_text,data", "--tasks", "Tense", "-p", "chat_model", absent]
    book = _build(tmp_path / "book", tiny_bert, *options)
    assert "This chapter ends here." in _article(book, "21_unseen_text").get_text()
    assert "absent" in capsys.readouterr().out and _article(book, "01_data").select("table")
    save_chat_model(absent)
    assert _article(_build(book, tiny_bert, *options), "21_unseen_text").select(".callout-answer")
