"""Scores, their intervals and tests, and summaries of tidy frames. Nothing here needs torch."""
