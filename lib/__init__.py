"""Probebook's methods, and the plumbing that its notebooks share.

Public: the names in `__all__` of `extraction`, `probing`, `attribution` and `gridloc`.
Every other module is internal and may change between releases.
"""
