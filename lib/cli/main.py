"""The `probebook` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from lib.errors import BuildError, InputError

DEFAULT_OUT = Path("_build/book")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    data = _Parser(add_help=False)
    data.add_argument(
        "--data",
        metavar="SOURCE",
        help="builtin (the default), senteval, fiction, or a path to SentEval files, CoNLL-U "
        "or plain text",
    )
    data.add_argument("--profile", help="smoke, quick (the default), reference or paper")
    data.add_argument("--tasks", metavar="A,B", help="only these tasks, such as Tense,BShift")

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

    build = command("build", "run the notebooks and compile the book", data)
    build.add_argument("--model", metavar="NAME_OR_DIR", help="default: bert-base-uncased")
    build.add_argument("--tokenizer", metavar="NAME_OR_DIR", help="if it is not with the model")
    build.add_argument("--only", metavar="CHAPTER,...", help="run these and keep the others")
    build.add_argument(
        "-p",
        dest="parameters",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a notebook parameter",
    )
    build.add_argument("--device", help="cpu, cuda, cuda:N or mps; default: the best one present")
    build.add_argument(
        "--out", metavar="DIR", type=Path, default=DEFAULT_OUT, help=f"default: {DEFAULT_OUT}"
    )

    tasks = command("tasks", "show the tasks that a source yields; needs no model", data)
    tasks.add_argument("--out", metavar="DIR", type=Path, help="also write them as SentEval files")

    render = command("render", "compile the book of an earlier build again; runs no notebook")
    render.add_argument("--out", metavar="DIR", type=Path, help="that build's folder")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    # Imports wait until here, so that --help and usage errors answer at once.
    names = ("data", "profile", "tasks", "model", "tokenizer", "device")
    flags = {n: value for n in names if (value := getattr(arguments, n, None)) is not None}
    out = arguments.out and arguments.out.expanduser()
    if arguments.command == "tasks":
        from lib.cli.show_tasks import show_tasks

        show_tasks(flags, out)
        return
    if arguments.command == "build":
        from lib.cli.build import build

        page = build(flags, arguments.parameters, only=arguments.only, out=out)
    else:
        from lib.cli.render import render_again

        page = render_again(out)
    print(f"The book is ready. Open {page.resolve()}")


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0; 1 if a chapter or the compilation failed; 2 for bad input."""
    try:
        arguments, extra = _parser().parse_known_args(argv)
        if extra:
            raise InputError(
                f"Unknown argument {extra[0]}. See `probebook {arguments.command} --help`."
            )
        _run(arguments)
    except (InputError, BuildError) as error:
        print(f"probebook: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("\nprobebook: stopped. Run the command again to go on from here.", file=sys.stderr)
        return 130
    return 0
