"""A change to what a stored job computes must come with a new version, or old entries would lie.

If a value here changes on purpose, raise that recipe's version and write both down again.
"""

import pytest
import torch

from lib.corpora import inversions
from lib.corpora.table import read_table
from lib.corpora.tasks import Example, Task
from lib.experiments import Experiments, agreement, base, geometry, locating, probes, tables
from lib.jobs.recipes import Recipe
from lib.jobs.runner import Runner
from lib.models.checkpoints import find_checkpoint
from lib.store import Store, shards
from probebook.settings import Settings
from tests.tiny import save_tiny_model

# kind: (version, signature)
GOLDEN = {
    "vectors": (1, 0.90737),
    "model-facts": (1, 5.5),
    "model-size": (1, 20812),
    "tokens": (1, 9.3376),
    "probes": (1, 0.11094),
    "predictions": (1, 1.847),
    "saliency": (1, 0.0251),
    "scalar-mixes": (2, 2.5998),
    "distances": (2, 0.084388),
    "attention-norms": (2, 0.64204),
    "token-samples": (1, 1.122),
    "tsne": (1, 14.308),
    "gridloc": (1, 0.0031533),
    "gridloc-maps": (1, 0.011027),
    "lengths": (1, 14.194),
    "fold-probes": (1, 0.11109),
    "fold-predictions": (1, 0.054129),
    "baselines": (1, 0.74872),
    "fold-saliency": (1, 0.062186),
    "table-tokens": (1, 4.6926),
    "online-code": (1, 5.8123),
    "explanations": (1, 0.0010601),
    "erasures": (1, 0.8032),
}


def _task():
    words = "an owl met two cats and the fox ran off".split()
    examples = tuple(
        Example(
            " ".join(words[(n * step) % 10] for step in range(1, 4 + n % 5)) + f" {n} .",
            "OI"[n % 2],
        )
        for n in range(130)
    )
    return Task("BShift", examples[:90], examples[90:110], examples[110:], built=True)


def _signature(values):
    """A number that moves if the values or their order do."""
    flat = torch.as_tensor(
        values.to_numpy(float, copy=True) if hasattr(values, "to_numpy") else values
    )
    flat = flat.double().flatten()
    return float(flat.abs() @ torch.linspace(1, 2, len(flat), dtype=torch.float64) / len(flat))


@pytest.fixture(scope="module")
def signatures(tmp_path_factory):
    model = save_tiny_model(tmp_path_factory.mktemp("golden"), words=())
    settings = Settings.from_parameters({"profile": "smoke", "epochs": 4})
    jobs, task = Experiments(settings, find_checkpoint(model)), _task()
    pairs, sample = (
        inversions.shifted_pairs(task.test),
        jobs.token_sample(task.test, [("word", ".")]),
    )
    run = Runner(Store(), torch.device("cpu")).run
    facts = run(base._describe(encoder=find_checkpoint(model)))
    plane = run(jobs.tsne(sample, [1]))
    file = model.with_name("golden.csv")
    task.table()[["text", "label"]].to_csv(file)
    own = tables.TableJobs(settings, find_checkpoint(model), read_table(file))
    found = {
        "model-size": list(run(base._measure(encoder=find_checkpoint(model))).values()),
        "lengths": run(jobs.lengths(example.text for example in task.test)),
        "fold-probes": run(own.saliency().inputs["shares"][0].inputs["probes"][0]).output_weight,
        "fold-predictions": run(own.outcome()).confidence - 0.5,
        "baselines": run(own.baseline("bag of words")),
        "fold-saliency": run(own.saliency()),
        "table-tokens": run(own.saliency()).index.to_frame()["whole"].str.len(),
        "online-code": run(own.description_length())["bits"] - 130,
        "vectors": run(jobs.vectors(task.test)).pooled(),
        "model-facts": [facts["depth"], len(facts), len(facts["summary_pooling"])],
        "tokens": run(jobs.tokens(task.test))[["position", "word"]],
        "probes": run(jobs.probes(task)).output_weight,
        "predictions": run(jobs.accuracy(task.as_word_counts()))["mean_absolute_error"],
        "saliency": run(jobs.saliency(task)),
        "scalar-mixes": 100 * (run(jobs.scalar_mixes(task))["weight"] - 0.25),
        "explanations": run(jobs.rankings(task))["integrated gradients"],
        "erasures": run(jobs.erasures(task, [0, 2])),
        "distances": run(jobs.distances(pairs)),
        "attention-norms": run(jobs.attention_norms(pairs))[0]["reordered"],
        "token-samples": run(sample)["vectors"],
        "tsne": plane[["sentence", "position", "layer"]],  # coordinates vary between processors
        "gridloc": run(jobs.gridloc(task)).mean_layer_weights.diff(dim=1),
        "gridloc-maps": run(jobs.gridloc_tokens(task)).diff().dropna(),
    }
    return {kind: _signature(values) for kind, values in found.items()}


def test_versions_and_values(signatures):
    members = [
        item
        for module in (agreement, base, geometry, locating, probes, tables)
        for item in vars(module).values()
    ]
    versions = {
        item.kind: item.version for item in members if isinstance(item, Recipe) and item.kind
    }
    versions["vectors"] = shards.VERSION
    assert versions == {kind: version for kind, (version, _) in GOLDEN.items()}
    assert signatures == pytest.approx(
        {kind: value for kind, (_, value) in GOLDEN.items()}, rel=2e-3
    )
