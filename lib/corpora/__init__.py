"""Readers, task builders and the built-in corpus. Internal."""
