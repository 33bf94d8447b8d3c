"""`probebook probe`, from a table to the page, with tiny models."""

import csv
import json
import os
import random
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import precision_recall_fscore_support

from lib import Study
from lib.models import families
from lib.store.entries import Store
from probebook.cli.main import main
from probebook.corpora.builtin.lexicon import NOUNS
from probebook.paths import PROJECT
from tests.kernel import definitions, downloaded, kernel, run_all, tables
from tests.tiny import LAYERS, POSITIONS, save_chat_model

pytestmark = pytest.mark.slow
HOSTILE = ["<script>alert(1)</script>", "$x^$ `a` {doc}`b` | c", "=1+1"]


def _write(path, label, count=400):
    """Sentences of random nouns; `label` may change one as it labels it."""
    rng = random.Random(0)
    sentences = [rng.choices(NOUNS["tool"][:12], k=rng.randint(5, 9)) for _ in range(count)]
    rows = [(label(words, rng), " ".join(words)) for words in sentences]
    pd.DataFrame(rows, columns=["label", "text"]).to_csv(path, index=False)
    return path


def _probe(file, model, *arguments):
    out = file.with_suffix("")
    options = ["--model", model, "--out", out, "-p", "seeds", 2, "-p", "gridloc_epochs", 2]
    assert main(["probe", *map(str, [file, *options, *arguments])]) == 0
    return out


def _page(out):
    return BeautifulSoup((out / "html/index.html").read_text(encoding="utf-8"), "html.parser")


def _summary(out):
    return " ".join(_page(out).select_one(".callout-answer").get_text().split())


def _result(out, name):
    return pd.read_csv(out / "results/own_data" / f"{name}.csv", keep_default_na=False)


def _plant(words, rng):
    if planted := rng.random() < 0.3:
        words[rng.randrange(len(words))] = "Zyzzyva,"
    return "yes" if planted else "no"


@pytest.fixture(scope="module")
def planted(tmp_path_factory, tiny_bert, tiny_models):
    file = _write(tmp_path_factory.mktemp("planted") / "mine.csv", _plant)
    with file.open("a") as more:
        more.write(f"no,{'hammer ' * 600}\nyes,\n")
    bare = shutil.copytree(
        tiny_bert, file.parent / tiny_bert.name, ignore=shutil.ignore_patterns("tok*")
    )
    return _probe(
        file, tiny_bert, "--compare", bare, "--compare", tiny_models["gpt2"], "-p", "seeds", 1
    )


def test_a_planted_word_is_named_first(planted):
    summary = _summary(planted)
    assert "The label can be read, with a test balanced accuracy" in summary
    assert "over all the classes, are zyzzyva," in summary
    peak = _result(planted, "layers").set_index("layer")["value"].idxmax()
    assert f"It can be read at layers 0 to {LAYERS}:" in summary
    assert f"It peaks at layer {peak}," in summary
    assert "not clearly above bag of words (1.00)" in summary
    assert (
        _result(planted, "top_words").query("rank == 1 and `class` == 'yes'")["word"].item()
        == "zyzzyva"
    )


def test_the_page_opens_with_the_summary_and_says_what_was_lost(planted):
    article = _page(planted).article
    assert article.select(".callout-answer, h2")[0].name == "div"
    assert all(cell.find_parent("details") for cell in article.select(".cell_input"))
    assert "Exercises" not in article.get_text()
    assert "Cut at the limit of tiny-bert: 1 row (402)." in article.get_text()
    assert f"The model's limit is {POSITIONS} tokens." in article.get_text()
    assert "Dropped for an empty text: 1 row (403)." in article.get_text()
    links = {a["href"] for a in article.select(".result-caption a")}
    assert {Path(link).suffix for link in links} == {".csv", ".pdf", ".svg"}
    assert all((planted / "html" / link).stat().st_size for link in links)


def test_the_predictions_give_the_reported_accuracy(planted):
    predictions = _result(planted, "predictions")
    assert predictions["row"].tolist() == list(range(2, 403))
    accuracy = pd.read_csv(planted / "results/accuracy.csv").query("pooling == 'mean'")
    assert set(accuracy["task"]) == {"mine"} and set(accuracy["layer"]) == set(range(LAYERS + 1))
    runs = accuracy.set_index(["variant", "seed", "layer"])["accuracy"].sort_index()
    right = predictions["predicted"] == predictions["label"]
    reported = _result(planted, "baselines").set_index("system")["value"]["the model"]
    assert right.groupby(predictions["label"]).mean().mean() == pytest.approx(reported, abs=1e-5)
    assert not runs["random weights"].equals(runs["main"])
    assert runs["shuffled labels"].mean() < 0.65


@pytest.mark.parametrize("width", [360, 1280])
def test_the_one_file_works_alone(planted, tmp_path, tab, width):
    alone, requests = Path(shutil.copy(planted / "report.html", tmp_path)), []
    page = tab.context.new_page()
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: requests.append(f"script {error}"))
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(alone.as_uri())
    page.evaluate("() => MathJax.startup.promise")
    assert " ".join(page.locator(".callout-answer").inner_text().split()) == _summary(planted)
    assert page.locator("div.math svg").count() == page.locator("div.math").count() > 0
    widths = page.eval_on_selector_all("img", "all => all.map((image) => image.naturalWidth)")
    assert len(widths) > 3 and all(widths)
    assert page.evaluate("() => document.documentElement.scrollWidth") <= width
    peak = page.locator(".explorer label strong").inner_text()
    assert f"It peaks at layer {peak}," in _summary(planted)
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    page.close()


def test_the_notebook_on_offer_is_the_one_that_ran(planted):
    cells = downloaded(planted / "html/index.html").cells
    (given,) = (cell for cell in cells if "injected-parameters" in cell.metadata.get("tags", []))
    assert "mine.csv" in given.source and any(cell.get("outputs") for cell in cells)


def test_the_summary_says_which_model_is_better(planted):
    assert "tiny-bert or tiny-bert (2)? In balanced accuracy, neither is" in _summary(planted)
    curve = pd.DataFrame({"layer": [0, 1, 2], "value": [-0.1, 0.01, 0.2], "main": 0.6})
    curve = curve.eval("low = value - 0.05\nhigh = value + 0.05\ncompared = main + value")
    names = definitions("15_own_data", facts=SimpleNamespace(label="A"), measure="", metric="")
    said = names["which_is_better"]("B", curve)
    assert "`B` is clearly better at layer 2, by up to 0.20" in said
    assert "`A` is clearly better at layer 0, by up to 0.10" in said


@pytest.mark.parametrize(
    ("low", "shares", "said"),
    [
        (0.45, [0.5, 0.5], "is not shown to carry over."),
        (0.6, [0.5, 0.5], "loses some."),
        (0.6, [0.7, 0.3], "is not shown to carry over."),
        (0.85, [0.5, 0.5], "carries over."),
        (0.85, [1], "cannot be judged"),
        (0.85, None, "cannot be judged"),
    ],
)
def test_the_summary_says_whether_a_probe_carries_over(low, shares, said):
    context = {"metric": "accuracy", "read": {"several": False}, "numeric": False, "spans": False}
    names = definitions("15_own_data", models=None, **context)
    scores = {"accuracy": low + 0.05, "low": low, "high": low + 0.1, "in_domain": 0.9}
    assert said in names["carries_over"](pd.Series(scores | {"table": "b", "layer": 1}), shares)


def test_a_model_compared_with_its_copy_differs_nowhere(planted):
    paired = _result(planted, "comparison")
    assert set(paired["compared_model"]) == {"tiny-bert (2)"}
    assert (paired[["value", "low", "high"]] == 0).all(axis=None)
    assert set(_result(planted, "comparison_2")["compared_model"]) == {"tiny-gpt2"}
    compared = pd.read_csv(planted / "results/accuracy.csv").query("variant == 'comparison'")
    assert set(compared["model"]) == {"tiny-bert (2)", "tiny-gpt2"}


def test_random_labels_find_nothing_and_any_text_stays_text(tmp_path, tiny_models):
    def label(words, rng):
        words.append(rng.choice(HOSTILE))
        words[0] = "=SUM(A1)"
        return rng.choice(HOSTILE)

    out = _probe(_write(tmp_path / "a `$b$` <i>.csv", label), tiny_models["llama"])
    assert _summary(out).startswith("Summary. Nothing was found.")
    assert "lean on most" not in _summary(out)
    assert _result(out, "confusions")["rows"].sum() == len(_result(out, "errors"))
    alone = BeautifulSoup((out / "report.html").read_text("utf-8"), "html.parser")
    assert set(HOSTILE) <= {cell.get_text() for cell in alone.select(".result-table th")}
    article = _page(out).article
    assert "its last token stands in" in article.get_text()
    assert "a `$b$` <i>.csv gives 400 rows" in article.get_text()
    assert set(HOSTILE) <= {cell.get_text() for cell in article.select(".result-table th")}
    data, program = article.select("script")
    assert "alert" not in program.string
    assert any(HOSTILE[0] in shown["note"] for shown in json.loads(data.string)["sentences"])
    cells = {c for f in out.glob("results/**/*.csv") for row in csv.reader(f.open()) for c in row}
    assert "'=1+1" in cells and not any(c.startswith("=") and c != "=" for c in cells)


def test_a_small_numeric_table_under_papermill_with_any_hash_seed(tmp_path, tiny_models):
    _write(tmp_path / "mine.csv", lambda words, rng: 2e9 + len(words) + rng.random() / 2, count=60)
    shutil.copytree(tiny_models["t5"], tmp_path / "models/mine")
    parameters = {"model": "models/mine", "data": "mine.csv", "profile": "smoke"}
    options = [part for name, value in parameters.items() for part in ("-p", name, value)]
    command = [Path(sys.executable).with_name("papermill"), PROJECT / "notebooks/15_own_data.ipynb"]
    command += ["out.ipynb", *options, "-p", "out", "o1"]
    variables = {
        "PYTHONHASHSEED": "1",
        "PROBEBOOK_CACHE": "another",
        "JUPYTER_PREFER_ENV_PATH": "1",
    }
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    with chdir(tmp_path), kernel() as shell:  # this process has a random hash seed
        run_all(shell, "15_own_data", **parameters, out="o2")
    assert tables(tmp_path / "o1") == tables(tmp_path / "o2") and len(tables(tmp_path / "o1")) > 10
    assert "The data is too small" in (tmp_path / "out.ipynb").read_text(encoding="utf-8")
    scores = _result(tmp_path / "o1", "scores").query("system == 'sentence length'")
    assert dict(zip(scores["metric"], scores["value"], strict=True)) == pytest.approx(
        {"r2": 1, "mean_absolute_error": 0.125}, abs=0.1
    )


def test_too_few_groups_are_not_called_a_negative_result(tmp_path, tiny_bert):
    file = _write(tmp_path / "few.csv", _plant, count=120)
    pd.read_csv(file).assign(speaker=[*range(6)] * 20).to_csv(file, index=False)
    parameters = {"model": tiny_bert, "table": file, "group_column": "speaker", "profile": "smoke"}
    with kernel() as shell:
        shown = run_all(shell, "15_own_data", **parameters, out=tmp_path)
    assert "**The data is too small to rely on:** only 6 independent" in shown
    assert "No test could tell" in shown


def test_a_rare_class_and_a_script_that_the_model_lacks(tmp_path, tiny_bert, capsys):
    texts = [f"{'ก' * (n % 7)}ข{'ค' * (n // 7)}" for n in range(40)]
    table = pd.DataFrame({"text": texts, "label": ["rare"] * 5 + ["a", "b"] * 17 + ["a"]})
    table.to_csv(file := tmp_path / "thai.csv", index=False)
    warning = "100% of the tokens are unknown to it, and 100% of the rows become identical"
    assert main(["probe", str(file), "--model", str(tiny_bert), "--dry-run"]) == 0
    assert warning in capsys.readouterr().out
    with kernel() as shell:
        run_all(shell, "15_own_data", model=tiny_bert, table=file, profile="smoke", out=tmp_path)
        summary = " ".join([*shell.user_ns["cautions"], shell.user_ns["verdict"]]).replace("\\", "")
    assert warning in summary and "the class `rare` has 5 test rows" in summary
    assert "Nothing was found" not in summary
    with pytest.warns(UserWarning, match=warning):
        Study(table, model=tiny_bert, probe="linear").accuracy()


def test_a_bad_table_is_named_before_the_model_loads(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(families, "load_model", None)
    file = _write(tmp_path / "mine.csv", lambda words, rng: "same")
    assert main(["probe", str(file), "--out", str(tmp_path / "out")]) == 2
    assert "the one class 'same'" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_readmes_five_lines_give_the_commands_numbers(tmp_path, tiny_bert, monkeypatch):
    lines = (PROJECT / "README.md").read_text("utf-8").split("```python\n")[1].split("```")[0]
    _, *calls = [line for line in lines.splitlines() if line and "import" not in line][1:]
    shutil.copytree(PROJECT / "book/examples", tmp_path / "book/examples")
    shutil.copytree(tiny_bert, tmp_path / "bert-base-uncased")
    monkeypatch.chdir(tmp_path)
    exec(lines, variables := {})
    accuracy, top, figure = (eval(call, variables) for call in calls)

    assert main(["probe", "book/examples/voice.csv", "--group-column", "scene", "--out", "o"]) == 0
    reported = _result(tmp_path / "o", "layers")[["value", "low", "high"]]
    np.testing.assert_allclose(accuracy[["accuracy", "low", "high"]], reported, atol=1e-6)
    columns = ["layer", "rank", "token", "saliency"]
    theirs = _result(tmp_path / "o", "top_tokens")[columns]
    pd.testing.assert_frame_equal(top[columns], theirs, check_dtype=False, atol=1e-5)
    drawn = [line.get_ydata()[0] for line in figure.axes[0].lines[1:]]
    assert drawn == pytest.approx(
        _result(tmp_path / "o", "baselines")["value"][:6].tolist(), abs=1e-5
    )


def test_pairs_a_linear_probe_the_last_token_two_models_and_two_more_tables(tmp_path, tiny_models):
    file = _write(tmp_path / "mine.csv", _plant, count=120)
    table = pd.read_csv(file).assign(second="the end")
    for name, rows in [("mine", table), ("a", table[:40]), ("b", table[40:])]:
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    models, tests = (
        [tiny_models["gpt2"], tiny_models["bert"]],
        [tmp_path / "a.csv", tmp_path / "b.csv"],
    )
    options = [
        "--probe",
        "linear",
        "--pooling",
        "last",
        "--text2-column",
        "second",
        "--profile",
        "smoke",
    ]
    options += ["--models", f"{models[0]},{models[1]}", "--test", tests[0], "--test", tests[1]]
    assert main(["probe", *map(str, [file, *options, "--out", tmp_path / "o"])]) == 0
    study = Study(table, model=models, text=["text", "second"], probe="linear", pooling="last")
    for name, ours in [("models", study.accuracy()), ("other_tables", study.accuracy(on=tests))]:
        theirs = _result(tmp_path / "o", name)[ours.columns]
        pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, atol=1e-5)
    text = " ".join(_page(tmp_path / "o").article.get_text().split())
    assert (
        "The probes read the last-token vector." in text
        and "training mean" not in text.partition("Tokens")[2]
    )
    assert text.count("The probe in tiny-") == 4
    assert "it needs mean pooling" in text and "120 sentence pairs" in text
    assert (
        "took the vector of the last token, standardised the result, and trained a linear" in text
    )


def _words(file, tag):
    rng = random.Random(0)
    sentences = (rng.choices(NOUNS["tool"][:12], k=6) for _ in range(150))
    lines = ("".join(f"{word} {tag(at)}\n" for at, word in enumerate(words)) for words in sentences)
    file.write_text("\n".join(lines))
    return file


def test_labels_on_words_get_selectivity_and_no_sections_on_tokens(tmp_path, tiny_bert):
    train = _words(tmp_path / "train.conll", lambda at: ["<b>", "=1"][at % 2])
    test = _words(tmp_path / "test.conll", lambda at: ["<b>", "=1", "new"][at % 3])
    out = _probe(train, tiny_bert, "--test", test, "--probe", "linear")
    assert "the selectivity is" in _summary(out)
    headings = {heading.get_text().rstrip("#") for heading in _page(out).select("h2")}
    assert "Selectivity" in headings and headings.isdisjoint({"Tokens", "Explorer"})
    predictions, by_label = _result(out, "predictions"), _result(out, "by_label")
    scores = precision_recall_fscore_support(
        predictions["label"], predictions["predicted"], labels=by_label["label"]
    )
    np.testing.assert_allclose(by_label[["precision", "recall", "F1", "rows"]].T, scores)
    assert "word baseline" in set(_result(out, "baselines")["system"])
    assert len(_result(out, "selectivity")) == len(_result(out, "other_tables")) == LAYERS + 1


@pytest.mark.parametrize("label", [lambda n: list("ab"[: n % 3]), lambda n: n % 7 / 2])
def test_several_labels_or_a_number_on_a_pair_of_spans(tmp_path, tiny_models, label):
    rows = [(f"the {n} owls", (0, 2), (2, 3), label(n)) for n in range(60)]
    pd.DataFrame(rows, columns=["text", "span", "span2", "label"]).to_csv(
        file := tmp_path / "a.csv"
    )
    options = {"model": tiny_models["bert"], "compare": str(tiny_models["gpt2"]), "out": tmp_path}
    with kernel() as shell:
        shown = run_all(shell, "15_own_data", table=file, test=file, profile="smoke", **options)
    assert "60 pairs of spans" in shown and "needs one class for each word" in shown
    assert _result(tmp_path, "errors")["text"].str.fullmatch(r"\[the \d+\] \{owls\}").all()


def test_chats_and_other_tables_are_checked_on_the_console_and_the_page(tmp_path, capsys):
    model = save_chat_model(tmp_path / "chat")
    table = pd.read_csv(_write(tmp_path / "plain.csv", _plant, 60))
    chats = [json.dumps([{"role": "user", "content": text}]) for text in table["text"]]
    table.assign(text=chats).to_csv(tmp_path / "chats.csv")
    table.assign(text="<|turn|>" + "so " * POSITIONS + table["text"]).to_csv(tmp_path / "long.csv")
    arguments = ["--probe", "linear", "--test", tmp_path / "long.csv"]
    out = _probe(tmp_path / "chats.csv", model, *arguments)
    for said in (capsys.readouterr().out, _summary(out)):
        assert "In long.csv: Cut at the limit" in said and "--special-tokens" in said
        assert "unknown" not in said
    assert "One class predicted" in _summary(out)
    for file in (file for file in out.rglob("*") if file.is_file()):
        assert not any(bytes(folder) in file.read_bytes() for folder in (tmp_path, PROJECT)), file
    assert "Markers" not in _summary(
        _probe(tmp_path / "chats.csv", model, *arguments, "--special-tokens")
    )


def _stored_vectors():
    """The (poolings, layers) of each shard, and whether it has token vectors."""
    store = Store()
    kinds = (f"vectors/{folder.name}" for folder in store.root.glob("vectors/*"))
    shards = (store.read(kind, key) for kind in kinds for key in store.keys(kind))
    return {(*shard["summaries"].shape[1:3], shard["states"] is not None) for shard in shards}


def test_without_gridloc_only_the_pooling_that_is_read_is_stored(
    tmp_path, tiny_models, empty_store
):
    options = ["--pooling", "last", "--probe", "means", "-p", "gridloc_seeds", 0]
    out = _probe(_write(tmp_path / "mine.csv", _plant), tiny_models["llama"], *options)
    assert _stored_vectors() == {(1, LAYERS + 1, False)}
    page = _page(out)
    assert "GridLoc has no seeds" in page.get_text() and not page.select(".explorer")
    assert "nearest mean" in page.get_text() and "auroc" in set(_result(out, "scores")["metric"])


def test_a_report_whose_token_vectors_would_not_fit_still_has_its_scores(
    tmp_path, tiny_bert, empty_store, monkeypatch
):
    monkeypatch.setenv("PROBEBOOK_BUDGET_GB", "0.001")
    out = _probe(_write(tmp_path / "mine.csv", _plant), tiny_bert, "--probe", "linear")
    assert "The label can be read" in _summary(out)
    assert "no room for the token vectors that saliency needs" in _page(out).get_text()


def test_a_report_on_some_layers_tested_on_a_table_that_it_ranks_backwards(
    tmp_path, tiny_bert, tiny_models, empty_store, tab
):
    file, other = _write(tmp_path / "mine.csv", _plant), tmp_path / "swapped.csv"
    rows = pd.read_csv(file).replace({"label": {"yes": "no", "no": "yes"}})
    rows.assign(text="the " + rows["text"]).to_csv(other, index=False)
    options = ["--layers", "1,3", "--probe", "linear", "--test", other]
    out = _probe(file, tiny_bert, *options, "--compare", tiny_models["gpt2"])
    for name in ("layers", "comparison", "other_tables", "top_tokens", "description_length"):
        assert set(_result(out, name)["layer"]) == {1, 3}
    assert {layers for _, layers, _ in _stored_vectors()} == {1, 2}  # layer 0 is a baseline
    summary = _summary(out)
    assert "The AUROC is" in summary and "Ranked backwards" in summary
    assert re.search(r"swapped.csv, the .* at layer [13] is .*, and the AUROC 0\.[0-3]", summary)
    tab.goto((out / "html/index.html").as_uri())
    assert tab.locator(".explorer th[scope=row]").all_text_contents() == ["3", "1"]
    for place, layer in [("1", "1"), ("2", "3")]:
        tab.locator(".explorer input").fill(place)
        assert tab.locator(".explorer label strong").text_content() == layer
