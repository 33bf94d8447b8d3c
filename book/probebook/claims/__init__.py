"""The papers' claims: their rules, their statistics and their verdicts."""
