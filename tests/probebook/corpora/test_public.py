import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lib import Study
from probebook.corpora import senteval, senteval_head
from probebook.corpora.annotation import annotate
from probebook.corpora.builders.separation import bond, separate
from probebook.corpora.download import blob_id
from probebook.corpora.finding import find_source
from probebook.corpora.tasks import TASK_FILES, Example, Sizes, as_examples, as_frame

ALL = Sizes(None, None, None)


@pytest.fixture(scope="module")
def local(real_data, parser):
    return find_source(str(real_data))


def _forms(name, examples):
    return {bond(name, example) for example in examples if example.targets}


@given(st.lists(st.tuples(st.sampled_from("abcdefgABC"), st.sampled_from(["PAST", "PRES"]))))
def test_separating_loses_no_sentence_and_shares_no_form(rows):
    examples = [Example(f"{n} {form}", label, targets=(1,)) for n, (form, label) in enumerate(rows)]
    task = separate("Tense", examples)
    assert len(task.examples) == len(examples) and set(task.examples) == set(examples)
    forms = [_forms("Tense", split) for split in task.splits.values()]
    assert sum(map(len, forms)) == len(set().union(*forms))


def test_cross_fitting_tests_every_sentence_once_and_on_a_word_that_was_not_learnt(tiny_bert):
    task = find_source("builtin").task("Tense", Sizes(100, 20, 40))
    study = Study(task.cross_fitted(), model=tiny_bert, probe="senteval", seeds=1, epochs=1)
    for fold in study.table.folds:
        train, _, test = (_forms("Tense", [task.examples[row] for row in own]) for own in fold)
        assert test and not train & test
    first_tokens = study.saliency().query("position == 1 and layer == 1")
    assert sorted(first_tokens["row"]) == list(range(len(task.examples)))


def test_cross_fitting_finds_the_words_that_a_senteval_file_does_not_mark(real_data, parser):
    task = find_source(str(real_data / "senteval-sample")).task("Tense", Sizes(200, 20, 40))
    tagged = as_examples(annotate("Tense", as_frame(task.examples)))
    for fold in task.cross_fitted().folds:
        train, _, test = (_forms("Tense", [tagged[row] for row in own]) for own in fold)
        assert test and not train & test


def test_the_parser_finds_the_targets_that_senteval_kept_apart(local, real_data):
    """Our rows are all of its training split, so its held-out rows must have other targets."""
    ours = local.task("Tense", ALL)
    assert [len(split) for split in ours.splits.values()] == pytest.approx(
        [4000, 500, 1500], abs=12
    )
    assert not _forms("Tense", ours.train) & _forms("Tense", ours.test)
    sample = senteval.read_task("Tense", real_data / "senteval-sample" / TASK_FILES["Tense"])
    known = _forms("Tense", ours.examples)

    def share_known(examples):
        tagged = as_examples(annotate("Tense", as_frame(examples)))
        return sum(bond("Tense", example) in known for example in tagged) / len(tagged)

    assert share_known(sample.validation + sample.test) < 0.15 < 0.7 < share_known(sample.train)


def test_a_download_gives_the_same_task_as_the_local_copy(local, real_data, mirror, monkeypatch):
    rows = senteval.read_task("BShift", real_data / "senteval-head/bigram_shift.txt").examples
    names = {"O": "Original", "I": "Inversion"}
    instances = [{"input": e.text, "output": [names[e.label]]} for e in rows + rows[:500]]
    content, file = json.dumps({"Instances": instances}).encode(), senteval_head.FILES["BShift"][0]
    (mirror.folder / file).write_bytes(content)
    monkeypatch.setitem(senteval_head.FILES, "BShift", (file, blob_id(content)))
    downloaded = find_source("public").task("BShift", ALL)
    assert downloaded.to_json() == local.task("BShift", ALL).to_json()
    assert mirror.requests == [f"/{file}"]


def test_the_blob_ids_are_those_of_the_data_notes(real_data):
    notes = (real_data / "SOURCES.md").read_text(encoding="utf-8")
    listed = re.findall(r"`(\w+\.txt)` \| `(task\w+\.json)` \| `(\w{40})`", notes)
    assert set(listed) == {(TASK_FILES[n], *own) for n, own in senteval_head.FILES.items()}
    assert senteval_head.REPOSITORY.url.split("/")[5] in notes


def test_a_folder_named_public_wins_over_the_keyword(tmp_path, monkeypatch):
    (tmp_path / "public").mkdir()
    (tmp_path / "public/past_present.txt").write_text("tr\tPAST\tIt rained .\n")
    monkeypatch.chdir(tmp_path)
    assert find_source("public").kind == "senteval"
