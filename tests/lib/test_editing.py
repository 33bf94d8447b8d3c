"""`editing` against plain hooks, in every family that `patch` supports."""

import re
from contextlib import chdir
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
from concept_erasure import LeaceEraser
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

from lib import Study
from lib.errors import InputError
from lib.intervention import editing
from lib.probing import LinearProbe
from probebook.paths import EXAMPLE_TABLE, PROJECT
from tests.tiny import LAYERS, WIDTH, save_chat_model, save_language_model, save_small_model

# The modules that give layer 0, the blocks, and that which gives the last layer.
PARTS = {
    "bert": ("bert.embeddings", "bert.encoder.layer", None),
    "roberta": ("roberta.embeddings", "roberta.encoder.layer", None),
    "distilbert": ("distilbert.embeddings", "distilbert.transformer.layer", None),
    "gpt2": ("transformer.drop", "transformer.h", "transformer.ln_f"),
    "gpt_neox": ("gpt_neox.emb_dropout", "gpt_neox.layers", "gpt_neox.final_layer_norm"),
    "bloom": ("transformer.word_embeddings_layernorm", "transformer.h", "transformer.ln_f"),
    "llama": ("model.embed_tokens", "model.layers", "model.norm"),
}
IDS = torch.arange(6, 22).view(2, 8)
VOICE = pd.read_csv(EXAMPLE_TABLE)[:120]
pytestmark = pytest.mark.filterwarnings("ignore::lib.errors.Doubt")


def _load(folder, family):
    save_language_model(folder, family)
    kind = AutoModelForCausalLM if PARTS[family][2] else AutoModelForMaskedLM
    return kind.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


def _change(states):
    return 0.5 * states + torch.linspace(-2, 2, WIDTH)


@torch.no_grad()
def _outputs(model):
    if not model.can_generate():
        return [model(IDS).logits]
    options = {"max_new_tokens": 4, "min_new_tokens": 4, "output_logits": True, "do_sample": False}
    steps = model.generate(IDS, return_dict_in_generate=True, pad_token_id=0, **options).logits
    return [model(IDS).logits, *steps]


def _state(model):
    return [
        (m.training, set(vars(m)), list(m._forward_hooks), list(m._forward_pre_hooks))
        for m in model.modules()
    ]


@pytest.mark.parametrize("family", PARTS)
def test_editing_equals_a_plain_hook_and_leaves_the_model_as_it_was(tmp_path, family):
    (model, _), (embeddings, blocks, norm) = _load(tmp_path, family), PARTS[family]
    names = [embeddings, *(f"{blocks}.{number}" for number in range(LAYERS))]
    names[-1] = norm or names[-1]
    plain, before = _outputs(model), _state(model)

    def hook(_, __, output):
        return _change(output) if torch.is_tensor(output) else (_change(output[0]), *output[1:])

    for layer, name in enumerate(names):
        with model.get_submodule(name).register_forward_hook(hook):
            expected = _outputs(model)
        with editing(model, layer, _change):
            torch.testing.assert_close(_outputs(model), expected)
        assert not torch.allclose(expected[0], plain[0])
        with pytest.raises(ZeroDivisionError), editing(model, layer, lambda _: 1 / 0):
            _outputs(model)
        assert _state(model) == before
    torch.testing.assert_close(_outputs(model), plain, rtol=0, atol=0)


@pytest.mark.parametrize("family", PARTS)
def test_a_study_sees_the_edit_and_never_the_plain_models_results(tmp_path, family):
    model, tokenizer = _load(tmp_path, family)
    study = Study(VOICE[:40], model=model, tokenizer=tokenizer, probe="means")
    for layer in range(LAYERS + 1):
        plain = study.vectors(layer)
        with editing(model, layer, _change):
            edited = study.vectors(layer)
        np.testing.assert_allclose(edited, _change(torch.tensor(plain)), atol=0.01)
        np.testing.assert_array_equal(study.vectors(layer), plain)


@pytest.mark.parametrize("family", ["t5", "opt", "mamba", "xlm", "xlnet", "longformer", "albert"])
def test_another_family_is_edited_in_the_right_place_or_refused(tmp_path, family):
    model, tokenizer = save_small_model(tmp_path, family)
    if family not in ("t5", "opt", "mamba"):
        with pytest.raises(InputError, match="Cannot edit"), editing(model, 1, _change):
            pass
        return
    study = Study(VOICE[:40], model=model, tokenizer=tokenizer, probe="means")
    for layer in range(3):
        plain = study.vectors(layer)
        with editing(model, layer, lambda states: states + 1):
            np.testing.assert_allclose(study.vectors(layer), plain + 1, atol=0.02)


def test_starting_an_edit_runs_nothing_of_the_users(tmp_path):
    model, _ = _load(tmp_path, "llama")
    model.model.layers[0].register_forward_hook(lambda *_: 1 / 0)
    with editing(model, 1, lambda _: 1 / 0), editing(model, LAYERS, _change):
        assert len(model.model.layers[0]._forward_hooks) == 1


def test_edits_nest_from_the_outside_in_and_keep_the_models_type(tmp_path):
    model, _ = _load(tmp_path, "llama")
    for layer in (0, 1, -1):
        with editing(model, layer, lambda states: 2 * _change(states)):
            expected = _outputs(model)
        with editing(model, layer, _change), editing(model, layer, lambda states: 2 * states):
            torch.testing.assert_close(_outputs(model), expected)
    with editing(half := deepcopy(model).bfloat16(), 1, _change):
        assert half(IDS).logits.dtype == torch.bfloat16


def test_bad_edits_name_the_cure(tmp_path):
    model, _ = _load(tmp_path, "gpt2")
    for arguments, message in [
        (("gpt2", 1, _change), "loaded model"),
        ((model, 1, torch.ones(WIDTH)), "must be a function"),
        ((model, 7, _change), "from 0 to 3"),
        ((model, 1, lambda states: None), "states of shape"),
        ((model, 1, lambda states: states[:, -1]), "states of shape"),
    ]:
        with pytest.raises(InputError, match=message), editing(*arguments):
            model(IDS)


def test_after_erasure_no_linear_probe_beats_chance_on_the_fitted_rows(tmp_path):
    model, tokenizer = _load(tmp_path, "bert")
    study = Study(VOICE, model=model, tokenizer=tokenizer, probe="linear")
    labels = (VOICE["label"] == "passive").to_numpy()

    def loss(vectors):
        return log_loss(
            labels, LogisticRegression(C=100).fit(vectors, labels).predict_proba(vectors)
        )

    eraser = LeaceEraser.fit(torch.tensor(study.vectors(1)), torch.tensor(labels))
    assert loss(study.vectors(1)) < 0.6
    with editing(model, 1, eraser):
        assert loss(study.vectors(1)) == pytest.approx(np.log(2), abs=1e-3)


def test_the_manuals_example_goes_from_chats_to_a_steered_generation(tmp_path, capsys):
    page = (PROJECT / "book/manual/steering.md").read_text("utf-8")
    first, *later = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(first.strip().splitlines()) <= 15
    folder = save_chat_model(tmp_path / "chat")
    (tmp_path / "book").symlink_to(PROJECT / "book")
    variables = {}
    with chdir(tmp_path):
        for code in [first, *later]:
            code = code.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(folder))
            exec(code.replace(", 16\n", ", 2\n"), variables)
    assert LinearProbe.load(tmp_path / "voice.safetensors").classes == ("active", "passive")
    assert "<|turn|>" in capsys.readouterr().out
