"""Which models the papers used, and which others a run sets beside its own."""

from dataclasses import replace

from lib.errors import InputError
from lib.models.checkpoints import Checkpoint, find_checkpoints, is_local
from lib.support.digests import file_digest
from probebook.settings import PROFILES, Settings

# SHA-256 of model.safetensors on the hub. A name proves nothing: any folder can have it.
_WEIGHTS = {
    "bert-base-uncased": "68d45e234eb4a928074dfd868cead0219ab85354cc53d20e772753c6bb9169d3",
    "roberta-base": "5bde1d28afb363d0103324efeb5afc8b2b397fe5e04beabb9b1ef355255ade81",
}


def is_published(checkpoint: Checkpoint, name: str) -> bool:
    """Whether these are the weights of `bert-base-uncased`, or of `roberta-base`."""
    file = checkpoint.folder / "model.safetensors"
    trained = checkpoint.random_seed is None
    return trained and file.is_file() and file_digest(file) == _WEIGHTS[name]


def find_others(
    settings: Settings, main: Checkpoint, *, download: bool
) -> tuple[list[Checkpoint], list[str]]:
    """The models of `other_models` that differ from the main one, and the names not found.

    Only a profile's own choice may be missing, so that a build still works with no network.
    """
    if settings.other_models is None:
        return [replace(main.untrained(), label=f"{main.label} (untrained)")], []
    chosen = settings.other_models != PROFILES[settings.profile].other_models
    models: dict[str, Checkpoint] = {main.key: main}
    missing = []
    for name in filter(None, map(str.strip, settings.other_models.split(","))):
        if name.lower() == "none":
            continue
        if not (chosen or download or is_local(name)):
            missing.append(name)
            continue
        try:
            other = find_checkpoints([main, name])[1].at(main.precision)
        except InputError:
            if chosen:
                raise
            missing.append(name)
            continue
        if other.label in [model.label for model in models.values()]:
            other = replace(other, label=f"{other.label} ({len(models) + 1})")
        models.setdefault(other.key, other)
    return list(models.values())[1:], missing
