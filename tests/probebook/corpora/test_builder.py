"""The promises of the task builders, on the built-in corpus and on real treebanks."""

import os
import subprocess
import sys
from collections import Counter
from functools import cache

import pytest

from lib.errors import Unavailable
from probebook.corpora.builders import trees
from probebook.corpora.builders.builder import build_task
from probebook.corpora.finding import find_source
from probebook.corpora.parses import Corpus
from probebook.corpora.tasks import TASK_FILES, Sizes

QUICK = Sizes(400, 80, 240)


@cache
def _corpus(data):
    return find_source(data)._corpus


@cache
def _task(corpus, name):
    return build_task(name, corpus, QUICK)


@pytest.fixture(params=["builtin", "en_ewt", "en_fiction_auto"])
def corpus(request):
    if request.param == "builtin":
        return _corpus("builtin")
    return _corpus(str(request.getfixturevalue("real_data") / "treebanks" / request.param))


def _parse_of(corpus, example):
    return corpus._by_text[example.text.casefold()]


@pytest.mark.parametrize("name", TASK_FILES)
def test_every_task_is_balanced_and_repeats_no_sentence(corpus, name):
    task = _task(corpus, name)
    for examples in task.splits.values():
        counts = Counter(example.label for example in examples)
        assert sorted(counts) == task.classes
        assert len(set(counts.values())) == 1
    assert len({example.text.casefold() for example in task.examples}) == len(task.examples)
    assert all(5 <= len(e.words) == len(e.tags) <= 28 for e in task.examples)
    scales = [
        len(split) / size for split, size in zip(task.splits.values(), QUICK.splits, strict=True)
    ]
    assert min(scales) >= 1 or (name == "CoordInv" and max(scales) - min(scales) < 0.05)


@pytest.mark.parametrize("name", ["Tense", "SubjNum", "ObjNum", "SOMO"])
@pytest.mark.parametrize("cap", [True, False])
def test_target_forms_belong_to_one_split(corpus, name, cap):
    task = build_task(name, corpus, QUICK, target_cap=cap)
    train, validation, test = (
        Counter(e.words[i].casefold() for e in split for i in e.targets)
        for split in task.splits.values()
    )
    assert not (train & validation or train & test or validation & test)
    if name != "SOMO":
        assert (max(test.values()) <= 2 and max(train.values()) <= 40) == cap


def test_inflection_labels_agree_with_the_penn_tags(corpus):
    expected = {"PAST": {"VBD"}, "PRES": {"VBP", "VBZ"}, "NN": {"NN"}, "NNS": {"NNS"}}
    for name, relation in [("Tense", "root"), ("SubjNum", "subj"), ("ObjNum", "obj")]:
        agree = []
        for example in _task(corpus, name).examples:
            parse, (target,) = _parse_of(corpus, example), example.targets
            assert relation in parse.relations[target]
            assert parse.root in (target, parse.heads[target])
            agree.append(parse.fine_tags[target] in expected[example.label])
        assert sum(agree) > 0.99 * len(agree)


def test_length_bins(corpus):
    bins = [(5, 8), (9, 12), (13, 16), (17, 20), (21, 25), (26, 28)]
    for example in _task(corpus, "SentLen").examples:
        low, high = bins[int(example.label)]
        assert low <= len(example.words) <= high


def test_a_wc_sentence_holds_one_listed_word_once(corpus):
    task = _task(corpus, "WC")
    assert len(task.classes) == 400 // 30
    for example in task.examples:
        found = [
            (i, word.lower())
            for i, word in enumerate(example.words)
            if word.lower() in task.classes
        ]
        assert found == [(example.targets[0], example.label)]


def test_length_says_nothing_about_depth(corpus):
    task = _task(corpus, "TreeDepth")
    assert len(task.classes) >= 3
    for split in task.splits.values():
        lengths = {tuple(sorted(len(e.words) for e in split if e.label == c)) for c in task.classes}
        assert len(lengths) == 1
    assert all(int(e.label) == trees.depth(_parse_of(corpus, e)) for e in task.test)


def test_top_patterns(corpus):
    task = _task(corpus, "TopConst")
    assert "OTHER" in task.classes and len(task.classes) <= 20
    for example in task.test:
        pattern = trees.top_pattern(_parse_of(corpus, example))
        assert example.label == (pattern if pattern in task.classes else "OTHER")


def test_a_shift_is_one_swap_of_a_sentence_used_nowhere_else(corpus):
    task = _task(corpus, "BShift")
    originals = []
    for example in task.examples:
        words, tags = example.words, list(example.tags)
        if example.label == "I":
            first, second = example.targets
            assert second == first + 1 > 1 and example.text not in corpus
            for items in (words, tags):
                items[first], items[second] = items[second], items[first]
        parse = corpus._by_text[" ".join(words).casefold()]
        assert (parse.words, parse.tags) == (tuple(words), tuple(tags))
        assert '"' not in example.text
        originals.append(parse.words)
    assert len(set(originals)) == len(originals)


def test_nothing_but_order_tells_inverted_clauses_from_intact_ones(corpus):
    task = _task(corpus, "CoordInv")
    for split in task.splits.values():
        shapes = {"O": Counter(), "I": Counter()}
        for example in split:
            words, (at,) = example.words, example.targets
            assert example.tags[at] == "CCONJ" and words[0][0].isupper() and words[-1] == "."
            assert (example.text in corpus) == (example.label == "O")
            surplus = at - (words[at - 1] == ",") - len(words[at + 1 : -1])
            shapes[example.label][words[at], (surplus > 0) - (surplus < 0)] += 1
            assert words[at + 1] not in ("The", "He", "She", "It", "They", "We")
        assert shapes["O"] == shapes["I"]
    bags = [tuple(sorted(example.text.lower().split())) for example in task.examples]
    assert len(set(bags)) == len(bags)


def test_an_odd_word_makes_bigrams_that_the_corpus_has(corpus):
    bigrams = {p.words[i : i + 2] for p in corpus.parses for i in range(len(p))}
    for example in _task(corpus, "SOMO").examples:
        assert (example.text in corpus) == (example.label == "O")
        for at in example.targets:
            words = tuple(example.words)
            assert example.tags[at] in ("NOUN", "VERB")
            assert {words[at - 1 : at + 1], words[at : at + 2]} <= bigrams
            assert 5 <= corpus.word_counts[words[at].lower()] <= 400


def test_the_builtin_corpus_is_rich():
    corpus = _corpus("builtin")
    assert len(corpus.word_counts) > 1000
    relations = {relation for parse in corpus.parses for relation in parse.relations}
    assert {"acl:relcl", "amod", "advmod", "advcl", "ccomp", "conj", "nmod"} <= relations


@pytest.mark.parametrize("name", TASK_FILES)
@pytest.mark.parametrize("sentences", [0, 150])
def test_a_tiny_corpus_gives_a_reason(name, sentences):
    with pytest.raises(Unavailable, match=r"needs|no ten words"):
        build_task(name, Corpus(_corpus("builtin").parses[:sentences]), QUICK)


def test_tasks_do_not_depend_on_the_hash_seed(tmp_path):
    written = []
    for seed in "12":
        environment = os.environ | {
            "PYTHONHASHSEED": seed,
            "PROBEBOOK_CACHE": str(tmp_path / f"c{seed}"),
        }
        command = [sys.executable, "-m", "probebook.cli", "tasks", "--out", tmp_path / seed]
        subprocess.run(command, env=environment, check=True, capture_output=True)
        written.append({path.name: path.read_bytes() for path in (tmp_path / seed).glob("*.txt")})
    assert set(written[0]) == set(TASK_FILES.values())
    assert written[0] == written[1]


@pytest.mark.parametrize("name", ["Tense", "CoordInv"])
def test_a_firm_test_split_stays_whole_while_the_others_shrink(name):
    corpus = _corpus("builtin")
    most = len(build_task(name, corpus, Sizes(None, None, None)).examples)
    sizes = Sizes(2 * most, most // 5, most // 20 * 2)
    loose, firm = (build_task(name, corpus, sizes._replace(firm_test=f)) for f in (False, True))
    assert len(loose.test) < 0.7 * sizes.test
    assert len(firm.test) == sizes.test
    assert len(firm.train) / len(firm.validation) == pytest.approx(10, rel=0.1)


def test_cutting_down_and_shuffling_keep_the_classes_equal_and_the_test_labels_true():
    whole = build_task("WC", _corpus("builtin"), Sizes(900, 90, 90))
    small = whole.cut_down(300, 20)
    assert len(whole.classes) > len(small.classes) == 10
    assert set(Counter(example.label for example in small.train).values()) == {30}
    shuffled = small.with_shuffled_labels()
    assert shuffled.test == small.test
    assert sorted(e.label for e in shuffled.train) == sorted(e.label for e in small.train)
    kept = [a.label == b.label for a, b in zip(small.train, shuffled.train, strict=True)]
    assert sum(kept) < 0.2 * len(kept)
