"""Every example of the README and the manual, on tiny models under the names that they use."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, chdir
from pathlib import Path

import pandas as pd
import pytest

from lib.corpora.readers.reading import read_text
from probebook.cli import reference
from probebook.cli.main import main
from probebook.paths import PROJECT
from tests.tiny import save_chat_model, save_language_model

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "book/manual").glob("*.md"))]
BIN = Path(sys.executable).parent


def _blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


COMMANDS = {
    f"{page.stem}-{at}": [shlex.split(line[2:], comments=True) for line in block.splitlines()]
    for page in PAGES
    for at, block in enumerate(_blocks(page, "console"))
}


@pytest.fixture(scope="module")
def desk(tmp_path_factory, tiny_bert, real_data):
    """A folder with every file and model that an example names."""
    folder = tmp_path_factory.mktemp("desk")
    for name in ("book", "notebooks"):
        (folder / name).symlink_to(PROJECT / name)
    for name in ("bert-base-uncased", "roberta-base", "runs/checkpoint-500"):
        shutil.copytree(tiny_bert, folder / name)
    save_language_model(folder / "gpt2", "bert", words=["is", "are"])  # our GPT-2 spells them out
    for name in ("HuggingFaceTB/SmolLM2-135M-Instruct", "path/to/8b"):
        save_chat_model(folder / name)
    table = pd.read_csv(PROJECT / "book/examples/voice.csv")
    table[:80].to_csv(folder / "mine.csv", index=False)
    table[80:120].assign(scene=lambda rows: rows["scene"] + 1000).to_csv(
        folder / "other.csv", index=False
    )
    chats = [[{"role": "user", "content": text}] for text in table["sentence"]]
    table.assign(sentence=chats)[:80].to_json(folder / "chats.jsonl", orient="records", lines=True)
    ratings = pd.DataFrame({"Review": table["sentence"][:80], "Stars": [1, 2, 3, 4] * 20})
    ratings.to_excel(folder / "ratings.xlsx", index=False)
    (folder / "path/to/treebank").mkdir()
    source = min((real_data / "treebanks").rglob("en_ewt*dev*"))
    parts = "\n".join(read_text(source, None).lines).split("\n\n")
    for split, part in {"train": parts[:400], "test": parts[400:450]}.items():
        (folder / f"path/to/treebank/{split}.conllu").write_text("\n\n".join([*part, ""]), "utf-8")
    return folder


def _made_small(arguments):
    """The same command at the smoke profile; a whole book becomes its chapter on the data."""
    if arguments[0] not in ("build", "probe", "pairs") or "--replay" in arguments:
        return arguments
    is_whole = arguments[0] == "build" and "--only" not in arguments
    return [*arguments, "--profile", "smoke", *(["--only", "data"] if is_whole else [])]


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_a_block_of_commands(name, desk):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = str(unused.getsockname()[1])
    variables = os.environ | {"JUPYTER_PREFER_ENV_PATH": "1"}
    with chdir(desk), ExitStack() as ending:
        for program, *arguments in COMMANDS[name]:
            arguments = [argument.replace("8786", port) for argument in arguments]
            if program == "make":  # the others set up, serve or replay, as CI and other tests do
                command = ["make", "-nB", *arguments]
                alone = {"PATH": os.environ["PATH"]}  # a make that runs the tests passes on flags
                recipe = subprocess.check_output(command, cwd=PROJECT, env=alone, text=True)
                if arguments[0] != "book":
                    continue
                program, (_, *arguments) = "probebook", shlex.split(recipe.splitlines()[-1])
            if program == "probebook":
                assert main(_made_small(arguments)) == 0
            elif program == "papermill":
                command = [BIN / program, *arguments, "-p", "profile", "smoke"]
                subprocess.run(command, env=variables, check=True)
            elif program == "dask":
                ending.callback(
                    ending.enter_context(subprocess.Popen([BIN / program, *arguments])).kill
                )
            else:
                assert [program, *arguments] == ["source", ".venv/bin/activate"]


# Other tests run the README's, the sample chapter of editing.md, and those of steering.md.
OTHERS = [
    p for p in PAGES if p.stem not in ("README", "editing", "steering") and _blocks(p, "python")
]


@pytest.mark.slow
@pytest.mark.parametrize("page", OTHERS, ids=lambda page: page.stem)
def test_a_page_of_python(page, desk):
    variables = {}
    with chdir(desk):
        for code in _blocks(page, "python"):
            exec(code.replace("layer = 8", "layer = 2"), variables)


def test_the_docs_stay_short():
    words = {page.stem: len(page.read_text("utf-8").split()) for page in PAGES}
    generated = sum(
        len(reference.table(name).replace("|", "").split())
        for name in ("flags", "parameters", "profiles")
    )
    assert words.pop("README") < 900
    assert sum(words.values()) - words["calls"] + generated <= 10_000
