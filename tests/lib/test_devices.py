"""A GPU must give the CPU's results, or not be used."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from lib import Study
from lib.analyses import fits
from lib.errors import InputError
from lib.extraction import Encoder
from lib.gridloc import train_gridloc
from lib.probing import train_probes
from lib.scalar_mix import train_scalar_mixes
from lib.store.entries import Store
from lib.support import devices
from probebook.paths import EXAMPLE_TABLE
from tests.planted import planted_sentences
from tests.tiny import WITHOUT_ATTENTION_NORMS

PRESENT = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}


@pytest.fixture(params=PRESENT)
def gpu(request):
    return request.param if PRESENT[request.param] else pytest.skip(f"needs {request.param}")


@pytest.fixture
def same_on_both(gpu):
    assert devices.choose_device(gpu).type == gpu
    return lambda compute: assert_close(compute(gpu), compute("cpu"), atol=5e-3, rtol=5e-3)


def test_extraction(any_model, same_on_both):
    sentences = ["The badgers burrowed under the hedge .", "Run", "She hums ."]
    same_on_both(lambda device: Encoder(any_model, device=device).encode(sentences).states())
    if any_model.name not in WITHOUT_ATTENTION_NORMS:
        same_on_both(lambda device: Encoder(any_model, device=device).attention_norms(sentences))


def test_training(same_on_both):
    states, targets, _ = planted_sentences(200, 0)
    pooled = torch.stack([sentence.mean(dim=0) for sentence in states]).half()
    classes, numbers = (pooled, targets) * 2, (pooled, targets.float()) * 2
    for data in (classes, numbers):
        same_on_both(lambda d, data=data: train_probes(*data, epochs=4, device=d)(pooled))
    same_on_both(
        lambda d: train_scalar_mixes(*classes, epochs=4, mix_learning_rate=0.02, device=d).weights
    )

    def locate(device):
        options = {"seeds": [0, 1], "epochs": 3, "learning_rate": 1e-2, "device": device}
        runs = train_gridloc(*(states, targets.to(device)) * 2, **options)
        return vars(runs.locate(states, device=device))

    same_on_both(locate)


def _no_kernel(_):
    raise RuntimeError("CUDA error: no kernel image is available\nand so on")


@pytest.mark.parametrize(
    ("on_gpu", "chosen", "note"),
    [
        (lambda right: right, "cuda", ""),
        (lambda right: right * torch.nan, "cpu", "its results differ"),
        (lambda right: right * 1.1, "cpu", "its results differ"),
        (_no_kernel, "cpu", "cuda failed a trial (CUDA error: no kernel image is available)"),
    ],
)
def test_a_listed_gpu_is_used_only_if_it_passes_a_trial(on_gpu, chosen, note, monkeypatch, caplog):
    with torch.no_grad():
        right = devices._trial(torch.device("cpu"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_tried", devices._tried.__wrapped__)
    monkeypatch.setattr(devices, "_trial", lambda on: right if on.type == "cpu" else on_gpu(right))
    assert devices.choose_device(None).type == chosen
    assert note in caplog.text and bool(note) == bool(caplog.text)


def test_the_cpu_reuses_nothing_that_a_gpu_computed(tiny_bert, empty_store, monkeypatch):
    counts = []
    for device in ("cuda", "cuda", "cpu"):
        monkeypatch.setenv(devices.WORKERS_VARIABLE, device)
        Study(EXAMPLE_TABLE, model=tiny_bert, seeds=1, epochs=1, device="cpu").accuracy()
        counts.append([len(list(Store().root.glob(f"{k}/*"))) for k in ("vectors", "fold-probes")])
    assert counts == [[1, 5], [1, 5], [2, 10]]


def test_nothing_that_is_not_finite_is_stored(tiny_bert, empty_store, monkeypatch):
    def faulty(*arguments, **options):
        probes = train_probes(*arguments, **options)
        return replace(probes, output_bias=probes.output_bias * torch.nan)

    monkeypatch.setattr(fits, "train_probes", faulty)
    with pytest.raises(InputError, match="NaN or infinity on cpu"):
        Study(EXAMPLE_TABLE, model=tiny_bert, seeds=1, epochs=1, device="cpu").accuracy()
    assert not Store().keys("fold-probes")


def test_the_trial_would_notice_an_update_that_does_nothing(monkeypatch):
    right = devices._trial(cpu := torch.device("cpu"))
    monkeypatch.setattr(torch.optim.Adam, "step", lambda _: None)
    assert (devices._trial(cpu) - right).abs().max() > 0.1
