"""A user's program: it saves the saliency of the example table, with the papers' probes.

Given a third argument, it then waits for a line of input, and asks again.
"""

import sys

from lib import Study
from probebook.paths import EXAMPLE_TABLE

model, target, *waits = sys.argv[1:]
study = Study(EXAMPLE_TABLE, model=model, probe="senteval", seeds=1, epochs=2)
study.saliency().to_parquet(target)
while waits and sys.stdin.readline():
    try:
        study.saliency()
        print("answered", flush=True)
    except ValueError as error:
        print(error, flush=True)
