"""How well a token's position can be read from its vector."""

import numpy as np
import pandas as pd

from lib.models.facts import PAPERS_DEPTH
from lib.stats import bootstrap
from lib.support.depths import matching_layer

_LEAST_OCCURRENCES, _FOLDS, _PARTS = 10, 5, 10
_PENALTIES = 10.0 ** np.arange(6)


def position_fits(sample: pd.DataFrame) -> pd.DataFrame:
    """token, layer and the cross-validated `r2`, from `Study.token_vectors`.

    Every type with enough `occurrences` gets equally many. At the two layers that M3 compares,
    all is fitted again with each tenth of the sentences `left_out`; the full fit has -1 there.
    """
    sample = sample.assign(part=pd.factorize(bootstrap.units(sample))[0] % _PARTS)
    counts = sample["token"].value_counts().loc[lambda count: count >= _LEAST_OCCURRENCES]
    fits = []
    for token, own in sample[sample["token"].isin(counts.index)].groupby("token", sort=False):
        own = own.head(counts.min())
        vectors, (position, part) = np.stack(own["vectors"]), own[["position", "part"]].to_numpy().T
        about, depth = (token, *own[["text", "role"]].iloc[0], len(own)), vectors.shape[1] - 1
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
