"""`chapter.claims`: judging a chapter's claims, showing them and writing them down."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import pandas as pd
from IPython.display import HTML, display

from lib.errors import Unavailable
from probebook import markup
from probebook.claims import boxes
from probebook.claims.checks import (
    Check,
    Statistic,
    beside_the_paper,
    data_wanted,
    outcome,
    summary,
)
from probebook.claims.rules import (
    NOT_TESTABLE,
    VOID,
    VOID_RULES,
    Rule,
    rules,
    verdict,
    why_no_verdicts,
)
from probebook.notices import origins
from probebook.page import Page
from probebook.settings import Settings


class Ledger:
    """One chapter's claims.

    Args:
        kind: Of the run's data.

    Attributes:
        tasks: The names of those that the chapter has.
        sizes: Their numbers of sentences, where they come from different data.
    """

    def __init__(self, page: Page, settings: Settings, kind: str, *, papers_model: bool) -> None:
        self.tasks: set[str] = set()
        self.sizes: dict[str, int] = {}
        self._page, self._settings, self._kind = page, settings, kind
        self._papers_model = papers_model
        self._rows: dict[str, dict[Any, dict[str, Any]]] = {}

    @property
    def values(self) -> pd.DataFrame:
        """Every check that has been shown so far, as in `claim_values.csv`."""
        return pd.DataFrame(self._rows.get("claim_values", {}).values())

    def judge(
        self,
        claim: str,
        statistic: Statistic,
        results: Any,
        versions: Mapping[str, Any] | None = None,
        *,
        nulls: Mapping[str, Any] | None = None,
        remark: str = "",
        full_training: bool = False,
        built: bool = False,
    ) -> None:
        """Show a claim with its verdict, which rests on `results` alone.

        Args:
            versions: The same results from other data, such as fewer sentences, to show beside.
            nulls: The same again, from something that ought not to meet the rule.
            remark: Plain text, on how far the rule can be trusted.
            full_training: GridLoc had at least half of the paper's sentences and updates.
            built: The tasks were built from a corpus, whatever else the data has.
        """
        rule = rules()[claim]
        evidence = rule.evidence(
            kind=self._kind,
            papers_model=self._papers_model,
            full_training=full_training,
            built=built,
        )
        try:
            checks, reason = self._checks(rule, statistic, results), self._why_no_verdict(rule)
        except Unavailable as lack:
            checks, reason = [], str(lack)
        if reason:
            ruling = NOT_TESTABLE
        else:
            ruling = VOID if claim in VOID_RULES else verdict(outcome(checks), evidence)
        remarks = [remark, beside_the_paper(checks, self._published(claim))]
        if ruling == "inconclusive":
            remarks.append(data_wanted(checks, partial(statistic, results)))
        row = {
            "id": claim,
            "evidence": evidence,
            "verdict": ruling,
            "value": summary(checks),
            "published": rule.published_value,
            "reason": reason,
            "remark": " ".join(filter(None, remarks)) if checks else "",
        }
        link, values = self._write("claims", {claim: row}), ""
        if checks:
            others = self._columns(rule, statistic, {**(versions or {}), **(nulls or {})})
            columns = {boxes.OURS: checks} | others
            link = self._note(claim, columns, nulls or ())
            values = boxes.table({"": columns}, judged=not reason)
        data = origins({name: size for name, size in self.sizes.items() if name in rule.tasks})
        box = boxes.box(rule, row, values, link, data)
        display(HTML(box), metadata={"probebook": {"claim": claim}})

    def compare(
        self,
        statistics: Mapping[str, Statistic],
        versions: Mapping[str, Any],
        caption: str,
        *,
        nulls: Collection[str] = (),
    ) -> pd.DataFrame:
        """Show how several versions of some results fare under some rules. It gives no verdict.

        Args:
            nulls: The versions whose success flags a claim.

        Returns:
            `met`, `open`, `missed` or nothing, by claim and version, for the claims with a value.
        """
        by_claim = {
            c: self._columns(rules()[c], statistic, versions) for c, statistic in statistics.items()
        }
        by_claim = {claim: columns for claim, columns in by_claim.items() if any(columns.values())}
        if links := [self._note(claim, columns, nulls) for claim, columns in by_claim.items()]:
            sections = {
                f"{claim}. {rules()[claim].claim}": columns for claim, columns in by_claim.items()
            }
            display(HTML(boxes.table(sections, judged=True)))
            display(HTML(markup.caption(caption, {"CSV": links[0]})))
        if left_out := [claim for claim in statistics if claim not in by_claim]:
            self._page.note(f"These tasks give no value for {markup.listing(left_out)}.")
        outcomes = [
            [outcome(c) if c else None for c in columns.values()] for columns in by_claim.values()
        ]
        return pd.DataFrame(outcomes, list(by_claim), list(versions))

    def _published(self, claim: str) -> dict[str, float]:
        numbers = self._page.published("claim_statistics").query("id == @claim")
        return dict(zip(numbers["statistic"], numbers["value"], strict=True))

    def _checks(self, rule: Rule, statistic: Statistic, results: Any) -> list[Check]:
        if lacking := [task for task in rule.tasks if task not in self.tasks]:
            raise Unavailable(f"It needs {markup.listing(lacking)}, which this chapter lacks here.")
        return statistic(results)

    def _columns(
        self, rule: Rule, statistic: Statistic, versions: Mapping[str, Any]
    ) -> dict[str, list[Check]]:
        columns: dict[str, list[Check]] = {}
        for name, results in versions.items():
            try:
                columns[name] = self._checks(rule, statistic, results)
            except Unavailable:
                columns[name] = []
        return columns

    def _why_no_verdict(self, rule: Rule) -> str:
        settings = self._settings
        seeds = settings.gridloc_seeds if "GridLoc" in rule.needs else settings.seeds
        few = f"The rule asks for {rule.least_seeds} seeds, and this run has {seeds}."
        reason = why_no_verdicts(self._kind, settings.profile)
        return reason or (few if seeds < rule.least_seeds else "")

    def _note(self, claim: str, columns: boxes.Columns, nulls: Collection[str]) -> str:
        """Write down every check, and each null's outcome. Returns the link to the former."""
        tried = {
            (claim, name): {
                "id": claim,
                "null": name,
                "outcome": outcome(checks),
                "value": summary(checks),
            }
            for name, checks in columns.items()
            if checks and name in nulls
        }
        if tried:
            self._write("nulls", tried)
        checks = {
            (claim, name, c.label): {"id": claim, "version": name, "statistic": c.label}
            | {"value": c.value, "low": c.low, "high": c.high, "rule": c.asked, "role": c.role}
            for name, checks in columns.items()
            for c in checks
        }
        return self._write("claim_values", checks)

    def _write(self, table: str, rows: Mapping[Any, dict[str, Any]]) -> str:
        """Rows have keys, so that running a cell again replaces its own."""
        kept = self._rows.setdefault(table, {})
        kept.update(rows)
        return self._page.save(table, pd.DataFrame(list(kept.values())))
