"""One task at a time, within the disk budget."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pandas as pd
import pytest
import torch

from lib import Study
from lib.errors import BuildError
from lib.analyses import locating
from probebook.corpora.finding import find_source
from lib.extraction import Encoder
from lib.jobs.runner import Runner
from lib.models.checkpoints import find_checkpoint
from lib.store import Store, budget, vectors
from lib.store.shards import Shard
from probebook.cli.main import main
from probebook.cli.notebooks import find_notebooks
from probebook.cli.planning import collect
from probebook.cli.work import do_work, quote
from probebook.settings import Settings
from probebook.written import Written

SMOKE = Settings.from_parameters({"profile": "smoke"})


def runner():
    return Runner(Store(), torch.device("cpu"))


def sizes():
    found = Counter()
    for entry in budget.entries(Store()):
        found["vectors" if entry.kind == "vectors" else "results"] += entry.size
    return found


@pytest.fixture
def requests(tiny_bert, empty_store):
    checkpoint = find_checkpoint(tiny_bert)
    return [vectors.Vectors(checkpoint, [f"{word} {n}" for n in range(50)], 50) for word in "abc"]


def stored(request):
    return runner().vectors.shelf(request.checkpoint).has(request.fingerprints[0], True)


@pytest.mark.slow
def test_the_whole_book_fits_a_small_budget_and_encodes_nothing_twice(
    tiny_bert, empty_store, monkeypatch
):
    encoded, peaks, encode, write = Counter(), [], Encoder.encode, Shard.write

    def counting(self, sentences, **options):
        encoded.update(
            (self._model.embeddings.word_embeddings.weight[5, 0].item(), s) for s in sentences
        )
        return encode(self, sentences, **options)

    def watching(*arguments):
        write(*arguments)
        peaks.append(sizes()["vectors"])

    parameters = {
        "model": str(tiny_bert),
        "profile": "smoke",
        "seeds": 1,
        "gridloc_epochs": 1,
        "epochs": 1,
    }
    chapters = [notebook for notebook in find_notebooks() if notebook.name != "sentence_length"]
    plan, unknown = collect(chapters, parameters, own := runner())
    quoted = quote(plan, own, 0)
    own.limit = limit = quoted.results + quoted.price.peak(
        [2 * size for size in quoted.price.alive]
    )
    monkeypatch.setattr(Encoder, "encode", counting)
    monkeypatch.setattr(Shard, "write", watching)
    train = locating.train_gridloc
    monkeypatch.setattr(locating, "train_gridloc", None)  # a break in the middle of the first task
    with pytest.raises(BuildError):
        do_work(quoted, own, Written(empty_store / "out"))
    monkeypatch.setattr(locating, "train_gridloc", train)
    own.limit, resumed = limit, quote(collect(chapters, parameters, own)[0], own, 0)
    assert [stage.name for stage in resumed.stages] == [stage.name for stage in quoted.stages]
    do_work(resumed, own, Written(empty_store / "out"))

    assert not unknown and set(encoded.values()) == {1}
    assert max(peaks) < quoted.price.new_vectors and sizes().total() <= limit
    main(["cache", "clear", "--vectors"])
    assert not collect(chapters, parameters, runner())[0].stages()


def test_the_longest_unused_vectors_go_first_and_results_never(requests):
    for request in (*requests, requests[0]):
        runner().run(request)
    Store().write("probes", "key", torch.zeros(1000))
    budget.make_room(Store(), 1, sizes().total())
    assert [stored(request) for request in requests] == [True, False, True]
    budget.make_room(Store(), 1, 0)
    assert not sizes()["vectors"] and Store().has("probes", "key")


def test_what_another_process_uses_stays_until_it_dies(requests, capsys):
    runner().run(requests[:2])
    Store().write("probes", "key", 1)
    runner().run(requests[2])
    (name,) = runner().vectors.shelf(requests[2].checkpoint).names(requests[2].fingerprints)
    code = f"from lib.store.budget import *; (x := Lease(Store())).hold([{name!r}]); input('\\n')"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as user:
        user.stdout.readline()
        budget.make_room(Store(), 1, 0)
        assert main(["cache", "clear"]) == 0
        assert [stored(request) for request in requests] == [False, False, True]
        assert Store().has("probes", "key")
        user.kill()
    assert main(["cache", "list"]) == 0
    assert "vectors of tiny-bert" in capsys.readouterr().out
    assert main(["cache", "clear"]) == 0
    assert not sizes()


@pytest.mark.parametrize(
    ("allowed", "message"), [("0.0001", "allows 100 kB"), ("lots", "such as 60")]
)
def test_a_run_that_cannot_fit_does_not_start(
    tiny_bert, empty_store, tmp_path, monkeypatch, capsys, allowed, message
):
    runner().run(vectors.Vectors(find_checkpoint(tiny_bert), [f"a {n}" for n in range(500)], 500))
    before = sizes()["vectors"]
    monkeypatch.setenv(budget.VARIABLE, allowed)
    options = [
        "--model",
        str(tiny_bert),
        "--only",
        "control",
        "--tasks",
        "Tense",
        "--profile",
        "smoke",
    ]
    assert main(["build", *options, "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert sizes()["vectors"] == before and not (tmp_path / "out").exists()


def test_groups_of_seeds_give_what_all_the_seeds_give_together(tiny_bert):
    task = find_source("builtin").task("BShift", SMOKE.sizes)
    study = Study(task, model=tiny_bert, gridloc_seeds=3, gridloc_epochs=2)
    for call in (Study.gridloc, Study.gridloc_history):
        whole, grouped = (call(study.but(gridloc_group=size)) for size in (None, 2))
        pd.testing.assert_frame_equal(whole, grouped, atol=1e-5, rtol=1e-4)


def test_what_a_later_stage_wants_outlasts_another_models_stage(requests, tiny_models):
    own, other = runner(), replace(requests[2], checkpoint=find_checkpoint(tiny_models["gpt2"]))
    for request in requests[:2]:
        own.run(request)
    own.vectors.fill([other], later=requests[:1])
    budget.make_room(Store(), 1, sizes().total())
    assert [stored(request) for request in (*requests[:2], other)] == [True, False, True]


def test_clearing_spares_the_results_of_a_build_that_holds_no_vectors(empty_store):
    Store().write("probes", "key", 1)
    with budget.running(Store()):
        main(["cache", "clear"])
    assert Store().has("probes", "key")
