"""All layers of some sentences: ours into an empty store, a plain loop only into memory."""

import shutil
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from benchmarks.common import Result, profile, ratios, side_by_side
from lib.analyses.stored_model import StoredModel
from lib.models.checkpoints import find_checkpoint
from lib.store.entries import Store
from lib.support.paths import cache_folder
from lib.support.products import product
from probebook.corpora.task import Task

DECODERS = ("gpt2", "HuggingFaceTB/SmolLM2-135M")
SENTENCES, BATCH = 1000, 32
PARTS = {
    "matrix products": ("linear", "addmm"),
    "attention": ("attention",),
    "activations and normalisation": ("gelu", "silu", "norm", "add", "mul", "pow"),
}


def _bare_rate() -> float:
    """The operations a second that the better of the two products keeps up, on BERT's shapes."""
    left, right, rates = torch.randn(1536, 768), torch.randn(768, 3072), []
    for multiply in (torch.matmul, product):
        started, count = time.perf_counter(), 0
        while time.perf_counter() - started < 1:
            multiply(left, right)
            count += 1
        rates.append(2 * left.numel() * 3072 * count / (time.perf_counter() - started))
    return max(rates)


def _of_model(name: str, sentences: list[str], rounds: int, scratch: Path) -> list[Result]:
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = AutoModel.from_pretrained(name, dtype=torch.float32).eval()
    model.config.use_cache = False
    stored = StoredModel(find_checkpoint(name), Store(scratch), torch.device("cpu"))
    request, theirs, peaks = stored.vectors(sentences), dict[int, list[Tensor]](), list[float]()

    @torch.inference_mode()
    def plain() -> None:
        lengths = [len(ids) for ids in tokenizer(sentences)["input_ids"]]
        for rows in torch.tensor(lengths).argsort(stable=True).split(BATCH):
            batch = tokenizer([sentences[r] for r in rows], padding=True, return_tensors="pt")
            hidden = model(**batch, output_hidden_states=True).hidden_states
            theirs.update({row: [h[at] for h in hidden] for at, row in enumerate(rows.tolist())})

    def ours() -> None:
        for shard in stored.missing_shards(request, tokens=True, keep_tokens=True):
            shard.write(stored.store, stored.encoder())

    def empty_the_store() -> None:
        shutil.rmtree(stored.store.root / "vectors", ignore_errors=True)

    size = stored.encoder()._size()
    sides = {"emptying": empty_the_store, "peak": lambda: peaks.append(_bare_rate())}
    seconds = side_by_side(sides | {"ours": ours, "plain": plain}, rounds)
    with stored.read(request, tokens=True) as encoding:
        tokens = sum(map(len, encoding.tokens))
        for row, states in enumerate(encoding.states()):
            expected = torch.stack(theirs[row], dim=1)[: len(states)]
            assert ((states - expected).norm(dim=-1) < 1e-3 * expected.norm(dim=-1)).all()
    empty_the_store()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # the profiler does not see into the lanes
    note = f"Encoding with {name}, on one thread: {profile(ours, PARTS)}."
    torch.set_num_threads(threads)
    at_peak = [tokens * 2 * size["multiplied"] / peak for peak in peaks]
    rate = f"{tokens / median(seconds['ours']):,.0f} tokens/s"
    loop, peak = (
        "a length-sorted transformers loop",
        f"the bare product, {median(peaks) / 1e9:.0f} GFLOP/s",
    )
    return [
        Result(
            f"encoding and storing, {name}",
            loop,
            ratios(seconds["plain"], seconds["ours"]),
            rate,
            note,
        ),
        Result("the same", peak, ratios(at_peak, seconds["ours"]), ""),
    ]


def measure(task: Task, arguments: Namespace) -> Iterator[Result]:
    sentences = [example.text for example in task.train[:SENTENCES]]
    for name in (arguments.model, *DECODERS):
        with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
            yield from _of_model(name, sentences, arguments.rounds, Path(scratch))
