"""Writing computed text so that data in it stays data: in Markdown, HTML and CSV."""

import html
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from lib.support.phrases import counted, excerpt, layer_list, listing, row_list, shortened

# The phrases are the library's too, and chapters take them from here with the rest.
__all__ = [
    "analogue_note",
    "callout",
    "code",
    "counted",
    "excerpt",
    "layer_list",
    "listing",
    "number",
    "p_value",
    "plain",
    "row_list",
    "shortened",
]

# A spreadsheet would run a cell that starts so, unless it is a lone sign or a plain number.
_FORMULA = re.compile(r"(?![-+]([\d.]+(e[-+]?\d+)?|inf)$)[=+\-@\t\r].", re.DOTALL)
_INTERVAL = re.compile(r"\d [(\[]-?\d[\d.]*(,| to) -?\d")


def code(text: object) -> str:
    """A Markdown code span that shows `text` as typed."""
    text = " ".join(str(text).split())
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text or ' '}{fence}"


def plain(text: object) -> str:
    """Markdown that shows `text` as typed, in the running font."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(str(text).split()))


def number(value: float, form: str = "z.2f") -> str:
    """A formatted number; `undefined` for NaN."""
    return "undefined" if pd.isna(value) else format(value, form)


def p_value(p: float) -> str:
    """Such as `p = 0.042`, or `p < 0.001`."""
    return "p < 0.001" if p < 0.001 else f"p = {number(p, '.3f')}"


def analogue_note(tasks: pd.DataFrame) -> str:
    """A sentence that names the dependency analogues among some rows of `Chapter.describe`."""
    names = list(tasks.reset_index().query("analogue")["task"])
    verb = "is an analogue" if len(names) == 1 else "are analogues"
    return f"{listing(names)} {verb}, built on dependency trees." if names else ""


def callout(title: str, body: str, kind: str = "note") -> str:
    """A box on the page, and a bold lead-in in Jupyter, from the same Markdown."""
    return f'<div class="callout callout-{kind}">\n\n**{title}** {body}\n\n</div>'


def caption(text: str, links: Mapping[str, str], *, name: str = "") -> str:
    """HTML for plain text whose first sentence is its label, with files to download by title."""
    label, stop, rest = map(html.escape, text.partition(". "))
    files = "".join(f' <a href="{html.escape(to)}" download>{by}</a>' for by, to in links.items())
    anchor = f' id="result-{name}"' if name else ""
    return f'<p class="result-caption mathjax_ignore"{anchor}><b>{label}{stop}</b>{rest}{files}</p>'


def table(frame: pd.DataFrame, digits: int) -> str:
    if "p" in frame.columns and pd.api.types.is_float_dtype(frame["p"]):
        frame = frame.assign(
            p=frame["p"].map(lambda p: p_value(p).lstrip("p= "), na_action="ignore")
        )
    body = frame.to_html(
        float_format=lambda value: f"{value:z.{digits}f}", na_rep="–", border=0, escape=True
    )
    kind = " of-intervals" if _INTERVAL.search(body) else ""  # a phone must show those whole
    return f'<div class="result-table{kind} mathjax_ignore">{body}</div>'


def as_csv(frame: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def defuse(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    safe = frame.apply(lambda c: c if pd.api.types.is_numeric_dtype(c) else c.map(defuse))
    return safe.to_csv(index=False, lineterminator="\n").encode(errors="replace")


def clear_layers(curves: pd.DataFrame) -> str:
    """Where the second model's interval lies above or below the first, in words."""
    sides = {"higher": curves["low"] > 0, "lower": curves["high"] < 0}
    clauses = [
        f"{side} at {layer_list(curves['layer'][at])}" for side, at in sides.items() if at.any()
    ]
    return f"clearly {', and '.join(clauses)}" if clauses else "not clearly different at any layer"
