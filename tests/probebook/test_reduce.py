"""A sentence's document must reach the bootstrap, through a study and through each summary."""

import numpy as np
import pandas as pd
import pytest

from lib import Study
from probebook import reduce
from probebook.corpora.finding import find_source
from probebook.corpora.tasks import Sizes

SIZES = Sizes(100, 20, 60)


@pytest.fixture(scope="module")
def study(real_data, tiny_bert):
    task = find_source(str(real_data / "treebanks/en_ewt/en_ewt-ud-dev.conllu.gz")).task(
        "BShift", SIZES
    )
    return Study(task, model=tiny_bert, probe="senteval", seeds=1, epochs=1, gridloc_epochs=1)


def test_every_summary_keeps_the_documents(study):
    test, pairs = study.test, study.table.shifted_pairs()
    assert 20 <= test["document"].nunique() < len(test)
    of_sentences = [
        study.accuracy(by_row=True),
        reduce.frequent_tokens(study.saliency()),
        reduce.top_layers(study.gridloc(by_row=True)),
        reduce.token_choices(study.gridloc()),
        reduce.attended_layers(study.gridloc(), test),
    ]
    shifted = pairs.query("side == 'shifted'")
    of_pairs = [
        reduce.mask_correlation(study.saliency(on=shifted)),
        reduce.targets_only(study.distances(pairs)),
        reduce.change_by_offset(reduce.centred_changes(study.attention_norms(pairs))),
    ]
    for rows, frames in [(test, of_sentences), (shifted, of_pairs)]:
        for frame in frames:
            assert len(frame) and frame["document"].tolist() == list(rows["document"][frame["row"]])


def test_a_corpus_of_few_documents_is_drawn_by_sentence(real_data):
    nine_works = real_data / "treebanks/en_fiction_auto/en_fiction_auto-dev.conllu.gz"
    assert not any(e.document for e in find_source(str(nine_works)).task("BShift", SIZES).examples)


def test_shortened_values_are_close_and_unbiased():
    values = pd.Series(np.random.default_rng(0).normal(size=100_000) * 1e-5)
    error = reduce.shortened(values) / values - 1
    assert 0.003 < error.abs().max() < 0.004 and abs(error.mean()) < 2e-5
