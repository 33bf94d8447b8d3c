"""`Study`, as a user calls it, on tiny models."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from lib import Study
from lib.analyses import predicting, stored_model
from lib.extraction import Encoder
from lib.store.entries import Store
from tests.planted import cued, with_splits
from tests.tiny import LAYERS, WIDTH

pytestmark = pytest.mark.filterwarnings("ignore:.*The probes have learnt")
HALF = {"atol": 4e-3, "rtol": 4e-3}


@pytest.fixture
def study(tiny_bert):
    def make(table=None, **options):
        usual = {"model": tiny_bert, "seeds": 2, "epochs": 4, "gridloc_epochs": 1}
        return Study(cued() if table is None else table, **usual | options)

    return make


COLUMNS = {
    "accuracy": "layer accuracy low high",
    "predictions": "row layer seed label predicted score",
    "baselines": "baseline accuracy low high p",
    "saliency": "row position token layer seed saliency",
    "top_tokens": "layer rank token saliency",
    "gridloc": "row position token layer seed weight layer_weight",
    "scalar_mix": "layer seed weight score",
}


@pytest.mark.parametrize("probe", ["mlp", "linear", "senteval"])
def test_every_call_gives_its_columns_for_the_test_rows(study, probe):
    table = with_splits(cued())
    own = study(table, probe=probe)
    for call, columns in COLUMNS.items():
        frame = getattr(own, call)()
        assert frame[["model", *columns.split()]].notna().all(axis=None), call
        assert set(frame["model"]) == {"tiny-bert"}
        if "row" in frame:
            assert list(frame["row"].unique()) == list(table.query("split == 'test'").index)


def test_nothing_is_computed_until_it_is_asked_for_and_then_only_once(
    study, empty_store, monkeypatch
):
    own = study()
    assert not Store().keys("vectors")
    first = own.accuracy()
    stored_model.unload()
    monkeypatch.setattr(Encoder, "__init__", None)
    pd.testing.assert_frame_equal(
        study(seeds=range(np.int64(2)), epochs=np.int32(4)).accuracy(), first
    )


def test_predictions_give_the_accuracy_and_judge_every_row(study):
    table = cued(labels=(10, 2))
    own = study(table)
    found = own.predictions()
    assert (found["label"] == found["row"].map(table["label"])).all()
    assert found.groupby(["row", "layer", "seed"]).size().tolist() == [1] * 150 * (LAYERS + 1) * 2
    right = (found["predicted"] == found["label"]).groupby(found["layer"]).mean()
    assert own.accuracy()["accuracy"].tolist() == pytest.approx(right.tolist())
    assert ((found["score"] > 0.5) == (found["predicted"] == 10)).all()


@pytest.mark.parametrize("probe", ["mlp", "linear", "senteval"])
@pytest.mark.parametrize("on", [None, cued(40, seed=1)], ids=["own rows", "other rows"])
def test_scores_by_row_average_to_those_by_seed_and_those_to_the_accuracy(study, probe, on):
    study = study(with_splits(cued()), probe=probe)
    by_row, by_seed = study.accuracy(on, by_row=True), study.accuracy(on, by_seed=True)
    predictions = study.predictions(on)
    pd.testing.assert_frame_equal(by_row.iloc[:, :-1], predictions[list(by_row)[:-1]])
    assert by_row["correct"].tolist() == predictions.eval("predicted == label").tolist()
    means = by_row.groupby(["seed", "layer"])["correct"].mean()
    pd.testing.assert_series_equal(
        by_seed.set_index(["seed", "layer"])["accuracy"], means, check_names=False
    )
    np.testing.assert_allclose(means.groupby("layer").mean(), study.accuracy(on)["accuracy"])


def test_an_estimate_is_correct_if_it_rounds_to_its_label(study):
    table = cued().assign(label=lambda t: t["sentence"].str.count(" "))
    study = study(table, probe="linear", regression=True)
    errors = study.predictions().eval("abs(predicted - label)")
    correct = study.accuracy(by_row=True)["correct"]
    assert correct.tolist() == (errors < 0.5).tolist() and set(correct) == {True, False}
    np.testing.assert_allclose(study.accuracy(by_seed=True)["r2"], study.accuracy()["r2"])


@pytest.mark.parametrize("split", ["split", "none"])
def test_the_best_predictions_are_the_first_seeds_at_the_chosen_layer(study, split):
    table = with_splits(cued())
    study = study(table, split=split, seeds=[5, 1])
    best = study.best(by_row=True)
    assert best[["row", "text", "label"]].to_numpy().tolist() == (
        table.reset_index().iloc[:, :3].to_numpy().tolist()
    )
    if split == "none":
        assert sorted(set(best["split"])) == [f"fold {number}" for number in range(1, 6)]
    else:
        assert best["split"].tolist() == table["split"].replace("dev", "validation").tolist()
    tested = best.merge(study.predictions().query("seed == 5"), on=["row", "layer"])
    assert len(tested) == len(study.test) and tested.eval("predicted_x == predicted_y").all()
    chance = np.maximum(tested["score"], 1 - tested["score"])
    np.testing.assert_allclose(tested["confidence"], chance, atol=1e-3)
    chosen = tested.groupby("split")["layer"].first().value_counts()
    in_folds = study.layers().set_index("layer")["best_in_folds"]
    assert chosen.to_dict() == in_folds[in_folds > 0].to_dict()


def test_gridlocs_rows_hold_its_layer_weights_and_give_its_accuracy(study):
    study, places = study(), ["row", "layer", "seed"]
    by_row = study.gridloc(by_row=True)
    layer_weights = study.gridloc().groupby(places)["layer_weight"].first()
    assert by_row.set_index(places)["weight"].sort_index().tolist() == layer_weights.tolist()
    np.testing.assert_allclose(by_row.groupby(["row", "seed"])["weight"].sum(), 1, atol=1e-5)
    accuracy = study.gridloc_accuracy()["balanced_accuracy"].item()
    assert by_row["correct"].mean() == pytest.approx(accuracy)
    unlabelled = study.gridloc(cued(10, seed=1)[["sentence"]], by_row=True)
    assert list(unlabelled) == ["model", *places, "weight"] and len(unlabelled) == 10 * LAYERS * 2


def test_tokens_of_some_kinds_are_drawn_in_turn_with_their_vectors(study, tiny_bert):
    table = cued().assign(sentence=lambda t: t["sentence"] + " .")
    study, kinds = study(table), [("word", "otter"), ("word", "."), ("word", "absent")]
    every = study.tokens().query("token in ['otter', '.']").reset_index(drop=True)
    unlimited = study.tokens(kinds=kinds).sort_values(["row", "position"], ignore_index=True)
    expected = every.sort_values(["row", "position"], ignore_index=True)
    pd.testing.assert_frame_equal(unlimited[list(every)], expected)

    sample = study.tokens(table[10:], kinds=kinds, most=7).sort_values("draw")
    assert sample["token"].tolist() == ["otter", "."] * 3 + ["otter"]
    states = Encoder(tiny_bert).encode(table["sentence"][sample["row"]]).states()
    for vectors, position, tokens in zip(
        sample["vectors"], sample["position"], states, strict=True
    ):
        np.testing.assert_allclose(vectors, tokens[position], **HALF)
    assert study.tokens(kinds=kinds[2:]).empty


def test_replace_gives_the_study_that_those_arguments_would_and_leaves_the_first(
    study, tiny_models
):
    first = study(seeds=1)
    before = first.accuracy()
    for changes in ({"probe": "linear"}, {"pooling": "last"}, {"model": tiny_models["gpt2"]}):
        replaced = first.replace(**changes).accuracy()
        pd.testing.assert_frame_equal(replaced, study(seeds=1, **changes).accuracy())
        assert not replaced.equals(before)
    assert set(first.replace(seeds=[4]).gridloc()["seed"]) == {4}
    one_fold = first.replace(first.table.first_fold()).predictions()
    assert one_fold["row"].nunique() == 30
    assert len(one_fold.merge(first.predictions())) == len(one_fold)
    pd.testing.assert_frame_equal(first.accuracy(), before)
    with pytest.raises(ValueError, match='probe="linear"'):
        first.replace(penalty=1)


def test_random_weights_are_the_encoders_and_those_of_the_baseline(study, tiny_bert):
    table, trained = cued(), study().vectors(2)
    for seed in (0, 1):
        expected = Encoder(tiny_bert, random_seed=seed).encode(table["sentence"]).pooled()[:, 2]
        np.testing.assert_allclose(study(random_weights=seed).vectors(2), expected, **HALF)
        assert not np.allclose(expected, trained, **HALF)
    baseline = study().baselines().set_index("baseline")["accuracy"]["random weights"]
    assert study(random_weights=0).best()["accuracy"].item() == baseline
    np.testing.assert_array_equal(
        study(random_weights=1).replace(random_weights=None).vectors(2), trained
    )


@pytest.mark.parametrize("probe", ["mlp", "linear", "senteval"])
def test_shuffled_labels_teach_nothing_and_leave_the_test_labels_true(study, probe):
    table = with_splits(cued(400))
    real = study(table, probe=probe, epochs=60)
    shuffled = real.replace(shuffled_labels=True)
    assert real.accuracy()["accuracy"][0] > 0.75 and shuffled.accuracy()["accuracy"].mean() < 0.65
    predictions = shuffled.predictions()
    assert (predictions["label"] == predictions["row"].map(table["label"])).all()
    baseline = real.baselines().set_index("baseline")["accuracy"]["shuffled labels"]
    assert shuffled.best()["accuracy"].item() == baseline


def test_no_probe_judges_a_row_that_it_learnt_from(study):
    noise = cued(60).assign(label=np.random.default_rng(0).permutation(60) % 2)
    own = study(noise, probe="linear", penalty=0.01)
    with pytest.warns(UserWarning, match="learnt from the text or group of 60 rows"):
        seen, unseen = (own.accuracy(on)["accuracy"].mean() for on in (noise, None))
    assert seen > 0.7 and unseen < 0.6


def test_a_frame_and_its_file_give_the_same_numbers(study, tmp_path):
    table = cued(labels=(2, 10)).assign(scene=np.arange(150) // 3)
    table.to_csv(tmp_path / "t.csv", index=False)
    ours, theirs = (study(data, group="scene") for data in (table, tmp_path / "t.csv"))
    pd.testing.assert_frame_equal(ours.accuracy(), theirs.accuracy())
    assert ours.predictions()["score"].equals(theirs.predictions()["score"])


def test_a_planted_word_is_the_top_token(study):
    own = study(probe="linear")
    assert own.top_tokens().query("rank == 1 and layer == 0")["token"].item() == "otter"
    totals = own.saliency()["saliency"].abs().groupby(own.saliency()["row"]).sum()
    assert totals.tolist() == pytest.approx([LAYERS + 1] * 150)


def test_the_mean_of_each_seeds_saliency_is_that_of_the_report(study):
    each, mean = study().saliency(), study().saliency(by_seed=False)
    by_place = each.groupby(["row", "position", "layer"], sort=False)["saliency"]
    assert by_place.std().max() > 0.01
    np.testing.assert_allclose(by_place.mean(), mean["saliency"], atol=1e-6)


@pytest.mark.parametrize("labels", [("a", "b"), (10, 2), ("c", "a", "b")])
@pytest.mark.parametrize("dev", ["dev", "train"])
def test_the_linear_probe_is_scikit_learns(study, labels, dev):
    table = with_splits(cued(300)).assign(label=lambda t: np.resize(labels, len(t)))
    table["split"] = table["split"].replace("dev", dev)
    own = study(table, probe="linear", penalty=10)
    train, test = ((table["split"] == name).to_numpy() for name in ("train", "test"))
    vectors, found = own.vectors(2), own.predictions().query("layer == 2")
    reference = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, tol=1e-8))
    reference.fit(vectors[train].astype(float), table["label"][train])
    weights = np.squeeze(reference[1].coef_ / reference[0].scale_)
    np.testing.assert_allclose(own.direction(2), weights, atol=1e-3)
    assert found["predicted"].tolist() == reference.predict(vectors[test]).tolist()
    if len(labels) == 2:
        assert ((vectors[test] @ own.direction(2)).argsort() == found["score"].argsort()).all()
        np.testing.assert_allclose(
            found["score"], reference.predict_proba(vectors[test])[:, 1], atol=1e-3
        )


def test_a_numeric_label_gets_ridge_regression_on_all_rows(study):
    table = cued().assign(label=lambda t: 1000.5 + 7 * t["sentence"].str.len())
    own = study(table, probe="linear", penalty=3)
    reference = make_pipeline(StandardScaler(), Ridge(3)).fit(
        own.vectors(1).astype(float), table["label"]
    )
    np.testing.assert_allclose(
        own.direction(1), reference[1].coef_ / reference[0].scale_, rtol=1e-3
    )
    estimates = own.predictions(on=table).query("layer == 1")["predicted"]
    np.testing.assert_allclose(estimates, reference.predict(own.vectors(1)), rtol=1e-5)
    assert own.accuracy().eval("low < r2 < high").all()


def test_validation_chooses_a_weak_penalty_for_a_signal_and_a_strong_one_for_noise(study):
    noise = cued().assign(label=np.random.default_rng(0).permutation(150) % 2)
    weak, strong = (study(t, probe="linear").penalties()["penalty"][0] for t in (cued(), noise))
    assert weak <= 1 and strong >= 100


@pytest.mark.parametrize("pooling", ["mean", "cls", "last"])
def test_vectors_are_the_encoders_in_the_tables_order(study, tiny_bert, pooling):
    table = cued()
    expected = Encoder(tiny_bert).encode(table["sentence"]).pooled(pooling)[:, 2]
    np.testing.assert_allclose(study(table, pooling=pooling).vectors(2), expected, **HALF)


def test_a_probe_that_learns_from_its_validation_rows_is_not_chosen_by_them(study):
    noise = cued(60).assign(label=np.random.default_rng(0).permutation(60) % 2)
    own = study(noise.assign(split=["train"] * 30 + ["test"] * 30), probe="linear", penalty=0.01)
    (experiment,) = own.experiments
    chosen = predicting.guesses(experiment, experiment.table.folds[0], 0)
    assert chosen["validation_accuracy"].mean() < 0.8
    assert own.baselines()["accuracy"].between(0.2, 0.8).all()


def test_a_text_that_is_cut_is_named(study):
    table = cued()
    table.loc["r7", "sentence"] = "the " * 600
    with pytest.warns(UserWarning, match=r"Cut at the limit of tiny-bert: 1 row \(r7\)"):
        study(table).vectors(0)


def test_a_dropped_row_is_named_and_moves_no_other(study):
    whole = cued()
    table = whole.assign(label=whole["label"].mask(whole.index == "r148"))
    with pytest.warns(UserWarning, match=r"empty label: 1 row \(r148\)"):
        vectors = study(table).vectors(1)
    assert np.isnan(vectors[2]).all()
    np.testing.assert_array_equal(np.delete(vectors, 2, 0), np.delete(study().vectors(1), 2, 0))


@pytest.mark.parametrize(
    "index",
    [[0, 1, 2] * 50, pd.MultiIndex.from_product([range(50), list("abc")]), range(300, 0, -2)],
)
def test_any_index_labels_the_rows_and_changes_no_number(study, index):
    own = study(cued().set_axis(index))
    pd.testing.assert_frame_equal(own.top_tokens(), study().top_tokens())
    assert own.predictions().query("layer == 0 and seed == 0")["row"].tolist() == list(index)


@pytest.mark.parametrize("probe", ["mlp", "linear", "senteval"])
def test_the_test_rows_given_as_other_data_get_the_same_results(study, probe):
    table = with_splits(cued()).set_axis(["text", "cue", "split"], axis=1).assign(marked=True)
    own, test = study(table, probe=probe, label="cue"), table.query("split == 'test'")
    for call in ("predictions", "saliency", "gridloc"):
        pd.testing.assert_frame_equal(getattr(own, call)(on=test), getattr(own, call)())
    pd.testing.assert_frame_equal(own.accuracy(on=own.test), own.accuracy(on=test))


def test_other_tables_stand_beside_the_studys_own(study, tmp_path):
    own, same = study(probe="linear"), cued(seed=1)
    cued(seed=1, labels=("yes", "no")).to_csv(tmp_path / "opposite.csv")
    found = own.accuracy(on={"same": same, "opposite": tmp_path / "opposite.csv"})
    scores = found.pivot(index="layer", columns="table", values="accuracy")
    assert scores["same"][0] > 0.9 and scores.sum(axis=1).tolist() == pytest.approx([1] * 4)
    assert found["in_domain"].tolist() == pytest.approx(own.accuracy()["accuracy"].tolist() * 2)
    assert len(own.plot([same, same[:1]]).axes[0].lines) == 3


def test_one_lopsided_table_gives_every_curve_a_balanced_accuracy(study):
    even = cued(seed=1)
    lopsided = even[(even["label"] == "yes") | (np.arange(150) < 30)]
    curves = study().plot([even, lopsided]).axes[0].lines
    assert [np.isfinite(curve.get_ydata()).all() for curve in curves[:3]] == [True] * 3


def test_new_sentences_need_no_labels(study):
    other = cued(seed=1)
    found, expected = study().predictions(other[["sentence"]]), study().predictions(other)
    pd.testing.assert_frame_equal(found, expected.assign(label=None))


def test_several_models_share_a_frame_and_a_figure(study, tiny_models, tmp_path):
    bare = shutil.ignore_patterns("tok*")
    later = shutil.copytree(tiny_models["bert"], tmp_path / "tiny-bert", ignore=bare)
    own = study(with_splits(cued()), model=[tiny_models["bert"], tiny_models["gpt2"], later])
    scores = own.accuracy().pivot(index="layer", columns="model", values="accuracy")
    alone = study(with_splits(cued()), model=tiny_models["gpt2"]).accuracy()
    assert scores["tiny-gpt2"].tolist() == alone["accuracy"].tolist()
    assert scores["tiny-bert (3)"].equals(scores["tiny-bert"])
    assert own.vectors(1, model=tiny_models["gpt2"]).shape == (150, WIDTH)
    assert len(own.plot().axes[0].lines) == 3 + 3
    with pytest.raises(ValueError, match="model="):
        own.vectors(1)


def test_a_revision_is_its_own_model(study, tiny_models, tmp_path, monkeypatch):
    repository = tmp_path / "models--lab--tiny"
    (repository / "refs").mkdir(parents=True)
    for revision, family, commit in [("main", "bert", "a" * 40), ("step-1", "gpt2", "b" * 40)]:
        (repository / "refs" / revision).write_text(commit)
        shutil.copytree(tiny_models[family], repository / "snapshots" / commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    own = study(model=["lab/tiny", "lab/tiny@step-1"])
    for name, family in zip(own.models, ["bert", "gpt2"], strict=True):
        expected = study(model=tiny_models[family]).vectors(1)
        np.testing.assert_array_equal(own.vectors(1, model=name), expected)


@pytest.mark.parametrize("family", ["bert", "gpt2", "t5"])
def test_a_loaded_model_is_read_as_it_stands_and_left_so(study, tiny_models, family):
    folder = tiny_models[family]
    kind = AutoModel if family == "t5" else AutoModelForSequenceClassification
    model, tokenizer = kind.from_pretrained(folder).train(), AutoTokenizer.from_pretrained(folder)
    before = study(model=model, tokenizer=tokenizer)
    np.testing.assert_allclose(before.vectors(2), study(model=folder).vectors(2), **HALF)
    assert all(m.training for m in model.modules()) and all(
        p.requires_grad for p in model.parameters()
    )


def test_an_adapter_that_is_switched_on_is_another_model(study, tiny_bert):
    model, tokenizer = (
        AutoModel.from_pretrained(tiny_bert),
        AutoTokenizer.from_pretrained(tiny_bert),
    )
    plain = study(model=model, tokenizer=tokenizer)
    baselines = plain.baselines().set_index("baseline")["accuracy"]
    assert len(baselines) == 6 and baselines["layer 0"] == plain.accuracy()["accuracy"][0]
    unadapted = plain.vectors(1)
    model.encoder.layer[0].output.dense.register_forward_hook(lambda _, __, output: -output)
    assert not np.allclose(study(model=model, tokenizer=tokenizer).vectors(1), unadapted, **HALF)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "gpt2"])
def test_a_pair_is_encoded_as_its_tokenizer_would(study, tiny_models, family):
    table = cued(40).assign(second=cued(40, seed=1, cue="goat")["sentence"])
    own = study(table, model=tiny_models[family], text=["sentence", "second"], probe="linear")
    model, tokenizer = (
        kind.from_pretrained(tiny_models[family]) for kind in (AutoModel, AutoTokenizer)
    )
    with torch.no_grad():
        states = model(**tokenizer(*table.iloc[1, [0, 2]], return_tensors="pt")).last_hidden_state[
            0
        ]
    np.testing.assert_allclose(
        own.vectors(LAYERS)[1], states[int(family != "gpt2") :].mean(0), **HALF
    )
    tokens = own.saliency(on=own.test[1:2]).query("layer == 0 and word >= 0")
    assert "".join(tokens["text"]) == "".join(table.iloc[1, [0, 2]]).replace(" ", "")


def test_the_explorer_keeps_text_as_text(study):
    table = with_splits(cued(cue="</script><b>"))
    page = BeautifulSoup(study(table).explore(gridloc=True).data, "html.parser")
    sentences = json.loads(page.select_one("[type='application/json']").string)["sentences"]
    assert len(sentences) == 30 and not page.select("b")
    assert [len(own["layers"]) for own in sentences[0]["maps"].values()] == [LAYERS + 1, LAYERS]


@pytest.mark.parametrize(
    ("options", "call", "cure"),
    [
        ({"text": "words"}, None, "Correct text="),
        ({"text": ["a", "b", "c"]}, None, "two for a pair"),
        ({"probe": "lineal"}, None, "Did you mean linear"),
        ({"seeds": 0}, None, "whole number from 1"),
        ({"random_weights": True}, None, "whole number from 0"),
        ({"gridloc_batches": "large"}, None, "Choose from: small"),
        ({"pooling": "core"}, None, "Only a span"),
        ({"table": cued(labels=(0.5, 2)), "probe": "senteval"}, None, "whole numbers"),
        ({"table": cued().set_axis([0] * 150)}, lambda own: own.explore(), "reset_index"),
        ({"penalty": 1}, None, 'probe="linear"'),
        ({"table": cued()[:10]}, None, "too small"),
        ({"table": ["a list"]}, None, "DataFrame or a path"),
        ({"model": torch.nn.Linear(1, 1)}, None, "tokenizer="),
        ({"pooling": "last"}, lambda own: own.saliency(), 'pooling="mean"'),
        ({}, lambda own: own.direction(1), 'probe="linear"'),
        ({}, lambda own: own.vectors(LAYERS + 1), f"from 0 to {LAYERS}"),
        ({}, lambda own: own.accuracy(cued(labels=("no", "maybe"))), "row r149.*'maybe'"),
    ],
)
def test_bad_input_names_its_cure(study, options, call, cure):
    with pytest.raises(ValueError, match=cure):
        (call or repr)(study(**options))


def test_a_decoder_cannot_be_pooled_by_its_first_token(study, tiny_models):
    with pytest.raises(ValueError, match='pooling="last"'):
        study(model=tiny_models["llama"], pooling="cls").accuracy()
