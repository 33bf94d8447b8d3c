"""Which edits change the code's identity, and what the store then computes again."""

import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lib import Study, source
from lib.extraction import Encoder
from lib.models.tokens import PAIR
from lib.source import code_lines
from lib.store.entries import Store
from tests.planted import cued, with_splits

_BODY = ["def f(x):", "    y = x + 1", "    return y"]


@pytest.mark.parametrize(
    "lines",
    [
        ["# a comment", "def f(x):", "    # another", "    y = x + 1", "", "    return y"],
        ["def f(x):  # it's trailing", '    y = x + 1# "quoted"', "    return y   "],
        ['"""Of the module."""', "def f(x):", "    'Of f.'", "    y = x + 1", "    return y"],
        ["def f(x):", '    r"""One.', "", "    y = 2  # two", '    """  # three', *_BODY[1:]],
        [f"{line}\r" for line in _BODY],
    ],
    ids=["comments", "trailing comments", "docstrings", "a long docstring", "Windows"],
)
def test_comments_docstrings_and_blank_lines_are_not_code(lines):
    assert code_lines("\n".join(lines)) == _BODY


@pytest.mark.parametrize(
    "lines",
    [
        ['suffix = "##s"'],
        ['mark = f"é #{1}"'],
        ['text = """', "# a heading", '"""'],
        ["words = (", '    "alone on its line"', ")"],
        ['"a".join(words)'],
    ],
)
def test_a_string_that_is_used_is_code_even_with_a_hash_in_it(lines):
    assert code_lines("\n".join(lines) + "  # but this is not") == lines


_words = st.text("ab é#'\"\\(", max_size=8)
_comments = _words.map(lambda words: f"# {words}")
_docstrings = st.lists(st.text("ab #(", max_size=5), max_size=3).map(
    lambda lines: '"""{}"""'.format("\n".join(lines))
)


@given(st.lists(st.tuples(_words, _comments | _docstrings | st.just(""), _comments), min_size=1))
def test_prose_between_and_after_statements_leaves_exactly_the_statements(parts):
    code, written = ["if True:"], ["if True:"]
    for value, before, after in parts:
        code.append(f"    x = {value!r}")
        written += [f"    {before}", f"{code[-1]}  {after}"]
    assert code_lines("\n".join(written)) == code


def _files_that_run(work):
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        work()
    finally:
        sys.setprofile(None)
    return {path for file in files if (path := Path(file).resolve()).is_relative_to(source.LIB)}


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_all_the_code_that_makes_vectors_is_listed(any_model, precision):
    encoder = Encoder(any_model, precision=precision)
    sentences = ["The owl slept .", f"One{PAIR}two", "café 梟 a\u200bb [SEP]", "the " * 200]
    files = _files_that_run(lambda: [encoder.tokenize(sentences), encoder.encode(sentences)])
    assert source.LIB / "models" / "tokens.py" in files
    assert files <= set(source.VECTOR_FILES)


def test_the_lists_name_only_files_that_exist():
    assert len(source.VECTOR_FILES) == len(source._MAKE_VECTORS.split())
    names = source._FILES.values()
    for start in set(source._MAKE_PAGES.split()) - {"probebook/_bundled/"}:  # only in a wheel
        assert any(name.startswith(start) for name in names), start


def test_an_edit_stores_apart_what_it_could_change_and_undoing_it_finds_the_old(
    tiny_bert, empty_store, monkeypatch
):
    def entries_after(edits):
        monkeypatch.setattr(source, "edits", lambda: edits)
        Study(with_splits(cued()), model=tiny_bert, probe="linear").accuracy()
        return [len(list(Store().root.glob(f"{kind}/*"))) for kind in ("vectors", "linear-probes")]

    assert entries_after({}) == [1, 1]
    assert entries_after({"results": "edited"}) == [1, 2]
    assert entries_after({"vectors": "changed"}) == [2, 3]
    assert entries_after({}) == [2, 3]


def test_a_call_refuses_once_a_file_differs_from_the_code_that_runs(
    tiny_bert, tmp_path, monkeypatch
):
    file = tmp_path / "method.py"
    monkeypatch.setitem(source._FILES, file, "lib/method.py")
    monkeypatch.setitem(source._AT_START, file, b"factor = 1\n")
    monkeypatch.setattr(source, "_changed", set())
    study = Study(cued(), model=tiny_bert)
    file.write_text("factor = 1  # only a comment is new\n")
    study.lengths()
    for text in ("factor = 2\n", "factor = 1\n"):  # the edit may have been imported meanwhile
        file.write_text(text)
        with pytest.raises(ValueError, match=r"lib/method.py has changed.*Restart the kernel"):
            study.lengths()
