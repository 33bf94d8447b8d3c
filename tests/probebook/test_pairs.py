"""`probebook pairs` and its chapter, with tiny models."""

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from lib.intervention import patch
from probebook.cli.main import main
from tests.kernel import kernel, run_all, tables
from tests.tiny import LAYERS, save_language_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("headed")
    words = {"words": ["is", "are", "was"]}
    return {name: save_language_model(root / name, name, **words) for name in ("bert", "gpt2")}


def _file(folder):
    """Of two lengths, with markup in a word. The first pair's answer is not one token."""
    rows = [
        (f"{'so ' * (n % 2)}the {n}a <b>x [MASK] .", f"{'so ' * (n % 2)}the {n}b <b>x [MASK] .")
        for n in range(30)
    ]
    frame = pd.DataFrame(rows, columns=["text", "source"]).assign(answer="the", source_answer="M")
    frame.loc[0, "answer"] = "xyz"
    frame.to_json(folder / "mine.jsonl", orient="records", lines=True)
    return folder / "mine.jsonl", frame


@pytest.mark.filterwarnings("ignore:Left out")
def test_the_command_reports_in_four_parts_what_patch_gives(tmp_path, models):
    file, frame = _file(tmp_path)
    options = ["--model", models["gpt2"], "--out", tmp_path / "out", "--profile", "smoke"]
    assert main(["pairs", *map(str, [file, *options])]) == 0
    page = BeautifulSoup((tmp_path / "out/html/index.html").read_text("utf-8"), "html.parser")
    assert [heading.get_text()[0] for heading in page.article.select("h2")][:4] == list("1234")
    assert "not one token: 1 row (1)" in page.get_text()
    # The model is untrained, so the summary must not say where it uses anything.
    summary = page.select_one(".callout-answer").get_text()
    assert "is not shown to prefer" in summary and "cannot show where it is used" in summary
    assert "attractor" not in page.get_text() and (tmp_path / "out/report.html").is_file()

    effects = patch(frame, model=models["gpt2"])
    changed = effects[effects["word"] == 1 + effects["row"] % 2].groupby(["row", "layer"]).last()
    means = changed.groupby("layer")[["effect", "total"]].mean()
    used = pd.read_csv(tmp_path / "out/results/intervention/used.csv").query("place == 'changed'")
    assert used["value"].tolist() == pytest.approx(list(means["effect"] / means["total"]), abs=1e-3)

    # At layer 0, every pair's two words differ by one and the same vector.
    along = pd.read_csv(tmp_path / "out/results/intervention/directions.csv").query("layer == 0")
    effect = along.set_index("kind")["value"]
    assert effect["difference of means"] == pytest.approx(effect["whole vector"], rel=0.02)


def test_good_and_bad_sentences_get_two_parts_and_what_more_is_needed(tmp_path, models):
    rows = [(f"the {n} is", f"the {n} are") for n in range(25)]
    pd.DataFrame(rows, columns=["sentence_good", "sentence_bad"]).to_csv(tmp_path / "a.csv")
    with kernel() as shell:
        options = {"pairs": tmp_path / "a.csv", "model": models["bert"], "out": tmp_path}
        assert "no second prompt" in run_all(shell, "20_intervention", **options)
    assert {file.stem for file in tables(tmp_path)} == {"preference", "readable", "drawn_readable"}


def test_the_templates_on_a_masked_model_and_their_replay(tmp_path, models):
    options = {"model": models["bert"], "profile": "smoke", "other_models": str(models["gpt2"])}
    with kernel() as shell:
        shown = run_all(shell, "20_intervention", each=2, out=tmp_path / "a", **options)
    assert "Too few pairs suit gpt2" in shown  # it spells its answers out
    maps = pd.read_csv(tmp_path / "a/results/intervention/maps.csv")
    assert maps.groupby(["map", "study"]).ngroups == 8 and maps["layer"].max() == LAYERS
    last = maps.query("map.str.startswith('used') and layer == @LAYERS and place == 'prediction'")
    assert last["value"].tolist() == pytest.approx([1, 1], abs=1e-2)
    with kernel() as shell:
        run_all(shell, "20_intervention", replay=tmp_path / "a", out=tmp_path / "b")
    assert tables(tmp_path / "a") == tables(tmp_path / "b")


def test_a_model_without_a_head_is_refused_before_any_work(tmp_path, tiny_bert, capsys):
    arguments = [_file(tmp_path)[0], "--model", tiny_bert, "--out", tmp_path / "out"]
    assert main(["pairs", *map(str, arguments)]) == 2
    assert "has no head" in capsys.readouterr().err and not (tmp_path / "out").exists()
