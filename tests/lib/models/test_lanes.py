import threading

import pytest
import torch
import transformers

from lib.errors import InputError
from lib.extraction import Encoder
from lib.models.lanes import in_lanes

pytestmark = pytest.mark.usefixtures("two_threads")
SENTENCES = [" ".join(["the"] * length) + end for length in range(1, 9) for end in (" a", " b")]


def test_two_batches_run_at_once_on_the_same_weights_and_come_back_in_order(tiny_bert):
    model, both = Encoder(tiny_bert)._model, threading.Barrier(2, timeout=60)

    def work(own, batch):
        both.wait()
        return batch, own, torch.get_num_threads()

    batches, models, threads = zip(*in_lanes(work, model, range(6)), strict=True)
    assert batches == tuple(range(6))
    assert len(set(models) - {model}) == 2
    assert all(next(own.parameters()) is next(model.parameters()) for own in models)
    assert set(threads) == {1}
    assert torch.get_num_threads() == 2


def test_a_lane_stops_in_the_middle_of_a_batch_that_is_no_longer_wanted(tiny_bert):
    started, finished = threading.Event(), []

    def work(model, passes):
        for _ in range(passes):
            model(torch.tensor([[5, 6]]))
            started.set()
        finished.append(passes)

    results = in_lanes(work, Encoder(tiny_bert)._model, [0, 20_000])
    next(results)
    assert started.wait(60)
    results.close()
    assert finished == [0]


def test_an_error_comes_through_and_the_threads_are_given_back(tiny_bert):
    encoder = Encoder(tiny_bert)
    encoder._model.embeddings.LayerNorm.weight.fill_(torch.nan)
    with pytest.raises(InputError, match="NaN or infinity"):
        encoder.encode(SENTENCES)
    assert torch.get_num_threads() == 2


def test_a_users_hooks_run_in_their_own_thread(tiny_bert):
    model, seen = transformers.AutoModel.from_pretrained(tiny_bert), set()
    model.embeddings.register_forward_hook(
        lambda module, *_: seen.add((module, threading.current_thread()))
    )
    Encoder(model, tokenizer=tiny_bert).encode(SENTENCES)
    assert seen == {(model.embeddings, threading.current_thread())}


def test_attention_norms_are_those_of_each_sentence_alone(tiny_bert):
    encoder = Encoder(tiny_bert)
    alone = [encoder.attention_norms([sentence])[0] for sentence in SENTENCES]
    torch.testing.assert_close(encoder.attention_norms(SENTENCES), alone)
