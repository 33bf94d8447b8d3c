"""Joining the chapters' tables and compiling the HTML."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from uuid import uuid4

import nbformat
import pandas as pd
import yaml

from lib.cli import pages
from lib.cli.execute import uncoloured
from lib.cli.run_folder import JOINED_TABLES, RunFolder
from lib.errors import BuildError, InputError
from lib.paths import PROJECT

_SUMMARY_MARK = "<!-- this run -->"


def render_again(out: Path | None) -> Path:
    if out is None:
        raise InputError("This release has no reference edition. Name a build with --out DIR.")
    folder = RunFolder(out)
    if not folder.record:
        raise InputError(f"{out} holds no build. Run `probebook build --out {out}` first.")
    with folder.reserved():
        return render(folder)


def render(folder: RunFolder) -> Path:
    """Replace the HTML, but only once the new book has compiled without a warning."""
    print("Compiling the book.", flush=True)
    finished = folder.finished()
    _join_tables(folder, finished)
    for earlier in folder.path.glob(".staging*"):
        shutil.rmtree(earlier, ignore_errors=True)
    # A new name each time, since a killed build's compiler may still be writing to the last.
    stage = folder.path / f".staging-{uuid4().hex[:8]}"
    (_stage_report if folder.record.get("book") == "report" else _stage)(folder, finished, stage)
    html = _compile(stage)
    shutil.copytree(folder.results, html / "results")
    if folder.html.exists():
        folder.html.rename(stage / "previous")
    html.rename(folder.html)
    shutil.rmtree(stage)
    return folder.html / "index.html"


def _join_tables(folder: RunFolder, chapters: Iterable[str]) -> None:
    for table, columns in JOINED_TABLES.items():
        stems = (table, f"{table}_compared")
        files = [folder.results / name / f"{stem}.csv" for name in chapters for stem in stems]
        # Read as text, so that a token such as NA or 01 comes out as it went in.
        parts = [pd.read_csv(f, dtype=str, keep_default_na=False) for f in files if f.is_file()]
        joined = pd.concat([pd.DataFrame(columns=columns), *parts])
        joined = joined.drop_duplicates(columns)  # chapters share some runs
        joined.to_csv(folder.results / f"{table}.csv", index=False, lineterminator="\n")


def _stage_report(folder: RunFolder, finished: dict[str, dict[str, Any]], stage: Path) -> None:
    """A book of one page."""
    shutil.copytree(PROJECT / "book" / "_static", stage / "_static", copy_function=shutil.copyfile)
    shutil.copyfile(PROJECT / "_config.yml", stage / "_config.yml")
    (stage / "_toc.yml").write_text("format: jb-book\nroot: index\n")
    ((name, chapter),) = folder.record["chapters"].items()
    if name not in finished:
        raise InputError(f"{folder.path} holds no finished report. Run `probebook probe` again.")
    nbformat.write(
        pages.as_front_page(pages.chapter_page(folder.executed(chapter))), stage / "index.ipynb"
    )


def _stage(folder: RunFolder, finished: dict[str, dict[str, Any]], stage: Path) -> None:
    ignore = shutil.ignore_patterns("_build", ".*")
    shutil.copytree(PROJECT / "book", stage, ignore=ignore, copy_function=shutil.copyfile)
    shutil.copyfile(PROJECT / "_config.yml", stage / "_config.yml")
    (stage / "notebooks").mkdir()
    chapters = folder.record["chapters"]
    for name, chapter in chapters.items():
        done = name in finished
        page = (
            pages.chapter_page(folder.executed(chapter))
            if done
            else pages.absent_page(name, chapter)
        )
        nbformat.write(page, stage / "notebooks" / f"{chapter['file']}.ipynb")

    front = (stage / "index.md").read_text(encoding="utf-8")
    summary = pages.run_summary(folder.record, finished)
    (stage / "index.md").write_text(front.replace(_SUMMARY_MARK, summary), encoding="utf-8")

    contents = yaml.safe_load((stage / "_toc.yml").read_text(encoding="utf-8"))
    files = [f"notebooks/{chapter['file']}" for chapter in chapters.values()]
    contents["parts"] = _parts(contents["parts"], files)
    (stage / "_toc.yml").write_text(yaml.safe_dump(contents), encoding="utf-8")


def _parts(parts: list[dict[str, Any]], notebooks: list[str]) -> list[dict[str, Any]]:
    """The table of contents with just this run's notebooks; new ones go before the manual."""
    listed = {entry["file"] for part in parts for entry in part["chapters"]}
    added = [{"file": file} for file in notebooks if file not in listed]
    parts = [*parts[:-1], {"caption": "More chapters", "chapters": added}, parts[-1]]
    for part in parts:
        part["chapters"] = [
            entry
            for entry in part["chapters"]
            if entry["file"] in notebooks or not entry["file"].startswith("notebooks/")
        ]
    return [part for part in parts if part["chapters"]]


def _compile(stage: Path) -> Path:
    launch = [sys.executable, "-P", "-c", "from jupyter_book.cli.main import main; main()"]
    files = ["--config", "_config.yml", "--toc", "_toc.yml"]
    strict = ["--warningiserror", "--nitpick", "--keep-going", "--quiet"]
    command = [*launch, "build", ".", *files, *strict]
    done = subprocess.run(
        command, cwd=stage, capture_output=True, text=True, env=os.environ | {"NO_COLOR": "1"}
    )
    if done.returncode:
        lines = (
            uncoloured(done.stdout + done.stderr).replace(f"{stage.resolve()}/", "").splitlines()
        )
        problems = [line for line in lines if "WARNING" in line or "ERROR" in line] or lines[-30:]
        raise BuildError(
            "\n".join(["jupyter-book failed, so the HTML was left as it was.", *problems])
        )
    return stage / "_build" / "html"
