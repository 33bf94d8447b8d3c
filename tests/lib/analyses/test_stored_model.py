"""What the store reuses, and what it must never reuse."""

import shutil
from collections import Counter
from dataclasses import replace

import pytest
import torch

from lib import Study
from lib.analyses import fits, stored_model
from lib.corpora.inversions import example_swap
from lib.errors import InputError
from lib.extraction import Encoder
from lib.models.checkpoints import find_checkpoint
from probebook.corpora.finding import find_source
from probebook.corpora.tasks import Example
from probebook.settings import PROFILES
from tests.lib import stored
from tests.tiny import edit_json, save_tiny_model


@pytest.fixture(scope="module")
def task():
    return find_source("builtin").task("BShift", PROFILES["smoke"].sizes)


@pytest.fixture
def encoded(monkeypatch, empty_store):
    """How often each sentence has gone through the model."""
    counts, encode = Counter(), Encoder.encode

    def counting(self, sentences, **options):
        counts.update(sentences)
        return encode(self, sentences, **options)

    monkeypatch.setattr(Encoder, "encode", counting)
    return counts


@pytest.fixture
def loaded(monkeypatch, empty_store):
    """The folder of each model that has been loaded, from a process that holds none."""
    folders, load = [], Encoder.__init__

    def noting(self, folder, **options):
        folders.append(folder)
        load(self, folder, **options)

    stored_model.unload()
    monkeypatch.setattr(Encoder, "__init__", noting)
    return folders


def study_of(model, task, **options):
    usual = {"probe": "senteval", "seeds": 2, "epochs": 2, "gridloc_epochs": 2}
    return Study(task, model=model, **usual | options)


def probes_of(model, task, **options):
    (experiment,) = study_of(model, task, **options).experiments
    return fits.probes(experiment, experiment.table.folds[0], 0)


def texts(examples):
    return [example.text for example in examples]


def test_no_sentence_is_encoded_twice(tiny_bert, task, encoded):
    study, pairs = study_of(tiny_bert, task), task.shifted_pairs()
    study.accuracy()
    study.replace(pooling="last").accuracy()
    study.distances(pairs)
    study.saliency()
    study.replace(task.with_splits(task.train[20:60], task.validation, task.test)).accuracy()
    study.gridloc()
    study.scalar_mix()
    assert set(encoded.values()) == {1}
    assert len(encoded) == len(task.examples) + len(pairs) / 2


def test_a_study_can_keep_only_the_token_vectors_that_it_reads(tiny_bert, task, encoded):
    study, checkpoint = study_of(tiny_bert, task, keep_tokens=False), find_checkpoint(tiny_bert)
    study.saliency()
    for examples, kept in [(task.train, False), (task.validation, False), (task.test, True)]:
        assert stored.is_stored(checkpoint, texts(examples))
        assert {stored.is_stored(checkpoint, [e.text], tokens=True) for e in examples} == {kept}
    assert {encoded[text] for text in texts(task.train + task.validation)} == {1}


def test_making_a_study_loads_no_model_and_a_process_loads_each_once(tiny_bert, task, loaded):
    first = study_of(tiny_bert, task)
    first.replace(probe="linear", random_weights=0)
    assert not loaded
    first.accuracy()
    other_rows = task.frame(task.tested).assign(text=lambda rows: "So " + rows["text"])
    study_of(tiny_bert, task, probe="linear").saliency(on=other_rows)
    assert loaded == [tiny_bert]


def test_a_stored_result_is_found_without_the_model(tiny_bert, task, loaded):
    first = study_of(tiny_bert, task).saliency()
    stored_model.unload()
    assert study_of(tiny_bert, task).saliency().equals(first)
    assert loaded == [tiny_bert]


def test_stored_vectors_equal_fresh_ones_in_any_order(any_model, task, empty_store):
    checkpoint, sentences = find_checkpoint(any_model), texts([*task.test[::-1], task.test[0]])
    stored.read_vectors(checkpoint, texts(task.test[:5]), tokens=True)
    stored.read_vectors(checkpoint, texts(task.test[:20]))
    kept = stored.read_vectors(checkpoint, sentences, tokens=True)
    fresh = Encoder(any_model).encode(sentences)
    assert kept.tokens == fresh.tokens
    torch.testing.assert_close(kept.pooled(), fresh.pooled(), atol=4e-3, rtol=2e-3)
    torch.testing.assert_close(kept.states(), fresh.states(), atol=4e-3, rtol=2e-3)


def test_results_outlive_their_vectors(tiny_bert, task, encoded, empty_store):
    def results():
        study = study_of(tiny_bert, task)
        return [study.accuracy(by_seed=True), study.saliency(), study.gridloc(), study.scalar_mix()]

    first = results()
    shutil.rmtree(empty_store / "store" / "vectors")
    encoded.clear()
    assert all(a.equals(b) for a, b in zip(first, results(), strict=True))
    assert not encoded


def test_a_damaged_shard_is_encoded_again(tiny_bert, task, empty_store):
    request = find_checkpoint(tiny_bert), texts(task.test)
    before = stored.read_vectors(*request).pooled()
    (shard,) = empty_store.glob("store/vectors/*/*/tensors.safetensors")
    shard.write_bytes(shard.read_bytes()[:-50] + bytes(50))
    assert torch.equal(stored.read_vectors(*request).pooled(), before)


def _swap_two_tokens(tokenizer):
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["the"], vocabulary["."] = vocabulary["."], vocabulary["the"]


@pytest.mark.parametrize("change", ["weights", "config", "tokenizer", "text", "label", "epochs"])
def test_a_changed_input_never_hits_an_old_entry(change, task, tmp_path, monkeypatch, empty_store):
    model, epochs = save_tiny_model(tmp_path / "model"), 2
    before = probes_of(model, task).hidden_weight
    first, *rest = task.train
    if change == "weights":
        save_tiny_model(model, seed=1)
    elif change == "config":
        edit_json(model / "config.json", lambda config: config.update(hidden_act="tanh"))
    elif change == "tokenizer":
        edit_json(model / "tokenizer.json", _swap_two_tokens)
    elif change == "text":
        first = Example("Another sentence .", first.label)
    elif change == "label":
        first = replace(first, label="I")
    else:
        epochs = 3
    task = task.with_splits([first, *rest], task.validation, task.test)
    after = probes_of(model, task, epochs=epochs).hidden_weight
    assert not torch.equal(before, after)
    monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path / "another"))
    afresh = probes_of(model, task, epochs=epochs).hidden_weight
    torch.testing.assert_close(after, afresh, atol=1e-3, rtol=0)


def test_a_moved_model_keeps_its_entries(tiny_bert, task, tmp_path):
    def key(model):
        (experiment,) = study_of(model, task).experiments
        return fits.probes_key(experiment, task.folds[0], 0)

    assert key(shutil.copytree(tiny_bert, tmp_path / "elsewhere")) == key(tiny_bert)


def test_model_facts(any_model):
    facts = stored.stored_model(find_checkpoint(any_model)).facts()
    expected = {
        "tiny-gpt2": (None, None, "last"),
        "tiny-roberta": ("<s>", "</s>", "cls"),
        "tiny-xlm-roberta": ("<s>", "</s>", "cls"),
        "tiny-llama": ("<s>", None, "last"),
        "tiny-t5": (None, "</s>", "last"),
    }
    special = (facts.opening, facts.closing, facts.summary_pooling)
    assert special == expected.get(any_model.name, ("[CLS]", "[SEP]", "cls"))
    assert facts.like(1, 4, 7, 10, 12) == [1, 2, 3]


def test_distances_follow_the_swapped_tokens(tiny_bert, task):
    swap = example_swap("the xyz dog ran .", "xyz dog")
    same = swap.assign(text=swap["text"].iloc[0], order=[tuple(range(5))] * 2)
    unmoved, moved = (study_of(tiny_bert, task).distances(pairs) for pairs in (same, swap))
    assert unmoved["distance"].abs().max() < 1e-5
    moved = moved.query("layer == 1")
    assert moved.query("target")["token"].tolist() == ["x", "##y", "##z", "dog"]
    by_kind = moved.groupby("target")["distance"].mean()
    assert by_kind[True] > 3 * by_kind[False]
    assert "opening" not in set(moved["role"])


def test_a_model_that_changes_during_a_run_is_refused(task, tmp_path, loaded):
    study = study_of(save_tiny_model(tmp_path / "model"), task)
    save_tiny_model(tmp_path / "model", seed=1)
    with pytest.raises(InputError, match="has changed"):
        study.accuracy()
