"""What an earlier release stored must still open. The samples are never regenerated."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

from lib.extraction import unpack
from lib.gridloc import GridLocRuns
from lib.probing import Probes
from lib.store import Store
from probebook.cli.main import main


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


def test_a_results_folder_of_format_1(format_1):
    assert main(["render", "--out", str(format_1 / "run")]) == 0
    assert "Forty-two." in (format_1 / "run/html/index.html").read_text(encoding="utf-8")
    assert pd.read_csv(format_1 / "run/results/accuracy.csv")["accuracy"].tolist() == [0.75]


def test_a_shard_of_format_2(tmp_path):
    store = Store(shutil.copytree(Path(__file__).with_name("formats") / "2", tmp_path / "2"))
    encoding = unpack(store.read("vectors", "sample"))
    assert encoding.pooled()[0].tolist() == [[6, 7], [8, 9]]
    assert encoding.pooled("cls")[1].tolist() == [[12, 13], [14, 15]]
    assert encoding.pooled("last")[1].tolist() == [[24, 25], [26, 27]]
