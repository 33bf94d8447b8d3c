"""Joining the chapters' tables and compiling the HTML."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
import yaml

from lib.errors import InputError
from probebook import markup
from probebook.cli import (
    figure_index,
    front_page,
    glossary,
    null_plots,
    one_file,
    pages,
    reference,
    signatures,
    verdict_pages,
)
from probebook.cli.compiler import Compiler
from probebook.cli.notebooks import changed_chapters
from probebook.cli.run_folder import CLAIM_COLUMNS, JOINED_TABLES, RunFolder, check_not_edition
from probebook.cli.scorecard import direct_outcome, join_claims, read_text
from probebook.cli.verdict_pages import Run
from probebook.paths import EDITION, PROJECT
from probebook.written import tree

_COMPUTED_PAGES = ("index", "conclusion", "answers", "verdicts", "figures")
_MARK = re.compile(r"<!-- (.+?) -->")  # in a page of book/, a place for something computed
_CHAPTER_LINK = re.compile(r"\[([^\]]*)\]\((?:\.\./)?(?:notebooks/)?(\d+_\w+)\.ipynb\)")
_EITHER = re.compile(r"<!-- in the edition -->(.*?)<!-- otherwise -->(.*?)<!-- end -->", re.DOTALL)


def render_again(out: Path) -> Path:
    check_not_edition(out)
    folder = RunFolder(out)
    if not folder.record:
        raise InputError(f"{out} holds no build. Run `probebook build --out {out}` first.")
    with folder.reserved(), Compiler() as compiler:
        return render(folder, compiler)


def render(folder: RunFolder, compiler: Compiler) -> Path:
    """Replace the HTML, but only once the new book has compiled without a warning."""
    print("Compiling the book.", flush=True)
    finished = folder.finished()
    _join_tables(folder, finished)
    is_report = folder.record.get("book") == "report"
    # A killed build's compiler may still be writing there.
    with tempfile.TemporaryDirectory(prefix="probebook-", ignore_cleanup_errors=True) as scratch:
        stage = Path(scratch) / "book"
        (_stage_report if is_report else _stage)(folder, finished, stage)
        config = _config()
        config["html"] = config.get("html", {}) | {"use_repository_button": bool(_repository())}
        (stage / "_config.yml").write_text(yaml.safe_dump(config), encoding="utf-8")
        html = compiler.compile(stage)
        # Not before: jupyter-book makes every page load each script that it finds in _static.
        _copy_mathjax(html / "_static" / "mathjax")
        results = {f"results/{name}": file for name, file in folder.shown_results().items()}
        folder.written.replace("html", tree(html) | results)
    if is_report:
        folder.written.write({one_file.NAME: one_file.page(folder.html / "index.html")})
    return folder.html / "index.html"


def _config() -> dict[str, Any]:
    return yaml.safe_load((PROJECT / "_config.yml").read_text("utf-8"))


def _repository() -> str:
    return _config().get("repository", {}).get("url") or ""


def _copy_mathjax(target: Path) -> None:
    """So that formulas need no network. The rest of its 24 MB is for other inputs and outputs."""
    source = Path(str(resources.files("sphinx-mathjax-offline"))) / "static" / "mathjax"
    for folder in ("output/chtml/fonts/woff-v2", "input/tex/extensions"):
        shutil.copytree(source / folder, target / folder, copy_function=shutil.copyfile)
    shutil.copyfile(source / "tex-chtml.js", target / "tex-chtml.js")


def _join_tables(folder: RunFolder, chapters: Iterable[str]) -> None:
    ours = folder.shown_results()
    for table, columns in JOINED_TABLES.items():
        stems = (table, f"{table}_compared")
        files = [f"{name}/{stem}.csv" for name in chapters for stem in stems]
        parts = [read_text(ours[file]) for file in files if file in ours]
        joined = pd.concat([pd.DataFrame(columns=columns), *parts])
        joined = joined.drop_duplicates(columns)  # chapters share some runs
        folder.written.write({f"results/{table}.csv": markup.as_csv(joined)})


def _stage_report(folder: RunFolder, finished: dict[str, dict[str, Any]], stage: Path) -> None:
    """A book of one page."""
    shutil.copytree(PROJECT / "book" / "_static", stage / "_static", copy_function=shutil.copyfile)
    (stage / "_toc.yml").write_text("format: jb-book\nroot: index\n")
    ((name, chapter),) = folder.record["chapters"].items()
    if name not in finished:
        raise InputError(f"{folder.path} holds no finished report. Run `probebook probe` again.")
    folder.written.write({"results/claims.csv": markup.as_csv(pd.DataFrame(columns=CLAIM_COLUMNS))})
    page = pages.chapter_page(folder.executed(chapter), exercises=False)
    nbformat.write(pages.as_front_page(page, folder.executed(chapter)), stage / "index.ipynb")


def _stage(folder: RunFolder, finished: dict[str, dict[str, Any]], stage: Path) -> None:
    ignore = shutil.ignore_patterns("_build", ".*", "probebook", EDITION.name)
    shutil.copytree(PROJECT / "book", stage, ignore=ignore, copy_function=shutil.copyfile)
    (stage / "notebooks").mkdir()
    chapters, changed = folder.record["chapters"], changed_chapters(finished)
    is_edition = bool(folder.record.get("edition"))
    run = Run(folder.record, join_claims(folder, finished), finished, changed)
    edition = _edition_beside(folder)
    claims = run.claims.drop(columns="chapter").reset_index()
    folder.written.write({"results/claims.csv": markup.as_csv(claims)})
    if changed:
        print(f"Edited since this run, and marked so: {', '.join(sorted(changed))}.")
    files = [chapter["file"] for chapter in chapters.values()]
    # A build from an earlier release, or from an edited checkout, may lack a chapter altogether.
    unlinked = partial(_CHAPTER_LINK.sub, lambda link: link[0 if link[2] in files else 1])
    for file in stage.rglob("*.md"):
        file.write_text(unlinked(file.read_text("utf-8")), "utf-8")
    findings, shown, null_values = {}, {}, folder.shown_results().get(null_plots.VALUES)
    for name, chapter in chapters.items():
        if name in finished:
            page = pages.chapter_page(folder.executed(chapter), changed=name in changed)
            pages.rewrite_prose(page, unlinked)
            pages.rewrite_prose(page, glossary.linker())
            pages.say_how_to_run(page, folder.executed(chapter), _repository())
            null_plots.draw_into(page, null_values)
            shown[name] = pages.anchors(page)
            afterword = partial(verdict_pages.afterword, run, edition, shown[name])
            pages.complete_claims(page, afterword)
            findings[chapter["file"]] = pages.findings(page)
        else:
            page = pages.absent_page(name, chapter, edition=is_edition)
        nbformat.write(page, stage / "notebooks" / f"{chapter['file']}.ipynb")

    computed = {
        "this run": front_page.notice(folder.record),
        "overview": _overview(folder, "probes" in finished, stage),
        "headlines": front_page.headlines(findings),
        "outcome": direct_outcome(run.claims),
        "findings": verdict_pages.findings(run, edition),
        "verdicts": verdict_pages.table(run, edition),
        "differences": verdict_pages.differences(run, edition),
        "figures": figure_index.entries(run, shown),
        "answers": front_page.answers(folder.record, finished, changed),
    }
    for file in (stage / f"{name}.md" for name in _COMPUTED_PAGES):
        text = glossary.linker()(
            _EITHER.sub(r"\1" if is_edition else r"\2", file.read_text("utf-8"))
        )
        text = front_page.resting_on(findings, text)
        file.write_text(_MARK.sub(lambda mark: computed.get(mark[1], mark[0]), text), "utf-8")
    _fill_marks(stage / "manual" / "calls.md", lambda mark: signatures.describe(*mark.split()))
    _fill_marks(stage / "manual" / "options.md", reference.table)

    contents = yaml.safe_load((stage / "_toc.yml").read_text(encoding="utf-8"))
    contents["parts"] = _parts(contents["parts"], [f"notebooks/{file}" for file in files])
    (stage / "_toc.yml").write_text(yaml.safe_dump(contents), encoding="utf-8")


def _fill_marks(page: Path, text_for: Callable[[str], str]) -> None:
    page.write_text(_MARK.sub(lambda mark: text_for(mark[1]), page.read_text("utf-8")), "utf-8")


def _edition_beside(folder: RunFolder) -> Run | None:
    """The reference edition, unless there is none or this is it."""
    claims = EDITION / "results" / "claims.csv"
    if folder.record.get("edition") or not claims.is_file():
        return None
    return Run(RunFolder(EDITION).record, read_text(claims).set_index("id"), finished=())


def _overview(folder: RunFolder, has_probes: bool, stage: Path) -> str:
    """Markdown for the front page's figure, which is also left among the results."""
    image = stage / "overview.png"
    folder.written.remove(f"results/{image.name}")
    if not has_probes or not (table := folder.results / "probes" / "accuracy.csv").is_file():
        return ""
    from probebook.cli.overview import draw_overview  # the plotting libraries are slow to load

    caption = draw_overview(pd.read_csv(table), image)
    folder.written.write({f"results/{image.name}": image})
    links = {"CSV": "results/probes/drawn_accuracy.csv"}
    links = {by: to for by, to in links.items() if (folder.path / to).is_file()}
    return f"![{caption}]({image.name})\n\n{markup.caption(caption, links)}"


def _parts(parts: list[dict[str, Any]], notebooks: list[str]) -> list[dict[str, Any]]:
    """The table of contents with just this run's notebooks; new ones go before the verdicts."""
    listed = {entry["file"] for part in parts for entry in part["chapters"]}
    added = [{"file": file} for file in notebooks if file not in listed]
    parts = [*parts[:-2], {"caption": "More chapters", "chapters": added}, *parts[-2:]]
    for part in parts:
        part["chapters"] = [
            entry
            for entry in part["chapters"]
            if entry["file"] in notebooks or not entry["file"].startswith("notebooks/")
        ]
    return [part for part in parts if part["chapters"]]
