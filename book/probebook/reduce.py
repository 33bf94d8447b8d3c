"""The measuring helpers that chapters share, which make a study's frames small enough to save.

What comes out has a row per test sentence and word types, but no sentence can be read from it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lib.models.facts import PAPERS_DEPTH
from lib.stats import bootstrap
from lib.stats.bootstrap import with_documents
from lib.stats.scores import Scorer, paired_curves
from lib.stats.tokens import correlations, frequent, pooled, top_rows
from lib.support.depths import matching_layer

OFFSETS = range(-9, 11)
DRAWN_LAYERS = [1, 4, 7, 10, 12]
# All that M2, M5, M6 and M15 read of each task's saliencies.
RANKED_LAYERS = {
    "SentLen": [8, 9, 10, 11, 12],
    "ObjNum": DRAWN_LAYERS,
    "Tense": DRAWN_LAYERS,
    "CoordInv": [1, 2, 3, 7, 8, 9, 10, 11, 12],
}
_RUN = ["seed", "row"]
_LEAST_OCCURRENCES, _FOLDS, _PARTS = 10, 5, 10
_PENALTIES = 10.0 ** np.arange(6)
_PERPLEXITY = 40


def shortened(values: pd.Series) -> np.ndarray:
    """Each to within 0.4% of itself, which no mean of many notices, in a third of the space."""
    fraction, exponent = np.frexp(values.to_numpy("float32"))
    return np.ldexp(np.round(256 * fraction) / 256, exponent)


def rounded(frame: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return frame.assign(**{name: shortened(frame[name]) for name in columns})


def by_target_word(results: Any, words: Mapping[str, pd.Series] | None) -> Any:
    """Frames in dicts, with each row's target word as its `document`, so that it is drawn whole.

    Args:
        results: A frame counts as a task's if it lies anywhere under that task's name.
        words: From `Chapter.target_words`.
    """

    def joined(part: Any, of_task: pd.Series | None) -> Any:
        if isinstance(part, dict):
            return {key: joined(part[key], (words or {}).get(key, of_task)) for key in part}
        return part if of_task is None else part.assign(document=of_task[part["row"]].to_numpy())

    return joined(results, None)


def frequent_tokens(saliency: pd.DataFrame) -> pd.DataFrame:
    """The occurrences of the types that the paper would rank, sorted out of their order."""
    kept = frequent(pooled(saliency), as_in_paper=True)
    kept = rounded(kept, "saliency").sort_values(["token", "row", "layer"])
    columns = ["token", "text", "role", "layer", *_RUN, "document", "saliency"]
    return kept.filter(columns).reset_index(drop=True)


def targets_only(distances: pd.DataFrame) -> pd.DataFrame:
    """Without the text of any token but the targets."""
    text = distances["text"].where(distances["target"], "")
    return distances.filter(["row", "document", "target", "layer", "distance"]).assign(text=text)


def mask_correlation(saliency: pd.DataFrame) -> pd.DataFrame:
    """Spearman's rho in each sentence, with a mask that is 1 on the target tokens."""
    return correlations(saliency, "saliency", "target", "spearman")


def agreement(full: pd.DataFrame, weak: Sequence[pd.DataFrame], method: str) -> pd.DataFrame:
    """Each sentence's correlation of the k-th seed's saliency with that of the k-th weak probe."""
    order = ["seed", "row", "position", "layer"]
    ours, theirs = (pooled(side).sort_values(order) for side in (full, pd.concat(weak)))
    return correlations(ours.assign(weak=theirs["saliency"].to_numpy()), "saliency", "weak", method)


def centred_changes(norms: pd.DataFrame) -> pd.DataFrame:
    """The size of each change in attention norms, by its `i` and `j` counted from the swap.

    A pair with a token that has no counterpart is left out.
    """
    cells = norms.dropna(subset=["original", "start"])
    cells = cells[~cells["row"].isin(cells["row"][cells["reordered"].isna()])]
    offsets = {axis: (cells[axis] - cells["start"]).astype(int) for axis in "ij"}
    change = (cells["reordered"] - cells["original"]).abs().astype(float)
    centred = cells.filter(["row", "document", "layer"]).assign(**offsets, change=change)
    return centred[centred["i"].isin(OFFSETS) & centred["j"].isin(OFFSETS)]


def change_by_offset(changes: pd.DataFrame) -> pd.DataFrame:
    """Each pair's total `change` in each row of its map, and the part in the `central` block."""
    central = changes["i"].between(-1, 2) & changes["j"].between(-1, 2)
    cells = changes.assign(central=changes["change"].where(central, 0)).rename(
        columns={"i": "offset"}
    )
    sums = cells.groupby(["row", "offset", "layer"])[["change", "central"]].sum()
    # Beyond the sentence nothing changes, and those zeros count in a mean.
    every = pd.MultiIndex.from_product(sums.index.levels, names=sums.index.names)
    return with_documents(sums.reindex(every, fill_value=0).astype("float32").reset_index(), cells)


def top_layers(weights: pd.DataFrame) -> pd.DataFrame:
    """By seed and row: the `top` layer, the model's `depth`, and whether GridLoc is `correct`."""
    tops = top_rows(weights, "weight", _RUN).rename(columns={"layer": "top"}).reset_index(drop=True)
    return tops.filter([*_RUN, "document", "top", "correct"]).assign(depth=weights["layer"].max())


def token_choices(weights: pd.DataFrame) -> pd.DataFrame:
    """By seed and row, where GridLoc's token weights lie.

    The top token has the highest mean over the layers: its `position` and `role`, and whether it
    is a `hit` on a target. `chance` is the targets' share of the `tokens`. `agreement` is the share
    of layers that choose the commonest choice. Of the targets' `pieces`, `last_wins` or not.
    `opens` says whether there is an opening token to choose.
    """
    places = weights.groupby([*_RUN, "position"])
    tokens = places[["role", "target"]].first().join(places["weight"].mean()).reset_index()
    sentences, pieces = tokens.groupby(_RUN), tokens[tokens["target"]]
    votes = top_rows(weights, "weight", [*_RUN, "layer"]).groupby([*_RUN, "position"]).size()
    winner = top_rows(pieces, "weight", _RUN).set_index(_RUN)["position"]
    top = top_rows(tokens, "weight", _RUN).set_index(_RUN)
    choices = top[["position", "role"]].assign(
        hit=top["target"],
        chance=sentences["target"].mean(),
        tokens=sentences.size(),
        opens=sentences["role"].first() == "opening",
        agreement=votes.groupby(_RUN).max() / weights["layer"].max(),
        pieces=sentences["target"].sum(),
        last_wins=winner.eq(pieces.groupby(_RUN)["position"].max()).reindex(
            top.index, fill_value=False
        ),
    )
    return with_documents(choices.reset_index(), weights)


def attended_layers(weights: pd.DataFrame, tagged: pd.DataFrame) -> pd.DataFrame:
    """By seed and word: its `tag`, the `layer` that weighs its first token most, and that `peak`.

    `depth` is that layer as a share of all the layers. It is empty if there are no tags.
    """
    words = weights[(weights["word"] >= 0) & any(tagged["tags"])]
    words = top_rows(words, "weight", [*_RUN, "position"])
    words = words.drop_duplicates([*_RUN, "word"], ignore_index=True)
    tags = tagged["tags"].to_dict()
    return words.filter([*_RUN, "document", "layer"]).assign(
        tag=[tags[row][word] for row, word in zip(words["row"], words["word"], strict=True)],
        peak=shortened(words["weight"]),
        depth=words["layer"] / weights["layer"].max(),
    )


def paired_weights(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """`paired_curves` of two models' `Study.gridloc(by_row=True)`."""
    sides = [side.pivot_table("weight", "row", "layer").to_numpy()[None] for side in (ours, theirs)]
    return paired_curves(Scorer("mean", np.zeros(sides[0].shape[1])), *sides, first=1)


def tsne(sample: pd.DataFrame, layers: Sequence[int]) -> pd.DataFrame:
    """The tokens of `Study.tokens(kinds=...)` with layer, x and y; empty for fewer than ten."""
    from sklearn.manifold import TSNE

    sample = sample.sort_values("draw")
    tokens = sample.drop(columns=["draw", "vectors"]).assign(layer=0, x=0.0, y=0.0)
    tokens = tokens[sorted(tokens, key=lambda column: column in ("target", "document"))]
    if len(tokens) < _LEAST_OCCURRENCES:
        return tokens[:0].reset_index(drop=True)
    # t-SNE weighs three times `perplexity` neighbours, so a small sample needs a smaller one.
    method = TSNE(perplexity=min(_PERPLEXITY, (len(tokens) - 1) / 3), random_state=0)
    vectors, frames = np.stack(sample["vectors"]), []
    for layer in layers:
        x, y = method.fit_transform(vectors[:, layer].astype("float32")).T
        frames.append(tokens.assign(layer=layer, x=x, y=y))
    return pd.concat(frames).sort_values("row", kind="stable", ignore_index=True)


def position_fits(sample: pd.DataFrame) -> pd.DataFrame:
    """token, layer and the cross-validated `r2`, from `Study.tokens(kinds=...)`.

    Every type with enough `occurrences` gets equally many. At the two layers that M3 compares,
    all is fitted again with each tenth of the sentences `left_out`; the full fit has -1 there.
    """
    sample = sample.assign(part=pd.factorize(bootstrap.units(sample))[0] % _PARTS)
    counts = sample["token"].value_counts().loc[lambda count: count >= _LEAST_OCCURRENCES]
    fits = []
    for token, occurrences in sample[sample["token"].isin(counts.index)].groupby(
        "token", sort=False
    ):
        occurrences = occurrences.head(counts.min())
        vectors, (position, part) = (
            np.stack(occurrences["vectors"]),
            occurrences[["position", "part"]].to_numpy().T,
        )
        about, depth = (
            (token, *occurrences[["text", "role"]].iloc[0], len(occurrences)),
            vectors.shape[1] - 1,
        )
        for layer in range(1, depth + 1) if len(set(part % _FOLDS)) > 2 else ():
            compared = layer in (matching_layer(1, PAPERS_DEPTH, depth), depth)
            for left_out in range(-1, _PARTS * compared):
                kept = part != left_out
                r2 = _r2(vectors[kept, layer].astype(float), position[kept], part[kept] % _FOLDS)
                fits.append((*about, layer, left_out, r2))
    return pd.DataFrame(fits, columns="token text role occurrences layer left_out r2".split())


def _r2(vectors: np.ndarray, positions: np.ndarray, folds: np.ndarray) -> float:
    from sklearn.linear_model import RidgeCV
    from sklearn.metrics import r2_score
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    # Unstandardised, a token whose vectors vary little would be penalised more than the others.
    ridge = make_pipeline(StandardScaler(), RidgeCV(_PENALTIES))
    estimates = cross_val_predict(ridge, vectors, positions, cv=PredefinedSplit(folds))
    return r2_score(positions, estimates) if np.ptp(positions) else np.nan


def r2_draws(fits: pd.DataFrame) -> pd.DataFrame:
    """(draws, compared layers) for one token, by the jackknife."""
    r2 = fits.pivot(index="left_out", columns="layer", values="r2")
    r2 = r2[fits["layer"][fits["left_out"] >= 0].unique()]
    apart = (_PARTS - 1) * (r2.loc[0:].mean() - r2.loc[0:])
    error = bootstrap.error_of_mean(apart.to_numpy(), "positions")
    return pd.DataFrame(error, columns=r2.columns) + r2.loc[-1]
