"""What `--data` names."""

from pathlib import Path

from lib.corpora.readers.columns import USUAL_NAMES, folded
from lib.corpora.readers.reading import is_table, opening_lines, plain_name
from lib.corpora.readers.sheets import table_parts
from lib.corpora.readers.word_labels import CONLLU_SUFFIXES, TREE_SUFFIXES, kind_of
from lib.errors import InputError
from probebook.corpora import fiction, span_downloads, tagging
from probebook.corpora.builders import spans
from probebook.corpora.public import Public
from probebook.corpora.sources import Source
from probebook.corpora.tasks import NEEDS_SPACY, TASK_FILES

_FORMS = (
    "builtin, senteval, public, fiction, spans, or a path to SentEval files, a treebank, text or "
    "a table"
)


def find_source(data: str, encoding: str | None = None) -> Source:
    """Resolve a keyword or a path. Keywords win, but for `spans` and `public`."""
    if data in ("builtin", "senteval"):
        return Source(data, data)
    if data == "fiction":
        _require_parser(data)
        return Source(data, "text", fiction.download())
    path = Path(data).expanduser()
    if data == "spans" and not path.exists():
        return Source(data, "trees", span_downloads.download())
    if data == "public" and not path.exists():
        _require_parser(data)
        return Public(data, data)
    if not path.exists():
        raise InputError(f"There is no file or folder {data!r}. Give --data {_FORMS}.")
    label = path.resolve().name
    everything = sorted(path.rglob("*")) if path.is_dir() else [path]
    files = [file for file in everything if file.is_file() and not _hidden(file, path)]
    nearest = [file for file in files if path in (file, file.parent)]
    public = {file: name for file in files if (name := spans.data_set(file))}
    if {"propbank", "spr2", "semeval"} & set(public.values()):
        joined = {"propbank", "ewt"} <= set(public.values())
        span_source = Source(label, "trees" if joined else "treebank", tuple(public), encoding)
        parts = [path / "senteval-head", path / "fiction"]
        if not joined or not all(part.is_dir() for part in parts):
            return span_source
        copy = (*(find_source(str(part), encoding) for part in parts), span_source)
        return Public("public", "public", copy[0].files, copy=copy)
    # A folder's own files win over those in its subfolders.
    for candidates in (nearest, files):
        if tasks := [file for file in candidates if plain_name(file) in TASK_FILES.values()]:
            if len({plain_name(file) for file in tasks}) < len(tasks):
                raise InputError(f"{data} holds two files for one task. Give a folder with one.")
            return Source(label, "senteval", tuple(tasks), encoding)
        banks = [f for f in candidates if plain_name(f).endswith((*CONLLU_SUFFIXES, ".conll"))]
        if banks := [file for file in banks if kind_of(file) == "conllu"]:
            return Source(label, "treebank", tuple(banks), encoding)
        if trees := [file for file in candidates if plain_name(file).endswith(TREE_SUFFIXES)]:
            return Source(label, "trees", tuple(trees), encoding)
    if kinds := {file: kind for file in nearest if (kind := kind_of(file))}:
        if set(kinds.values()) == {"trees"}:
            return Source(label, "trees", tuple(kinds), encoding)
        if "conllu" not in kinds.values() and (path.is_file() or len(kinds) > 1):
            return Source(label, "table", (path,))
    if path.is_file() and plain_name(path).endswith(".txt") and _has_header(path):
        return Source(label, "table", (path,))
    if texts := [file for file in files if plain_name(file).endswith(".txt")]:
        for file in texts:
            _require_running_text(file)
        _require_parser(data)
        return Source(label, "text", tuple(texts), encoding)
    if tables := table_parts(path) if path.is_dir() else list(filter(is_table, nearest)):
        table = path if tables[1:] else tables[0]
        return Source(table.resolve().name, "table", (table,))
    raise InputError(
        f"{data} is not a known kind of data. Give --data {_FORMS}. SentEval files keep their "
        "official names, CoNLL-U files end in .conllu, and plain text in .txt. A table is a "
        ".csv, .tsv, .jsonl, .parquet or .xlsx file, or a folder of its parts."
    )


def _has_header(path: Path) -> bool:
    """Spreadsheets save tab-separated tables as .txt."""
    names = {folded(name) for name in opening_lines(path)[0].split("\t")}
    return all(names & set(USUAL_NAMES[role].split()) for role in ("text", "label"))


def _require_parser(data: str) -> None:
    if tagging.parser_version() is None:
        raise InputError(f"{data} is plain text, which needs a parser. {NEEDS_SPACY}")


def _require_running_text(path: Path) -> None:
    """A misnamed task or treebank would otherwise be parsed as if it were prose."""
    lines = [line.strip() for line in opening_lines(path) if line.strip()]
    if sum(line.count("\t") >= 2 for line in lines) > len(lines) / 2:
        raise InputError(
            f"{path} holds tab-separated columns, not running text. Give a SentEval file its "
            f"official name ({', '.join(TASK_FILES.values())}), end CoNLL-U in .conllu, "
            "and a table in .tsv."
        )


def _hidden(file: Path, root: Path) -> bool:
    return any(part.startswith(".") for part in file.relative_to(root).parts)
