"""A loaded model is known by what it computes, and is left as it was."""

import io
import random
import shutil

import numpy as np
import peft
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from lib import Study
from lib.extraction import Encoder
from lib.store.budget import entries
from lib.store.entries import Store
from tests.planted import cued


@pytest.fixture
def model(tiny_bert):
    return AutoModel.from_pretrained(tiny_bert)


@pytest.fixture
def study(tiny_bert, empty_store):
    return lambda model: Study(cued(40), model=model, tokenizer=tiny_bert, probe="linear")


@pytest.fixture
def otter(tiny_bert):
    """An id that no fixed trial input holds."""
    number = AutoTokenizer.from_pretrained(tiny_bert).convert_tokens_to_ids("otter")
    assert number > 64
    return number


@pytest.fixture
def plainly(tiny_bert):
    """The mean of the last layer, from the model itself."""
    tokenizer = AutoTokenizer.from_pretrained(tiny_bert)

    @torch.no_grad()
    def check(ours, model):
        inputs = (tokenizer(text, return_tensors="pt") for text in cued(40)["sentence"])
        means = torch.stack([model(**one).last_hidden_state[0, 1:].mean(0) for one in inputs])
        np.testing.assert_allclose(ours, means, atol=4e-3)

    return check


def test_a_hook_is_followed_as_it_comes_changes_and_goes(study, model, otter, plainly):
    earlier, scale = study(model), [0.0]
    plain, stored = earlier.vectors(-1), entries(Store())

    def hook(_, inputs, output):
        return torch.where((inputs[0] == otter)[..., None], scale[0] * output, output)

    with model.embeddings.word_embeddings.register_forward_hook(hook):
        for scale[0] in (0.0, -3.0):
            for hooked in (earlier.vectors(-1), study(model).vectors(-1)):
                plainly(hooked, model)
                assert np.abs(hooked - plain).max() > 0.05
    assert entries(Store()) == stored
    assert np.array_equal(earlier.vectors(-1), plain)


@pytest.mark.parametrize("where", ["instance", "class", "every module"])
def test_so_is_other_code_of_the_users(study, model, otter, plainly, monkeypatch, where):
    study(model).vectors(-1)
    table, usual = model.embeddings.word_embeddings, torch.nn.Embedding.forward

    def forward(module, ids):
        return usual(module, ids.masked_fill(ids == otter, 0))

    def hook(module, inputs, _):
        return forward(module, *inputs) if module is table else None

    if where == "instance":
        table.forward = lambda ids: forward(table, ids)
    elif where == "class":
        monkeypatch.setattr(torch.nn.Embedding, "forward", forward)
    with torch.nn.modules.module.register_module_forward_hook(hook) as handle:
        if where != "every module":
            handle.remove()
        plainly(study(model).vectors(-1), model)


def test_a_hook_on_a_block_shows_at_its_own_layer(study, model):
    model(torch.tensor([[5, 6]]), output_hidden_states=True)  # transformers' hooks now come first
    model.encoder.layer[0].register_forward_hook(lambda _, __, states: states * 0 + 2)
    assert (study(model).vectors(1) == 2).all()


def test_an_adapter_that_is_switched_off(study, model, otter, plainly):
    plain = study(model).vectors(-1)
    config = peft.TrainableTokensConfig(target_modules=["word_embeddings"], token_indices=[otter])
    adapted = peft.get_peft_model(model, config)
    for weight in (weight for weight in adapted.parameters() if weight.requires_grad):
        weight.data.neg_()
    plainly(switched_on := study(adapted).vectors(-1), adapted.eval())
    assert np.abs(switched_on - plain).max() > 0.05
    with adapted.disable_adapter():
        np.testing.assert_allclose(study(adapted).vectors(-1), plain, atol=4e-3)


def test_every_call_follows_further_training(study, model, otter, plainly):
    earlier = study(model)
    assert earlier.accuracy()["accuracy"][0] > 0.7
    earlier.saliency(), earlier.vectors(-1)
    model.embeddings.word_embeddings.weight.data[64:] = 0.1
    plainly(earlier.vectors(-1), model)
    assert earlier.accuracy()["accuracy"][0] < 0.7
    assert earlier.saliency().equals(study(model).saliency())


def test_the_same_weights_loaded_again_find_their_results(study, model, tiny_bert):
    study(model).accuracy()
    stored = {entry.name for entry in entries(Store())}
    study(AutoModel.from_pretrained(tiny_bert).train()).accuracy()
    assert stored and stored == {entry.name for entry in entries(Store())}


@pytest.mark.filterwarnings("ignore")
def test_an_adapter_beside_the_weights_is_refused_with_a_cure(study, model, tiny_bert, tmp_path):
    folder = shutil.copytree(tiny_bert, tmp_path / "both")
    plain = study(folder).vectors(-1)
    peft.get_peft_model(model, peft.LoraConfig(init_lora_weights=False)).save_pretrained(folder)
    with pytest.raises(ValueError, match=r"adapter beside its weights.*adapter_\*"):
        study(folder)
    for file in folder.glob("adapter_*"):
        file.rename(tmp_path / file.name)
    assert np.array_equal(study(folder).vectors(-1), plain)


def test_offloaded_weights_are_refused_as_such(study, model):
    model.encoder.layer[1].to("meta")
    with pytest.raises(ValueError, match="offloaded"):
        study(model).accuracy()


def test_the_model_is_left_as_it_was(study, model, tiny_bert):
    def described():
        return [(set(vars(m)), dict(m._forward_hooks), m.training) for m in model.modules()]

    model.train()
    before = described()
    study(model).accuracy()
    Encoder(model, tokenizer=tiny_bert).attention_norms(["an owl"])
    assert described() == before
    torch.save(model, io.BytesIO())
    for _ in range(2):
        assert len(model(torch.tensor([[5, 6]]), output_hidden_states=True).hidden_states) == 4
        study(model).vectors(1)


@pytest.mark.filterwarnings("ignore")
def test_no_call_moves_a_global_random_stream(tiny_bert, empty_store):
    def next_draws(work):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        work()
        return random.random(), np.random.rand(), float(torch.rand(()))

    def calls():
        for table in (cued(40), cued(40).assign(label=np.arange(40) / 7)):
            study = Study(table, model=tiny_bert, seeds=1, epochs=1, gridloc_epochs=1)
            study.baselines(), study.saliency(), study.gridloc(), study.scalar_mix()

    assert next_draws(calls) == next_draws(lambda: None)


@pytest.mark.parametrize("setting", ["autocast", "inference", "float64"])
def test_the_callers_settings_of_torch_change_no_number(tiny_bert, tmp_path, monkeypatch, setting):
    def saliency(store):
        monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path / store))
        return Study(cued(40), model=tiny_bert, seeds=1, epochs=1).saliency()

    usual = saliency("one")
    torch.set_default_dtype(torch.float64 if setting == "float64" else torch.float32)
    try:
        with (
            torch.autocast("cpu", torch.bfloat16, enabled=setting == "autocast"),
            torch.inference_mode(setting == "inference"),
        ):
            assert saliency("two").equals(usual)
    finally:
        torch.set_default_dtype(torch.float32)
