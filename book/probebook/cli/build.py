"""`build` and `probe`: check the input, do the work, run the stale pages, and render."""

import gc
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lib.errors import InputError
from lib.store.budget import running
from probebook.cli.compiler import Compiler
from probebook.cli.execute import run_chapters
from probebook.cli.kernels import Kernels
from probebook.cli.notebooks import choose, find_notebooks, parse_parameters
from probebook.cli.planning import collect
from probebook.cli.record import describe_run, inputs_key
from probebook.cli.render import render
from probebook.cli.run_folder import RunFolder, check_not_edition, make_folder
from probebook.cli.work import computers, do_work, quote, workers
from probebook.settings import Settings

# These go to every notebook, whatever its own defaults say.
_STATED = "model tokenizer other_models precision data encoding table pairs profile replay".split()


def build(
    flags: Mapping[str, Any],
    pairs: Sequence[Sequence[str]],
    kernels: Kernels,
    *,
    only: str | None,
    out: Path,
    alone: str | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
) -> Path | None:
    """Returns the front page. Nothing in `out` changes until all the input has been checked.

    Args:
        alone: The chapter to build as a book of one page.
    """
    notebooks = choose(find_notebooks(), alone)
    chosen = choose(notebooks, only)
    for notebook in chosen:
        notebook.check_tag()
    parameters = parse_parameters(notebooks, flags, pairs)
    if parameters.get("replay"):
        raise InputError("Give the build to replay with `probebook build --replay DIR`.")
    settings = Settings.from_parameters(parameters)
    check_not_edition(out)
    folder = RunFolder(out)
    files = filter(None, [settings.table, settings.pairs, settings.data, *settings.test])
    folder.check_not_among(Path(file).expanduser() for file in files)
    with computers(scheduler, settings.device, contact=not dry_run) as (local, client, device):
        needs_others = not alone and any("other_models" in notebook.defaults for notebook in chosen)
        record, models = describe_run(
            settings,
            parameters,
            local,
            device,
            alone=alone,
            needs_others=needs_others,
        )
        parameters |= {name: getattr(settings, name) for name in _STATED} | {"out": str(out)}
        parameters |= {"device": str(local.device), "compare": list(settings.compare) or None}
        inputs = {n.name: {"inputs": inputs_key(n, parameters, record)} for n in notebooks}
        keys = {n.name: n.page_key(inputs[n.name]["inputs"]) for n in notebooks}

        def current() -> dict[str, dict[str, Any]]:
            return {name: c for name, c in folder.finished().items() if c["key"] == keys.get(name)}

        if kept := current():
            print(f"{len(kept)} of {len(notebooks)} chapters are up to date.")
        due = [notebook for notebook in chosen if notebook.name not in kept]
        plan, unknown = collect(due, parameters, local)
        quoted = quote(plan, local, len(due))
        if dry_run or quoted.stages:
            print(*quoted.lines(), sep="\n", flush=True)
        if unknown:
            print(
                f"Not priced, since they fail before asking for their jobs: {', '.join(unknown)}."
            )
        quoted.check()
        if dry_run:
            return None

        with workers(local, client, models, device) as runner, running(local.store):
            make_folder(out)
            with folder.reserved():
                do_work(quoted, runner, folder.written)
                record["work_seconds"] = {
                    kind: round(spent, 1) for kind, spent in runner.seconds.items()
                }
                local.unload()
                del plan, quoted
                gc.collect()
                kept = current()
                folder.start(record, notebooks, chosen, kept)
                due = [notebook for notebook in chosen if notebook.name not in kept]
                with Compiler() as compiler:
                    run_chapters(due, parameters, inputs, folder, kernels)
                    return render(folder, compiler)
