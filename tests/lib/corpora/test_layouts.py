"""Tables and tagged files as other projects publish them."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from lib.corpora import read
from lib.corpora.readers.columns import Layout
from lib.corpora.readers.span_cells import listed
from lib.corpora.readers.tables import read_like, read_table
from lib.errors import InputError

WORDS = [["An", f"owl{n}", "isn't", "in", "Elm", "Row"] for n in range(24)]
TEXTS = [" ".join(words) for words in WORDS]
TAGS, LABELS = ["O", "O", "O", "O", "B-LOC", "I-LOC"], ["a", "b"] * 12
FORMS = {"python": str, "numpy": lambda items: str(np.array(items)), "json": json.dumps}


def _saved(frame, file):
    if file.suffix == ".jsonl":
        frame.to_json(file, orient="records", lines=True)
    else:
        frame.to_parquet(file) if file.suffix == ".parquet" else frame.to_csv(file, index=False)
    return file


@pytest.mark.parametrize("form", FORMS)
@given(st.lists(st.text("a1 '\",[]{}\\", max_size=5), max_size=30) | st.lists(st.integers(-9, 99)))
def test_a_list_that_was_saved_as_text_comes_back(form, items):
    assert listed(FORMS[form](items)) == items


@pytest.mark.parametrize("form", FORMS)
def test_lists_of_words_as_text(form, tmp_path):
    frame = pd.DataFrame({"text": map(FORMS[form], WORDS), "label": LABELS})
    assert list(read_table(_saved(frame, tmp_path / "t.csv")).rows["text"]) == TEXTS


def test_one_text_that_looks_like_a_list_stays_text():
    texts = ["['a', 'b']", *TEXTS[1:]]
    assert list(read_table(pd.DataFrame({"text": texts, "label": LABELS})).rows["text"]) == texts


@pytest.mark.parametrize("name", ["frame", "t.csv", "t.jsonl", "t.parquet"])
def test_a_list_of_tags_labels_the_words(name, tmp_path):
    frame = pd.DataFrame({"tokens": WORDS, "ner": [TAGS] * 24})
    data = frame if name == "frame" else _saved(frame, tmp_path / name)
    table = read_table(data, Layout("tokens", None, "ner"))
    assert list(table.rows["label"]) == TAGS * 24 and table.rows["cluster"].nunique() == 24
    assert table.shown(table.rows)[4] == "An owl0 isn't in [Elm] Row"
    for other in (data, table.frame(list(range(144)))):
        assert read_like(other, table).rows["span"].equals(table.rows["span"])


def test_lists_of_labels_that_are_not_one_a_word_are_refused(tmp_path):
    frame = pd.DataFrame({"text": TEXTS, "label": [["a", "b"], ["b", "c"]] * 12})
    with pytest.raises(InputError, match=r"row 2: the labels look like lists.* 2 for 6 words"):
        read_table(_saved(frame, tmp_path / "t.csv"))


def _tagged(folder, lines, before=""):
    blocks = ("\n".join([before.format(n), *lines]).strip() + "\n" for n in range(3))
    (folder / "t.conll").write_text("\n".join(blocks))
    return folder / "t.conll"


@pytest.mark.parametrize("gap", ["\t", " "])
@pytest.mark.parametrize(
    "comment", ["# item {}\tfine", "# fine", "#{}", "# a\tb\tc", "#id\t{}", '# "so" = x', "# NOTE"]
)
def test_comments_are_passed_over_and_a_tagged_hash_is_a_word(tmp_path, comment, gap):
    rows = [("#owls", "HT"), ("are", "O"), ("#", "SYM"), ("#1", "num"), ("now", "O")]
    frame = read(_tagged(tmp_path, list(map(gap.join, rows)), comment.replace("\t", gap)))
    assert list(frame["label"]) == [tag for _, tag in rows] * 3
    assert set(frame["text"]) == {"#owls are # #1 now"}


def test_the_column_of_chunk_tags_is_found_and_a_choice_is_left_to_the_user(tmp_path):
    lines = [f"{at + 1}\t{WORDS[0][at]}\t{tag}\t-\tby{at % 2}" for at, tag in enumerate(TAGS)]
    with pytest.warns(UserWarning, match="column 3 is taken"):
        assert list(read(_tagged(tmp_path, lines))["label"]) == TAGS * 3
    file = _tagged(tmp_path, ["An DT B-NP O", "owl NN I-NP B-ANIMAL"])
    with pytest.raises(InputError, match=r"column 3 \(B-NP, I-NP\) or 4 \(B-ANIMAL, O\)"):
        read(file)
    assert list(read(file, label=4)["label"][:2]) == ["O", "B-ANIMAL"]


def test_conllu_with_more_columns_or_declared_ones(tmp_path):
    lines = [
        "1\tOwls\towl\tNOUN\t_\t_\t2\tnsubj\t_\t_\t_\tn.ANIMAL",
        "2\thoot\thoot\tVERB\t_\t_\t0\troot\t_\t_\t_\t_",
    ]
    (tmp_path / "t.conllulex").write_text("\n".join(lines))
    assert list(read(tmp_path / "t.conllulex")["label"]) == ["NOUN", "VERB"]
    assert list(read(tmp_path / "t.conllulex", label=12)["label"]) == ["n.ANIMAL"]
    lines = ["# global.columns = ID UPOS FORM PARSEME:MWE", "1\tVERB\tgive\t1:VPC", "2\tADP\tup\t1"]
    (tmp_path / "t.conllup").write_text("\n".join(lines))
    assert read(tmp_path / "t.conllup")[["text", "label"]].values.tolist()[1] == ["give up", "ADP"]
    assert list(read(tmp_path / "t.conllup", label="PARSEME:MWE")["label"]) == ["1:VPC", "1"]


@pytest.mark.parametrize("name", ["frame", "t.csv"])
@pytest.mark.parametrize(
    "sides",
    [("sent_more", "sent_less"), ("chosen", "rejected"), ("Correct Answer", "Incorrect Answer")],
)
def test_contrasted_pairs_follow_their_question(tmp_path, name, sides):
    frame = pd.DataFrame({"question": TEXTS, sides[1]: "No.", sides[0]: "Yes.", "topic": "x"})
    rows = read_table(frame if name == "frame" else _saved(frame, tmp_path / name)).rows
    assert list(rows["text"][:2]) == [f"{TEXTS[0]} Yes.", f"{TEXTS[0]} No."]
    assert list(rows["label"]) == list(sides) * 24 and rows["cluster"].nunique() == 24


def test_the_cure_for_other_contrasts_works():
    frame = pd.DataFrame({"polite": TEXTS, "rude": [f"{text} now" for text in TEXTS]})
    with pytest.raises(InputError, match="head them good and bad"):
        read_table(frame)
    assert len(read_table(frame.set_axis(["good", "bad"], axis=1)).rows) == 48


@pytest.mark.parametrize(
    "ids", [range(24), [f"doc{n // 2}.txt" for n in range(24)], list("abcdefghijklmnopqrstuvwx")]
)
def test_ids_are_not_taken_for_the_label(ids):
    with pytest.raises(InputError, match="has no label column"):
        read_table(pd.DataFrame({"origin": ids, "sentence": TEXTS}))


def test_but_measurements_are():
    assert read_table(pd.DataFrame({"valence": np.arange(24) / 7, "text": TEXTS})).regression


@pytest.mark.parametrize("ids", [range(24), [f"s{n}" for n in range(24)]])
def test_ids_are_not_taken_for_the_text_unless_they_are_named(ids):
    frame = pd.DataFrame({"sentence": ids, "words": TEXTS, "label": LABELS})
    with pytest.raises(InputError, match="does not look like the text"):
        read_table(frame)
    assert len(read_table(frame, Layout("sentence")).rows) == 24


def test_labels_that_differ_as_text_are_not_merged_by_a_guess():
    frame = pd.DataFrame({"text": TEXTS, "label": ["2.1", "2.10", "2.3"] * 8})
    with pytest.raises(InputError, match=r"'2\.1' and '2\.10' are one number, or two classes"):
        read_table(frame)
    assert len(read_table(frame, Layout(regression=False)).classes) == 3
    assert read_table(frame, Layout(regression=True)).regression


def test_near_duplicates_count_once_but_another_indent_is_another_text():
    forms = ["{}, too.", "{} , too !", "{},too", "{},  TOO?!", "{}\n  x", "{}\nx"]
    texts = [form.format(text) for text in TEXTS for form in forms]
    table = read_table(pd.DataFrame({"text": texts, "label": LABELS * 6}))
    assert list(pd.factorize(table.rows["cluster"])[0][:7]) == [0, 0, 0, 0, 1, 2, 3]
    other = pd.DataFrame({"text": [f"{TEXTS[0]}, too…", "Hm"], "label": ["a", "b"]})
    assert "text or group of 1 row" in read_like(other, table).doubts()[0]


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_a_folder_of_shards_is_one_table_with_the_splits_of_their_names(tmp_path, suffix):
    frame = pd.DataFrame({"text": TEXTS, "label": LABELS})
    (tmp_path / "README.md").write_text("About owls.")
    for at, name in enumerate(
        ["train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"]
    ):
        _saved(frame[8 * at : 8 * at + 8], tmp_path / f"{name}{suffix}")
    rows = read_table(tmp_path).rows.set_index("text").loc[TEXTS]
    assert list(rows["split"]) == ["train"] * 16 + ["test"] * 8 and rows["row"].is_unique


@pytest.mark.parametrize("by_word", [False, True])
def test_class_labels_in_parquet_have_their_names(tmp_path, by_word):
    feature = {"names": ["owl", "elm"], "_type": "ClassLabel"}
    labels = [[0, 1, 1, 1, 1, -1]] * 24 if by_word else [0, 1] * 11 + [0, -1]
    features = {"label": {"feature": feature, "_type": "List"} if by_word else feature}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(
        pyarrow.table({"text": TEXTS, "label": labels}, metadata=metadata), tmp_path / "t.parquet"
    )
    table = read_table(tmp_path / "t.parquet")
    assert list(table.rows["label"][:2]) == ["owl", "elm"] and table.classes == ["elm", "owl"]


def test_the_spans_of_a_long_text_share_it(tmp_path):
    def peak(length):
        lines = (f"w{n}\t{'AB'[n % 2]}" + "\n" * ((n + 1) % length == 0) for n in range(6000))
        (tmp_path / "t.conll").write_text("\n".join(lines))
        tracemalloc.start()
        arrow = pyarrow.total_allocated_bytes()
        table = read_table(tmp_path / "t.conll")
        table.doubts(), table.key, read_like(tmp_path / "t.conll", table)
        used = tracemalloc.get_traced_memory()[1] + pyarrow.total_allocated_bytes() - arrow
        tracemalloc.stop()
        return used

    usual = peak(20)
    assert peak(1000) < 1.5 * usual


def test_no_break_spaces_are_kept_and_named_but_do_not_spoil_a_list():
    table = read_table(pd.DataFrame({"text": ["Quoi\xa0?", *TEXTS[1:]], "label": LABELS}))
    assert table.rows["text"][0] == "Quoi\xa0?" and "no-break spaces in 1 row" in table.doubts()[0]
    assert listed("['a',\xa0'b']") == ["a", "b"]
