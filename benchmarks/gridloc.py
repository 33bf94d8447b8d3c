"""GridLoc with many seeds on stored vectors, against the recipe that Niu et al. released.

That recipe trains one seed at a time, and reruns the encoder on every shuffled batch of 64.
"""

from argparse import Namespace
from statistics import median

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from benchmarks.common import Result, profile, ratios, side_by_side, stored_states
from lib.extraction import Encoder
from lib.gridloc import GridLoc, train_gridloc
from probebook.corpora.task import Task

BATCH = 64
RECIPE_SENTENCES = 6 * BATCH
PAPERS_EPOCHS = 30
PARTS = {"matrix products": ("mm", "linear"), "Adam": ("adam",)}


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


def measure(task: Task, arguments: Namespace) -> list[Result]:
    sentences, seeds = [example.text for example in task.train], range(arguments.seeds)
    states, targets = stored_states(task, task.train, arguments.model)
    recipe, encoder = ReleasedRecipe(arguments.model), Encoder(arguments.model, device="cpu")

    one_batch = (states[:BATCH], targets[:BATCH])
    recipe.train(sentences[:BATCH], targets[:BATCH])
    ours = train_gridloc(*one_batch, *one_batch, seeds=seeds, epochs=1).locate(states[:BATCH])
    logits, _, layer_weights = recipe.forward(sentences[:BATCH])
    torch.testing.assert_close(ours.logits[0], logits, atol=1e-4, rtol=0)
    torch.testing.assert_close(ours.layer_weights[0], layer_weights, atol=1e-4, rtol=0)

    few, ours_in_all = sentences[:RECIPE_SENTENCES], len(states) * len(seeds)
    sides = {
        "ours": lambda: train_gridloc(states, targets, *one_batch, seeds=seeds, epochs=1),
        "theirs": lambda: recipe.train(few, targets),
        "encoding": lambda: encoder.encode(few),
    }
    seconds = side_by_side(sides, arguments.rounds)
    scaled = [spent * ours_in_all / len(few) for spent in seconds["theirs"]]
    rate = f"{ours_in_all / median(seconds['ours']):,.0f} sentence-seeds/s"
    work = f"GridLoc, {len(seeds)} seeds"
    share = len(states) / len(few) / PAPERS_EPOCHS
    whole = [a + share * b for a, b in zip(seconds["ours"], seconds["encoding"], strict=True)]
    note = f"GridLoc: {profile(sides['ours'], PARTS)}."
    return [
        Result(work, "the released recipe", ratios(scaled, seconds["ours"]), rate, note),
        Result("the same, with one encoding in 30 epochs", "the same", ratios(scaled, whole), ""),
    ]
