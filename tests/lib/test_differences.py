"""The paired test between models."""

import numpy as np
import pandas as pd
import pytest

from lib import Study
from lib.analyses import predicting
from lib.errors import InputError
from probebook.paths import EXAMPLE_TABLE
from tests.tiny import save_small_model

VOICE = pd.read_csv(EXAMPLE_TABLE)
pytestmark = pytest.mark.filterwarnings("ignore::lib.errors.Doubt")


@pytest.fixture
def study(tiny_models):
    models = [tiny_models[family] for family in ("bert", "gpt2", "roberta")]
    return Study(VOICE[:150], model=models, group="scene", probe="linear")


@pytest.mark.parametrize("layers", [None, [1, 3]])
@pytest.mark.parametrize("on", [None, VOICE[150:]])
def test_a_difference_is_a_models_accuracy_less_the_firsts(study, on, layers):
    study = study.replace(layers=layers)
    scores = study.accuracy(on).pivot(index="model", columns="layer", values="accuracy")
    gaps = study.differences(on)
    assert set(gaps["against"]) == {"tiny-bert"} and gaps["layer"].equals(gaps["against_layer"])
    expected = (scores - scores.loc["tiny-bert"]).drop("tiny-bert").stack()
    np.testing.assert_allclose(
        gaps.set_index(["model", "layer"])["difference"], expected, atol=1e-9
    )
    assert gaps["difference"].between(gaps["low"], gaps["high"]).all()


def test_models_of_other_depths_are_matched_by_relative_depth(study, tiny_bert, tmp_path):
    save_small_model(tmp_path, "bert")
    tokenizers = [None, tmp_path / "tokenizer"]
    study = study.replace(model=[tiny_bert, tmp_path / "bert"], tokenizer=tokenizers)
    assert study.replace(layers=[1, 2]).differences()["against_layer"].tolist() == [1, 2]
    gaps = study.differences()
    assert gaps[["layer", "against_layer"]].to_numpy().tolist() == [[0, 0], [1, 2], [2, 3]]


def test_one_model_has_nothing_to_differ_from(study, tiny_bert):
    with pytest.raises(InputError, match="two or more"):
        study.replace(model=tiny_bert).differences()


@pytest.mark.parametrize(("lead", "least", "most"), [(0, 0.025, 0.07), (0.2, 0.8, 1)])
def test_equally_good_models_differ_one_time_in_twenty(study, monkeypatch, lead, least, most):
    """Each of 1,000 layers stands for one trial. A model errs on whole scenes."""
    random = np.random.default_rng(0)

    def simulated(experiment, on):
        rows, is_first = experiment.tested(on), experiment.model.checkpoint.label == "tiny-bert"
        right = random.random((rows["cluster"].max() + 1, 1000)) < 0.7 + lead * is_first
        gold = rows["target"].to_numpy()[:, None]
        return np.where(right[rows["cluster"]], gold, 1 - gold)[None]

    monkeypatch.setattr(predicting, "predicted", simulated)
    monkeypatch.setattr(type(study.experiments[0]), "layers", range(1000))
    gaps = study.differences()
    assert least < (gaps["p"] < 0.05).mean() <= most
    assert least < ((gaps["low"] > 0) | (gaps["high"] < 0)).mean() <= most
