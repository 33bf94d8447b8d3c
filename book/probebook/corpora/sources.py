"""A source of sentences, and the tasks that it yields."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lib.corpora.readers.columns import Layout
from lib.corpora.readers.reading import plain_name, read_text
from lib.corpora.readers.tables import read_table
from lib.corpora.spans import Labelled, Target, span_frame
from lib.corpora.table import Table
from lib.errors import InputError, Unavailable
from lib.support.digests import digest, file_digest
from lib.support.progress import progress
from probebook.corpora import plain_text, senteval, tagging
from probebook.corpora.builders import spans
from probebook.corpora.builders.builder import build_task
from probebook.corpora.builtin import grammar
from probebook.corpora.parses import LONGEST, SHORTEST, Corpus, Parse
from probebook.corpora.stored import recall
from probebook.corpora.task import Task
from probebook.corpora.tasks import INFLECTED, TASK_FILES, Sizes

_STORED = ("words", "tags", "fine_tags", "features", "heads", "relations")  # of a `Parse`


@dataclass(frozen=True)
class Source:
    """Where sentences come from.

    Attributes:
        label: What pages call it: the keyword, or the file's or folder's name.
        kind: `builtin`, `senteval`, `public`, `treebank`, `text` or `table`; or `trees`, for a
            treebank with constituency trees.
        files: Empty where nothing is read, or where files are downloaded as they are needed.
        encoding: Of all those files; None leaves it to be guessed.
    """

    label: str
    kind: str
    files: tuple[Path, ...] = ()
    encoding: str | None = None

    def task(self, name: str, sizes: Sizes, *, target_cap: bool = True) -> Task:
        """Read or build a task, or recall it from the store.

        Raises:
            Unavailable: If the source lacks it or has too little of it; the message says which.
        """
        if self.kind == "table":
            raise Unavailable(f"{self.label} is a table, which only the chapter own_data reads.")
        target_cap = target_cap or name not in INFLECTED or self.kind == "senteval"

        def make() -> dict[str, Any]:
            try:
                return self._make(name, sizes, target_cap).to_json()
            except Unavailable as reason:
                return {"reason": str(reason)}

        files = [[file.name, file_digest(file)] for file in self.files]  # which the notes speak of
        inputs = [self.key(name), files, self.encoding, name, sizes, target_cap]
        stored = recall("tasks", inputs, make)
        if "reason" in stored:
            raise Unavailable(f"{name} is skipped: {stored['reason']}.")
        return Task.from_json(stored)

    def span_task(self, name: str, sizes: Sizes) -> Table:
        """One of Tenney's tasks, on so many sentences of the data's own splits.

        Raises:
            Unavailable: As `task` does.
        """

        def make() -> dict[str, Any]:
            try:
                if self.kind in ("treebank", "trees"):
                    sentences = self._treebanks.sentences(name)
                else:
                    parses = self._parses([]) if self.kind in ("builtin", "text") else ()
                    sentences = spans.of_parses(name, parses)
                return {"sentences": json.dumps(spans.sample(sentences, sizes))}
            except Unavailable as reason:
                return {"reason": str(reason)}

        inputs = [self._corpus_key, [file.name for file in self.files], name, sizes]
        stored = recall("tasks", inputs, make)
        if "reason" in stored:
            raise Unavailable(stored["reason"])
        frame = span_frame(
            Labelled(words, [Target(*target) for target in targets], doc, split)
            for words, targets, doc, split in json.loads(stored["sentences"])
        )
        table = read_table(frame, Layout(group_column="doc", needs_group=False, regression=False))
        return replace(table, name=name, file=name)

    @property
    def largest(self) -> "Source":
        """The part that has the most sentences."""
        return self

    def whole_file(self, name: str) -> Task | None:
        """Every row of a SentEval file, where the task has one."""
        path = self._file(name) if self.kind == "senteval" else None
        return senteval.read_task(name, path, self.encoding) if path else None

    def key(self, name: str) -> str:
        """A digest of the content from which a task is made."""
        if self.kind != "senteval":
            return self._corpus_key
        if not self.files:
            return senteval.BLOB_IDS[name]
        return self._file_key(path) if (path := self._file(name)) else ""

    def _file_key(self, path: Path) -> str:
        return digest(file_digest(path), self.encoding) if self.encoding else file_digest(path)

    def _make(self, name: str, sizes: Sizes, target_cap: bool) -> Task:
        if self.kind != "senteval":
            task = build_task(name, self._corpus, sizes, target_cap=target_cap)
            return replace(task, notes=self._corpus.notes)
        if (whole := self.whole_file(name)) is None:
            raise Unavailable(f"the data has no file {TASK_FILES[name]}")
        return senteval.sample_task(whole, sizes)

    def _file(self, name: str) -> Path | None:
        if not self.files:
            return senteval.download(name)
        return next((path for path in self.files if plain_name(path) == TASK_FILES[name]), None)

    @cached_property
    def _corpus_key(self) -> str:
        if self.kind == "text":
            texts = sorted(
                {plain_text.text_digest(read_text(p, self.encoding).lines) for p in self.files}
            )
            return digest(self.kind, tagging.parser_version(), texts)
        return digest(self.kind, [self._file_key(path) for path in self.files])

    @cached_property
    def _corpus(self) -> Corpus:
        notes: list[str] = []
        corpus = Corpus(self._parses(notes))
        if not corpus.parses:
            rule = "start with a capital, end in . ! or ?, and " if self.kind == "text" else ""
            raise InputError(
                f"{self.label} has no usable sentence. Give sentences that {rule}have "
                f"{SHORTEST} to {LONGEST} words."
            )
        corpus.notes.extend(notes if self.kind == "text" else self._treebanks.notes)
        return corpus

    @cached_property
    def _treebanks(self) -> spans.SpanData:
        return spans.SpanData(self.files, self.encoding)

    def _parses(self, notes: list[str]) -> Iterable[Parse]:
        def texts() -> Iterator[list[str]]:
            for path in self.files:
                lines, file_notes = read_text(path, self.encoding)
                notes.extend(file_notes)
                yield lines

        if self.kind == "builtin":
            return grammar.generate()
        if self.kind == "text":
            return parse_texts(texts())
        return self._treebanks.parses()


def parse_texts(texts: Iterable[list[str]]) -> Iterator[Parse]:
    """The usable sentences of all the files' lines. Each is parsed once and kept in the store."""
    parser = tagging.parser_version()
    by_digest = sorted({plain_text.text_digest(lines): lines for lines in texts}.items())
    for key, lines in progress(by_digest, "parsing", unit="file"):

        def parse(lines: list[str] = lines) -> list[Any]:
            sentences = plain_text.split_sentences("\n".join(lines))
            return [
                [getattr(parse, name) for name in _STORED]
                for parse in tagging.parse_words(sentences)
            ]

        for columns in recall("parses", [parser, key], parse):
            fields: dict[str, Any] = dict(zip(_STORED, map(tuple, columns), strict=True))
            yield Parse(**fields, document=key)
