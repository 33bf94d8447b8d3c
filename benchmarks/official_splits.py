"""Are the test splits of `public` as hard as SentEval's own?

A probe learns from our training split. It is tested on ours, and on official held-out rows.
"""

import argparse
from pathlib import Path

from lib import Study
from probebook.corpora.finding import find_source
from probebook.corpora.senteval import read_task
from probebook.corpora.tasks import INFLECTED, TASK_FILES, Sizes, as_frame


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("official", type=Path, help="a folder of SentEval's files, whole or part")
    parser.add_argument("--data", default="public")
    parser.add_argument("--model", default="bert-base-uncased")
    parser.add_argument("--tasks", default=",".join(INFLECTED))
    arguments = parser.parse_args()
    source = find_source(arguments.data)
    for name in arguments.tasks.split(","):
        task = source.task(name, Sizes(None, None, None))
        official = read_task(name, arguments.official / TASK_FILES[name])
        held_out = as_frame(official.validation + official.test)[["text", "label"]]
        study = Study(task, model=arguments.model, probe="linear")
        print(f"{name}: {len(held_out)} official rows, and {len(task.test)} of ours (in_domain)")
        print(study.accuracy(on=held_out).round(3).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
