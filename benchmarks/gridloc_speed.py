"""GridLoc with many seeds on stored vectors, against the recipe that Niu et al. released.

That recipe trains one seed at a time, and reruns the encoder on every shuffled batch of 64.
"""

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from benchmarks.common import load_task, parse_arguments, stored_states
from lib.extraction import Encoder
from lib.gridloc import GridLoc, train_gridloc

ROUNDS = 3
BATCH = 64
RECIPE_SENTENCES = 6 * BATCH
PAPERS_EPOCHS = 30


class ReleasedRecipe:
    def __init__(self, model: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.encoder = AutoModel.from_pretrained(model).eval()
        torch.manual_seed(0)
        self.probe = GridLoc(self.encoder.config.hidden_size, 2)
        self.optimizer = torch.optim.Adam(self.probe.parameters(), lr=1e-4)

    def forward(self, sentences: list[str]) -> tuple[Tensor, Tensor, Tensor]:
        batch = self.tokenizer(sentences, padding=True, return_tensors="pt")
        with torch.no_grad():
            hidden = self.encoder(**batch, output_hidden_states=True).hidden_states
        return self.probe(torch.stack(hidden[1:], dim=1), batch["attention_mask"].bool())

    def train(self, sentences: list[str], targets: Tensor) -> None:
        for rows in torch.randperm(len(sentences)).split(BATCH):
            self.optimizer.zero_grad()
            logits = self.forward([sentences[row] for row in rows])[0]
            torch.nn.functional.cross_entropy(logits, targets[rows]).backward()
            self.optimizer.step()


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main() -> None:
    arguments = parse_arguments(__doc__, train_size=3000)
    task, seeds = load_task("BShift", arguments), range(arguments.seeds)
    sentences = [example.text for example in task.train]
    states, targets = stored_states(task, task.train, arguments.model)
    recipe, encoder = ReleasedRecipe(arguments.model), Encoder(arguments.model, device="cpu")

    one_batch = (states[:BATCH], targets[:BATCH])
    recipe.train(sentences[:BATCH], targets[:BATCH])
    ours = train_gridloc(*one_batch, *one_batch, seeds=seeds, epochs=1).locate(states[:BATCH])
    logits, _, layer_weights = recipe.forward(sentences[:BATCH])
    torch.testing.assert_close(ours.logits[0], logits, atol=1e-3, rtol=0)
    torch.testing.assert_close(ours.layer_weights[0], layer_weights, atol=1e-3, rtol=0)
    print("After one update, both sides give the same logits and layer weights.")

    few = sentences[:RECIPE_SENTENCES]
    tokens = statistics.mean(map(len, states))
    print(f"{len(states)} sentences of {tokens:.1f} tokens, {len(seeds)} seeds,", end=" ")
    print(f"{torch.get_num_threads()} threads. Rates are sentence-seeds a second.")
    print(f"{'released':>10}{'ours':>10}{'ratio':>8}   ratio with one encoding per 30 epochs")
    for _ in range(ROUNDS):
        theirs = seconds(lambda: recipe.train(few, targets)) / len(few)
        epoch = seconds(lambda: train_gridloc(states, targets, *one_batch, seeds=seeds, epochs=1))
        fast = epoch / len(states) / len(seeds)
        encoding = seconds(lambda: encoder.encode(few)) / len(few) / len(seeds) / PAPERS_EPOCHS
        ratios = f"{theirs / fast:>8.0f}{theirs / (fast + encoding):>8.0f}"
        print(f"{1 / theirs:>10.1f}{1 / fast:>10.0f}{ratios}")


if __name__ == "__main__":
    main()
