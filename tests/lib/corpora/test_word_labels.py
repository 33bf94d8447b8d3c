"""Every way of giving labels on words or spans."""

import gzip
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lib.corpora import read
from lib.corpora.readers.brackets import read_trees
from lib.corpora.readers.columns import Layout
from lib.corpora.readers.tables import read_table
from lib.corpora.readers.word_labels import kind_of
from lib.errors import InputError
from probebook.cli.main import main

CONLLU = """# newdoc id = d1
# text = Owls can't.
1\tOwls\towl\tNOUN\tNNS\tNumber=Plur\t2\tnsubj\t_\t_
2-3\tcan't\t_\t_\t_\t_\t_\t_\t_\t_
2\tca\tcan\tAUX\tMD\tVerbForm=Fin\t0\troot\t_\t_
2.1\tfly\tfly\tVERB\tVB\t_\t_\t_\t_\t_
3\tn't\tnot\tPART\tRB\tNumber[psor]=Sing\t2\tadvmod:neg\t_\t_
"""
TREE = """( (S (NP-SBJ-1 (PRP It))
    (VP (VBD tried) (S (NP (-NONE- *-1)) (VP (TO to) (VP (VB rain)))) (-LRB- -LRB-)) (. .)) )"""


def _file(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def _rows(frame):
    return list(frame.filter(["span", "span2", "label"]).itertuples(index=False, name=None))


@pytest.mark.filterwarnings("ignore:.*otherwise than")
@pytest.mark.parametrize(
    ("label", "rows"),
    [
        (None, [((0, 1), "NOUN"), ((1, 2), "AUX"), ((2, 3), "PART")]),
        ("XPOS", [((0, 1), "NNS"), ((1, 2), "MD"), ((2, 3), "RB")]),
        ("Number", [((0, 1), "Plur")]),
        ("Number[psor]", [((2, 3), "Sing")]),
        (
            "deprel",
            [((0, 1), (1, 2), "nsubj"), ((1, 2), (1, 2), "root"), ((2, 3), (1, 2), "advmod:neg")],
        ),
    ],
)
def test_conllu(tmp_path, label, rows):
    frame = read(_file(tmp_path, "a.conllu", CONLLU), label=label)
    assert _rows(frame) == rows and set(frame["text"] + frame["doc"]) == {"Owls ca n'td1"}


def test_a_feature_that_the_treebank_lacks_is_named_beside_those_that_it_has(tmp_path):
    with pytest.raises(InputError, match=r"Did you mean Number\?.*deprel.*VerbForm"):
        read(_file(tmp_path, "a.conllu", CONLLU), label="Numbr")


def test_a_folders_files_give_the_splits(tmp_path):
    for name, word in [("latest-train.iob", "a"), ("x.dev.iob", "b"), ("eng.testb.iob", "c")]:
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(f"{word} O\n".encode()))
    _file(tmp_path, "LICENSE.txt", "You may copy this.\n\nDo so.")
    found = read(tmp_path).set_index("text")["split"].to_dict()
    assert found == {"a": "train", "b": "validation", "c": "test"}
    _file(tmp_path, "more.iob", "d O\n")
    with pytest.raises(InputError, match=r"more\.iob does not say its split"):
        read(tmp_path)


word = st.sampled_from(['"', "#", "(", "NA", "1", "é", "#tag", "'s", "="]) | st.text(
    "ab.", min_size=1
)
sentences = st.lists(
    st.lists(st.tuples(word, st.sampled_from(["O", "B-X", "."])), min_size=1), min_size=1
)


@given(
    sentences, st.sampled_from([" ", "\t", "  "]), st.sampled_from(["\n", "\r\n"]), st.booleans()
)
def test_a_word_a_line(tmp_path_factory, sentences, gap, end, numbered):
    lines = ["-DOCSTART- -X- O", ""]
    for own in sentences:
        lines += [gap.join([str(n)] * numbered + [w, "x", t]) for n, (w, t) in enumerate(own, 1)]
        lines += ["", " "]
    (file := tmp_path_factory.mktemp("tags") / "a.conll").write_bytes(end.join(lines).encode())
    if not numbered and [w for w, _ in sentences[0]] == ["1"]:
        return  # it could be the word's number
    frame = read(file)
    found = [(row.text.split()[row.span[0]], row.label) for row in frame.itertuples()]
    assert found == [pair for own in sentences for pair in own]
    assert set(read(file, label=2 + numbered)["label"]) == {"x"}


def test_a_line_without_its_tag_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 4: 1 field,"):
        read(_file(tmp_path, "a.conll", "a O\nb O\n\nc\n"))


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("train.txt", "EU NNP B-ORG\nrejects VBZ O\nit PRP O\n\nPeter NNP B-PER\n", "tagged"),
        ("a.tsv", "text\tlabel\nowl\ta\nfox\tb\n\nhen\ta\n", None),
        ("a.tsv", "an owl\ta\nfox\tb\nhen\tb\n\nhen\ta\n", None),
        ("a.txt", "(A note.) It rained\nall of the\nday long here\n\nand there\n", None),
        ("a.txt", TREE, "trees"),
        ("a.conll", "# a remark\n" + CONLLU, "conllu"),
        ("a.jsonl", '{"text": "a", "targets": ["x"]}\n', None),
        ("a.json", '{"targets": [{"label": ["x"], "span1": [0, 1]}], "text": "a"}', "edges"),
    ],
)
def test_the_kind_of_a_file(tmp_path, name, text, kind):
    assert kind_of(_file(tmp_path, name, text)) == kind


def test_brackets_lose_traces_and_function_tags(tmp_path):
    file = _file(tmp_path, "a.mrg", TREE)
    frame = read(file)
    assert set(frame["text"]) == {"It tried to rain ( ."}
    spans = [(0, 1), (0, 6), (1, 5), (2, 4), (3, 4)]
    assert _rows(frame) == list(
        zip(spans, [("NP",), ("S",), ("VP",), ("S", "VP"), ("VP",)], strict=True)
    )
    assert " ".join(read(file, label="xpos")["label"]) == "PRP VBD TO VB -LRB- ."


def test_depth_and_top_constituents_are_sentevals():
    """A subject, a verb and an object have depth 5 in its file; each embedded phrase adds one."""
    flat = "(ROOT (S (NP (PRP She)) (VP (VBD fed) (NP (DT an) (NN owl))) (. .)))"
    deep = "(S (CC But) (NP (PRP she)) (VP (MD will) (VP (VB feed) (NP (PRP it)))) (. !))"
    found = [(tree.depth, tree.top) for tree in read_trees(None, [flat + deep])]
    assert found == [(5, ("NP", "VP", ".")), (6, ("CC", "NP", "VP", "."))]


leaf = st.sampled_from(["a", "b.", "é"])
nested = st.recursive(leaf, lambda inner: st.lists(inner, min_size=1, max_size=3), max_leaves=12)


@given(st.lists(nested, min_size=1, max_size=3), st.sampled_from(["", " ", "\n  "]))
def test_any_tree_is_read_back(children, gap):
    words, spans = [], []

    def write(node):
        if isinstance(node, str):
            words.append(node)
            return f"(T {node})"
        start, inner = len(words), gap.join(map(write, node))
        spans.append((start, len(words)))
        return f"(X{gap}{inner}{gap})"

    (tree,) = read_trees(None, write(children).split("\n"))
    assert tree.words == words and [own.span for own in tree.constituents] == spans


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (TREE[:-1] + "\n" + TREE, "line 1: this tree lacks"),
        (TREE + ")", r"line 2: '\)' is outside"),
    ],
)
def test_unbalanced_brackets(tmp_path, text, fault):
    with pytest.raises(InputError, match=fault):
        read(_file(tmp_path, "a.mrg", text))


def _edges(folder, *targets):
    lines = (json.dumps({"text": "She fed it .", "targets": own}) for own in targets)
    return _file(folder, "a.jsonl", "\n".join(lines))


def test_jiants_edges(tmp_path):
    pair = {"span1": [1, 2], "span2": [0, 1]}
    assert _rows(read(_edges(tmp_path, [], [pair | {"label": "ARG0"}]))) == [
        ((1, 2), (0, 1), "ARG0")
    ]
    several = [pair | {"label": ["b", "a"]}, pair | {"label": []}]
    assert read(_edges(tmp_path, several))["label"].tolist() == [("a", "b"), ()]
    for bad, fault in [
        (pair | {"span1": [3, 5], "label": "a"}, r"the span \[3, 5\] is not within its 4 words"),
        (pair, "'label' is missing"),
        ({"span1": [0, 1], "label": "a"}, "some targets have a span2"),
    ]:
        with pytest.raises(InputError, match=f"row 2: {fault}"):
            read(_edges(tmp_path, several, [bad]))


def _frame(**columns):
    texts = [f"Owl {n} fed the (fox)." for n in range(30)]
    return pd.DataFrame({"text": texts, "label": ["a", "b"] * 15} | columns)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_a_frame_of_spans_reads_the_same_once_it_is_saved(tmp_path, suffix):
    frame = _frame(span=[(2, 3)] * 30, span2=[[3, 5]] * 30, label=[("x", "y"), (), ("x",)] * 10)
    file = tmp_path / f"a.{suffix}"
    {
        "csv": lambda: frame.to_csv(file),
        "jsonl": lambda: frame.to_json(file, orient="records", lines=True),
        "parquet": lambda: frame.to_parquet(file),
        "xlsx": lambda: frame.to_excel(file),
    }[suffix]()
    table = read_table(file)
    assert table.classes == ["x", "y"]
    assert _rows(table.frame([0, 1])) == [((2, 3), (3, 5), ("x", "y")), ((2, 3), (3, 5), ())]


@pytest.mark.parametrize("span", [(4, 6), (2, 2), (-1, 1), "the fox", (0.5, 2)])
def test_a_span_outside_its_sentence_is_refused_by_row(span):
    with pytest.raises(InputError, match=r"row 7: the span .* its 5 words"):
        read_table(_frame(span=[(0, 1)] * 7 + [span] * 23))


def test_a_column_that_is_only_called_span_is_not_used():
    assert not read_table(_frame(span="the fox")).slots
    assert not read_table(_frame(span="(0, 99)"), Layout(span_column="none")).slots


def test_a_list_of_words_keeps_its_positions():
    table = read_table(_frame(text=[["New York", "", f"w{n}"] for n in range(30)], span="2 3"))
    assert table.shown(table.rows[:1]) == ["New_York _ [w0]"]


@pytest.mark.parametrize(
    ("word", "shown"),
    [
        (2, "Owl 0 [fed] the (fox)."),
        ("owl", "[Owl] 0 fed the (fox)."),
        ("fox", "Owl 0 fed the ( [fox] )."),
        ("fed the", "Owl 0 [fed the] (fox)."),
    ],
)
def test_a_word_by_its_position_or_its_name(word, shown):
    table = read_table(_frame(verb=word), Layout(word_column="verb"))
    assert table.shown(table.rows[:1]) == [shown]


def test_a_named_word_is_never_guessed():
    frame, layout = _frame(verb="fed"), Layout(word_column="verb")
    frame.loc[3, "text"], frame.loc[4, ["text", "verb"]] = "It fed and fed.", ["我喂了它", "喂"]
    table = read_table(frame, layout)
    assert table.dropped["row"].tolist() == [3] and table.shown(table.rows[3:4]) == ["我 [喂] 了它"]
    for word, fault in [("fe", "no word 'fe'"), (5, "no position 5")]:
        with pytest.raises(InputError, match=f"row 0: .*{fault}"):
            read_table(_frame(verb=word), layout)


def test_tasks_shows_a_word_a_line_as_labels_on_words(tmp_path, capsys):
    file = _file(tmp_path, "a.conll", "".join(f"An\tO\nowl{n}\tB\nhoots\tO\n\n" for n in range(9)))
    assert main(["tasks", "--data", str(file)]) == 0
    assert "'B' for 'An [owl0] hoots'" in capsys.readouterr().out


def test_a_no_break_space_shifts_no_span():
    frame = _frame(span=[(1, 2)] * 30)
    frame.loc[3, "text"] = "10\u00a0000 owls fed"
    assert read_table(frame).dropped["row"].tolist() == [3]


def test_tags_that_differ_in_case_are_kept_apart_with_a_warning():
    table = read_table(_frame(span="0 1", label=["Vp", "VP", "N"] * 10))
    assert len(table.classes) == 3 and "'VP' and 'Vp'" in table.doubts()[0]


def test_documents_of_two_files_are_not_one(tmp_path):
    for split in ("train", "test"):
        _file(tmp_path, f"{split}.conll", f"-DOCSTART- O\n\n{split} O\n")
    assert read(tmp_path)["doc"].is_unique


def test_a_header_is_no_word(tmp_path):
    file = _file(tmp_path, "a.tsv", "Word\tTag\nan\tD\nword\tN\nfell\tV\n\nit\tP\n")
    assert read(file)["label"].tolist() == list("DNVP")
