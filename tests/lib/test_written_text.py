"""Text reaches the model as it was written: its spacing, its markers and its chats."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel, AutoTokenizer

from lib import Study
from lib.errors import InputError
from lib.extraction import Encoder
from lib.models.tokens import PAIR, tokenize
from tests.tiny import POSITIONS, save_chat_model

HALF = {"atol": 4e-3, "rtol": 4e-3}
LOOPS = [
    f"{start}if x{n}:\n{indent}y({n})\n{indent if n % 2 else ''}z{end}"
    for n, (start, indent, end) in enumerate(
        [("", "    ", ""), ("  ", "\t", "\n"), ("", "  ", "")] * 7
    )
] + ["    return x", "return x", "return  x"]
CHATS = [
    [{"role": "user", "content": f"Is {n}\n  odd?"}, {"role": "assistant", "content": "Hm."}]
    for n in range(24)
]
LABELS = ["even", "odd"] * 12
SAVERS = {
    "frame": None,
    "t.csv": lambda frame, file: frame.to_csv(file, index=False),
    "windows.csv": lambda frame, file: file.write_bytes(
        frame.to_csv(index=False).replace("\n", "\r\n").encode()
    ),
    "t.tsv": lambda frame, file: frame.to_csv(file, sep="\t", index=False),
    "t.jsonl": lambda frame, file: frame.to_json(file, orient="records", lines=True),
    "t.parquet": lambda frame, file: frame.to_parquet(file),
    "t.xlsx": lambda frame, file: frame.to_excel(file, index=False),
}


def _saved(texts, name, folder):
    frame = pd.DataFrame({"text": texts, "label": LABELS})
    if name == "frame":
        return frame
    SAVERS[name](frame, folder / name)
    return folder / name


@pytest.fixture(scope="module")
def chat_model(tmp_path_factory):
    return save_chat_model(tmp_path_factory.mktemp("chat") / "tiny-chat")


@torch.no_grad()
def _last(folder, texts, **options):
    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    inputs = (tokenizer(text, return_tensors="pt", **options).input_ids for text in texts)
    return torch.stack([model(ids).last_hidden_state[0, -1] for ids in inputs])


@pytest.mark.parametrize("name", SAVERS)
def test_line_breaks_indents_and_tabs_survive_every_format(tiny_models, tmp_path, name):
    study = Study(_saved(LOOPS, name, tmp_path), model=tiny_models["gpt2"], pooling="last")
    assert list(study.rows["text"]) == LOOPS
    np.testing.assert_allclose(study.vectors(-1), _last(tiny_models["gpt2"], LOOPS), **HALF)


@pytest.fixture(scope="module")
def tokenizers(tiny_models):
    return [AutoTokenizer.from_pretrained(folder) for folder in tiny_models.values()]


@given(
    st.lists(
        st.tuples(
            st.text(" \n\t", min_size=1, max_size=3), st.text("the.M", min_size=1, max_size=4)
        ),
        min_size=1,
        max_size=5,
    )
)
def test_any_spacing_gives_the_tokenizers_ids_and_each_word_its_own_tokens(tokenizers, parts):
    text = "".join(gap + word for gap, word in parts) + parts[0][0]
    for tokenizer in tokenizers:
        (tokens,) = tokenize(tokenizer, [text], limit=POSITIONS)
        assert list(tokens.ids) == tokenizer(text).input_ids
        for at, (_, word) in enumerate(parts):
            assert "".join(tokens.texts[slice(*tokens.pieces((at, at + 1)))]) == word


def test_a_span_leaves_out_the_line_break_before_it(tiny_models):
    rows = pd.DataFrame({"text": [f"{n}\n    x  y" for n in range(24)], "label": LABELS})
    states = Encoder(tiny_models["gpt2"]).encode(list(rows["text"])).states()
    for where in ({"span": [(1, 2)] * 24}, {"word": "x"}):
        study = Study(rows.assign(**where), model=tiny_models["gpt2"], **{n: n for n in where})
        np.testing.assert_allclose(study.vectors(2), [s[-4, 2] for s in states], **HALF)
        assert study.best(by_row=True)["text"][0] == "0\n    [x]  y"


def test_typed_markers_are_the_models_own_when_asked_for(chat_model):
    tokenizer = AutoTokenizer.from_pretrained(chat_model)
    texts = [tokenizer.apply_chat_template(chat, tokenize=False) for chat in CHATS]
    table = pd.DataFrame({"text": texts, "label": LABELS})
    with pytest.warns(UserWarning, match=r"'<s>'.* 24 rows.*special_tokens=True"):
        spelt = Study(table, model=chat_model, pooling="last").vectors(-1)
    study = Study(table, model=chat_model, pooling="last", special_tokens=True)
    expected = _last(chat_model, texts, add_special_tokens=False)
    np.testing.assert_allclose(study.vectors(-1), expected, **HALF)
    assert np.abs(spelt - expected.numpy()).max() > 0.1 and not study.doubts()


def test_typing_the_tokenizers_own_markers_changes_nothing(tiny_bert):
    plain = pd.DataFrame({"text": [f"the {n} men" for n in range(24)], "label": LABELS})
    typed = plain.assign(text="[CLS] " + plain["text"] + " [SEP]")
    ours = Study(typed, model=tiny_bert, special_tokens=True, probe="linear")
    theirs = Study(plain, model=tiny_bert, probe="linear")
    np.testing.assert_allclose(ours.vectors(2), theirs.vectors(2), **HALF)
    mixed = ours.saliency(on=pd.concat([typed[:1], plain[1:2]])).query("position == 0")
    assert list(mixed.groupby("row")["saliency"].any()) == [False, True]


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize("name", ["frame", "t.csv", "t.jsonl", "t.parquet"])
def test_messages_go_through_the_chat_template(chat_model, tmp_path, name, as_json):
    data = _saved(list(map(json.dumps, CHATS)) if as_json else CHATS, name, tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(chat_model)
    texts = [tokenizer.apply_chat_template(chat, tokenize=False) for chat in CHATS]
    study = Study(data, model=chat_model, pooling="last")
    expected = _last(chat_model, texts, add_special_tokens=False)
    np.testing.assert_allclose(study.vectors(-1), expected, **HALF)
    assert not study.doubts()


@pytest.mark.filterwarnings("ignore")
def test_a_chats_words_line_up_and_its_rows_can_be_given_back(chat_model, tmp_path):
    study = Study(_saved(CHATS, "frame", tmp_path), model=chat_model, probe="linear")
    first = study.saliency(on=study.test).query("row == 0 and layer == 1")
    assert set(first[first["text"].isin(["o", "d"])]["whole"]) == {"odd"}
    assert "user: Is 0" in study.explore().data


def test_another_template_gives_other_vectors_and_none_is_refused(tiny_models, tmp_path):
    folder, table = save_chat_model(tmp_path / "chat"), _saved(CHATS, "frame", tmp_path)
    before = Study(table, model=folder).vectors(1)
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}")
    assert np.abs(Study(table, model=folder).vectors(1) - before).max() > 0.1
    with pytest.raises(ValueError, match="has no chat template"):
        Study(table, model=tiny_models["bert"]).vectors(1)


@pytest.mark.parametrize("unit", ["the men and ", "Marxthe", "x" * 150 + " ", "a,\n"])
def test_a_long_text_gives_the_same_tokens_from_its_opening_alone(tokenizers, unit, monkeypatch):
    long = unit * (90_000 // len(unit))
    for tokenizer in tokenizers:
        for sides in ([long], [long, "he"], ["he", long]):
            (tokens,) = tokenize(tokenizer, [PAIR.join(sides)], limit=40)
            assert list(tokens.ids) == tokenizer(*sides, truncation=True, max_length=40).input_ids
    sizes, usual = [], type(tokenizer).__call__

    def spy(self, text, **options):
        sizes.append(len("".join(text)))
        return usual(self, text, **options)

    monkeypatch.setattr(type(tokenizer), "__call__", spy)
    assert tokenize(tokenizer, [long], limit=40)[0].cut and sum(sizes) < 5000


def test_a_message_with_a_misspelt_key_is_named():
    chats = [[{"role": "user", "text" if n == 7 else "content": f"Hi {n}"}] for n in range(40)]
    with pytest.raises(InputError, match='row 7: a message has no "content"'):
        Study(pd.DataFrame({"text": chats, "label": ["a", "b"] * 20}), model="never loaded")
