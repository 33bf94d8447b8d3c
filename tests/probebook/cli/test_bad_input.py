"""Exit status 2, one message with the cure, and nothing written."""

import pytest
from filelock import FileLock

from lib.errors import InputError
from lib.models import families
from probebook.cli.main import main


@pytest.fixture
def refused(tiny_bert, tmp_path, capsys):
    def refused(*arguments):
        out = tmp_path / "out"
        before = sorted(out.rglob("*"))
        options = ["--profile", "smoke", "--model", str(tiny_bert), "--out", str(out)]
        assert main(["build", *options, *map(str, arguments)]) == 2
        assert sorted(out.rglob("*")) == before
        message = capsys.readouterr().err.split("\r")[-1].strip()
        assert message.startswith("probebook: ") and "\n" not in message
        return message

    return refused


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("-p train_sise 500", "Did you mean train_size?"),
        ("-p train_size many", "whole number"),
        ("-p seeds 0", "whole number from 1"),
        ("-p target_cap maybe", "True or False"),
        ("-p gridloc_learning_rate nan", "a number"),
        ("-p out elsewhere", "--out"),
        ("-p profile quick", "disagree"),
        ("--tasks Tense,Tens", "Unknown task 'Tens'"),
        ("--only 05_word_order", "Did you mean word_order?"),
        ("--profile fast", "Unknown profile"),
        ("--model ./nowhere", "not a folder"),
        ("--data nowhere", "no file or folder"),
        ("--device abacus", "not available"),
        ("--precision half", "bfloat16"),
        ("--compare ./nowhere", "not a folder"),
        ("--only attention_norms --scheduler nonsense://", "No Dask scheduler answers"),
        ("--replay nowhere", "holds no build"),
        ("-p replay somewhere", "--replay"),
        ("-p probe quadratic", "mlp or linear"),
        ("-p test nowhere.csv", "no file"),
        ("--frobnicate", "--help"),
        ("-p example_tense FUTURE", "PAST, PRES"),
        ("-p swapped_words nonsense --only word_order", "swapped_words"),
    ],
)
def test_bad_arguments(refused, arguments, expected):
    assert expected in refused(*arguments.split())


def test_a_name_that_the_hub_lacks(refused, monkeypatch):
    def absent(source, revision):
        raise InputError("cannot load") from OSError("not a valid model identifier")

    monkeypatch.setattr(families, "load_model", absent)
    assert "Unknown model 'bert-base-uncasd'" in refused("--model", "bert-base-uncasd")


def test_a_damaged_model(refused, tiny_bert, tmp_path):
    (tmp_path / "model").mkdir()
    for file in tiny_bert.iterdir():
        size = 100 if file.suffix == ".safetensors" else None
        (tmp_path / "model" / file.name).write_bytes(file.read_bytes()[:size])
    assert "Cannot load the model" in refused("--model", tmp_path / "model")


def test_a_malformed_line(refused, tmp_path):
    (tmp_path / "past_present.txt").write_text("tr\tPAST\tIt rained .\ntr PAST It poured .\n")
    assert "past_present.txt, line 2" in refused("--data", tmp_path)


def test_a_corpus_with_no_usable_sentence(refused, tmp_path):
    (tmp_path / "empty.conllu").write_text("")
    assert "no usable sentence" in refused("--data", tmp_path)


def test_a_folder_of_the_users_own_is_not_overwritten(refused, tmp_path):
    (tmp_path / "out" / "results").mkdir(parents=True)
    assert "Choose another --out" in refused()


def test_a_folder_in_use(refused, tmp_path):
    with FileLock(tmp_path / "out" / ".lock"):
        assert "Another build" in refused()


def test_tasks_does_not_overwrite_its_own_input(tmp_path):
    (file := tmp_path / "past_present.txt").write_text("tr\tPAST\tIt rained .\n")
    assert main(["tasks", "--data", str(tmp_path), "--out", str(tmp_path)]) == 2
    assert file.read_text() == "tr\tPAST\tIt rained .\n"


def test_render_needs_a_build(tmp_path):
    assert main(["render", "--out", str(tmp_path)]) == 2
