"""The papers' claims: their rules, their statistics and their verdicts."""

from probebook.claims.checks import Check, beside, either, part_of, require
from probebook.claims.layers import peak, twelve

__all__ = ["Check", "beside", "either", "part_of", "peak", "require", "twelve"]
