"""The `probebook` command."""

import argparse
import sys
from collections.abc import Sequence
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from lib.errors import DISK_FULL, NOT_ALLOWED, BuildError, InputError
from probebook.cli import interrupts

if TYPE_CHECKING:
    from probebook.cli.kernels import Kernels

DEFAULT_OUT = Path("_build/book")
REPORTS = Path("_build/reports")
_NOT_PARAMETERS = ("command", "only", "parameters", "out", "scheduler", "dry_run")
# The flag for each argument that the library's errors may ask for.
_FLAGS = {
    **{role: f"--{role}-column" for role in ("text", "label", "split", "group", "span", "word")},
    **{name: f"--{name}" for name in ("sheet", "encoding", "tokenizer", "pooling")},
    "regression": "--regression or --no-regression",
}


class _Last(argparse.Action):
    """A later flag overrides an earlier one, and says so."""

    def __call__(self, _: Any, given: argparse.Namespace, value: Any, flag: Any = None) -> None:
        if (earlier := getattr(given, self.dest)) not in (None, value):
            print(f"{flag} is given again, so {str(earlier)!r} is not used.", file=sys.stderr)
        setattr(given, self.dest, value)


class _Joined(argparse.Action):
    """A list with commas may also come a flag at a time."""

    def __call__(self, _: Any, given: argparse.Namespace, value: Any, flag: Any = None) -> None:
        setattr(given, self.dest, ",".join(filter(None, [getattr(given, self.dest), value])))


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Last)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def command_parser() -> argparse.ArgumentParser:
    data = _Parser(add_help=False)
    data.add_argument(
        "--data",
        metavar="SOURCE",
        help="builtin (the default), senteval, public, fiction, spans, or a path to SentEval "
        "files, CoNLL-U, Penn brackets, plain text, a table or labels on words",
    )
    choice = _Parser(add_help=False)
    choice.add_argument("--profile", help="smoke, quick (the default), reference, edition or paper")
    choice.add_argument(
        "--tasks", metavar="A,B", action=_Joined, help="only these tasks, such as Tense,BShift"
    )

    table = _Parser(add_help=False)
    add = table.add_argument_group("reading a table").add_argument
    usual = "its heading; default: found by its usual names"
    add("--text-column", metavar="C", action="append", help=f"{usual}; give two for a pair")
    add("--label-column", metavar="C", help=f"{usual}; in CoNLL-U, upos, xpos, deprel or a feature")
    add(
        "--word-column", metavar="C", help="label one word: the word itself, or its position from 0"
    )
    add("--span-column", metavar="C", help="label a span (start, end); default: any column `span`")
    add("--text2-column", metavar="C", help="the second sentence of a pair")
    add("--split-column", metavar="C", help="the same for train/dev/test; none cross-validates")
    add("--group-column", metavar="C", help="rows with one value there stay together")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add(
        "--encoding",
        metavar="NAME",
        help="of any text file, such as windows-1251; default: guessed",
    )
    add(
        "--regression",
        action=argparse.BooleanOptionalAction,
        help="the labels are numbers to estimate; default: only if some have decimals",
    )

    running = _Parser(add_help=False)
    add = running.add_argument
    add("--model", metavar="NAME_OR_DIR", help="default: bert-base-uncased")
    add("--tokenizer", metavar="NAME_OR_DIR", help="if it is not with the model")
    add(
        "--compare",
        metavar="MODEL",
        action="append",
        help="a model to overlay on the layer curves; may be repeated",
    )
    add("--only", metavar="CHAPTER,...", action=_Joined, help="run these and keep the others")
    add(
        "-p",
        dest="parameters",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a notebook parameter",
    )
    add("--device", help="cpu, cuda, cuda:N or mps; default: the best one present")
    add("--precision", help="of the model's arithmetic: float32 (the default), bfloat16 or float16")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, whose workers share the store")
    add(
        "--dry-run",
        action="store_true",
        help="say what is left to encode and what that takes, and stop",
    )
    add(
        "--out",
        metavar="DIR",
        type=Path,
        help=f"default: {DEFAULT_OUT}, or {REPORTS}/STEM for a report",
    )

    parser = _Parser(
        prog="probebook",
        description="Where in a transformer a linguistic property lives.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *parents: _Parser) -> _Parser:
        return commands.add_parser(
            name, help=summary, description=summary, parents=parents, allow_abbrev=False
        )

    build = command("build", "run the notebooks and compile the book", data, choice, running, table)
    build.add_argument(
        "--replay",
        metavar="DIR",
        help="take the results that this build saved; needs no model or data",
    )
    probe = command("probe", "report on labelled sentences or words", choice, running, table)
    probe.add_argument(
        "table",
        metavar="FILE",
        help="CSV, TSV, JSON Lines, Parquet or xlsx; a treebank, or its folder",
    )
    add = probe.add_argument
    add("--probe", help="mlp (the default), linear or means")
    add(
        "--layers",
        dest="only_layers",
        metavar="4,8",
        action=_Joined,
        help="probe and store only these layers",
    )
    add("--pooling", help="mean (the default), cls or last")
    add("--test", metavar="FILE", action="append", help="also test on this table; may be repeated")
    add(
        "--models",
        metavar="A,B,...",
        action=_Joined,
        help="report on the first, and draw them all in one figure",
    )
    pairs = command("pairs", "report whether a model uses a property, from minimal pairs", running)
    add = pairs.add_argument
    add("pairs", metavar="FILE", help="text, source, answer and source_answer; or BLiMP's layout")
    add(
        "--profile",
        help="sets the seeds and epochs: smoke, quick (the default), reference or paper",
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--encoding", metavar="NAME", help="such as windows-1251; default: guessed")
    for report in (probe, pairs):
        report.add_argument(
            "--special-tokens",
            action="store_const",
            const=True,
            help="markers typed in the text, such as a chat template's, are the model's own tokens",
        )
    tasks = command(
        "tasks", "show the tasks that a source yields; needs no model", data, choice, table
    )
    tasks.add_argument("--out", metavar="DIR", type=Path, help="also write them as SentEval files")
    render = command("render", "compile an earlier build, or replay and compile the edition")
    render.add_argument(
        "--out", metavar="DIR", type=Path, help="that build's folder; default: the edition"
    )
    cache = command("cache", "show or free the store of vectors and trained results")
    cache.add_argument("action", choices=["list", "clear"], help="show the sizes, or delete")
    cache.add_argument("--vectors", action="store_true", help="clear these alone, and keep results")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    # Imports wait until here, so that --help and usage errors answer at once.
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    texts = list(dict.fromkeys(given.pop("text_column", [])))
    if len(texts) + ("text2_column" in given) > 2:
        raise InputError("A row has one text or a pair. Give --text-column at most twice.")
    given |= dict(zip(["text_column", "text2_column"], texts, strict=False))
    flags = {name: value for name, value in given.items() if name not in _NOT_PARAMETERS}
    out = given["out"].expanduser() if "out" in given else None
    if arguments.command == "cache":
        from probebook.cli.cache import clear_cache, list_cache

        list_cache() if arguments.action == "list" else clear_cache(only_vectors=arguments.vectors)
    elif arguments.command == "tasks":
        from probebook.cli.show_tasks import show_tasks

        show_tasks(flags, out)
    elif arguments.command == "render":
        from probebook.cli.render import render_again
        from probebook.cli.replay import read_edition

        page = render_again(out) if out else read_edition().html / "index.html"
        _say_ready(page)
    elif "replay" in given:
        from probebook.cli.replay import replay

        if arguments.dry_run or arguments.scheduler:
            raise InputError("A replay computes nothing. Drop --dry-run and --scheduler.")
        page = replay(
            flags,
            arguments.parameters,
            only=arguments.only,
            out=out or DEFAULT_OUT,
            out_given=bool(out),
        )
        _say_ready(page)
    else:
        from probebook.cli.kernels import Kernels

        with Kernels(live=True) as kernels:  # first, so that both processes import torch at once
            _build(arguments, flags, out, kernels)


def _build(
    arguments: argparse.Namespace, flags: dict[str, Any], out: Path | None, kernels: "Kernels"
) -> None:
    from probebook.cli.build import build
    from probebook.cli.notebooks import PAIRS, REPORT
    from probebook.cli.run_folder import report_folder

    if "models" in flags and "model" in flags:
        raise InputError("--model and --models disagree. Put that model first in --models.")
    alone = {"probe": REPORT, "pairs": PAIRS}.get(arguments.command)
    if alone == PAIRS and ("compare" in flags or flags.get("precision", "float32") != "float32"):
        raise InputError("pairs patches one model, in float32. Drop --compare and --precision.")
    if alone and not out:
        file, suffix = (flags["pairs"], "-pairs") if alone == PAIRS else (flags["table"], "")
        out = report_folder(REPORTS, alone, file, suffix=suffix)
    out = out or DEFAULT_OUT
    options = {name: getattr(arguments, name) for name in ("only", "scheduler", "dry_run")}
    if front := build(flags, arguments.parameters, kernels, out=out, alone=alone, **options):
        _say_ready(front)


def _say_ready(front: Path) -> None:
    from probebook.cli import one_file
    from probebook.cli.run_folder import RunFolder

    out = front.resolve().parents[1]
    if RunFolder(out).record.get("book") == "report":
        print(f"The report is ready. Open {front.resolve()}")
        print(f"To send it to someone, use this one file: {out / one_file.NAME}")
    else:
        print(f"The book is ready. Open {front.resolve()}")


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0; 1 if a chapter, the compilation or the disk failed; 2 for bad input."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):  # Windows redirects them in its own code page
            stream.reconfigure(errors="backslashreplace")
    try:
        arguments, extra = command_parser().parse_known_args(argv)
        if extra:
            raise InputError(
                f"Unknown argument {extra[0]}. See `probebook {arguments.command} --help`."
            )
        with interrupts.never_lost():
            _run(arguments)
    except InputError as error:
        flags = [f"{name}= is {_FLAGS[name]}" for name in error.arguments]
        where = f" On the command line, {' and '.join(flags)}." if flags else ""
        print(f"probebook: {error}{where}", file=sys.stderr)
        return 2
    except BuildError as error:
        print(f"probebook: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("probebook: there is not enough memory. Give a sample of the data.", file=sys.stderr)
        return 1
    except OSError as error:
        if error.errno in NOT_ALLOWED:
            print(
                f"probebook: cannot use {error.filename} ({error.strerror}). Change its "
                "permissions, or choose another --out or PROBEBOOK_CACHE.",
                file=sys.stderr,
            )
            return 2
        if error.errno not in DISK_FULL:
            raise
        where = f" at {error.filename}" if error.filename else ""
        print(
            f"probebook: the disk is full{where}. Free some space (`probebook cache clear "
            "--vectors` may do), and run the command again to go on from here.",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        print("\nprobebook: stopped. Run the command again to go on from here.", file=sys.stderr)
        return 130
    return 0
