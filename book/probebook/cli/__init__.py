"""The command line: running notebooks and rendering the book. Internal."""

import sys

# Where JupyterLab has installed this module, importing jsonschema spends seconds compiling its
# grammar of IRIs. Nothing here checks that format, and jsonschema does without it.
UNUSED_GRAMMAR = "rfc3987_syntax"
sys.modules.setdefault(UNUSED_GRAMMAR, None)  # type: ignore[arg-type]
