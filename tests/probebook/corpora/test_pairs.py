import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lib.corpora.prompts import PROMPTS
from lib.corpora.readers.tables import read_like, read_table
from lib.errors import InputError
from probebook.corpora.builtin.pairs import templates
from probebook.corpora.pairs import of_frame, read_pairs

VERBS = [("is", "are"), ("has", "have")]


def _pairs(plural):
    """Each noun meets both verbs. `plural` says which texts are."""
    rows = []
    for at, flipped in enumerate(plural):
        sides = [
            (f"The n{at // 2}{end} here", verb)
            for end, verb in zip(("", "s"), VERBS[at % 2], strict=True)
        ]
        (text, answer), (source, other) = sides[::-1] if flipped else sides
        rows.append((text, source, answer, other))
    return pd.DataFrame(rows, columns=PROMPTS)


@given(st.lists(st.booleans(), min_size=20, max_size=30))
def test_the_two_sides_are_found_whichever_way_each_pair_is_written(plural):
    pairs = of_frame("a", _pairs(plural), [])
    assert len(set(pairs.rows["second"] ^ np.array(plural))) == 1 and not pairs.notes
    nouns = pairs.rows["text"].str.extract(r"(\d+)")[0].groupby(pairs.rows["split"]).agg(set)
    assert (
        nouns["train"].isdisjoint(nouns["test"])
        and abs(len(nouns["train"]) - len(nouns["test"])) < 3
    )


def test_a_label_gives_the_sides_and_answers_that_have_none_are_noted():
    frame = _pairs([False] * 20)
    assert (
        of_frame("a", frame.assign(label=["x", "y"] * 10), []).rows["second"].tolist()
        == [False, True] * 10
    )
    frame.loc[:1, ["answer", "source_answer"]] = [["is", "has"], ["has", "have"]]
    assert "do not fall on two sides" in of_frame("a", frame, []).notes[0]


def test_the_templates_keep_their_words_apart_and_their_attractors_say_nothing():
    for name, frame in templates(100).items():
        words = frame["text"].str.split().str[1], frame["text"].str.split().str[4]
        stems = (
            pd.concat(words).str.replace("(s|ed)$", "", regex=True).groupby(frame["split"]).agg(set)
        )
        assert stems["train"].isdisjoint(stems["test"])
        second = of_frame(name, frame, []).rows["second"]
        assert abs(np.corrcoef(second, words[1][second.index].str.endswith("s"))[0, 1]) < 0.2


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_file_of_four_columns(tmp_path, suffix):
    frame = _pairs([False] * 24).assign(note="x").rename(columns=str.title)
    frame.loc[0, "Source"], frame.loc[1, "Source"] = frame.loc[0, "Text"], "Some more words here"
    file = tmp_path / f"a.{suffix}"
    frame.to_csv(file) if suffix == "csv" else frame.to_json(file, orient="records", lines=True)
    pairs = read_pairs(file)
    assert len(pairs.rows) == 22 and set(pairs.rows["changed"]) == {1} and len(pairs.notes) == 2
    frame.drop(columns="Answer").to_csv(file := tmp_path / "b.csv")
    with pytest.raises(InputError, match="needs the columns text, source, answer"):
        read_pairs(file)


@pytest.mark.parametrize(
    "names", [("sentence_good", "sentence_bad"), ("Grammatical", "Ungrammatical")]
)
def test_good_and_bad_sentences_are_pairs_and_also_a_grouped_table(tmp_path, names):
    rows = [(f"Owl {n} hoots.", f"Owl {n} hoot.", "syntax", n) for n in range(25)]
    frame = pd.DataFrame(rows, columns=[*names, "field", "pairID"])
    frame.to_json(file := tmp_path / "blimp.jsonl", orient="records", lines=True)
    pairs, table = read_pairs(file), read_table(file)
    assert not pairs.has_sources and pairs.rows.loc[1].tolist() == ["Owl 0 hoots.", "Owl 0 hoot."]
    assert table.rows.loc[1, ["row", "text", "label"]].tolist() == ["1 bad", "Owl 0 hoot.", "bad"]
    assert table.rows["cluster"].nunique() == 25 and len(read_like(file, table).rows) == 50


def test_pairs_that_share_nothing_are_not_given_sides_in_silence():
    rows = [(f"n{at} [MASK] its", f"n{at}s [MASK] their", f"v{at}s", f"v{at}") for at in range(20)]
    pairs = of_frame("a", pd.DataFrame(rows, columns=PROMPTS), [])
    assert "taken to be on the same side" in pairs.notes[0] and set(pairs.rows["changed"]) == {0}


def test_a_pair_and_its_mirror_image_stay_on_one_side_of_the_split():
    rows = [(f"he w{at}", f"they w{at}", "is", "are") for at in range(15)]
    rows += [(source, text, "are", "is") for text, source, *_ in rows]
    split = of_frame("a", pd.DataFrame(rows, columns=PROMPTS), []).rows["split"]
    assert split[:15].tolist() == split[15:].tolist() and split.nunique() == 2


def test_a_blank_may_be_spelt_in_other_ways_and_a_finished_sentence_is_noted():
    def read(blank):
        return of_frame("a", _pairs([False] * 20).replace("here", f"{blank} here.", regex=True), [])

    assert read("___").key == read("<mask>").key == read("[MASK]").key
    assert "ends a sentence" in read("is").notes[0]


@pytest.mark.parametrize("columns", [["good", "bad"], ["text", "source"]])
def test_a_pair_that_is_repeated_counts_once(tmp_path, columns):
    once = pd.DataFrame([(f"owl {n}", f"owls {n}") for n in range(20)], columns=columns)
    once = once.assign(answer="is", source_answer="are") if "source" in once else once
    pd.concat([once, once.map(str.upper), once]).to_csv(tmp_path / "p.csv")
    pairs = read_pairs(tmp_path / "p.csv")
    assert len(pairs.rows) == 20 and "repeating an earlier pair: 40 rows" in " ".join(pairs.notes)
