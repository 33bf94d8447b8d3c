"""All layers of some sentences: ours into an empty store, the others only into memory."""

import shutil
import tempfile
from argparse import Namespace
from pathlib import Path
from statistics import median

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from benchmarks.common import Result, profile, ratios, side_by_side
from lib.analyses.stored_model import StoredModel
from lib.models.checkpoints import find_checkpoint
from lib.store.entries import Store
from lib.store.vectors import Vectors
from lib.support.paths import cache_folder
from probebook.cli.estimate import matmul_rate
from probebook.corpora.task import Task

SENTENCES = 1000
BATCH = 32
PARTS = {
    "matrix products": ("linear", "addmm"),
    "attention": ("attention",),
    "GELU and normalisation": ("gelu", "norm", "add_"),
}
CPU = torch.device("cpu")


def measure(task: Task, arguments: Namespace) -> list[Result]:
    from minicons import cwe

    sentences = [example.text for example in task.train[:SENTENCES]]
    request = Vectors(find_checkpoint(arguments.model), sentences)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModel.from_pretrained(arguments.model).eval()
    library = cwe.CWE(arguments.model)

    @torch.no_grad()
    def plain() -> dict[int, list[Tensor]]:
        lengths = [len(ids) for ids in tokenizer(sentences)["input_ids"]]
        found = {}
        for rows in torch.tensor(lengths).argsort(stable=True).split(BATCH):
            batch = tokenizer([sentences[r] for r in rows], padding=True, return_tensors="pt")
            hidden = model(**batch, output_hidden_states=True).hidden_states
            found |= {row: [h[at] for h in hidden] for at, row in enumerate(rows.tolist())}
        return found

    @torch.no_grad()
    def minicons() -> dict[int, list[Tensor]]:
        found = {}
        for start in range(0, len(sentences), BATCH):
            ids, hidden = library.encode_text(sentences[start : start + BATCH], layer="all")
            found |= {start + at: [h[at] for h in hidden] for at in range(len(ids))}
        return found

    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        stored = StoredModel(request.checkpoint, Store(Path(scratch)), CPU)
        with stored.read(request, tokens=True) as encoding:
            states = [sentence.float() for sentence in encoding.states()]
        for other in (plain, minicons):
            for row, layers in other().items():
                theirs = torch.stack(layers, dim=1)[: len(states[row])]
                torch.testing.assert_close(states[row], theirs, atol=2e-3, rtol=2e-3)

        def ours() -> None:
            for shard in stored.missing_shards(request, tokens=True, keep_tokens=True):
                shard.write(stored.store, stored.encoder())

        def empty_the_store() -> None:
            shutil.rmtree(stored.store.root / "vectors")

        peaks: list[float] = []
        sides = {
            "emptying": empty_the_store,
            "peak": lambda: peaks.append(matmul_rate(CPU, seconds=3)),
            "ours": ours,
            "plain": plain,
            "minicons": minicons,
        }
        seconds = side_by_side(sides, arguments.rounds)
        empty_the_store()
        shares = profile(ours, PARTS)
        size = stored.encoder()._size()

    tokens, ours_took = sum(map(len, states)), seconds["ours"]
    at_peak = [tokens * 2 * size["multiplied"] / peak for peak in peaks]
    work, rate = "extraction, with store writes", f"{tokens / median(ours_took):,.0f} tokens/s"
    peak = f"the float32 matrix-multiply peak ({median(peaks) / 1e9:.0f} GFLOP/s)"
    return [
        Result(work, peak, ratios(at_peak, ours_took), rate, f"Extraction's time: {shares}."),
        Result(
            "the same",
            "plain transformers, sorted by length",
            ratios(seconds["plain"], ours_took),
            "",
        ),
        Result("the same", "minicons, in file order", ratios(seconds["minicons"], ours_took), ""),
    ]
