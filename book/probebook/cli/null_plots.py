"""A claim's values beside its nulls', drawn into the chapter that makes the claim.

The nulls are measured in a later chapter, so only the compiling of the book can bring the two
together. The plots are HTML, whose labels keep their size on a phone.
"""

import re
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
from nbformat import NotebookNode

from probebook import markup
from probebook.claims.rules import rules

NULLS = "model_or_probe"
VALUES = f"{NULLS}/claim_values.csv"
MARK = re.compile(r"<!-- nulls: (.+?) -->")  # in a Markdown cell, with the claims to draw
_ENDS = ["value", "low", "high"]


def draw_into(page: NotebookNode, file: Path | None) -> None:
    """Replace the page's marks. `file` is the run's VALUES, if it has them."""
    marked = [c for c in page.cells if c.cell_type == "markdown" and MARK.search(c.source)]
    for cell in marked if file else ():
        cell.source = MARK.sub(lambda mark: plots(pd.read_csv(str(file)), mark[1]), cell.source)


def plots(values: pd.DataFrame, claims: str) -> str:
    """HTML on one line. `values` has the rows of VALUES, and `claims` is such as `M10 M11`."""
    deciding = values[values["role"] != "beside"]
    by_claim = [(claim, deciding[deciding["id"] == claim]) for claim in claims.split()]
    return "".join(_figure(claim, rows) for claim, rows in by_claim if len(rows))


def _figure(claim: str, rows: pd.DataFrame) -> str:
    panels = "".join(_panel(part) for _, part in rows.groupby("statistic", sort=False))
    caption = (
        f"Beside its nulls, in smaller runs. {rules()[claim].claim.rstrip('.')} ({claim}). These"
        " are other runs than this chapter's, so even the pretrained values differ from those"
        " above. Bars are 95% intervals, and a dashed line is the rule's threshold."
    )
    links = {"CSV": f"../results/{VALUES}"}
    return (
        f'<div class="nulls mathjax_ignore" id="nulls-{claim.lower()}">{panels}</div>'
        f"{markup.caption(caption, links)}"
    )


def _panel(rows: pd.DataFrame) -> str:
    name, rule = rows.iloc[0][["statistic", "rule"]]
    limits = [float(n) for n in re.findall(r"-?\d[\d.e+-]*", rule.replace("−", "-"))]
    known = [n for n in [*rows[_ENDS].to_numpy().ravel(), *limits, 0] if np.isfinite(n)]
    span = min(known), max(max(known), min(known) + 1e-9)

    def at(value: float) -> str:
        return f"{np.interp(value, span, (3, 97)):.1f}%"

    dashes = "".join(f'<line class="limit" x1="{at(n)}" x2="{at(n)}" y2="100%"/>' for n in limits)
    is_count = (rows["value"].dropna() % 1 == 0).all()
    lines, form = [], "z.0f" if is_count or span[1] > 100 else "z.2f"
    # The draws of the random weights are numbered, and share a row.
    for version, runs in rows.groupby(rows["version"].str.rstrip(" 0123456789"), sort=False):
        marks = ""
        for lane, (value, low, high) in enumerate(runs[_ENDS].dropna().to_numpy(), 1):
            y = f"{lane / (len(runs) + 1):.0%}"
            marks += f'<line x1="{at(low)}" x2="{at(high)}" y1="{y}" y2="{y}"/>'
            marks += f'<circle cx="{at(value)}" cy="{y}" r="3.5"/>'
        ends = dict.fromkeys(markup.number(n, form) for n in runs["value"].agg(["min", "max"]))
        lines.append(
            f'<span>{escape(str(version))}</span><svg class="{str(version).split()[0]}" '
            f'aria-hidden="true">{dashes}{marks}</svg><span>{" to ".join(ends)}</span>'
        )
    return f"<div><b>{escape(name)} (rule: {escape(rule)})</b>{''.join(lines)}</div>"
