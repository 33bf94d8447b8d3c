import shutil
from dataclasses import replace

import pytest

from lib.errors import InputError
from lib.models import hub
from lib.models.checkpoints import find_checkpoint
from lib.support.digests import checksum
from probebook import other_models
from probebook.other_models import find_others, is_published
from probebook.settings import PROFILES


def test_a_model_is_known_by_its_weights_and_not_its_name(tiny_bert, tmp_path, monkeypatch):
    named = find_checkpoint(shutil.copytree(tiny_bert, tmp_path / "bert-base-uncased"))
    assert not is_published(named, "bert-base-uncased")
    monkeypatch.setitem(other_models._WEIGHTS, "mine", checksum(tiny_bert / "model.safetensors"))
    assert is_published(named, "mine") and not is_published(named.untrained(), "mine")


def test_only_the_profiles_own_models_may_be_missing(tiny_models, monkeypatch):
    asked = []

    def download(name, part, patterns):
        asked.append(name)
        raise InputError("There is no network.")

    monkeypatch.setattr(hub, "cached_beside", lambda name, file: None)
    monkeypatch.setattr(hub, "download", download)
    main, quick = find_checkpoint(tiny_models["bert"]), PROFILES["quick"]
    assert find_others(quick, main, download=False) == ([], ["distilgpt2"]) and not asked
    assert find_others(quick, main, download=True) == ([], ["distilgpt2"]) and asked
    with pytest.raises(InputError):
        find_others(replace(quick, other_models="mine"), main, download=True)
    both = replace(quick, other_models=f"{tiny_models['bert']}, {tiny_models['gpt2']}")
    assert [model.label for model in find_others(both, main, download=False)[0]] == ["tiny-gpt2"]
    assert find_others(replace(quick, other_models="none"), main, download=True) == ([], [])
