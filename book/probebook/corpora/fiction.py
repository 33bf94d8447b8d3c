"""The 46 public-domain works of `--data fiction`, as collected in LitBank."""

import csv
from pathlib import Path

from lib.support.progress import progress
from probebook.corpora.download import Repository

REPOSITORY = Repository(
    "fiction",
    "https://raw.githubusercontent.com/dbamman/litbank/3e50db0ffc033d7ccbb94f4d88f6b99210328ed8",
)
WORKS = Path(__file__).with_name("fiction_works.tsv")


def download() -> tuple[Path, ...]:
    with WORKS.open(encoding="utf-8", newline="") as file:
        works = list(csv.DictReader(file, delimiter="\t"))
    shown = progress(works, "downloading", unit="file")
    return tuple(REPOSITORY.fetch(work["path"], work["blob_id"]) for work in shown)
