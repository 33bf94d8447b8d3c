"""The files of `--data spans`, each from its makers' repository or a public copy of it."""

import csv
from pathlib import Path

from lib.support.progress import progress
from probebook.corpora.download import Repository

_DECOMP = "decompositional-semantics-initiative"
_COMMITS = {
    "ewt": "UniversalDependencies/UD_English-EWT/15d613d8447b3478787d4c278730a1e48a945efb",
    "propbank": "propbank/propbank-release/4abade0b53ce4a181e1d98b3518101c1a44d395a",
    "spr2": f"{_DECOMP}/{_DECOMP}.github.io/66e2685547d12e1e37cb04904641e811f87a550f",
    "semeval": "sahitya0000/Relation-Classification/8eebbf2727013aaaa5ecd18b1f4732bd848e1e1c",
    "gum": "amir-zeldes/gum/72ce5ac14978a324c2fd18d49484e65292cbe316",
}
_FILES = Path(__file__).with_name("span_files.tsv")


def listed() -> list[dict[str, str]]:
    """source, path and blob_id; and the split of a GUM document, which its name does not say."""
    with _FILES.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def download() -> tuple[Path, ...]:
    sources = {}
    for name, commit in _COMMITS.items():
        project, _, revision = commit.rpartition("/")
        archive = f"https://codeload.github.com/{project}/tar.gz/{revision}"
        sources[name] = Repository(name, f"https://raw.githubusercontent.com/{commit}", archive)
        sources[name].unpack({f["path"]: f["blob_id"] for f in listed() if f["source"] == name})
    shown = progress(listed(), "downloading", unit="file")
    return tuple(sources[file["source"]].fetch(file["path"], file["blob_id"]) for file in shown)
