"""Side-by-side measurements.

The commands are `speed`, `scale`, `memory`, `gridloc_batches` and `official_splits`.
"""

import lib  # noqa: F401  (before torch, as in a user's program)
