"""The rules of book/claim_rules.csv, and what a run's outcome says about a paper."""

import csv
from dataclasses import dataclass
from functools import cache
from typing import Any

from probebook.claims.checks import MET, MISSED, OPEN
from probebook.corpora.tasks import ANALOGUES, OFFICIAL, PUBLIC, SPAN_TASKS, TASK_FILES
from probebook.paths import PROJECT

RULES_FILE = PROJECT / "book" / "claim_rules.csv"
EVIDENCE = ("direct", "rebuilt", "analogue", "arithmetic")
NOT_TESTABLE, VOID = "not testable here", "void"
# Each verdict's outcome, in the order in which they are tallied.
VERDICTS = {
    "holds": MET,
    "same pattern": MET,
    "inconclusive": OPEN,
    "does not hold": MISSED,
    "different pattern": MISSED,
    VOID: None,
    NOT_TESTABLE: None,
}
MOHEBBI_TASKS = ("SentLen", "BShift", "Tense", "ObjNum", "CoordInv")

_FIVE, _TEN = " ".join(MOHEBBI_TASKS), " ".join(TASK_FILES)
# chapter: claims: the tasks without which they have no value
_PLACES = {
    "data": {"M22": "SubjNum"},
    "probes": {"M19": _FIVE, "M20": "SentLen BShift CoordInv"},
    "sentence_length": {"M1 M2 M3": "SentLen"},
    "tense_and_number": {"M4": "Tense ObjNum", "M5": "ObjNum", "M6 M7 M8": "Tense"},
    "word_order": {"M9 M10 M11 M12": "BShift"},
    "attention_norms": {"M13": "BShift"},
    "clause_order": {"M14 M15 M16 M17": "CoordInv"},
    "control": {"M18": _FIVE},
    "best_layers": {"N1": _TEN.removeprefix("SentLen WC "), "N2": _TEN, "N6": "Tense"},
    "scalar_mix": {"N3": ""},
    "gridloc": {"N7": _TEN},
    "variance": {"N8": _TEN, "N9": "BShift", "N10": "SOMO"},
    "token_positions": {
        "N11 N12": _TEN,
        "N13": "SentLen",
        "N14": "WC Tense SubjNum ObjNum",
        "N15": "BShift",
        "N16": "TopConst",
    },
    "tree_depth": {"N17 N18": "TreeDepth"},
    "other_models": {"M21": "SentLen BShift CoordInv"},
    "spans": {"N4 N5": "", "N19": " ".join(SPAN_TASKS)},
}
_OF_BERT_LARGE = ("N4", "N5")
# The scores that this claim is about miss its rule themselves, so the rule tests nothing.
VOID_RULES = ("N5",)


@dataclass(frozen=True)
class Rule:
    """A row of the file, with the chapter that tests it and the tasks that it needs."""

    id: str
    paper: str
    section: str
    figure_or_table: str
    claim: str
    statistic: str
    published_value: str
    holds_if: str
    needs: str
    chapter: str
    tasks: tuple[str, ...]

    @property
    def least_seeds(self) -> int:
        return 3 if "3 seeds" in f"{self.statistic} {self.needs}" else 1

    def evidence(
        self, *, kind: str, papers_model: bool, full_training: bool = False, built: bool = False
    ) -> str:
        """One of `EVIDENCE`.

        Args:
            kind: Of the data.
            full_training: GridLoc had about as many sentences and updates as in the paper.
            built: The tasks were built from a corpus, whatever else the data has.
        """
        if self.id == "N3":
            return "arithmetic"
        used = TASK_FILES if self.id == "N9" else self.tasks  # BShift alone can settle N9
        with_trees = kind in ("senteval", "public", "trees")
        stand_ins = not with_trees and any(task in ANALOGUES for task in used)
        short = "GridLoc" in self.needs and not full_training
        if stand_ins or short or self.id in _OF_BERT_LARGE or not papers_model:
            return "analogue"
        if kind == "public" and not built and all(PUBLIC.get(task) == OFFICIAL for task in used):
            return "direct"
        return "direct" if kind == "senteval" and self.id != "N19" else "rebuilt"


@cache
def rules() -> dict[str, Rule]:
    places: dict[str, dict[str, Any]] = {
        claim: {"chapter": chapter, "tasks": tuple(tasks.split())}
        for chapter, groups in _PLACES.items()
        for claims, tasks in groups.items()
        for claim in claims.split()
    }
    with RULES_FILE.open(encoding="utf-8", newline="") as file:
        rows: list[dict[str, Any]] = list(csv.DictReader(file))
    return {row["id"]: Rule(**row, **places[row["id"]]) for row in rows}


def verdict(outcome: str, evidence: str) -> str:
    """An analogue can neither confirm nor refute a paper, so it has words of its own."""
    if outcome == OPEN:
        return "inconclusive"
    if evidence == "analogue":
        return "same pattern" if outcome == MET else "different pattern"
    return "holds" if outcome == MET else "does not hold"


def why_no_verdicts(data_kind: str, profile: str) -> str:
    """Empty for a run that may judge the papers."""
    if data_kind == "builtin":
        return "The built-in corpus gives values, but no verdict on the papers."
    if profile in ("smoke", "quick"):
        return f"The {profile} profile gives values, but no verdict on the papers."
    return ""
