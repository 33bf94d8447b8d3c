"""A claim as HTML: its box in a chapter, and the tables of values."""

import re
from collections.abc import Mapping, Sequence
from html import escape

from probebook.claims.checks import Check, outcome
from probebook.claims.rules import VERDICTS, Rule

OURS = "this run"
LATER = "<!-- what other chapters and runs found -->"  # filled in when the book is rendered
Columns = Mapping[str, Sequence[Check]]


def anchor(claim: str) -> str:
    return f"claim-{claim.lower()}"


def badge(verdict: str) -> str:
    return f'<span class="verdict verdict-{VERDICTS[verdict] or "none"}">{verdict}</span>'


def typeset(text: str) -> str:
    """HTML for a field of the rules, which are written in ASCII."""
    return escape(text.replace(">=", "≥").replace("<=", "≤"))


def box(rule: Rule, row: Mapping[str, str], values: str, link: str, data: str) -> str:
    """The claim and its verdict, which unfold to its rule and its values.

    Args:
        row: The claim's row of claims.csv.
        values: HTML from `table`, or nothing.
        data: Plain text on what it rests on, or nothing.
    """
    facts = {
        "Measured": rule.statistic,
        "Holds if": rule.holds_if,
        "Published": rule.published_value,
        "Data": data,
    }
    stated = " ".join(
        f"<i>{name}:</i> {typeset(text.rstrip('.'))}." for name, text in facts.items() if text
    )
    said = escape(" ".join(filter(None, [row["reason"], row["remark"]])))
    return (
        f'<details class="claim mathjax_ignore" id="{anchor(rule.id)}">'
        f"<summary><b>{rule.id}.</b> {escape(rule.claim.rstrip('.'))}. {badge(row['verdict'])} "
        f'<span class="evidence">{row["evidence"]}</span></summary>'
        f'<p class="claim-rule">{stated}</p>{values}'
        f'<p class="claim-rule">{said} {LATER} <a href="{link}" download>CSV</a></p></details>'
    )


def table(sections: Mapping[str, Columns], *, judged: bool) -> str:
    """A row per check and a column per version of the evidence.

    Args:
        sections: Each under its heading, if it has one. All have the same columns.
        judged: Say whether each value meets the rule.
    """
    names = list(next(iter(sections.values())))
    head = "".join(f"<th>{escape(name)}</th>" for name in ["", "rule", *names])
    body = []
    for heading, columns in sections.items():
        results = [
            _cell(
                "th", name, outcome(checks) if checks else "–", outcome(checks) if checks else None
            )
            for name, checks in columns.items()
        ]
        totals = "".join(results) if judged else "<th></th>" * len(names)
        if heading:
            body.append(f'<tr class="section"><th colspan="2">{escape(heading)}</th>{totals}</tr>')
        body += _rows(columns, judged=judged, deciding_only=bool(heading))
        if judged and not heading and len(names) > 1:
            body.append(f'<tr><th colspan="2">the whole rule</th>{totals}</tr>')
    return (
        '<div class="result-table claim-values mathjax_ignore"><table>'
        f"<thead><tr>{head}</tr></thead><tbody>{''.join(body)}</tbody></table></div>"
    )


def _rows(columns: Columns, *, judged: bool, deciding_only: bool) -> list[str]:
    by_label = [{check.label: check for check in checks} for checks in columns.values()]
    first = {label: check for labelled in reversed(by_label) for label, check in labelled.items()}
    rows = []
    for label in dict.fromkeys(label for labelled in by_label for label in labelled):
        check = first[label]
        if deciding_only and check.role == "beside":
            continue
        asked = {"beside": "({})", "alternative": "{}, or the other"}.get(check.role, "{}")
        cells = "".join(
            _cell(
                "td",
                name,
                labelled[label].found,
                labelled[label].outcome if judged and check.bounds else None,
            )
            if label in labelled
            else _cell("td", name, "–", None)
            for name, labelled in zip(columns, by_label, strict=True)
        )
        rows.append(
            f'<tr class="{check.role}"><td>{escape(label)}</td>'
            f"<td>{escape(asked.format(check.asked)) if check.bounds else ''}</td>{cells}</tr>"
        )
    return rows


def _cell(tag: str, column: str, text: str, outcome: str | None) -> str:
    """It names its column, since a phone shows the cells one below another."""
    look = f' class="outcome-{outcome}"' if outcome else ""
    text = re.sub(r"\[.*]", r"<span>\g<0></span>", text)
    return f'<{tag} data-of="{escape(column)}"{look}>{text}</{tag}>'
