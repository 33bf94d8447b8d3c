"""Tables as people save them."""

import gzip
import io
import json
from unittest.mock import patch

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from lib.corpora.readers import cells, labels, reading
from lib.corpora.readers.columns import Layout
from lib.corpora.readers.tables import read_like, read_table
from lib.errors import InputError
from probebook.cli.main import main
from probebook.paths import EXAMPLE_TABLE

ODD = ["NA", "None", "null", 'The café, "Müller’s"; shut', "=1+1", "Type [SEP] | on", "007"]
CLEAN = pd.DataFrame(
    {
        "text": ODD + [f"Owl number {n} slept, then woke." for n in range(41)],
        "label": ["01", "1", "NA", "None"] * 12,
        "split": ["train"] * 32 + ["dev"] * 8 + ["test"] * 8,
    }
)


def _binary(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def _csv(frame=CLEAN, **options):
    return frame.to_csv(index=False, **options)


def _sheets(buffer, **sheets):
    with pd.ExcelWriter(buffer) as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
            for cell in (c for row in book.sheets[name].iter_rows() for c in row):
                cell.data_type = "s" if cell.data_type == "f" else cell.data_type
            book.sheets[name]["A1"] = "Owls, second draft"


FORMS = {
    "plain.csv": _csv(),
    "bom.csv": _csv().encode("utf-8-sig"),
    "utf16.txt": _csv(sep="\t").encode("utf-16"),
    "windows.CSV": _csv(lineterminator="\r\n").encode("cp1252"),
    "semicolons.csv": "sep=;\n" + _csv(sep=";"),
    "bars.csv": _csv(sep="|"),
    "titled.csv": "Owls, second draft,\nText\n\n" + _csv(),
    "gaps.csv": _csv().replace("\n", "\n,,\n\n"),
    "padded.csv": _csv(quoting=1).replace('","', '" , "'),
    "padded_inside.tsv": _csv(
        CLEAN.map(" {} ".format).replace('"', "'", regex=True), sep="\t"
    ).replace("'", '"'),
    "escaped.csv": _csv(quoting=1, doublequote=False, escapechar="\\"),
    "r.tsv": CLEAN.to_csv(
        sep="\t", quoting=1, doublequote=False, escapechar="\\", index_label=False
    ),
    "indexed.csv": CLEAN.to_csv(),
    "renamed.csv": _csv(CLEAN.iloc[:, ::-1].set_axis(["Set", " CLASS", "Sentences"], axis=1)),
    "one_spare.csv": _csv(CLEAN.rename(columns={"label": "mood"})),
    "splits.csv": _csv(CLEAN.replace({"train": "Training", "dev": "VAL", "test": "te"})),
    "senteval.txt": _csv(CLEAN.iloc[:, ::-1], sep="\t", header=False),
    "packed.csv.gz": gzip.compress(_csv().encode()),
    "lines.jsonl": CLEAN.to_json(orient="records", lines=True),
    "array.json": CLEAN.to_json(orient="records", indent=2),
    "frame.parquet": _binary(CLEAN.astype({"label": "category"}).to_parquet),
    "book.xlsx": _binary(lambda b: _sheets(b, notes=pd.DataFrame({"by": ["me"]}), owls=CLEAN)),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(data, name="mine.csv", **layout):
        data = _csv(data) if isinstance(data, pd.DataFrame) else data
        path = tmp_path_factory.mktemp("table") / name
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return read_table(path, Layout(**layout))

    return read


def _with(row, **values):
    changed = CLEAN.copy()
    changed.loc[row, list(values)] = list(values.values())
    return changed


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_as_the_clean_file(read, name):
    table = read(FORMS[name], name)
    assert (
        table.rows[["text", "label"]].to_numpy().tolist() == CLEAN.iloc[:, :2].to_numpy().tolist()
    )
    assert table.classes == ["01", "1", "NA", "None"]
    assert [sorted(part) for part in table.folds[0]] == [
        [*range(32)],
        [*range(32, 40)],
        [*range(40, 48)],
    ]
    assert table.dropped.empty


cell = st.text('ab é",;|\t\n\\=', min_size=1, max_size=8).map(lambda text: f"x{text}")


@given(st.lists(cell, min_size=1, max_size=5), st.sampled_from(",;"))
def test_any_text_that_a_spreadsheet_writes_reads_back(read, texts, delimiter):
    frame = CLEAN.assign(text=(texts * 48)[:48])
    found = read(_csv(frame, sep=delimiter)).rows["text"]
    assert found.tolist() == [
        t if "\n" in t or "\t" in t.strip(" ")[:-1] else t.strip() for t in frame["text"]
    ]


@given(
    st.sampled_from(sorted(FORMS)), st.integers(0, 900), st.integers(0, 9), st.binary(max_size=3)
)
def test_a_damaged_file_is_a_table_or_a_message(read, name, at, cut, inserted):
    data = FORMS[name] if isinstance(FORMS[name], bytes) else FORMS[name].encode()
    try:
        assert len(read(data[:at] + inserted + data[at + cut :], name).rows) >= 20
    except InputError as error:
        assert name in str(error)


@pytest.mark.parametrize("ragged", ["", "no label here\n"])
def test_a_quote_that_opens_a_tab_separated_line_is_text(read, ragged):
    texts = ['"Stop , he said', "Rain .", 'and so we left "', *CLEAN["text"][7:]]
    lines = "".join(f"{text}\t{n % 2}\n" for n, text in enumerate(texts))
    assert read(f"text\tlabel\n{lines}{ragged}", "a.tsv").rows["text"].tolist() == texts


def test_empty_cells_are_dropped_with_their_row_numbers(read):
    frame = _with(3, text=" \u200b")
    frame.loc[[9, 10], "label"] = ""
    table = read(frame)
    assert table.dropped.to_numpy().tolist() == [
        [5, "an empty text"],
        [11, "an empty label"],
        [12, "an empty label"],
    ]
    assert "Dropped for an empty label: 2 rows (11 and 12)." in table.describe()
    assert len(table.rows) == 45


@pytest.mark.parametrize(
    ("data", "layout", "message"),
    [
        (_with(47, label="odd"), {}, "row 49: the class 'odd' is only in the test split"),
        (_with(0, label="odd"), {"split_column": "none"}, "row 2: the class 'odd' has one row"),
        (CLEAN.assign(label="yes"), {}, "one class 'yes'"),
        (_with(9, label="none"), {}, "row 11: the label 'none' differs from 'None' .row 5."),
        (_with(9, label="No ne"), {}, "only in case, spaces"),
        (_with(9, split="later"), {}, "row 11: the split is 'later'"),
        (CLEAN.assign(sentence="x"), {}, "'text' or 'sentence'.*Choose with text="),
        (CLEAN.set_axis(["a", "b", "c"], axis=1), {}, "columns are: 'a', 'b', 'c'"),
        (CLEAN, {"group_column": "author"}, "no column 'author'"),
        (CLEAN, {"sheet": "x", "text_column": "label", "label_column": "label"}, "two roles"),
        (_with(0, label="many"), {"regression": True}, "row 2: the label 'many' is not a number"),
        (CLEAN.assign(label=["1,250", "2,500"] * 24), {}, "thousands separator"),
        (_csv() + "Rain, then sun,1,test\n", {}, "row 50: it has more cells"),
        (_csv() + '"Stop, he said,1,test\n', {}, "row 50: a cell opens with a quotation mark"),
        (CLEAN[:12], {}, "too small"),
        (
            CLEAN.assign(who=[0, 0, 0, 0, 1, 1, 1, 1] * 6),
            {"group_column": "who", "split_column": "none"},
            "2 independent",
        ),
        (_with(2, text="owl " * 30_000), {}, "row 4: more than 100,000 characters"),
        ("", {}, "is empty"),
        (_csv() + '"Stop," he said,1,test\n', {}, "row 50: a cell opens with a quotation mark"),
        (_csv() + '"a \\"b\\" c",1,test\nIn D:\\notes,1,test\n', {}, "row 51: a backslash is text"),
        (_csv() + '"Stop,1,test\nRain,NA,test\nIt is 9",1,test\n', {}, "row 50: a cell opens"),
        ('label,text\n1,"Stop\n0,It is 9"\n' + "0,Rain\n1,Sun\n" * 20, {}, "row 2: a cell opens"),
        (
            'text,y\n"Stop,0.25\nIt is 9",7.5\n' + "Rain,1.5\nSun,2.5\n" * 20,
            {},
            "row 2: a cell opens",
        ),
        (_csv().encode("cp1252"), {"encoding": "utf-8"}, "line 5: this is not utf-8"),
        (CLEAN, {"encoding": "klingon"}, "Unknown encoding 'klingon'"),
        (_csv().encode("utf-16-le"), {}, "name its encoding"),
        (
            CLEAN.rename(columns={"text": "Satz"}).assign(document=range(48)),
            {},
            "'document' does not look",
        ),
        ("label,text,\n" + "yes,Well, it rained\n" * 30, {}, "row 2: it has more cells"),
        (CLEAN.assign(label=["500", "2.201"] * 24), {"regression": True}, "thousands separator"),
    ],
)
def test_what_would_spoil_the_analysis_is_refused(read, data, layout, message):
    with pytest.raises(InputError, match=message):
        read(data, **layout)


@pytest.mark.parametrize(
    ("data", "layout", "arguments"),
    [
        (CLEAN.assign(sentence="x"), {}, ["text"]),
        (CLEAN.set_axis(["a", "b", "c"], axis=1), {}, ["text", "label"]),
        (CLEAN, {"text2_column": "premise"}, ["text"]),
        (CLEAN, {"group_column": "author"}, ["group"]),
        (_csv().encode("utf-16-le"), {}, ["encoding"]),
        (_with(9, split="later"), {}, ["split"]),
        (_with(9, label="No ne"), {}, []),
    ],
)
def test_a_refusal_lists_the_arguments_that_would_cure_it(read, data, layout, arguments):
    with pytest.raises(InputError) as refusal:
        read(data, **layout)
    assert list(refusal.value.arguments) == arguments
    assert "--" not in str(refusal.value)


@pytest.mark.parametrize("name", ["plain.csv", "packed.csv.gz", "frame.parquet", "book.xlsx"])
@pytest.mark.parametrize(
    ("module", "limit"), [(cells, "MOST_BYTES"), (cells, "MOST_ROWS"), (labels, "MOST_CLASSES")]
)
def test_limits(read, monkeypatch, name, module, limit):
    monkeypatch.setattr(module, limit, 1000 if limit == "MOST_BYTES" else 3)
    with pytest.raises(InputError, match=r"more than|the limit is"):
        read(FORMS[name], name)


def test_arguments_name_columns_sheets_and_positions(read):
    assert (
        read(CLEAN.assign(Sentence=CLEAN["text"] + "!"), text_column="sentence").rows["text"][0]
        == "NA!"
    )
    assert (
        len(read(_csv(header=False), text_column="1", label_column="2", split_column="none").rows)
        == 48
    )
    book = _binary(lambda b: _sheets(b, old=CLEAN, new=CLEAN[4:]))
    assert len(read(book, "a.xlsx", sheet="new").rows) == 44
    with pytest.raises(InputError, match=r"'old', 'new'.*sheet="):
        read(book, "a.xlsx")


@pytest.mark.parametrize(
    "spelt",
    [
        ["1250.5", "-0.25", "3", "1250"],
        ["1250,5", "−0,25", "3", "1250"],
        ["1.250,5", "-0,25", "3,0", "1.250"],
        ["1,250.5", "-.25", "3e0", "1,250"],
    ],
)
def test_decimals_make_a_numeric_target(read, spelt):
    table = read(_csv(CLEAN.assign(label=spelt * 12), sep=";"))
    assert table.regression and table.rows["target"][:4].tolist() == [1250.5, -0.25, 3, 1250]


def test_whole_numbers_are_classes_unless_asked(read):
    frame = CLEAN.assign(label=[1.0, 2.0, 3.0, None] * 12)
    for name, data in [
        ("a.parquet", _binary(frame.to_parquet)),
        ("a.jsonl", frame.to_json(orient="records", lines=True)),
    ]:
        assert read(data, name).classes == ["1", "2", "3"]
    assert not read(frame).regression
    table = read(_csv(frame, na_rep="NA") + "Total,72,test\n", regression=True)
    assert set(table.rows["target"]) == {1, 2, 3} and len(table.dropped) == 13


def test_folds_are_stratified_and_keep_duplicates_and_groups_together(read):
    number = np.arange(300)
    frame = pd.DataFrame({"text": [f"Owl {n}" for n in number], "label": number % 5 == 0})
    frame["author"] = np.where(number < 100, number // 4, None)
    frame.loc[200:249, "text"] = frame["text"][75:125].str.upper().to_numpy()
    table = read(frame, group_column="author")
    assert sorted(table.tested) == list(number) and table.skewed
    for fold in table.folds:
        assert sorted(row for part in fold for row in part) == list(number)
        for keys in (frame["text"].str.lower(), frame["author"].dropna()):
            parts = [set(keys[keys.index.isin(part)]) for part in fold]
            assert sum(map(len, parts)) == keys.nunique()
        assert frame["label"][fold.test].sum() == pytest.approx(12, abs=1)
    assert read(frame, group_column="author").folds == table.folds


def test_given_splits_are_kept_and_their_leaks_named(read):
    table = read(_with(45, text=CLEAN["text"][20].upper()).replace("dev", "train"))
    assert table.leaks["row"].tolist() == [47]
    assert [len(part) for part in table.folds[0]] == [32, 8, 8]


def test_tasks_writes_a_table_that_reads_back(read, tmp_path):
    records = [
        {"tokens": text.split(), "label": label, "split": s} for text, label, s in CLEAN.to_numpy()
    ]
    (file := tmp_path / "owls.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert main(["tasks", "--data", str(file), "--tasks", "owls", "--out", str(tmp_path)]) == 0
    assert read_table(tmp_path / "owls.txt").rows["text"].tolist() == CLEAN["text"].tolist()


def test_merged_cells_belong_to_all_their_rows(read):
    def save(buffer):
        with pd.ExcelWriter(buffer) as book:
            CLEAN.replace("=1+1", "Two").assign(pair=np.arange(48) // 2).set_index(
                ["pair", "text"]
            ).to_excel(book)

    table = read(_binary(save), "a.xlsx", group_column="pair")
    assert table.rows["cluster"].tolist() == [row // 2 for row in range(48)]


@pytest.mark.parametrize(
    ("text", "label", "message"),
    [
        ('"Rain ."', "[0, 1, 2]", "the labels look like lists"),
        ('{"en": "Rain", "id": 4}', "0", "the text is an object"),
        ('[["Rain"], ["."]]', "0", "the text is a list of more than words"),
        ('"Rain \\ud83d"', "0", "the text holds half a character"),
    ],
)
def test_a_cell_that_would_have_to_be_changed_is_refused(read, text, label, message):
    with pytest.raises(InputError, match=f"row 1: {message}"):
        read(f'{{"text": {text}, "label": {label}}}', "a.jsonl")


def test_what_might_be_a_misreading_is_said(read):
    said = " ".join(read(FORMS["windows.CSV"], split_column="none").describe())
    assert (
        "Windows-1252" in said and "not used: 'split'" in said and "class: 'NA' and 'None'" in said
    )


def test_many_small_classes_are_dealt_evenly(read):
    table = read(
        pd.DataFrame({"text": [f"Owl {n}" for n in range(300)], "label": [*range(75)] * 4})
    )
    for fold in table.folds:
        assert len(set(table.strata[fold.test])) == len(fold.test) == 60
        assert len(set(table.strata[fold.train])) == 75


def test_a_lopsided_test_split_counts_as_skew(read):
    assert not read(CLEAN).skewed
    assert read(CLEAN.assign(label=["a", "b"] * 20 + ["a"] * 7 + ["b"])).skewed


@pytest.mark.parametrize("as_file", [False, True])
def test_other_data_may_spell_its_headings_otherwise_or_lack_the_groups(tmp_path, as_file):
    table = read_table(EXAMPLE_TABLE, Layout(group_column="scene"))
    frame = pd.read_csv(EXAMPLE_TABLE).rename(columns=str.upper)
    for other, groups in [(frame, 100), (frame.drop(columns="SCENE"), 200)]:
        other.to_csv(tmp_path / "other.csv", index=False)
        rows = read_like(tmp_path / "other.csv" if as_file else other, table).rows
        assert rows["target"].equals(table.rows["target"]) and rows["cluster"].nunique() == groups


def test_backslashes_and_letters_with_line_breaks_stay_as_they_are(read):
    odd = ["In D:\\notes\\", '\\\\host\\a \\"b\\"', "Dear Sir, or Madam,\nThanks, again, and 1,5"]
    frame = CLEAN.assign(text=odd * 16)
    for options in ({}, {"quoting": 1}):
        assert read(_csv(frame, **options)).rows["text"][:3].tolist() == odd
    escaped = _csv(_with(9, text="In D:\\notes"), quoting=1, doublequote=False, escapechar="\\")
    assert read(escaped).rows["text"][[3, 9]].tolist() == [ODD[3], "In D:\\notes"]


def test_labels_and_groups_that_look_alike_are_one(read):
    spellings = [
        "passe\u0301",
        "pass\u00e9\u200b",
        "pass\u00e9",
        "\u200eà venir",
        "à\u00a0venir",
        "à venir",
    ]
    frame = CLEAN.assign(
        label=spellings * 8, who=[f"{n // 2}" + "\u2060" * (n % 2) for n in range(48)]
    )
    table = read(frame, group_column="who")
    assert table.classes == ["pass\u00e9", "à venir"] and table.rows["cluster"].nunique() == 24
    assert read_like(frame[:2], table).rows["target"].tolist() == [0, 0]


def test_headings_that_differ_in_a_vowel_sign_are_two(read):
    frame = CLEAN.set_axis(["कल", "काल", "split"], axis=1)
    assert read(frame, text_column="कल ", label_column="काल\u200d").columns["label"] == "काल"


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1251", "Сова"), ("cp1250", "Sýček"), ("shift_jis", "梟が眠る")]
)
def test_a_guessed_encoding_is_named_and_can_be_overruled(read, encoding, word):
    data = _csv(_with(3, text=word)).encode(encoding)
    doubt = read(data).doubts()[0]
    assert "not UTF-8" in doubt and "line 5:" in doubt and "name its encoding" in doubt
    table = read(data, encoding=encoding)
    assert table.rows["text"][3] == word and "UTF-8" not in " ".join(table.doubts())


def test_unused_columns_may_hold_anything(read):
    far = pyarrow.array([2**62] * 48, pyarrow.timestamp("ms"))
    table = pyarrow.table(CLEAN.assign(image=[bytes(range(256)) * 999] * 48)).append_column(
        "at", far
    )
    deep = "[" * 600 + "]" * 600
    lines = FORMS["lines.jsonl"].replace('{"text"', f'{{"tree": {deep}, "text"')
    for name, data in [
        ("a.parquet", _binary(lambda buffer: parquet.write_table(table, buffer))),
        ("a.jsonl", lines),
        ("a.csv", _csv(CLEAN.assign(image="Ab+/" * 30_000).rename(columns={"text": "tweet"}))),
    ]:
        assert read(data, name).rows["text"].tolist() == CLEAN["text"].tolist()


def test_only_the_used_cells_and_a_sample_are_converted_and_the_file_is_opened_once(read):
    records = (dict(row, **{f"key {at}": at}) for at, row in enumerate(CLEAN.to_dict("records")))
    with (
        patch.object(cells, "used_cell", wraps=cells.used_cell) as converted,
        patch.object(reading, "_unpacked", wraps=reading._unpacked) as opened,
    ):
        read("\n".join(map(json.dumps, records)), "a.jsonl")
    assert converted.call_count <= (4 + 20) * 48 and opened.call_count == 1


def test_a_workbook_with_a_merge_and_a_far_formatted_cell(read):
    book = openpyxl.Workbook()
    for row in [["text", "label"], *([f"Owl {n}", n // 2 % 2] for n in range(24))]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.active["XFD99999"].number_format = "0.0"
    assert read(_binary(book.save), "a.xlsx").rows["label"].tolist() == list("0011" * 6)


def test_a_small_parquet_file_that_unpacks_past_the_limit(read, monkeypatch):
    monkeypatch.setattr(cells, "MOST_BYTES", 100_000)
    data = _binary(CLEAN.assign(text="owl " * 2000).to_parquet)
    assert len(data) < 20_000
    with pytest.raises(InputError, match=r"holds more than .* MB"):
        read(data, "a.parquet")


def test_many_groups_are_dealt_evenly_without_the_slow_search(monkeypatch):
    monkeypatch.setattr("sklearn.model_selection.StratifiedGroupKFold", None)
    groups = np.random.default_rng(0).integers(3000, size=9000)
    labels = np.where(np.arange(9000) < 50, "rare", np.arange(9000) % 2)
    frame = pd.DataFrame({"text": map("Owl {}".format, range(9000)), "label": labels, "g": groups})
    for fold in read_table(frame, Layout(group_column="g")).folds:
        assert sum(len(set(groups[part])) for part in fold) == len(set(groups))
        assert len(fold.test) == pytest.approx(1800, abs=20)
        assert (labels[fold.test] == "rare").sum() == pytest.approx(10, abs=2)
