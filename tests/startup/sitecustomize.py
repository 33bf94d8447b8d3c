"""Run by every Python that the tests start, which are many and short-lived.

Each would spend seconds looking for garbage among the objects that PyTorch and transformers make
on import, and again on exit.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
