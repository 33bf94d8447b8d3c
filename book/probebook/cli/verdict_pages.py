"""What the page of verdicts and the claims' boxes say about a run's claims."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd

from probebook import markup
from probebook.claims.boxes import anchor, badge, typeset
from probebook.claims.rules import (
    NOT_TESTABLE,
    VOID,
    rules,
    why_no_verdicts,
)
from probebook.cli.null_plots import NULLS
from probebook.cli.scorecard import tally_lines

PAPERS = {"mohebbi2021": "Mohebbi et al. 2021", "niu2022": "Niu et al. 2022"}
_FLAG = "†"
_EXAMPLES = ("M1", "M10", "N15")  # they say where a property lives, in words for a newcomer
_ALL = {"CSV": "results/claims.csv"}
# The figure or table that shows each claim, by its name in the claim's chapter.
_SHOWN_IN = {
    "accuracy": "M1 M4 M14 M20 N1 N6",
    "agreement": "M18",
    "by_size": "N9 N13 N15",
    "changes": "M13",
    "coordinators": "M16 M17",
    "curves": "M21",
    "cumulative": "N4 N5",
    "dispersion": "N19",
    "distances": "M9 M11 M12",
    "gridloc_layers": "N7 N10",
    "layer_agreement": "N11 N12",
    "layers_by_seed": "N17",
    "mask_correlation": "M10",
    "position_r2": "M3",
    "published_correlations": "N3",
    "silhouette": "M7",
    "spread": "N8 N9",
    "suspect_plurals": "M22",
    "table_3b": "N18",
    "table_a2": "M19",
    "targets": "N13 N14 N15 N16",
    "tau": "N2",
    "top_tokens": "M2 M5 M6 M15",
    "tsne": "M8",
}
_ITS_NULLS = ("random weights", "shuffled labels")  # any other is in its claim's own box


@dataclass(frozen=True, eq=False)
class Run:
    """A run's record, its rows from `join_claims`, and the chapters whose results it has.

    Attributes:
        changed: Those of them whose notebooks have been edited since.
    """

    record: Mapping[str, Any]
    claims: pd.DataFrame
    finished: Collection[str]
    changed: Collection[str] = ()

    def chapter(self, claim: str) -> str:
        return self.claims["chapter"][claim]

    @property
    def why_no_verdicts(self) -> str:
        return why_no_verdicts(self.record["data"]["kind"], self.record["settings"]["profile"])


def findings(run: Run, edition: Run | None) -> str:
    """Markdown: the tally, and the claims that need a second look."""
    claims = run.claims
    if (claims["verdict"] == NOT_TESTABLE).all():
        valued = (claims["value"] != "").sum()
        parts = [f"This run has values for {valued} of the papers' {len(claims)} claims."]
        parts += [*_gaps(run), run.why_no_verdicts]
        if edition:
            parts.append(f"In the reference edition, by kind of evidence: {_tallied(edition)}")
        return " ".join(parts)
    failed = claims[claims["verdict"] == "does not hold"].index
    flagged = claims[(claims["null"] != "") & (claims["verdict"] != VOID)].index
    lines = [*_gaps(run), f"**The {len(claims)} claims, by kind of evidence.** {_tallied(run)}"]
    if held := [c for c in _EXAMPLES if claims.loc[c, "verdict"] == "holds" and c not in flagged]:
        lines.append(f"**What holds**, for example: {_quoted(run, held)}.")
    against = [f"**What does not hold:** {_quoted(run, failed)}."] if len(failed) else []
    if len(unlike := claims[claims["verdict"] == "different pattern"].index):
        against.append(f"**A different pattern:** {markup.listing(_link(run, c) for c in unlike)}.")
    if against:
        lines.append(" ".join(against))
    if len(flagged):
        lines.append(
            f"**Rules that a null meets:** {markup.listing(_link(run, c) for c in flagged)}. A "
            "*null* is a run without the knowledge, such as an untrained model, so meeting these "
            "says little of what a model has learnt."
        )
    return "\n\n".join(lines)


def _quoted(run: Run, claims: Iterable[str]) -> str:
    return markup.listing(f"{_link(run, c)} (*{markup.plain(rules()[c].claim)}*)" for c in claims)


def _gaps(run: Run) -> list[str]:
    """A tally from some of the chapters must not pass for the whole."""
    chapters = run.record["chapters"]
    absent = {name for name in chapters if name not in run.finished}
    if not absent:
        return []
    lost = [rule for rule in rules().values() if run.chapter(rule.id) in absent]
    text = (
        f"**Incomplete:** this run lacks {len(absent)} of the {len(chapters)} chapters, and so "
        f"{markup.counted(len(lost), 'claim')}"
    )
    for paper, title in PAPERS.items():
        if all(rule in lost for rule in rules().values() if rule.paper == paper):
            text += f", among them all those of {title}"
    if NULLS in absent:
        text += ". Whether an untrained model meets the rules too is untested"
    return [f"{text}."]


def _tallied(run: Run) -> str:
    return " ".join(f"{line[0].upper()}{line[1:]}." for line in tally_lines(run.claims))


def _link(run: Run, claim: str) -> str:
    """To the claim's box, or else to its chapter."""
    chapter = run.record["chapters"].get(run.chapter(claim))
    if chapter is None:
        return claim
    place = f"#{anchor(claim)}" if run.claims.loc[claim, "value"] else ""
    return f'<a href="notebooks/{chapter["file"]}.html{place}">{claim}</a>'


def table(run: Run, edition: Run | None) -> str:
    """HTML on one line. The edition, if this is another run, gets a column of its own."""
    sides = {"This run": run, "Reference edition": edition} if edition else {"Ours": run}
    head = "".join(f"<th>{name}</th>" for name in ["Claim", "Published", *sides])
    rows = []
    for paper, title in PAPERS.items():
        rows.append(f'<tr class="section"><th colspan="{2 + len(sides)}">{title}</th></tr>')
        for rule in (rule for rule in rules().values() if rule.paper == paper):
            claim = (
                f"<td><b>{_link(run, rule.id)}</b> {escape(rule.claim)}"
                f'<p class="claim-rule"><i>Holds if:</i> {typeset(rule.holds_if)}</p></td>'
            )
            values = {"Published": typeset(rule.published_value) or "no number"}
            values |= {n: _finding(side, rule.id, own=side is run) for n, side in sides.items()}
            cells = "".join(f'<td data-of="{name}">{cell}</td>' for name, cell in values.items())
            rows.append(f'<tr data-claim="{rule.id}" id="{anchor(rule.id)}">{claim}{cells}</tr>')
    note = (
        f"Verdicts. Brackets hold 95% intervals. {_FLAG} marks a rule that a null meets. "
        f"{run.why_no_verdicts}"
    )
    return (
        f'<div class="verdicts mathjax_ignore"><table><thead><tr>{head}</tr></thead>'
        f"<tbody>{''.join(rows)}</tbody></table></div>{markup.caption(note, _ALL)}"
    )


def _finding(run: Run, claim: str, *, own: bool) -> str:
    row = run.claims.loc[claim]
    lines = [f'{badge(row["verdict"])} <span class="evidence">{escape(row["evidence"])}</span>']
    lines += map(escape, filter(None, row["value"].split("; ")))
    if row["reason"] not in ("", run.why_no_verdicts):
        lines.append(f"<i>{escape(' '.join(row['reason'].split()))}</i>")
    if row["remark"] and row["verdict"] != NOT_TESTABLE:
        lines.append(f"<i>{escape(' '.join(row['remark'].split()))}</i>")
    if row["null"]:
        lines.append(f"<i>{_flag(run, claim, 'notebooks/' if own else None)}</i>")
    if own and run.chapter(claim) in run.changed:
        lines.append("<i>Its notebook has changed since this run.</i>")
    return "<br>".join(lines)


def _flag(run: Run, claim: str, folder: str | None) -> str:
    """`folder` leads from the page to the run's chapters; None if they are not in this book."""
    nulls = escape(run.claims.loc[claim, "null"])
    if folder is not None and NULLS in run.finished and any(n in nulls for n in _ITS_NULLS):
        nulls = f'<a href="{folder}{run.record["chapters"][NULLS]["file"]}.html">{nulls}</a>'
    return f"{_FLAG} A null meets the rule: {nulls}."


def afterword(run: Run, edition: Run | None, anchors: Collection[str], claim: str) -> str:
    """HTML for a claim's box: what its own cell could not know. `anchors` are its page's."""
    shown = (name for name, claims in _SHOWN_IN.items() if claim in claims.split())
    places = {f"result-{name}": "See the result." for name in shown}
    places[f"nulls-{claim.lower()}"] = "See its nulls."
    parts = [f'<a href="#{place}">{text}</a>' for place, text in places.items() if place in anchors]
    if run.claims.loc[claim, "null"]:
        parts.append(f"<b>{_flag(run, claim, '')}</b>")
    if edition:
        parts.append(f"In the reference edition: {badge(edition.claims.loc[claim, 'verdict'])}")
    return " ".join(parts)


def differences(run: Run, edition: Run | None) -> str:
    """Markdown that names all in which the run differs from the edition."""
    if edition is None:
        return ""
    ours, theirs = dict(_facts(run.record)), dict(_facts(edition.record))
    rows = {
        name: [_shown(side.get(name)) for side in (ours, theirs)]
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    }
    title = "## How this run differs from the reference edition"
    if not rows:
        return f"{title}\n\nIn nothing that the two records hold."
    frame = pd.DataFrame(rows, ["this run", "reference edition"]).T
    return f"{title}\n\n{' '.join(markup.table(frame, 2).split())}"


def _facts(record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    models = ("model", "compare", "also_compared", "compared", "other_models")
    for part in (*models, "data", "table", "test"):
        entry = record.get(part) or []
        named = [entry] if isinstance(entry, Mapping) else entry
        yield part, [f"{each['name']} ({each.get('digest', '')[:8]})" for each in named]
    yield from (record.get("parameters", {}) | record["settings"]).items()
    yield "device", record.get("device")
    yield from ((f"version of {name}", value) for name, value in record.get("versions", {}).items())
    yield from ((f"digest of {name}", value[:8]) for name, value in record.get("code", {}).items())
    for name, chapter in record["chapters"].items():
        yield f"notebook {name}", chapter.get("source", "not run")[:8]


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value)) or "–"
    return "–" if value is None else str(value)
