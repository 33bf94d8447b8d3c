"""What a model does not see of a table's text, in sentences for the user."""

import pandas as pd

from lib.analyses.stored_model import StoredModel
from lib.corpora.table import spelt_markers
from lib.models.tokens import markers_in
from lib.support.phrases import row_list
from lib.support.scripts import likeness

UNREAD = "cannot read some of this text"
_MUCH = 0.02  # of the tokens, or of the rows


def text_doubts(model: StoredModel, rows: pd.DataFrame, *, of_spans: bool = False) -> list[str]:
    """Rows that are cut, text that the vocabulary lacks, and markers that are spelt out."""
    rows = rows.drop_duplicates("text") if of_spans else rows
    label, texts = model.checkpoint.label, model.written(rows["text"].tolist())
    inputs = {"model": model.checkpoint.files, "texts": texts}
    read = model.recall("unknown-tokens", inputs, lambda: _as_read(model, texts))
    merged = read.groupby("ids")["text"].transform("nunique") > 1
    doubts = spelt_markers(list(read["marker"]), pd.Index(rows["row"]))
    if read["cut"].any() and not of_spans:  # a span that is cut has been dropped
        doubt = f"Cut at the limit of {label}: {row_list(rows['row'][read['cut'].to_numpy()])}."
        if count := (merged & read["cut"]).sum():
            doubt += f" The cut makes {count:,} of them identical to a different row."
            doubt += " Shorten the texts, or choose a model with a higher limit."
        doubts.append(doubt)
    unknown = read["unknown"].sum() / max(read["tokens"].sum(), 1)
    alike = (merged & ~read["cut"]).mean()
    if unknown >= _MUCH:
        doubts.append(
            f"{label} {UNREAD}: {unknown:.0%} of the tokens are unknown to "
            f"it, and {alike:.0%} of the rows become identical to a different one. Try another "
            "model, such as xlm-roberta-base for other languages."
        )
    elif alike >= _MUCH:
        doubts.append(
            f"{label} {UNREAD}: {alike:.0%} of the rows become identical to "
            "a different one, since its tokenizer drops what sets them apart, such as accents or "
            "line breaks. Try another model."
        )
    return doubts


def _as_read(model: StoredModel, texts: list[str]) -> pd.DataFrame:
    """For each text: a number for its `ids`, and one for the `text` that duplicates share."""
    encoder = model.encoder()
    counts = [
        (hash(tokens.ids), tokens.cut, encoder._unknown(tokens), sum(w >= 0 for w in tokens.words))
        for tokens in model.tokenize(texts)
    ]
    read = pd.DataFrame(counts, columns=["ids", "cut", "unknown", "tokens"])
    return read.assign(
        ids=pd.factorize(read["ids"])[0],
        text=pd.factorize(pd.Series([hash(likeness(text)) for text in texts]))[0],
        marker=markers_in(encoder._tokenizer, texts),
    )
