"""Side-by-side measurements.

The commands are `speed`, `scale`, `memory`, `gridloc_batches` and `official_splits`.
"""
