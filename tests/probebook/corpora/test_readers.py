import gzip
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lib.corpora.readers import conllu, reading
from lib.errors import InputError, Unavailable
from probebook.cli.main import main
from probebook.corpora import senteval
from probebook.corpora.builders import trees
from probebook.corpora.finding import find_source
from probebook.corpora.parses import Parse
from probebook.corpora.task import Task
from probebook.corpora.tasks import Example, Sizes

ROWS = 'tr\tPAST\t"Stop , he said\nva\tPRES\tThe café opens .\nte\tPAST\tNA\n'
TREE = """\
# text = They don't sell 10 000
1\tThey\t_\tPRON\tPRP\t_\t4\tnsubj\t_\t_
2-3\tdon't\t_\t_\t_\t_\t_\t_\t_\t_
2\tdo\t_\tAUX\tVBP\tTense=Pres\t4\taux\t_\t_
3\tn't\t_\tPART\tRB\t_\t4\tadvmod\t_\t_
3.1\tghost\t_\t_\t_\t_\t_\t_\t4:dep\t_
4\tsell\t_\tVERB\tVB\t_\t0\troot\t_\t_
5\t10 000\t_\tNUM\tCD\t_\t6\tnummod\t_\t_
6\tcafés\t_\tNOUN\tNNS\t_\t4\tobj\t_\t_
7\t.\t_\tPUNCT\t.\t_\t4\tpunct\t_\t_
"""
SAVED_AS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "no final newline": lambda text: text.rstrip().encode(),
    "padded": lambda text: (
        "\n" + text.replace("\t", " \t ").replace("\n", "\t\n") + "\n"
    ).encode(),
}


def read_conllu(path):
    return (Parse.of_block(block) for block in conllu.blocks(path, reading.read_text(path).lines))


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    def write(data, name="file.txt"):
        path = tmp_path_factory.mktemp("data") / name
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    return write


@pytest.mark.parametrize("form", SAVED_AS)
def test_senteval_files_as_people_save_them(write, form):
    assert senteval.read_task("Tense", write(SAVED_AS[form](ROWS))).examples == (
        Example('"Stop , he said', "PAST"),
        Example("The café opens .", "PRES"),
        Example("NA", "PAST"),
    )


@pytest.mark.parametrize(
    ("fields", "texts"),
    [
        (
            ['"Rain , then sun ."', '""" Go ! """', "Dry ."],
            ["Rain , then sun .", '" Go ! "', "Dry ."],
        ),
        (['" Go ! "'], ['" Go ! "']),
        (['"Go!"', '"Stop , he said'], ['"Go!"', '"Stop , he said']),
    ],
)
def test_only_a_spreadsheets_quotes_are_removed(write, fields, texts):
    task = senteval.read_task("Tense", write("".join(f"tr\tPAST\t{field}\n" for field in fields)))
    assert [example.text for example in task.train] == texts


@pytest.mark.parametrize(
    "text",
    [
        "Tense, draft 2\n\ntr\tPAST\tRain , then sun .\nte\tPRES\tDry .\n",
        "split\tlabel\tsentence\ntr\tPAST\tRain , then sun .\nte\tPRES\tDry .\n",
        "Sentence;Label;Set\nRain , then sun .;PAST;train\nDry .;PRES;test\n",
        'tr,PAST,"Rain , then sun ."\nte,PRES,Dry .\n',
    ],
)
def test_a_senteval_file_that_has_been_through_a_spreadsheet(write, text):
    task = senteval.read_task("Tense", write(text))
    assert (task.train, task.test) == (
        (Example("Rain , then sun .", "PAST"),),
        (Example("Dry .", "PRES"),),
    )


def test_conllu_from_a_spreadsheet_or_with_spaces_for_tabs(write):
    text = TREE.replace("10 000", '"')
    wrapped = '"# text = a, b"\n' + text.partition("\n")[2].replace('"', '"' * 4)
    forms = [list(read_conllu(write(form))) for form in (text, wrapped, text.replace("\t", "   "))]
    assert [parse.words[4] for (parse,) in forms] == ['"'] * 3


@pytest.mark.parametrize("form", SAVED_AS)
def test_conllu_as_people_save_it(write, form):
    (parse,) = read_conllu(write(SAVED_AS[form](TREE)))
    assert parse.words == ("They", "do", "n't", "sell", "10_000", "cafés", ".")
    assert parse.heads == (3, 3, 3, -1, 5, 3, 3)
    assert parse.feature(1, "Tense") == "Pres"
    assert trees.depth(parse) == 3
    assert trees.top_pattern(parse) == "nsubj_aux_advmod_ROOT_obj_."


word = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=5)
example = st.builds(Example, st.lists(word, min_size=1, max_size=4).map(" ".join), word)
split = st.lists(example, max_size=3).map(tuple)


@given(split, split, split)
def test_a_written_task_reads_back(write, train, validation, test):
    task = Task.of("WC", train, validation, test)
    assert senteval.read_task("WC", write(senteval.task_file(task))).to_json() == task.to_json()


@given(st.integers(0, len(TREE)), st.integers(0, 4), st.text("0123456789\t\n_-.#²", max_size=3))
def test_damaged_conllu_is_a_tree_or_an_error_with_a_line(write, at, cut, inserted):
    try:
        parses = list(read_conllu(write(TREE[:at] + inserted + TREE[at + cut :])))
    except InputError as error:
        assert ", line " in str(error)
    else:
        assert all(1 <= trees.depth(parse) <= len(parse) for parse in parses)


@pytest.mark.parametrize(
    ("row", "cure"),
    [
        ("tr PAST no tabs", "tab"),
        ("xx\tPAST\ta", "tr, va or te"),
        ("tr\tFUT\ta", "PAST or PRES"),
        ("tr\t\ta", "missing"),
        ("tr\tPAST\tIt rained .\tchecked", "after the sentence"),
    ],
)
def test_a_malformed_row_is_named(write, row, cure):
    with pytest.raises(InputError, match=f"file.txt, line 4: .*{cure}"):
        senteval.read_task("Tense", write(ROWS + row))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\t4\tnsubj", "\t9\tnsubj", "line 2: the HEAD"),
        ("\t4\tobj", "\t5\tobj", "line 2: this sentence is not a tree"),
        ("\t4\tobj", "\t0\tobj", "line 2: this sentence is not a tree"),
        ("4\tsell", "5\tsell", "line 7: the ID"),
        ("VERB\t", "", "line 7: 9 fields"),
    ],
)
def test_a_malformed_tree_is_named(write, old, new, message):
    with pytest.raises(InputError, match=message):
        list(read_conllu(write(TREE.replace(old, new))))


def test_a_truncated_archive_is_named(write):
    with pytest.raises(InputError, match=r"Cannot read .*a\.conllu\.gz"):
        list(read_conllu(write(gzip.compress(TREE.encode())[:-9], "a.conllu.gz")))


def test_a_misnamed_task_is_not_taken_for_prose(write):
    with pytest.raises(InputError, match="official name"):
        find_source(str(write(ROWS, "tense.txt")))


def test_keywords_beat_paths(tmp_path, monkeypatch):
    (tmp_path / "builtin").mkdir()
    monkeypatch.chdir(tmp_path)
    assert find_source("builtin").kind == "builtin"


def test_an_edited_file_is_read_again(write):
    rows = "".join(
        f"{s}\t{t}\tword{n}\n"
        for n in range(40)
        for s in ("tr", "va", "te")
        for t in ("PAST", "PRES")
    )
    path, whole = write(rows, "past_present.txt"), Sizes(None, None, None)
    assert len(find_source(str(path)).task("Tense", whole).train) == 80
    path.write_text(rows + "tr\tPAST\tone more\n")
    assert len(find_source(str(path)).task("Tense", whole).train) == 81


def test_a_small_sample_of_wc_keeps_few_words_and_fills_the_test_split():
    splits = (
        tuple(Example(f"w{word} {n}", f"w{word}") for word in range(200) for n in range(count))
        for count in (100, 10, 10)
    )
    task = senteval.sample_task(Task.of("WC", *splits), Sizes(400, 80, 240))
    assert (len(task.classes), len(task.train), len(task.test)) == (24, 400, 240)


def test_the_official_sample(real_data):
    source = find_source(str(real_data / "senteval-sample"))
    whole = source.task("Tense", Sizes(None, None, None))
    assert [len(split) for split in whole.splits.values()] == [832, 89, 79]
    sampled = source.task("Tense", Sizes(400, 80, 240))
    assert set(sampled.train) < set(whole.train)
    assert sum(example.label == "PAST" for example in sampled.train) == 200
    for name, reason in [("SentLen", "no file"), ("BShift", "68"), ("TopConst", "rarest class")]:
        with pytest.raises(Unavailable, match=reason):
            source.task(name, Sizes(400, 80, 240))


def _treebank(stop=".", misc="_", between=""):
    """Three patterns at the root, in sentences that all differ."""
    text = ""
    for n in range(300):
        relations = [
            "nsubj",
            "root",
            *[["obj", "advmod"], ["advmod", "obj"], ["obl", "obj"]][n % 3],
        ]
        words = [f"w{n}", "ka", "lo", "mi", stop]
        for at, (word, relation) in enumerate(zip(words, [*relations, "punct"], strict=True), 1):
            text += between * (at == 3 and n < 120)
            text += f"{at}\t{word}\t_\tX\t_\t_\t{0 if at == 2 else 2}\t{relation}\t_\t{misc}\n"
        text += "\n"
    return text


@pytest.mark.parametrize("stop", ["。", "।", "۔", "։", "።", "؟"])
def test_any_scripts_final_mark_ends_a_sentence(write, stop):
    ours, english = (
        find_source(str(write(_treebank(own), "a.conllu"))).task("TopConst", Sizes(400, 80, 240))
        for own in (stop, ".")
    )
    assert len(ours.classes) == 3 and ours.classes == english.classes and not ours.notes


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (_treebank(between="3-4\tlom" + "\t_" * 8 + "\n"), "120 of the 300 .* 'lo mi' for 'lom'"),
        (_treebank().replace("\tlo\t", "\tlo la\t"), "300 of the 300 .* 'lo_la' for 'lo la'"),
        (_treebank(misc="SpaceAfter=No"), "300 of the 300 .* 'w0 ka' for 'w0ka'"),
    ],
    ids=["contraction", "inner space", "no space"],
)
def test_sentences_that_are_not_spelt_as_written_are_counted(write, text, note):
    (found,) = find_source(str(write(text, "a.conllu"))).task("BShift", Sizes(400, 80, 240)).notes
    assert re.search(note, found)


@pytest.mark.parametrize(
    ("name", "text", "task", "line"),
    [
        ("a.conllu", _treebank().replace("mi", "ми"), "BShift", 4),
        (
            "past_present.txt",
            "".join(
                f"{s}\t{t}\tми {n}\n"
                for n in range(40)
                for s in ("tr", "va", "te")
                for t in ("PAST", "PRES")
            ),
            "Tense",
            1,
        ),
        ("a.txt", "".join(f"\nThe owl {n} said ми to us.\n" for n in range(260)), "BShift", 2),
    ],
    ids=["treebank", "senteval", "text"],
)
def test_every_corpus_names_a_guessed_encoding(write, parser, capsys, name, text, task, line):
    path = str(write(text.encode("cp1251"), name))
    for _ in range(2):  # the second time from the store
        assert main(["tasks", "--data", path, "--tasks", task]) == 0
        assert re.search(
            f"Windows-1252.* line {line}: .*name its encoding", capsys.readouterr().out
        )
    read = find_source(path, "cp1251").task(task, Sizes(400, 80, 240))
    assert "ми" in read.train[0].text and not read.notes


@pytest.mark.parametrize("name", ["a.conllu.gz", "past_present.txt.gz", "a.txt.gz"])
def test_a_corpus_past_the_limit_is_refused(write, parser, monkeypatch, name):
    monkeypatch.setattr(reading, "MOST_BYTES", 2 * 10**6)
    with pytest.raises(InputError, match="holds more than 2 MB"):
        find_source(str(write(gzip.compress(b"a\n" * 1_000_001), name))).task(
            "Tense", Sizes(9, 9, 9)
        )
