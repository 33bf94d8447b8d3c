"""Summaries of token scores that several chapters use.

A score table has a row per seed and token, described by its index, and a column per layer.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lib.corpora.tasks import Example, Task

# Mohebbi et al. keep the types that occur more than 128 times in 10,000 test sentences.
_FREQUENT_SHARE = 0.0128
_LEAST_OCCURRENCES = 10


def frequent_types(scores: pd.DataFrame) -> list[str]:
    """The token types that are ranked. The opening token never is."""
    index = scores.index.to_frame(index=False).query("role != 'opening'")
    counts = index["token"].value_counts() / index["seed"].nunique()
    common = counts > _FREQUENT_SHARE * index["sentence"].nunique()
    frequent = (common & (counts >= _LEAST_OCCURRENCES)) | (counts == counts.max())
    return sorted(counts.index[frequent])


def _type_means(scores: pd.DataFrame) -> pd.DataFrame:
    """Each frequent token type's mean score: (types, layers)."""
    return scores.query("role != 'opening'").groupby("token").mean().loc[frequent_types(scores)]


def largest_type_mean(scores: pd.DataFrame) -> pd.Series:
    """For each layer, what the rankings are divided by. It is positive, so that signs survive."""
    return _type_means(scores).max().abs().replace(0, 1)


def top_tokens(scores: pd.DataFrame, task: Task, count: int = 4) -> pd.DataFrame:
    """The leading frequent types: task, variant, layer, rank, token and saliency."""
    rows = [
        (task.name, task.variant, layer, rank, token, value)
        for layer, means in (_type_means(scores) / largest_type_mean(scores)).items()
        for rank, (token, value) in enumerate(means.nlargest(count).items(), start=1)
    ]
    return pd.DataFrame(rows, columns=["task", "variant", "layer", "rank", "token", "saliency"])


def sentence_correlations(
    first: pd.DataFrame, second: pd.DataFrame, method: str = "pearson"
) -> pd.DataFrame:
    """Correlate two score tables, row for row, within each seed, sentence and layer.

    Returns:
        A row per seed and sentence of `first`; NaN where either side is constant.
    """
    keys = [first.index.get_level_values(level) for level in ("seed", "sentence")]
    centred = []
    for values in (first, second):
        frame = pd.DataFrame(np.asarray(values, dtype=float), columns=first.columns)
        if method == "spearman":
            frame = frame.groupby(keys).rank()
        groups = frame.groupby(keys)
        varies = groups.transform("max") > groups.transform("min")
        centred.append((frame - groups.transform("mean")).where(varies, 0.0))
    x, y = centred
    xy, xx, yy = (product.groupby(keys).sum() for product in (x * y, x * x, y * y))
    return xy / np.sqrt(xx * yy)


def pooled_correlations(first: pd.DataFrame, second: pd.DataFrame, method: str) -> pd.DataFrame:
    """`sentence_correlations` over the tokens that enter the mean."""
    first, second = (table.query("role != 'opening'") for table in (first, second))
    return sentence_correlations(first, second, method)


def mask_correlations(scores: pd.DataFrame) -> pd.DataFrame:
    """Spearman's rho of each sentence's scores with a mask that is 1 on its target tokens."""
    mask = pd.DataFrame({layer: scores.index.get_level_values("target") for layer in scores})
    return sentence_correlations(scores, mask, "spearman")


def top_positions(scores: pd.DataFrame) -> pd.DataFrame:
    """The position of each layer's highest-scoring token, by seed and sentence."""
    flat = scores.reset_index(drop=True)
    rows = flat.groupby([scores.index.get_level_values(k) for k in ("seed", "sentence")]).idxmax()
    positions = scores.index.get_level_values("position").to_numpy()
    return pd.DataFrame(positions[rows.to_numpy()], index=rows.index, columns=scores.columns)


def majority_share(choices: np.ndarray) -> np.ndarray:
    """(rows, layers) choices to each row's share of the commonest one."""
    return (choices[:, :, None] == choices[:, None, :]).mean(axis=2).max(axis=1)


def top_token_rows(scores: pd.DataFrame) -> pd.DataFrame:
    """For each seed and sentence, the token with the highest mean over the layers."""
    rows = scores.mean(axis=1).rename("weight").reset_index()
    return rows.loc[rows.groupby(["seed", "sentence"])["weight"].idxmax()]


def target_hits(scores: pd.DataFrame) -> pd.DataFrame:
    """By seed and sentence: whether the top token is a target (`hit`), and the `chance` of it."""
    keys = ["seed", "sentence"]
    chance = scores.index.to_frame(index=False).groupby(keys)["target"].mean()
    return pd.DataFrame({"hit": top_token_rows(scores).set_index(keys)["target"], "chance": chance})


def attended_layers(weights: pd.DataFrame, tagged: Sequence[Example]) -> pd.DataFrame:
    """A row per seed and word: its `tag`, and the `layer` that weighs its first token most.

    `depth` is that layer as a share of all the layers.
    """
    words = weights.query("word >= 0").idxmax(axis=1).rename("layer").reset_index()
    words = words.drop_duplicates(["seed", "sentence", "word"])
    tags = [tagged[s].tags[word] for s, word in zip(words["sentence"], words["word"], strict=True)]
    return words.assign(tag=tags, depth=words["layer"] / max(weights.columns))


def layer_drift(history: pd.DataFrame, step: str) -> pd.Series:
    """By seed and `step`, the total variation of one task's mean layer weights from their last."""
    path = history.pivot_table("weight", ["seed", step], "layer")
    return (path - path.groupby("seed").transform("last")).abs().sum(axis=1).rename("distance") / 2


def agreement_by_habit(first: np.ndarray, second: np.ndarray, options: np.ndarray) -> float:
    """How often two choosers would agree if each kept its habits but ignored the sentence.

    This is Cohen's expected agreement among sentences with the same number of options, except
    that no sentence is compared with itself: in small groups that would count real agreement as
    chance. A sentence alone in its group gets uniform chance.

    Args:
        first, second: (sentences,) choices.
        options: (sentences,) how many choices each sentence offers.
    """
    expected = np.empty(len(first))
    for count in np.unique(options):
        group = options == count
        a, b, size = first[group], second[group], group.sum()
        matches = pd.Series(a).value_counts().mul(pd.Series(b).value_counts()).sum()
        across = matches - (a == b).sum()
        expected[group] = across / (size * (size - 1)) if size > 1 else 1 / count
    return float(expected.mean())


def tidy(by_layer: pd.DataFrame, name: str) -> pd.DataFrame:
    """A table with a column per layer, in long form with its values in the column `name`."""
    return by_layer.rename_axis(columns="layer").stack().rename(name).reset_index()
