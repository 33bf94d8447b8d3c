"""A model's files on the Hugging Face hub, and in its cache."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lib.errors import InputError


def cached_beside(name: str, file: str) -> Path | None:
    """The folder in which that file of `name` or `name@revision` is cached, if it is."""
    from huggingface_hub import try_to_load_from_cache

    repository, _, revision = name.partition("@")
    try:
        cached = try_to_load_from_cache(repository, file, revision=revision or None)
    except ValueError:  # not a possible hub name
        return None
    return Path(cached).parent if isinstance(cached, str) else None


def download(name: str, part: str, patterns: Sequence[str]) -> Path:
    """Fetch those of the files that are not yet whole on disk, and return their folder."""
    from huggingface_hub import errors, snapshot_download

    repository, _, revision = name.partition("@")
    try:
        options: dict[str, Any] = {"allow_patterns": list(patterns), "ignore_patterns": ["*/*"]}
        return Path(snapshot_download(repository, revision=revision or None, **options))
    except Exception as error:  # the hub's own, the network's and the disk's
        # With a file of the model in the cache, the hub's answer arrives as a cause.
        answer = error.__cause__ if isinstance(error.__cause__, errors.HfHubHTTPError) else error
        status = getattr(getattr(answer, "response", None), "status_code", None)
        if isinstance(answer, errors.GatedRepoError):
            message = (
                f"{name} is gated. Accept its terms at https://huggingface.co/{repository}, then "
                "log in with `hf auth login`, or set HF_TOKEN."
            )
        elif isinstance(answer, errors.RevisionNotFoundError):
            message = f"{repository} has no revision {revision!r}. Give a branch, tag or commit."
        elif status in (401, 403, 404) or isinstance(answer, errors.HFValidationError):
            message = (
                f"Unknown {part} {name!r}: it is not a folder, and the Hugging Face hub does not "
                "offer it. Check the spelling; if it is private, log in with `hf auth login`."
            )
        else:
            cause = f"HTTP status {status}" if status else str(error).strip().partition("\n")[0]
            message = (
                f"The {part} {name!r} is not a folder, and could not be downloaded "
                f"({cause.rstrip('.')}). Run the command again to resume, or give a folder."
            )
        raise InputError(message) from error
