import gzip

import pytest

from lib.corpora.readers.reading import read_text
from lib.errors import InputError
from probebook.corpora import plain_text, tagging
from probebook.corpora.annotation import annotate
from probebook.corpora.finding import find_source
from probebook.corpora.sources import parse_texts
from probebook.corpora.tasks import TASK_FILES, Example, Sizes, as_examples, as_frame

STORY = """\
This licence is no part of the book.
*** START OF THE PROJECT GUTENBERG EBOOK ***

CHAPTER THE FIRST, IN WHICH IT RAINS.

Mr. Otter mended the _old_ nets
by the river. “Will the rain ever stop?” he asked. "It stops when it likes." Too short.

[An illustration of a wet otter.]

The tide—slow and grey—came in.
*** END OF THE PROJECT GUTENBERG EBOOK ***
Nor is this licence any part of it.
"""


def test_sentences_are_split_and_filtered(parser):
    assert [" ".join(words) for words in plain_text.split_sentences(STORY)] == [
        "Mr. Otter mended the old nets by the river .",
        '" Will the rain ever stop ? " he asked .',
        '" It stops when it likes . "',
        "The tide -- slow and grey -- came in .",
    ]


def test_a_text_is_parsed_once_whatever_its_name_and_form(
    parser, tmp_path, monkeypatch, empty_store
):
    (tmp_path / "a.txt").write_text(STORY, encoding="utf-8")
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(STORY.replace("\n", "\r\n").encode("utf-16")))
    first = list(parse_texts([read_text(tmp_path / "a.txt").lines]))
    assert first[0].words[first[0].root] == "mended"
    monkeypatch.setattr(tagging, "parse_words", None)
    assert list(parse_texts([read_text(tmp_path / "b.txt.gz").lines])) == first


def test_real_books_yield_all_ten_tasks(parser, real_data, tmp_path):
    for pattern in ("113_*", "45_*", "24_*"):
        (book,) = (real_data / "fiction").glob(pattern)
        (tmp_path / book.name).symlink_to(book)
    source = find_source(str(tmp_path))
    for name in TASK_FILES:
        assert len(source.task(name, Sizes(120, 40, 60)).train) >= 100


@pytest.mark.parametrize(
    ("task", "word"), [("Tense", "carried"), ("SubjNum", "sailors"), ("ObjNum", "barrel")]
)
def test_given_words_get_tags_and_a_target(parser, task, word):
    text = "When it was dark , the sailors carried a well-made barrel ."
    (found,) = as_examples(annotate(task, as_frame([Example(text, "")])))
    assert found.text == text and len(found.tags) == len(found.words)
    assert [found.words[index] for index in found.targets] == [word]
    assert (found.tags[6], found.tags[7], found.tags[-1]) == ("NOUN", "VERB", "PUNCT")


def test_without_spacy_the_cure_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tagging, "parser_version", lambda: None)
    (tmp_path / "story.txt").write_text(STORY, encoding="utf-8")
    with pytest.raises(InputError, match="make spacy"):
        find_source(str(tmp_path))
    (found,) = as_examples(annotate("WC", as_frame([Example("The Otter swam .", "otter")])))
    assert (found.tags, found.targets) == ((), (1,))
