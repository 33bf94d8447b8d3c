"""What is kept on disk: checksummed entries, vectors, and the budget for them."""

from lib.store.entries import Missing, Store

__all__ = ["Missing", "Store"]
