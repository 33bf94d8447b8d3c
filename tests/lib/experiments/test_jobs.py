"""What the store reuses, and what it must never reuse."""

import shutil
from collections import Counter
from dataclasses import replace

import pytest
import torch

from lib.corpora import inversions
from probebook.corpora.tasks import Example
from lib.errors import InputError
from lib.analyses import fits
from lib.analyses.experiment import describe_model
from probebook.corpora.finding import find_source
from lib.extraction import Encoder
from lib.jobs.runner import Runner
from lib.models.checkpoints import find_checkpoint
from lib.store.entries import Store
from lib.store.shards import Shelf
from lib.store.vectors import Vectors
from probebook.live import Gathered
from probebook.settings import Settings
from tests.tiny import edit_json, save_tiny_model

SMOKE = Settings.from_parameters({"profile": "smoke"})


@pytest.fixture(scope="module")
def task():
    return find_source("builtin").task("BShift", SMOKE.sizes)


@pytest.fixture
def encoded(monkeypatch, empty_store):
    """How often each sentence has gone through the model."""
    counts, encode = Counter(), Encoder.encode

    def counting(self, sentences, **options):
        counts.update(sentences)
        return encode(self, sentences, **options)

    monkeypatch.setattr(Encoder, "encode", counting)
    return counts


def run(request):
    """Each call stands for another notebook, which shares only the store."""
    return Runner(Store(), torch.device("cpu")).run(request)


def study_of(model, task, epochs=2):
    return Gathered(task, model=model, probe="senteval", seeds=2, epochs=epochs, gridloc_epochs=2)


def probes_of(*arguments):
    (experiment,) = study_of(*arguments)._experiments
    return fits.probes(experiment, experiment.table.folds[0], 0)


def vectors_of(model, examples, with_tokens=1000):
    return Vectors(find_checkpoint(model), [example.text for example in examples], with_tokens)


def test_no_sentence_is_encoded_twice(tiny_bert, task, encoded):
    study = study_of(tiny_bert, task)
    pairs = inversions.shifted_pairs(study.test)
    run(study.runs())
    run([study.but(pooling="last").runs(), study.distances(pairs), study.saliency()])
    run(study.but(replace(task, train=task.train[20:60], variant="tenth")).runs())
    run([study.gridloc(), study.scalar_mix()])
    assert set(encoded.values()) == {1}
    assert len(encoded) == len(task.examples) + len(pairs) / 2


def test_a_build_keeps_only_the_token_vectors_that_it_reads(tiny_bert, task, encoded):
    study = study_of(tiny_bert, task).but(ahead=False)
    run([study.runs(), study.saliency()])
    shelf = Shelf(Store(), find_checkpoint(tiny_bert))
    for examples, kept in [(task.train, False), (task.validation, False), (task.test, True)]:
        names = vectors_of(tiny_bert, examples).fingerprints
        assert {shelf.has(name, with_tokens=True) for name in names} == {kept}
    assert set(encoded.values()) == {1}


def test_stored_vectors_equal_fresh_ones_in_any_order(any_model, task, empty_store):
    examples = [*task.test[::-1], task.test[0]]
    run(vectors_of(any_model, task.test[:20], 5))
    stored = run(vectors_of(any_model, examples))
    fresh = Encoder(any_model).encode([example.text for example in examples])
    assert stored.tokens == fresh.tokens
    torch.testing.assert_close(stored.pooled(), fresh.pooled(), atol=4e-3, rtol=2e-3)
    torch.testing.assert_close(stored.states(), fresh.states(), atol=4e-3, rtol=2e-3)


def test_results_outlive_their_vectors(tiny_bert, task, encoded, empty_store):
    request = [study_of(tiny_bert, task).runs(), study_of(tiny_bert, task).saliency()]
    first = run(request)
    shutil.rmtree(empty_store / "store" / "vectors")
    encoded.clear()
    assert all(a.equals(b) for a, b in zip(first, run(request), strict=True))
    assert not encoded


def test_a_damaged_shard_is_encoded_again(tiny_bert, task, empty_store):
    request = vectors_of(tiny_bert, task.test)
    before = run(request).pooled()
    (shard,) = empty_store.glob("store/vectors/*/*/tensors.safetensors")
    shard.write_bytes(shard.read_bytes()[:-50] + bytes(50))
    assert torch.equal(run(request).pooled(), before)


def _swap_two_tokens(tokenizer):
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["the"], vocabulary["."] = vocabulary["."], vocabulary["the"]


@pytest.mark.parametrize("change", ["weights", "config", "tokenizer", "text", "label", "epochs"])
def test_a_changed_input_never_hits_an_old_entry(change, task, tmp_path, monkeypatch, empty_store):
    model, epochs = save_tiny_model(tmp_path / "model"), 2
    before = run(probes_of(model, task)).hidden_weight
    first, *rest = task.train
    if change == "weights":
        save_tiny_model(model, seed=1)
    elif change == "config":
        edit_json(model / "config.json", lambda config: config.update(hidden_act="tanh"))
    elif change == "tokenizer":
        edit_json(model / "tokenizer.json", _swap_two_tokens)
    elif change == "text":
        task = replace(task, train=(Example("Another sentence .", first.label), *rest))
    elif change == "label":
        task = replace(task, train=(replace(first, label="I"), *rest))
    else:
        epochs = 3
    after = run(probes_of(model, task, epochs)).hidden_weight
    assert not torch.equal(before, after)
    monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path / "another"))
    torch.testing.assert_close(
        after, run(probes_of(model, task, epochs)).hidden_weight, atol=1e-3, rtol=0
    )


def test_a_moved_model_keeps_its_entries(tiny_bert, task, tmp_path):
    moved = shutil.copytree(tiny_bert, tmp_path / "elsewhere")
    assert probes_of(moved, task).key == probes_of(tiny_bert, task).key


def test_model_facts(any_model):
    facts = describe_model(find_checkpoint(any_model), Runner(Store(), torch.device("cpu")))
    expected = {
        "tiny-gpt2": (None, None, "last"),
        "tiny-roberta": ("<s>", "</s>", "cls"),
        "tiny-xlm-roberta": ("<s>", "</s>", "cls"),
        "tiny-llama": ("<s>", None, "last"),
        "tiny-t5": (None, "</s>", "last"),
    }
    found = (facts.opening, facts.closing, facts.summary_pooling)
    assert found == expected.get(any_model.name, ("[CLS]", "[SEP]", "cls"))
    assert facts.like(1, 4, 7, 10, 12) == [1, 2, 3]


def test_distances_follow_the_swapped_tokens(tiny_bert, task):
    swap = inversions.example_swap("the xyz dog ran .", "xyz dog")
    same = swap.assign(text=swap["text"].iloc[0], order=[tuple(range(5))] * 2)
    unmoved, moved = run([study_of(tiny_bert, task).distances(pairs) for pairs in (same, swap)])
    assert unmoved["distance"].abs().max() < 1e-5
    moved = moved.query("layer == 1")
    assert moved.query("target")["token"].tolist() == ["x", "##y", "##z", "dog"]
    by_kind = moved.groupby("target")["distance"].mean()
    assert by_kind[True] > 3 * by_kind[False]
    assert "opening" not in set(moved["role"])


def test_a_model_that_changes_during_a_run_is_refused(task, tmp_path, empty_store):
    request = vectors_of(save_tiny_model(tmp_path / "model"), task.test)
    save_tiny_model(tmp_path / "model", seed=1)
    with pytest.raises(InputError, match="has changed"):
        run(request)
