import gzip
import re
import tarfile

import pytest

from lib.errors import InputError
from probebook.corpora import senteval
from probebook.corpora.download import Repository, blob_id
from probebook.corpora.finding import find_source
from probebook.corpora.tasks import TASK_FILES, Sizes

ROWS = "".join(
    f"{split}\t{label}\tSentence {number} .\n"
    for split in ("tr", "va", "te")
    for label in ("PAST", "PRES")
    for number in range(40)
).encode()


def test_blob_ids_are_gits():
    assert blob_id(b"hello\n") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_a_file_is_downloaded_once_and_again_if_damaged(mirror, monkeypatch):
    (mirror.folder / "past_present.txt").write_bytes(ROWS)
    monkeypatch.setitem(senteval.BLOB_IDS, "Tense", blob_id(ROWS))
    assert len(find_source("senteval").task("Tense", Sizes(None, None, None)).train) == 80
    path = senteval.download("Tense")
    assert mirror.requests == ["/past_present.txt"]
    path.write_bytes(ROWS[:-5])
    assert senteval.download("Tense").read_bytes() == ROWS


@pytest.mark.parametrize(("served", "message"), [(True, "blob id"), (False, "HTTP status 404")])
def test_a_wrong_or_absent_file_is_refused_and_not_kept(mirror, empty_store, served, message):
    if served:
        (mirror.folder / "past_present.txt").write_bytes(ROWS)
    with pytest.raises(InputError, match=message):
        senteval.download("Tense")
    assert len(mirror.requests) == 1
    assert not list(empty_store.glob("downloads/*/*"))


def test_the_blob_ids_are_those_of_the_data_notes(real_data):
    notes = (real_data / "SOURCES.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"\| `(\w+\.txt)` \| `([0-9a-f]{40})` \|", notes))
    assert listed == {TASK_FILES[name]: found for name, found in senteval.BLOB_IDS.items()}
    assert senteval.REPOSITORY.url.split("/")[5] in notes


def test_downloaded_fiction_is_the_same_corpus_as_the_folder(mirror, real_data, parser):
    (mirror.folder / "original").mkdir()
    for packed in (real_data / "fiction").iterdir():
        (mirror.folder / "original" / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    downloaded, local = find_source("fiction"), find_source(str(real_data / "fiction"))
    assert len(mirror.requests) == 46
    assert (downloaded.label, downloaded.key("Tense")) == (local.label, local.key("Tense"))


def test_a_busy_server_is_waited_for_and_its_limit_is_named(mirror, monkeypatch):
    (mirror.folder / "past_present.txt").write_bytes(ROWS)
    monkeypatch.setitem(senteval.BLOB_IDS, "Tense", blob_id(ROWS))
    mirror.refusals += [30] * 6
    with pytest.raises(InputError, match="limits the rate of requests"):
        senteval.download("Tense")
    assert senteval.download("Tense").read_bytes() == ROWS and mirror.waits == [30] * 5


def test_many_files_come_in_one_archive_and_a_wrong_one_alone(mirror, tmp_path):
    contents = {f"data/{number}.txt": b"%d" % number for number in range(60)}
    for root in (mirror.folder, tmp_path / "packed"):
        (root / "data").mkdir(parents=True)
        for name, content in contents.items():
            (root / name).write_bytes(content)
    (tmp_path / "packed/data/7.txt").write_bytes(b"altered")
    with tarfile.open(mirror.folder / "all.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "packed", "project-1234")
    repository, ids = (
        Repository("gum", ""),
        {name: blob_id(data) for name, data in contents.items()},
    )
    repository.unpack(ids)
    assert {name: repository.fetch(name, ids[name]).read_bytes() for name in ids} == contents
    assert mirror.requests == ["/all.tar.gz", "/data/7.txt"]
