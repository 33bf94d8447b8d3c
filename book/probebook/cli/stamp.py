"""`make stamp`: declare that the source gives the results that its versions stand for."""

import json
import sys

from lib import source
from lib.errors import InputError


def check() -> None:
    if source.edits():
        raise InputError(
            "The code that computes results has been edited since lib/stamp.json was written. "
            "Run `make stamp`."
        )


if __name__ == "__main__":
    if sys.argv[1:] == ["--write"]:
        source.STAMP.write_text(json.dumps(source.digests(), indent=2) + "\n")
    try:
        check()
    except InputError as error:
        sys.exit(str(error))
