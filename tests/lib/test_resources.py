"""Less memory, a lower precision, vectors on disk, or a break in the middle."""

import sys
from contextlib import suppress
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from tqdm import tqdm
from transformers import PreTrainedModel

from lib import Study, gridloc, probing, scalar_mix
from lib.analyses import locating
from lib.attribution import saliency
from lib.errors import InputError
from lib.extraction import Encoder
from lib.fitting import streaming, training
from lib.models.checkpoints import find_checkpoint
from lib.scalar_mix import train_scalar_mixes
from lib.store.entries import Store
from lib.store.journal import StoredJournal
from lib.support import devices
from tests.lib.stored import read_vectors
from tests.planted import planted_sentences

STATES, TARGETS, _ = planted_sentences(150, 0)
POOLED = [sentence.mean(dim=0).half() for sentence in STATES]
SENTENCES = [f"The owl number {n} slept ." for n in range(10, 50)]


def _probes(stack=torch.stack, **options):
    data = (stack(POOLED), TARGETS) * 2
    return vars(probing.train_probes(*data, epochs=12, standardise=True, **options))


def _mixes(stack=torch.stack, **options):
    return train_scalar_mixes(*(stack(POOLED), TARGETS) * 2, epochs=12, **options).parameters


def _gridloc(**options):
    return vars(gridloc.train_gridloc(*(STATES, TARGETS) * 2, seeds=[0, 1], epochs=12, **options))


def _short_of_memory(function, size, most, sizes):
    def limited(*arguments, **options):
        sizes.append(size(*arguments))
        if sizes[-1] > most:
            raise torch.OutOfMemoryError("out of memory")
        return function(*arguments, **options)

    return limited


@pytest.mark.parametrize("train", [_probes, _mixes, _gridloc])
def test_resumed_training_ends_exactly_as_unbroken_training(train, tmp_path, monkeypatch):
    saved = []

    class Breaking(StoredJournal):
        def save(self, state):
            super().save(state)
            saved.append(state["epochs"])
            if state["epochs"] == 6:
                raise KeyboardInterrupt

    monkeypatch.setattr(training, "SAVE_EVERY", 0)
    journal = Breaking(Store(tmp_path), "key")
    with suppress(KeyboardInterrupt):
        train(journal=journal)
    torch.testing.assert_close(train(journal=journal), train(), atol=0, rtol=0)
    assert saved == list(range(1, 12))


def test_a_resumed_gridloc_counts_the_updates_that_it_had_made(tiny_bert, empty_store, monkeypatch):
    bars, save = [], StoredJournal.save

    def progress(items, doing, **options):
        bars.append(tqdm(file=StringIO(), **options))
        return bars[-1]

    def save_and_break(journal, state):
        save(journal, state)
        if state["epochs"] == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(locating, "progress", progress)
    monkeypatch.setattr(StoredJournal, "save", save_and_break)
    table = pd.DataFrame({"text": [f"owl {n}" for n in range(190)], "label": [0, 1] * 95})
    table["split"] = ["train"] * 150 + ["dev"] * 20 + ["test"] * 20
    study = Study(table, model=tiny_bert, seeds=1, gridloc_epochs=3, gridloc_batches="shuffled")
    with pytest.raises(KeyboardInterrupt):
        study.gridloc_history()
    study.gridloc_history()
    assert [(bar.initial, bar.n, bar.total) for bar in bars] == [(0, 6, 9), (6, 9, 9)]
    assert not list(empty_store.glob("store/unfinished/*"))


def test_stopped_layers_leave_the_stack_and_it_resumes_from_any_size(monkeypatch):
    class Memory(list):
        save = list.append

        def __bool__(self):
            return True

        def load(self):
            return self[-1] if len(self) else None

    def train(journal):
        vectors = torch.randn(150, 8, 6, generator=torch.Generator().manual_seed(0))
        data = (vectors + torch.linspace(0, 1, 8)[:, None] * TARGETS[:, None, None], TARGETS) * 2
        return vars(probing.train_probes(*data, epochs=60, patience=2, journal=journal))

    monkeypatch.setattr(training, "SAVE_EVERY", 0)
    states = Memory()
    unbroken = train(states)
    by_size = {len(state["tensors"][0]): state for state in reversed(states)}
    assert len(by_size) > 2
    for state in by_size.values():
        torch.testing.assert_close(train(Memory([state])), unbroken, atol=0, rtol=0)


@pytest.mark.parametrize("train", [_probes, _mixes])
@pytest.mark.parametrize("room", [0, 10**9])
def test_streamed_vectors_train_as_a_tensor_does(train, room, monkeypatch):
    monkeypatch.setattr(devices, "free_memory", lambda device: room)
    torch.testing.assert_close(train(streaming.Rows), train(), atol=0, rtol=0)


def test_gridloc_halves_its_batches_and_makes_the_same_updates(monkeypatch):
    expected, sizes = _gridloc(), []
    limited = _short_of_memory(gridloc.forward_all, lambda _, states: len(states), 20, sizes)
    monkeypatch.setattr(gridloc, "forward_all", limited)
    torch.testing.assert_close(_gridloc(), expected, atol=1e-5, rtol=1e-4)
    assert max(sizes) == 64


def test_the_encoder_halves_its_batches(tiny_bert, monkeypatch):
    expected, sizes = Encoder(tiny_bert).encode(SENTENCES).states(), []
    encoder = Encoder(tiny_bert)
    limited = _short_of_memory(Encoder._hidden_states, lambda *call: len(call[2]), 12, sizes)
    monkeypatch.setattr(Encoder, "_hidden_states", limited)
    torch.testing.assert_close(encoder.encode(SENTENCES).states(), expected, atol=4e-3, rtol=2e-3)
    assert sizes[:3] == [40, 20, 10]


def test_one_sentence_that_does_not_fit_is_an_error(tiny_bert, monkeypatch):
    monkeypatch.setattr(Encoder, "_hidden_states", _short_of_memory(None, lambda *_: 1, 0, []))
    with pytest.raises(InputError, match=r"not enough memory.*the device cpu"):
        Encoder(tiny_bert).encode(SENTENCES)


def test_a_lower_precision_is_close_and_stored_apart(tiny_bert, empty_store):
    checkpoint = find_checkpoint(tiny_bert)
    full, lower = (
        read_vectors(checkpoint.at(p), SENTENCES).pooled() for p in ("float32", "bfloat16")
    )
    assert checkpoint.at("bfloat16").label == "tiny-bert (bfloat16)"
    assert checkpoint.at("float32").key == checkpoint.key
    assert 0 < (full - lower).norm() / full.norm() < 0.02
    with pytest.raises(InputError, match="bfloat16"):
        Encoder(tiny_bert, precision="half")


def test_saliency_reads_streamed_vectors_of_any_size(monkeypatch):
    monkeypatch.setattr(streaming, "_COPIED_UP_TO", 0)
    probes = probing.Probes(**_probes())
    both = [saliency(probes, f(POOLED), STATES, TARGETS) for f in (streaming.Rows, torch.stack)]
    torch.testing.assert_close(*both, atol=0, rtol=0)


def test_a_journal_may_simply_keep_what_it_is_given():
    kept = []
    whole = _gridloc(journal=SimpleNamespace(load=lambda: None, save=kept.append))
    resumed = _gridloc(journal=SimpleNamespace(load=lambda: kept[3], save=len))
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("train", "module"), [(_probes, probing), (_mixes, scalar_mix)], ids=["probes", "mixes"]
)
def test_validation_is_halved_too(train, module, monkeypatch):
    expected, sizes = train(), []
    limited = _short_of_memory(module.apply_mlps, lambda vectors, _: len(vectors), 64, sizes)
    monkeypatch.setattr(module, "apply_mlps", limited)
    torch.testing.assert_close(train(), expected, atol=1e-5, rtol=1e-4)
    assert max(sizes) == 150


def test_a_model_too_large_for_its_device_is_refused(tiny_bert, monkeypatch):
    monkeypatch.setattr(PreTrainedModel, "to", _short_of_memory(None, lambda *_: 1, 0, []))
    with pytest.raises(InputError, match=r"not enough memory.*the precision bfloat16"):
        Encoder(tiny_bert)


def test_a_lower_precision_halves_the_matrices_and_leaves_attention_norms_alone(tiny_bert):
    full, lower = Encoder(tiny_bert), Encoder(tiny_bert, precision="bfloat16")
    linear = [own for own in lower._model.modules() if isinstance(own, torch.nn.Linear)]
    assert {own.weight.dtype for own in linear} == {torch.bfloat16}
    torch.testing.assert_close(*(own.attention_norms(SENTENCES[:2]) for own in (full, lower)))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_loaded_journal_maps_no_file_which_windows_could_not_remove(tmp_path):
    journal = StoredJournal(Store(tmp_path), "key")
    journal.save({"epochs": 1, "tensors": [torch.ones(1 << 19)]})
    state = journal.load()
    assert str(tmp_path) not in Path("/proc/self/maps").read_text() and state["tensors"][0].all()
