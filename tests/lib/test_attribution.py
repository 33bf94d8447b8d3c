import random

import pytest
import torch

from lib import Study
from lib.attribution import attention_norms, integrated_gradients, saliency
from lib.errors import InputError, Unavailable
from lib.extraction import Encoder
from lib.models import families
from lib.probing import train_probes
from lib.stats.tokens import top_rows
from probebook.corpora.builtin.lexicon import NOUNS
from probebook.corpora.task import Task
from probebook.corpora.tasks import Example
from tests.tiny import WITHOUT_ATTENTION_NORMS

SENTENCES = ["The farmer sharpened two scythes .", "Run", "She hums .", "A goat ate the map ."]


@pytest.mark.parametrize("targets", [[0, 1, 2, 1], [6.0, 1.0, 3.0, 6.0]])
def test_saliency_is_per_token_autograd_times_the_token_count(any_model, targets):
    encoding = Encoder(any_model).encode(SENTENCES)
    pooled, targets, first = (
        encoding.pooled(),
        torch.tensor(targets),
        encoding.tokens[0].first_pooled,
    )
    probes = train_probes(pooled, targets, pooled, targets, epochs=8, learning_rate=1e-2)
    scores = saliency(probes, pooled, encoding.states(), targets, first_pooled=first)
    for states, target, score in zip(encoding.states(), targets, scores, strict=True):
        states = states.float().requires_grad_()
        output = probes(states[first:].mean(dim=0)[None])[0]
        (output if probes.regression else output.softmax(dim=-1)[:, target]).sum().backward()
        expected = (states.grad * states).sum(dim=-1) * (len(states) - first)
        assert expected.abs().max() > 1e-2
        torch.testing.assert_close(score, expected.detach(), rtol=5e-3, atol=2e-3)


def test_attention_norm_vectors_sum_to_the_attention_output(any_model):
    encoder = Encoder(any_model)
    if any_model.name in WITHOUT_ATTENTION_NORMS:
        with pytest.raises(Unavailable, match="layout"):
            encoder.attention_norms(SENTENCES)
        return
    blocks = families.attention_blocks(encoder._model)
    outputs = []
    for block in blocks:
        block.output.register_forward_hook(lambda _, __, output: outputs.append(output))
    parts = list(encoder._attention(encoder._model, encoder.tokenize(SENTENCES[:1])))
    expected = []
    for block, output, (weights, values, projection) in zip(blocks, outputs, parts, strict=True):
        vectors = torch.einsum("bkij,bjkv,kvd->bijd", weights, values, projection)
        torch.testing.assert_close(vectors.sum(2) + block.output.bias, output, atol=1e-4, rtol=1e-4)
        expected.append(vectors.norm(dim=-1)[0])
    in_a_padded_batch = encoder.attention_norms([*SENTENCES, SENTENCES[0] + " Yes ."])[0]
    torch.testing.assert_close(in_a_padded_batch, torch.stack(expected), atol=1e-4, rtol=1e-3)


def test_heads_that_cancel_give_zero_and_not_nan():
    values = torch.randn(1, 3, 1, 4).expand(1, 3, 2, 4)
    projection = torch.randn(1, 4, 8) * torch.tensor([1.0, -1.0])[:, None, None]
    assert attention_norms(torch.full((1, 2, 3, 3), 1 / 3), values, projection).max() < 1e-2


def test_a_planted_cue_word_comes_out_as_the_top_token(tiny_bert):
    rng = random.Random(0)

    def examples(count):
        for row in range(count):
            words = rng.choices(NOUNS["tool"][:10], k=6)
            if row % 2:
                words[rng.randrange(6)] = "otter"
            yield Example(" ".join(words), "yes" if row % 2 else "no")

    task = Task.of("Cue", tuple(examples(600)), tuple(examples(100)), tuple(examples(200)))
    study = Study(task, model=tiny_bert, probe="senteval", seeds=2, epochs=60)
    best = study.top_tokens().query("rank == 1 and layer == 1")
    assert best[["token", "saliency"]].to_numpy().tolist() == [["otter", 1.0]]
    scores = study.saliency().query("layer == 1")
    cued = scores[scores["row"].isin(scores.query("token == 'otter'")["row"])]
    leaders = top_rows(cued, "saliency", ["seed", "row"])["token"]
    assert (leaders == "otter").mean() > 0.5  # one token in seven by chance


@pytest.mark.parametrize("first", [0, 1])
def test_integrated_gradients_are_complete_and_spare_a_token_at_the_baseline(first):
    generator = torch.Generator().manual_seed(0)
    states = [2 * torch.randn(3 + n % 4, 2, 6, generator=generator) for n in range(300)]
    baseline = torch.randn(2, 6, generator=generator)
    for own in states:
        own[-1] = baseline
    pooled = torch.stack([own[first:].mean(dim=0) for own in states])
    targets = pooled[:, 1, :3].argmax(dim=1)
    probes = train_probes(pooled, targets, pooled, targets, epochs=40, learning_rate=1e-2)
    classes = probes.predict(pooled)
    chances = (probes(v).softmax(dim=-1) for v in (pooled, baseline.expand_as(pooled)))
    end, start = (p.gather(-1, classes[..., None])[..., 0] for p in chances)

    def totals(**options):
        arguments = (probes, pooled, states, classes, baseline)
        scores = integrated_gradients(*arguments, first_pooled=first, **options)
        assert not any(own[-1].any() or own[:first].any() for own in scores)
        return torch.stack([own.sum(dim=0) for own in scores])

    coarse, usual, fine = (
        (totals(**options) - (end - start)).abs().max()
        for options in ({"steps": 1}, {}, {"steps": 128})
    )
    assert coarse > 0.1 and usual < 5e-3 and fine < 1e-5


def test_saliency_finds_where_the_mean_starts_and_refuses_other_poolings(tiny_models):
    sentences, labels = (
        ["The owl slept .", "A fox ran off", "Rain", "Two owls hunt"],
        torch.arange(4) % 2,
    )
    for family, first in [("bert", 1), ("gpt2", 0)]:
        encoding = Encoder(tiny_models[family]).encode(sentences)
        probes = train_probes(*(encoding.pooled(), labels) * 2, epochs=1)
        given = probes, encoding.pooled(), encoding.states(), labels
        torch.testing.assert_close(saliency(*given), saliency(*given, first_pooled=first))
        assert saliency(*given)[0][0].any() == (not first)
        for options in ({}, {"first_pooled": first}):
            with pytest.raises(InputError, match="not that mean"):
                saliency(probes, encoding.pooled("last"), *given[2:], **options)
