"""Some layers alone, one pooling alone, and weights in their own precision."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from lib import Study
from lib.errors import InputError
from lib.extraction import Encoder
from lib.models.running import blocks_of
from lib.store.entries import Store
from probebook.paths import EXAMPLE_TABLE
from tests.tiny import LAYERS, WIDTH

TABLE = pd.read_csv(EXAMPLE_TABLE)[:80]
pytestmark = pytest.mark.filterwarnings("ignore::lib.errors.Doubt")


def _study(model, **options):
    return Study(TABLE, model=model, group="scene", probe="linear", **options)


@pytest.mark.parametrize("layers", [[0], [2], [1, LAYERS]])
def test_some_layers_have_the_vectors_that_they_have_among_all(any_model, layers):
    some, every = _study(any_model, layers=layers), _study(any_model)
    for layer in layers:
        np.testing.assert_allclose(some.vectors(layer), every.vectors(layer), atol=2e-3, rtol=2e-3)


def test_frames_name_the_layers_by_their_own_numbers(tiny_bert):
    every = _study(tiny_bert)
    some = every.replace(layers=[3, 1])
    for call in ("accuracy", "predictions", "saliency", "penalties"):
        expected = getattr(every, call)().query("layer in [1, 3]").reset_index(drop=True)
        pd.testing.assert_frame_equal(getattr(some, call)(), expected, check_dtype=False, atol=1e-3)
    scores = (study.baselines().set_index("baseline")["accuracy"] for study in (some, every))
    assert next(scores)["layer 0"] == next(scores)["layer 0"]
    assert set(some.best(by_row=True)["layer"]) <= {1, 3} and some.probe(3).layer == 3


def test_the_model_stops_after_the_last_layer_that_is_wanted(tiny_bert):
    encoder, ran = Encoder(tiny_bert), set()
    for number, block in enumerate(blocks_of(encoder._model), 1):
        block.output.register_forward_hook(lambda *_, number=number: ran.add(number))
    assert encoder.only([0, 2]).encode(["the owl"]).pooled().shape == (1, 2, WIDTH)
    assert ran == {1, 2}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: study.gridloc(), "needs every layer"),
        (lambda study: study.scalar_mix(), "needs every layer"),
        (lambda study: study.vectors(2), "Add 2 to layers="),
        (lambda study: study.replace(layers=[9]).accuracy(), "tiny-bert has no layer 9"),
        (lambda study: study.replace(layers=[]), "whole numbers from 0"),
    ],
)
def test_what_needs_other_layers_says_so(tiny_bert, call, message):
    with pytest.raises(InputError, match=message):
        call(_study(tiny_bert, layers=[1]))


def test_only_what_is_read_is_stored(tiny_models, empty_store):
    study = _study(tiny_models["llama"], pooling="last", layers=[1, 2])
    last = study.vectors(2)
    (folder,) = Store().root.glob("vectors/*")
    (key,) = Store().keys(kind := f"vectors/{folder.name}")
    shard = Store().read(kind, key)
    assert shard["summaries"].shape == (len(TABLE), 1, 2, WIDTH) and shard["states"] is None
    with_tokens = study.replace(layers=None, pooling="mean")
    np.testing.assert_allclose(study.replace(pooling="mean").vectors(2), with_tokens.vectors(2))
    np.testing.assert_allclose(last, with_tokens.replace(pooling="last").vectors(2))


def test_half_precision_never_loads_the_weights_in_float32(tiny_models, monkeypatch):
    load, loaded = transformers.AutoModel.from_pretrained, []

    def noting(*arguments, **options):
        model, report = load(*arguments, **options)
        loaded.extend(weight.dtype for weight in model.parameters())
        return model, report

    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", noting)
    Encoder(tiny_models["llama"], precision="bfloat16").encode(["the owl"])
    assert set(loaded) == {torch.bfloat16}
