"""The disk budget: what is evicted, what is kept, and what is refused."""

import multiprocessing
from collections import Counter
from types import SimpleNamespace

import pandas as pd
import pytest
import torch

from lib import Study
from lib.errors import InputError
from lib.extraction import Encoder
from lib.models.checkpoints import find_checkpoint
from lib.store import budget
from lib.store.entries import Store
from lib.store.vectors import Vectors
from probebook.cli.main import main
from tests.lib.stored import is_stored, read_vectors, stored_model
from tests.planted import cued

BATCHES = [[f"{word} {n}" for n in range(50)] for word in "abc"]
TABLE = cued(400).assign(sentence=lambda table: table["sentence"] + " and the" * 20)
KEY = "0" * 32


def sizes():
    totals = Counter()
    for entry in budget.entries(Store()):
        totals["vectors" if entry.kind == "vectors" else "results"] += entry.size
    return totals


@pytest.fixture
def checkpoint(tiny_bert, empty_store):
    return find_checkpoint(tiny_bert)


@pytest.fixture
def allow(monkeypatch):
    """Sets the budget, in bytes."""
    return lambda size: monkeypatch.setenv(budget.VARIABLE, str(size / budget.GB))


def test_the_longest_unused_vectors_go_first_and_results_never(checkpoint, allow):
    for sentences in (*BATCHES, BATCHES[0]):
        read_vectors(checkpoint, sentences)
    Store().write("probes", KEY, torch.zeros(1000))
    allow(sizes().total())
    budget.make_room(Store(), 1)
    assert [is_stored(checkpoint, sentences) for sentences in BATCHES] == [True, False, True]
    allow(1)
    budget.make_room(Store(), 1)
    assert not sizes()["vectors"] and Store().has("probes", KEY)


def _read_until_killed(checkpoint, reading):
    with stored_model(checkpoint).read(Vectors(checkpoint, BATCHES[2])):
        reading.send(True)
        reading.recv()


def test_what_another_process_uses_stays_until_it_dies(checkpoint, allow, capsys):
    for sentences in BATCHES:
        read_vectors(checkpoint, sentences)
    Store().write("probes", KEY, 1)
    ours, theirs = multiprocessing.Pipe()
    user = multiprocessing.get_context("spawn").Process(
        target=_read_until_killed, args=(checkpoint, theirs), daemon=True
    )
    user.start()
    theirs.close()  # so that its death would end the wait
    assert ours.recv()
    allow(1)
    budget.make_room(Store(), 1)
    assert main(["cache", "clear"]) == 0
    assert [is_stored(checkpoint, sentences) for sentences in BATCHES] == [False, False, True]
    assert Store().has("probes", KEY)
    user.kill()
    user.join()
    assert main(["cache", "list"]) == 0
    assert "vectors of tiny-bert" in capsys.readouterr().out
    assert main(["cache", "clear"]) == 0
    assert not sizes()


def test_clearing_spares_the_results_of_a_build_that_holds_no_vectors(empty_store):
    Store().write("probes", KEY, 1)
    with budget.lease(Store()):
        main(["cache", "clear"])
    assert Store().has("probes", KEY)
    main(["cache", "clear"])
    assert not Store().has("probes", KEY)


def test_the_estimate_of_the_disk_is_near_what_vectors_take(checkpoint):
    sentences = list(TABLE["sentence"])
    cost = stored_model(checkpoint).cost(sentences)
    encoding = read_vectors(checkpoint, sentences, tokens=True)
    tensors = {id(t): t for t in [*encoding.states(), *encoding._summaries]}.values()
    assert cost.with_tokens == pytest.approx(sum(tensor.nbytes for tensor in tensors), rel=0.05)


def test_only_pooled_vectors_are_kept_if_those_of_the_tokens_would_pass_the_budget(
    checkpoint, tiny_bert, allow, tmp_path, monkeypatch
):
    study, sentences = Study(TABLE, model=tiny_bert, probe="linear"), list(TABLE["sentence"])
    roomy = study.accuracy()
    assert is_stored(checkpoint, sentences, tokens=True)

    monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path / "small"))
    allow(limit := stored_model(checkpoint).cost(sentences).with_tokens / 2)
    pd.testing.assert_frame_equal(Study(TABLE, model=tiny_bert, probe="linear").accuracy(), roomy)
    assert is_stored(checkpoint, sentences) and sizes()["vectors"] < limit
    assert not is_stored(checkpoint, sentences[:1], tokens=True)


def _refusal(call, monkeypatch):
    """The message with which the call fails, before it has encoded or evicted anything."""
    before = sizes()["vectors"]
    monkeypatch.setattr(Encoder, "encode", None)
    with pytest.raises(InputError) as refusal:
        call()
    assert sizes()["vectors"] == before > 0
    return str(refusal.value)


@pytest.fixture
def study(checkpoint, tiny_bert):
    """One that has encoded nothing, in a store that holds other vectors."""
    read_vectors(checkpoint, BATCHES[0])
    return Study(TABLE, model=tiny_bert, seeds=1)


def test_a_study_refuses_if_even_pooled_vectors_would_pass_the_budget(study, allow, monkeypatch):
    allow(50_000)
    assert f"{budget.VARIABLE} leaves room for" in _refusal(study.accuracy, monkeypatch)


def test_a_call_that_needs_token_vectors_refuses_if_those_would(study, allow, monkeypatch):
    allow(1_000_000)
    study.vectors(0)
    assert f"{budget.VARIABLE} leaves room for" in _refusal(study.gridloc, monkeypatch)


def test_a_study_refuses_if_the_disk_is_full(study, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=budget.SPARE))
    assert "PROBEBOOK_CACHE to a larger disk" in _refusal(study.accuracy, monkeypatch)


def test_a_study_refuses_if_the_memory_is_too_small(study, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=budget.GB // 2))
    assert "of memory, and the machine has 500 MB" in _refusal(study.accuracy, monkeypatch)


def test_a_budget_must_be_a_number(study, monkeypatch):
    monkeypatch.setenv(budget.VARIABLE, "lots")
    assert "such as 60" in _refusal(study.accuracy, monkeypatch)
