"""What an earlier release stored must still open. The samples are never regenerated."""

import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from transformers import AutoConfig, AutoModel

from lib.extraction import unpack
from lib.gridloc import GridLocRuns
from lib.probing import LinearProbe, Probes
from lib.store.entries import Store
from probebook.cli.main import main
from probebook.saved import Saved


@pytest.fixture
def format_1(tmp_path):
    return shutil.copytree(Path(__file__).with_name("formats") / "1", tmp_path / "1")


def test_store_entries_of_format_1(format_1):
    store = Store(format_1)
    encoding = unpack(store.read("vectors", "sample"))
    assert encoding.tokens[1].names == ("[CLS]", "b", "##c", "[SEP]")
    assert torch.equal(torch.cat(encoding.states()), torch.arange(28.0).view(7, 2, 2).half())
    assert encoding.pooled()[0].tolist() == [[6, 7], [8, 9]]
    assert encoding.pooled("last")[1].tolist() == [[24, 25], [26, 27]]
    assert Probes(**store.read("probes", "sample")).predict(encoding.pooled()).shape == (2, 2)
    runs = GridLocRuns(**store.read("gridloc", "sample"))
    assert runs.locate(encoding.states()).logits.shape == (1, 2, 2)
    assert store.read("tokens", "sample")["role"].tolist()[:3] == ["opening", "word", "closing"]


@pytest.mark.slow
def test_a_results_folder_of_format_1(format_1):
    assert main(["render", "--out", str(format_1 / "run")]) == 0
    assert "Forty-two." in (format_1 / "run/html/answers.html").read_text(encoding="utf-8")
    assert pd.read_csv(format_1 / "run/results/accuracy.csv")["accuracy"].tolist() == [0.75]


def test_a_shard_of_format_2(tmp_path):
    store = Store(shutil.copytree(Path(__file__).with_name("formats") / "2", tmp_path / "2"))
    encoding = unpack(store.read("vectors", "sample"))
    assert encoding.pooled()[0].tolist() == [[6, 7], [8, 9]]
    assert encoding.pooled("cls")[1].tolist() == [[12, 13], [14, 15]]
    assert encoding.pooled("last")[1].tolist() == [[24, 25], [26, 27]]


def test_saved_results_of_format_1(format_1):
    saved = Saved(format_1 / "measured", "mine")
    assert (saved.about.model.depth, saved.settings.profile) == (3, "smoke")
    results = saved.load(saved.measurement("results").result)
    assert results["total"] == 6 and list(results["best"])[:2] == ["model", "layer"]
    best = saved.measurement("best")
    pd.testing.assert_frame_equal(saved.load(best.result), results["best"])
    assert best.tasks == ["Tense"] and best.why_outdated("best", "any code")
    assert saved.measurement("never_saved") is None


def test_saved_results_of_format_2():
    saved = Saved(Path(__file__).with_name("formats") / "2" / "measured", "mine")
    assert (saved.about.model.depth, saved.settings.profile) == (3, "smoke")
    assert list(saved.measurements) == ["best", "counts"]
    best, counts = (saved.measurement(name) for name in saved.measurements)
    assert list(saved.load(best.result))[:2] == ["model", "layer"]
    assert best.tasks == ["Tense"] and best.versions["probes"] == 1
    assert "the notebook's function best" in best.why_outdated("best", "other code")
    assert "the notebook's function best" not in best.why_outdated("best", best.code)
    values = saved.load(counts.result)
    assert values["total"] == 6 and values["by label"].to_dict() == {"PAST": 30, "PRES": 30}
    assert counts.notes == ["A note."]


def test_the_example_program_of_the_first_release(format_1, tiny_bert, monkeypatch, capsys):
    deep = AutoConfig.from_pretrained(tiny_bert, num_hidden_layers=12)
    AutoModel.from_config(deep).save_pretrained(
        shutil.copytree(tiny_bert, format_1 / "bert-base-uncased")
    )
    monkeypatch.chdir(format_1)
    runpy.run_path("programs/example.py")
    assert capsys.readouterr().out.endswith("torch.Size([3, 4, 13])\n")


def test_a_saved_probe_of_format_1(format_1):
    probe = LinearProbe.load(format_1 / "probe/sample.safetensors")
    assert (probe.classes, probe.layer) == (("active", "passive"), 4)
    assert probe([[1.0, 1.0, 2.0], [2.0, 0.0, 0.0]]).tolist() == [0.25, 2.25]
