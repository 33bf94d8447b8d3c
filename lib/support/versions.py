"""The version of each kind of stored result, which is part of its key.

Raise one whenever the same inputs would give another result. Saved results record these, and so
know when they are out of date.
"""

VERSIONS = {
    "attention-norms": 2,
    "baselines": 2,
    "direction-patches": 1,
    "distances": 2,
    "edge-probes": 1,
    "erasures": 1,
    "explanations": 1,
    "fold-predictions": 1,
    "fold-probes": 1,
    "fold-saliency": 1,
    "gridloc": 1,
    "gridloc-maps": 1,
    "lengths": 1,
    "linear-probes": 1,
    "lookups": 1,
    "lost-words": 1,
    "model-facts": 1,
    "model-size": 1,
    "online-code": 1,
    "patches": 1,
    "predictions": 1,
    "preferences": 1,
    "probabilities": 1,
    "probes": 1,
    "saliency": 1,
    "scalar-mixes": 3,
    "table-tokens": 1,
    "token-samples": 1,
    "tokens": 1,
    "tsne": 1,
    "unknown-tokens": 1,
    "vectors": 1,
}
