"""The command line: running notebooks and rendering the book. Internal."""

import atexit
import gc
import sys

# For the command and each Python that it starts, this saves seconds twice over. Looking for garbage
# among the objects of a large import finds none, then or on exit. And where JupyterLab has
# installed rfc3987_syntax, jsonschema would compile a grammar that nothing here uses.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
