"""`make bench`: each method beside the usual way, once both have given the same numbers."""

import os
import platform
import re
import sys
from pathlib import Path
from statistics import median

import torch

from benchmarks import edge_probes, extraction, gridloc, linear, norms, patching, probes, studies
from benchmarks.common import load_task, parse_arguments

BENCHMARKS = {
    "linear": linear,
    "extraction": extraction,
    "studies": studies,
    "probes": probes,
    "gridloc": gridloc,
    "norms": norms,
    "edges": edge_probes,
    "patching": patching,
}


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    found = listing.is_file() and re.search(r"model name\s*: (.*)", listing.read_text())
    return found[1] if found else platform.processor()


def main() -> None:
    arguments = parse_arguments(__doc__, train_size=3000)
    task = load_task("BShift", arguments)
    print(f"{_processor()}, {torch.get_num_threads()} threads of {os.cpu_count()},", end=" ")
    print(f"torch {torch.__version__}, {arguments.model}, {Path(arguments.data).name}\n")
    print("| Work | Our rate | Against | Ratio | Range of the rounds |\n|---|---|---|---|---|")
    for name in arguments.only.split(",") if arguments.only else BENCHMARKS:
        for result in BENCHMARKS[name].measure(task, arguments):
            usual, low, high = (f"{f(result.ratios):.3g}" for f in (median, min, max))
            spread = f"{low} to {high}" if result.ratios[1:] else "one round"
            cells = [result.work, result.ours, result.against, usual, spread]
            print("|", " | ".join(cells), "|", flush=True)
            if result.note:
                print(result.note, file=sys.stderr)


if __name__ == "__main__":
    main()
