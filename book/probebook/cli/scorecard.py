"""All the claims of a run, joined from its chapters' results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from probebook.claims.checks import MET
from probebook.claims.rules import EVIDENCE, NOT_TESTABLE, VERDICTS, VOID, rules
from probebook.cli.run_folder import CLAIM_COLUMNS, RunFolder
from probebook.markup import listing

# A tally is read before the page that explains its terms.
_SPELT_OUT = {"rebuilt": "rebuilt on other text", "analogue": "by analogue"}
_NULL_TOO = " by a rule that a null meets too"


def read_text(path: Path) -> pd.DataFrame:
    """A CSV as text, so that a token such as NA or 01 comes out as it went in."""
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def join_claims(folder: RunFolder, finished: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """A row per claim, by `id`, with the `chapter` that judges it and any `null` that meets it."""
    ours = folder.shown_results()

    def rows(table: str) -> list[dict[str, str]]:
        return [
            row | {"chapter": name}
            for name in finished
            if (file := ours.get(f"{name}/{table}.csv"))
            for row in read_text(file).to_dict("records")
        ]

    # A chapter of a user's own may have a table of either name. A later chapter has the last word.
    judged = {row["id"]: row for row in rows("claims") if {*CLAIM_COLUMNS, "remark"} <= set(row)}
    met = [row for row in rows("nulls") if "null" in row and row.get("outcome") == MET]
    joined = []
    for rule in rules().values():
        chapter = finished.get(rule.chapter)
        unjudged = {
            "id": rule.id,
            "evidence": rule.evidence(
                kind=folder.record["data"]["kind"],
                papers_model=folder.record["model"].get("as_in_the_papers", False),
            ),
            "verdict": NOT_TESTABLE,
            "value": "",
            "published": rule.published_value,
            "reason": "Its chapter was not run."
            if chapter is None
            else chapter.get("stopped", "Its chapter did not test it."),
            "remark": "",
            "chapter": rule.chapter,
        }
        row = {name: judged.get(rule.id, unjudged)[name] for name in unjudged}
        nulls = [entry["null"] for entry in met if entry["id"] == rule.id]
        joined.append(row | {"null": listing(nulls, "")})
    return pd.DataFrame(joined).set_index("id")


def tally(claims: pd.DataFrame) -> pd.DataFrame:
    """Counts by kind of evidence and verdict. A success that a null shares is counted apart."""
    tested = claims[~claims["verdict"].isin([VOID, NOT_TESTABLE])]
    shared = (tested["verdict"].map(VERDICTS) == MET) & (tested["null"] != "")
    verdicts = tested["verdict"].mask(shared, tested["verdict"] + _NULL_TOO)
    counts = pd.crosstab(tested["evidence"], verdicts)
    order = [name for verdict in VERDICTS for name in (verdict, verdict + _NULL_TOO)]
    return counts.reindex(
        index=[kind for kind in EVIDENCE if kind in counts.index],
        columns=[verdict for verdict in order if verdict in counts.columns],
    )


def tally_lines(claims: pd.DataFrame) -> list[str]:
    """Such as `direct: 12 hold and 1 does not hold`; the README repeats them."""
    lines = [
        f"{_SPELT_OUT.get(str(kind), kind)}: {_in_words(counts)}"
        for kind, counts in tally(claims).iterrows()
    ]
    for verdict in (VOID, NOT_TESTABLE):
        if count := (claims["verdict"] == verdict).sum():
            lines.append(f"{verdict}: {count}")
    return lines


def direct_outcome(claims: pd.DataFrame) -> str:
    """A sentence about the claims that have direct evidence, if any has."""
    counts = tally(claims)
    if "direct" not in counts.index:
        return ""
    words = _in_words(counts.loc["direct"])
    return f"On the papers' own sentences, {words}."


def _in_words(counts: pd.Series) -> str:
    return listing(f"{n} {_agreeing(str(verdict), n)}" for verdict, n in counts.items() if n)


def _agreeing(verdict: str, count: int) -> str:
    if verdict.endswith(_NULL_TOO):
        return _agreeing(verdict.removesuffix(_NULL_TOO), count) + _NULL_TOO
    one, many = {
        "holds": ("holds", "hold"),
        "does not hold": ("does not hold", "do not hold"),
        "inconclusive": ("is inconclusive", "are inconclusive"),
        "same pattern": ("shows the same pattern", "show the same pattern"),
        "different pattern": ("shows a different pattern", "show a different pattern"),
    }[verdict]
    return one if count == 1 else many
