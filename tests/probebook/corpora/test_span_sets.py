"""The public data sets of spans, against the counts in their notes."""

import gzip
import shutil
import tarfile
from collections import Counter

import pytest

from lib.corpora import read
from lib.corpora.readers import conllu
from lib.errors import InputError, Unavailable
from probebook.corpora import span_downloads, span_sets
from probebook.corpora.builders.spans import SpanData
from probebook.corpora.finding import find_source
from probebook.corpora.tasks import SPAN_TASKS, Sizes

SPLITS = ("train", "validation", "test")


@pytest.fixture(scope="module")
def source(real_data, tmp_path_factory):
    """Without the novels, which would need spaCy."""
    folder = tmp_path_factory.mktemp("data")
    for part in ("spans", "treebanks/en_ewt"):
        shutil.copytree(real_data / part, folder / part, copy_function=shutil.copyfile)
    return find_source(str(folder))


@pytest.fixture(scope="module")
def data(source):
    return SpanData(source.files, None)


def _by_split(sentences, count=lambda own: len(own.targets)):
    return [sum(count(own) for own in sentences if own.split == split) for split in SPLITS]


@pytest.mark.filterwarnings("ignore:.*otherwise than")
def test_every_word_of_a_treebank_is_read_in_its_own_split(real_data):
    notes = (real_data / "SOURCES.md").read_text(encoding="utf-8")
    frame = read(real_data / "treebanks/de_gsd", label="upos")
    for name, split in [("dev", "validation"), ("test", "test")]:
        own = frame[frame["split"] == split]
        assert f"{name}.conllu.gz` | {(own['span'] == (0, 1)).sum():,} | {len(own):,} |" in notes


def test_propbank(data):
    skeletons = data._skeletons.values()
    assert len(skeletons) == 12_543 + 1_974 + 2_062
    assert sum(len(own.tree.constituents) for own in skeletons) == 177_526 + 21_579 + 21_293
    assert sum(len(own.roles) for own in skeletons) == 81_550 + 9_600 + 9_345
    joined = {split: [] for split in SPLITS}
    for split, block in data._blocks(data._files("ewt")):
        joined[split] += filter(None, [data._skeleton(block)])
    assert list(map(len, joined.values())) == [12_524, 1_968, 2_058]
    constituents = [sum(len(own.tree.constituents) for own in part) for part in joined.values()]
    assert constituents == [177_211, 21_522, 21_255]
    assert _by_split(data.sentences("SRL")) == [81_409, 9_583, 9_337]


def test_protoroles(data):
    sentences = data.sentences("SPR")
    assert sum(_by_split(sentences)) == 4_928 + 632 + 582 - 8 and _by_split(sentences)[1] == 632
    assert len({name for own in sentences for t in own.targets for name in t.label}) == 20
    pronouns = Counter(
        " ".join(own.words[slice(*t.span2)]) for own in sentences for t in own.targets
    )
    assert {word for word, _ in pronouns.most_common(2)} == {"I", "you"}


def test_relations(data):
    train, test = (list(span_sets.read_semeval(f)) for f in reversed(data._files("semeval")))
    assert (len(train), len(test)) == (8_000, 2_717)
    assert len({own.targets[0].label for own in train}) == 19
    scored = data.sentences("Relations")
    assert _by_split(scored) == [8_000, 0, 2_717]
    assert len({name for own in scored for name in own.targets[0].label}) == 18


def test_entities(data):
    assert _by_split(data.sentences("Entities")) == [36_789, 5_133, 5_141]
    entities = {split: Counter() for split in SPLITS}
    for split, block in data._blocks(data._files("mentions")):
        entities[split].update((block.doc, own.entity) for own in span_sets.mentions(block))
    assert list(map(len, entities.values())) == [19_235, 2_569, 2_823]
    assert [sum(n > 1 for n in own.values()) for own in entities.values()] == [5_260, 708, 728]


def test_mentions_nest_and_corefer(tmp_path):
    marks = [
        "Entity=(1-person-x)",
        "_",
        "Entity=(2-animal-x(1-person-x)",
        "Entity=2)|SpaceAfter=No",
    ]
    lines = [f"{n}\tw\t_\t_\t_\t_\t0\t_\t_\t{mark}" for n, mark in enumerate(marks, 1)]
    (block,) = conllu.blocks(tmp_path, lines)
    assert span_sets.coreference(block) == [
        (("same",), (0, 1), (2, 3)),
        ((), (0, 1), (2, 4)),
        ((), (2, 3), (2, 4)),
    ]


def test_all_eight_tasks_and_true_trees_come_from_one_folder(source):
    tables = {name: source.span_task(name, Sizes(100, 30, 40)) for name in SPAN_TASKS}
    assert [len(own.slots) for own in tables.values()] == [1, 1, 2, 1, 2, 2, 2, 2]
    assert tables["POS"].rows["span"].map(lambda span: span[1]).max() > 28
    depth, top = (source.task(name, Sizes(2000, 200, 400)) for name in ("TreeDepth", "TopConst"))
    assert not depth.analogue and set(depth.classes) <= set(map(str, range(5, 13)))
    assert not top.analogue and {"NP_VP_.", "S_CC_S_.", "OTHER"} <= set(top.classes)


def test_the_grammar_labels_two_tasks():
    source = find_source("builtin")
    assert "NNS" in source.span_task("POS", Sizes(100, 20, 20)).classes
    with pytest.raises(Unavailable, match="no such labels"):
        source.span_task("SRL", Sizes(100, 20, 20))


def test_downloads_are_checked_by_hash_and_read_like_a_local_copy(mirror, real_data, monkeypatch):
    """The local GUM files are abridged, so those stand for a mirror that is wrong."""
    listed = span_downloads.listed()
    assert Counter(own["source"] for own in listed)["propbank"] == 1_145
    assert Counter(own["split"] for own in listed if own["source"] == "gum") == dict(
        zip(SPLITS, (128, 20, 20), strict=True)
    )
    with tarfile.open(real_data / "spans/propbank-ewt.tar.xz") as archive:
        skeleton = next(own for own in listed if own["source"] == "propbank")
        files = {skeleton["path"]: archive.extractfile(skeleton["path"]).read()}
    chosen = [skeleton, *(own for own in listed if own["source"] not in ("propbank", "gum"))]
    for own in chosen[1:]:
        name = own["path"].rpartition("/")[2]
        data = next(real_data.rglob(name.removesuffix(".gz") + ".gz")).read_bytes()
        files[own["path"]] = data if name.endswith(".gz") else gzip.decompress(data)
    files[listed[-1]["path"]] = b"# something else"
    for path, data in files.items():
        (mirror.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (mirror.folder / path).write_bytes(data)
    monkeypatch.setattr(span_downloads, "listed", lambda: chosen)
    downloaded = SpanData(find_source("spans").files, None)
    assert len(downloaded.sentences("Consts")) == len(downloaded._skeletons) > 0
    assert len(downloaded.sentences("Relations")) == 10_717
    chosen.append(listed[-1])
    with pytest.raises(InputError, match="blob id"):
        find_source("spans")
