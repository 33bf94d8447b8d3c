"""The edition as it is kept; and making one, reading it, and setting a rerun beside it."""

import os
import re
import shutil
from functools import partial

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from lib.support.digests import files_digest
from probebook.claims.rules import rules
from probebook.cli.edition import LIMIT
from probebook.cli.front_page import resting_on
from probebook.cli.run_folder import RunFolder
from probebook.cli.scorecard import read_text, tally_lines
from probebook.paths import EDITION, PROJECT
from tests.kernel import STEMS
from tests.probebook.cli.copies import kinds, replace_once, run_module, written_entries

SMALL = {"train_size": 120, "validation_size": 40, "test_size": 60, "epochs": 2}
ADDED_MEASUREMENT = """
# %% tags=["measure"]
@chapter.measure
def lengths():
    return chapter.study("BShift").lengths()[["tokens"]]
"""


def _text(page):
    return " ".join(
        BeautifulSoup(page.read_text("utf-8"), "html.parser").article.get_text(" ").split()
    )


def test_the_readme_agrees_with_the_edition():
    readme = " ".join((PROJECT / "README.md").read_text("utf-8").split())
    claims = read_text(EDITION / "results/claims.csv")
    assert " ".join(f"- {line}" for line in tally_lines(claims)) in readme


def test_no_page_is_out_of_date(edition):
    pages = sorted((edition / "html/notebooks").glob("*.html"))
    assert len(pages) == len(list((PROJECT / "notebooks").glob("*.py")))
    chapters = RunFolder(edition).record["chapters"]
    assert [name for name, chapter in chapters.items() if "outdated" in chapter] == []
    assert [page.name for page in pages if "Out of date." in _text(page)] == []


def test_the_readme_opens_as_the_front_page_does(edition):
    readme = " ".join((PROJECT / "README.md").read_text("utf-8").split())
    page = BeautifulSoup((edition / "html/index.html").read_text("utf-8"), "html.parser")
    leads = [card.p.get_text().rpartition(" Chapter")[0] for card in page.select(".headline")]
    assert len(leads) in (4, 5)
    assert [lead for lead in leads if lead not in readme.replace("*", "")] == []
    assert not re.search(r"\b[MN]\d+\b", page.article.get_text())


def test_the_front_page_says_how_the_claims_fared(edition):
    direct = tally_lines(read_text(EDITION / "results/claims.csv"))[0].removeprefix("direct: ")
    assert f"own sentences, {direct}." in _text(edition / "html/index.html")


def test_a_figure_of_mixed_data_names_its_sources(edition):
    page = BeautifulSoup(
        (edition / "html/notebooks/02_probes.html").read_text("utf-8"), "html.parser"
    )
    caption = page.select_one("#result-accuracy").get_text()
    assert re.search(r"Drawn from the novels \([\d,]+ sentences\) and SentEval's own rows", caption)


def test_a_figure_of_one_task_names_its_source_alone(edition):
    page = _text(edition / "html/notebooks/12_variance.html")
    assert "Figure 5b. Drawn from SentEval's own rows, in our splits (6,000 sentences)." in page


def test_a_doubt_about_some_of_the_tasks_names_them(edition):
    page = _text(edition / "html/notebooks/01_data.html")
    assert "Take care. TreeDepth and TopConst: The model sees" in page


def test_more_data_narrows_the_rows_of_a_span_claim_as_well_as_its_seeds(edition):
    claims = read_text(edition / "results/spans/claims.csv").set_index("id")
    assert claims["remark"]["N19"].endswith(
        "About 5 times the test data and seeds would decide it."
    )


def test_no_interval_leaves_the_range_of_its_statistic(edition):
    values = pd.concat(map(pd.read_csv, edition.glob("results/*/claim_values.csv")))
    least_of = {r"(mean |central |TreeDepth's )?share(?! minus)": 0, r"[rρτ][ ,]": -1}
    for kind, least in least_of.items():
        ends = values[values["statistic"].str.match(kind)].set_index("id")[["low", "high"]]
        assert len(ends) > 20 and ends.query(f"low < {least} or high > 1").index.tolist() == []


def test_every_point_of_the_conclusion_stands(edition):
    cited = re.findall(r"\(finding:([\w-]+)\)", (PROJECT / "book/conclusion.md").read_text("utf-8"))
    page = BeautifulSoup((edition / "html/conclusion.html").read_text("utf-8"), "html.parser")
    links = [a["href"].split("#") for a in page.article.select('a[href^="notebooks/"][href*="#"]')]
    assert [name for _, name in links] == cited
    for file, name in links:
        assert f'id="{name}"' in (edition / "html" / file).read_text("utf-8")


def test_a_point_falls_with_any_finding_that_it_cites():
    text = "- [A](finding:a) holds,\n  and [so](finding:b).\n- [A](finding:a) alone.\n- Plain.\n"
    kept = resting_on({"02_probes": [{"finding": "a"}]}, text)
    assert kept == '- <a href="notebooks/02_probes.html#a">A</a> alone.\n- Plain.\n'


def test_the_edition_is_data():
    files = [file for file in EDITION.rglob("*") if file.is_file()]
    assert {file.suffix for file in files} == {".json", ".parquet", ".csv", ".png"}
    assert sum(file.stat().st_size for file in files) < LIMIT


def test_every_chapter_replays_and_gives_the_kept_verdicts(edition):
    chapters = RunFolder(edition).finished()
    assert set(chapters) == {stem[3:] for stem in STEMS}
    assert [name for name, chapter in chapters.items() if "withdrawn" in chapter] == []
    replayed, kept = (read_text(at / "results/claims.csv") for at in (edition, EDITION))
    columns = ["id", "evidence", "verdict", "null"]  # a value's last digit depends on the machine
    pd.testing.assert_frame_equal(replayed[columns], kept[columns])
    assert set(replayed["id"][replayed["value"] != ""]) == set(rules())


@pytest.mark.slow
def test_an_edition_from_making_to_reading(project, tiny_bert, tmp_path):
    for file in project.glob("notebooks/01*"):
        file.unlink()
    shutil.rmtree(edition := project / "book/edition", ignore_errors=True)
    probebook = partial(run_module, project, "probebook.cli")
    assert probebook("render").returncode == 2
    assert probebook("tasks", "--tasks", "BShift", "--out", "files").returncode == 0
    flags = ["--profile", "reference", "--model", tiny_bert, "--data", "files"]
    flags += [part for pair in SMALL.items() for part in ("-p", *pair)]
    make = partial(run_module, project, "probebook.cli.edition", *flags)

    def state(part=""):
        return files_digest(edition, filter(os.path.isfile, (edition / part).rglob("*")))

    done, html = make("--only", "word_order"), project / "_build/edition/html"
    assert done.returncode == 0, done.stderr
    assert "lacks 1 of the 2 chapters, and so 2 claims" in _text(html / "verdicts.html")
    first_chapter = state("results/word_order")

    # The edition grows from its own files alone.
    shutil.rmtree(project / "_build")
    assert make().returncode == 0
    assert state("results/word_order") == first_chapter and not list(edition.rglob("*.ipynb"))
    texts = [file.read_text("utf-8") for file in edition.rglob("*.json")]
    assert len(texts) == 3 and not any(str(tmp_path.parent) in text for text in texts)
    claims = pd.read_csv(edition / "results/claims.csv", index_col="id")
    assert claims.loc["M9", ["evidence", "verdict"]].tolist() == ["analogue", "different pattern"]
    whole = state()

    script = project / "notebooks/05_word_order.py"
    replace_once(script, "## One sentence", "## Edited")
    replace_once(script, "study.table.shifted_pairs()))\n", "study.table.shifted_pairs()))[:-3]\n")
    done = probebook("render", PROBEBOOK_CACHE=str(tmp_path / "no store"))
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "no store").exists()
    page = _text(html / "notebooks/05_word_order.html")
    assert "Edited" in page and "Out of date." in page
    assert "Out of date." not in _text(html / "notebooks/02_probes.html")
    assert "Incomplete:" not in _text(html / "verdicts.html")
    assert "Reference edition" not in _text(html / "verdicts.html")

    refused = make("-p", "seeds", 2)  # only the edited chapter is due
    assert refused.returncode == 2 and "in seeds" in refused.stderr and "probes" in refused.stderr
    verdicts = _text(project / "_build/reference/html/verdicts.html")
    assert "This run Reference edition" in verdicts
    differences = verdicts.partition("How this run differs")[2]
    assert "seeds 2 3" in differences and "notebook word_order" in differences
    assert "epochs" not in differences and "model" not in differences

    assert probebook("build", *flags, "--out", edition).returncode == 2
    assert probebook("render", "--out", edition).returncode == 2
    assert state() == whole

    # An empty store shows which functions are measured, and a small one is filled first.
    frames = {file: file.read_bytes() for file in edition.rglob("*.parquet")}
    with script.open("a", encoding="utf-8") as file:
        file.write(ADDED_MEASUREMENT)
    shutil.rmtree(project / "_build")
    done = make(PROBEBOOK_CACHE=tmp_path / "empty", PROBEBOOK_BUDGET_GB=0.0015)
    assert done.returncode == 0 and "Computing BShift" in done.stdout, done.stderr
    computed = kinds(written_entries(tmp_path / "empty"))
    assert "distances" in computed and not computed & {"probes", "saliency"}
    renewed = {file: file.read_bytes() for file in edition.rglob("*.parquet")}
    changed = {file.name for file, _ in renewed.items() ^ frames.items()}
    assert changed == {"distances-00.parquet", "lengths-00.parquet"}
    assert "Out of date." not in _text(html / "notebooks/05_word_order.html")


def test_making_the_edition_needs_a_current_stamp(project):
    replace_once(project / "lib/attribution.py", "_BATCH = 256", "_BATCH = 128")
    done = run_module(project, "probebook.cli.edition")
    assert done.returncode == 2 and done.stderr.strip().endswith("Run `make stamp`.")
    assert not (project / "_build").exists()


def test_every_verdict_that_changed_after_the_first_run_is_disclosed():
    first, last = (
        read_text(file).set_index("id")["verdict"]
        for file in (PROJECT / "book/first_verdicts.csv", EDITION / "results/claims.csv")
    )
    page = (PROJECT / "book/verdicts.md").read_text("utf-8")
    stated = {claim: ends for claim, *ends in re.findall(r"(\w+): ([a-z ]+) → ([a-z ]+)\.", page)}
    assert stated == {claim: [first[claim], last[claim]] for claim in stated}
    assert {claim for claim in first.index if first[claim] != last[claim]} <= stated.keys()
