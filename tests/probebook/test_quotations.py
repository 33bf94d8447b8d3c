"""The edition and saved results may quote our own sentences, and no one else's."""

import re

import nbformat
import pandas as pd

from lib.corpora.readers.reading import read_text

RUN = 8  # words; shorter runs recur by chance


def _runs(text):
    words = re.findall("[a-z]+", text.lower().replace(" ##", ""))
    return zip(*(words[at:] for at in range(RUN)), strict=False)


def _texts(folder):
    for file in folder.glob("notebooks/*.ipynb"):
        for cell in nbformat.read(file, as_version=4).cells:
            for output in cell.get("outputs", []):
                shown = [text for kind, text in output.get("data", {}).items() if "text" in kind]
                yield re.sub("<[^>]*>", " ", " ".join([output.get("text", ""), *shown]))
    # Down a column, since a table of tokens holds a sentence with one to a row.
    for file in folder.glob("results/*/*.csv"):
        for _, column in pd.read_csv(file, dtype=str, keep_default_na=False).items():
            yield " ".join(column)
    for file in folder.glob("results/*/saved/*.parquet"):
        frame = pd.read_parquet(file)
        for name in {"seed", "layer"}.intersection(frame.columns):  # which would repeat each token
            frame = frame[frame[name] == frame[name].max()]
        yield from (" ".join(column) for _, column in frame.select_dtypes("str").dropna().items())


def quotations(folder, novels):
    ours = {run for text in _texts(folder) for run in _runs(text) if len(set(run)) > RUN // 2}
    assert ours
    theirs = (_runs(" ".join(read_text(novel).lines)) for novel in novels)
    return {" ".join(run) for runs in theirs for run in ours.intersection(runs)}


def test_a_sentence_is_found_with_a_token_to_a_row(tmp_path):
    (novel := tmp_path / "novel.txt").write_text(
        "So: The ferry left at dawn,\nwith two goats on it."
    )
    (tables := tmp_path / "results/chapter").mkdir(parents=True)
    tokens = ["the", "ferry", "left", "at", "dawn", ",", "with", "two", "goat", "##s"]
    pd.DataFrame({"layer": 1, "token": tokens}).to_csv(tables / "tokens.csv")
    assert quotations(tmp_path, [novel]) == {"the ferry left at dawn with two goats"}


def test_the_edition_quotes_no_corpus(edition, real_data):
    novels = sorted((real_data / "fiction").glob("*.gz"))
    assert len(novels) == 46
    official = sorted((real_data / "senteval-head").glob("*.txt*"))
    assert len(official) == 6
    assert quotations(edition, [*novels, *official]) == set()
