"""The keys of stored results: their inputs, and the identity of the code that made them."""

from typing import Any

from lib import source
from lib.support.digests import digest

# Before `make stamp`, raise a kind's version if the same inputs now give another result.
VERSIONS = {
    "ablations": 1,
    "attention-norms": 2,
    "baselines": 2,
    "direction-patches": 1,
    "distances": 2,
    "edge-probes": 1,
    "fold-probes": 1,
    "gridloc": 1,
    "gridloc-maps": 1,
    "lengths": 1,
    "linear-probes": 2,
    "lookups": 1,
    "lost-words": 1,
    "model-facts": 1,
    "model-size": 1,
    "online-code": 1,
    "patches": 1,
    "predictions": 1,
    "preferences": 1,
    "probes": 1,
    "saliency": 1,
    "scalar-mixes": 3,
    "token-samples": 1,
    "tokens": 1,
    "unknown-tokens": 1,
    "vectors": 1,
    # All that is computed on every call and never stored, such as intervals. Saved results hold it.
    "frames": 1,
}
# The kinds that this process has asked for. Saved results record their versions.
used = {"frames"}
# The tables and the models' folders that studies have been given by path, for the same purpose.
paths_read: set[str] = set()


def version(kind: str) -> int:
    used.add(kind)
    return VERSIONS[kind]


def result_key(kind: str, inputs: dict[str, Any]) -> str:
    """`inputs` holds plain values, and objects that have their own `key`."""
    return digest(kind, version(kind), inputs, *source.edits().values())
