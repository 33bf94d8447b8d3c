"""Finding a model's files and identifying them by content, without loading the model."""

from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lib.errors import InputError
from lib.support.digests import digest, files_digest

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")
_MODEL_FILES = ("config.json", "*.index.json", *_WEIGHTS)
_TOKENIZER_FILES = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    *_VOCABULARIES,
)


@dataclass(frozen=True)
class Checkpoint:
    """A model and its tokenizer, on disk or in memory.

    Attributes:
        label: What pages and tables call the model: its hub name, or its folder's name.
        files: Changes whenever the weights, the configuration or the tokenizer do.
        key: The same, and with the two settings below.
        random_seed: If set, the weights are drawn at random instead of being read.
        precision: That of the model's arithmetic.
        loaded: A `Loaded`, which takes the place of the two folders.
    """

    label: str
    folder: Path
    tokenizer_folder: Path
    files: str
    key: str
    random_seed: int | None = None
    precision: str = "float32"
    loaded: Any = field(default=None, compare=False)

    @property
    def title(self) -> str:
        """The label, with whatever else sets its vectors apart."""
        return self.label + ", random weights" * (self.random_seed is not None)

    def at(self, precision: str) -> "Checkpoint":
        if precision == self.precision:
            return self
        label = f"{self.label} ({precision})"
        return replace(self, label=label, key=digest(self.key, precision), precision=precision)

    def untrained(self, seed: int = 0) -> "Checkpoint":
        """The same architecture and tokenizer, as they would be before any training."""
        # Another release of either library may draw other weights from the same seed.
        key = digest(self.key, "untrained", seed, version("torch"), version("transformers"))
        return replace(self, key=key, random_seed=seed)


def find_checkpoint(model: Any, tokenizer: Any = None) -> Checkpoint:
    """Resolve a folder, a hub name or `name@revision`; only files not yet on disk are downloaded.

    A model that is already loaded needs its tokenizer.
    """
    if not isinstance(model, str | Path):
        return _in_memory(model, tokenizer)
    if not isinstance(tokenizer, str | Path | None):
        raise InputError(
            f"A loaded tokenizer goes with a loaded model, and {model} is a name. Give a list of "
            "tokenizers, with None or a name in its place."
        )
    folder = _locate(str(model), "model")
    tokenizer_folder = _locate(str(tokenizer or model), "tokenizer")
    key = digest(
        files_digest(folder, _matching(folder, _MODEL_FILES)),
        files_digest(tokenizer_folder, _matching(tokenizer_folder, _TOKENIZER_FILES)),
    )
    label = folder.name if Path(model).expanduser().is_dir() else str(model)
    return Checkpoint(label, folder, tokenizer_folder, key, key)


def _in_memory(model: Any, tokenizer: Any) -> Checkpoint:
    from lib.models.families import load_tokenizer
    from lib.models.loaded import Loaded

    if tokenizer is None:
        raise InputError("A loaded model needs its tokenizer. Give it with --tokenizer.")
    if isinstance(tokenizer, str | Path):
        tokenizer = load_tokenizer(_locate(str(tokenizer), "tokenizer"))
    loaded = Loaded(model, tokenizer)
    key, name = loaded.digest(), model.config.name_or_path
    label = Path(name).name if Path(name).is_dir() else name
    return Checkpoint(label or type(model).__name__, Path(), Path(), key, key, loaded=loaded)


def find_checkpoints(models: Any, tokenizers: Any = None) -> list[Checkpoint]:
    """One model or a list, labelled apart. A folder without a tokenizer borrows the first's."""
    models = models if isinstance(models, list | tuple) else [models]
    tokenizers = tokenizers if isinstance(tokenizers, list | tuple) else [tokenizers] * len(models)
    if not models or len(tokenizers) != len(models):
        raise InputError("Give at least one model, and one tokenizer for all or one for each.")
    found: list[Checkpoint] = []
    for model, tokenizer in zip(models, tokenizers, strict=True):
        if found and not found[0].loaded and tokenizer is None and _is_bare(model):
            tokenizer = found[0].tokenizer_folder
        new = model if isinstance(model, Checkpoint) else find_checkpoint(model, tokenizer)
        taken = new.label in [checkpoint.label for checkpoint in found]
        found.append(replace(new, label=f"{new.label} ({len(found) + 1})") if taken else new)
    return found


def _is_bare(model: Any) -> bool:
    folder = Path(model).expanduser() if isinstance(model, str | Path) else None
    return folder is not None and folder.is_dir() and not _holds(folder, "tokenizer")


def find_rival(model: str, main: Checkpoint) -> Checkpoint:
    """The model to compare. One that was saved without a tokenizer borrows the main model's."""
    rival = find_checkpoint(model, main.tokenizer_folder if _is_bare(model) else None)
    rival = rival.at(main.precision)
    return replace(rival, label=f"{rival.label} (compared)") if rival.label == main.label else rival


def is_local(model: str) -> bool:
    """Whether finding the model needs no download."""
    return Path(model).expanduser().is_dir() or _cached(model, "model") is not None


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def _holds(folder: Path, part: str) -> bool:
    if part == "tokenizer":
        return bool(_matching(folder, _VOCABULARIES))
    return (folder / "config.json").is_file() and bool(_matching(folder, _WEIGHTS))


def _locate(name: str, part: str) -> Path:
    local = Path(name).expanduser()
    if local.is_dir():
        if _holds(local, part):
            return local.resolve()
        if part == "tokenizer":
            raise InputError(f"{name} holds no tokenizer. Name one with --tokenizer NAME_OR_DIR.")
        _refuse_adapter(name, local)
        if inner := [path.name for path in sorted(local.iterdir()) if _holds(path, part)]:
            raise InputError(f"{name} holds no model itself. Give one of: {', '.join(inner)}.")
        raise InputError(
            f"{name} holds no config.json with weights beside it. "
            "Give the folder that save_pretrained wrote."
        )
    is_path = local.exists() or local.is_absolute() or name.startswith(".")
    if is_path or _hub(name)[0].count("/") > 1:
        raise InputError(f"The {part} {name!r} is not a folder. Give a folder or a hub name.")
    folder = _cached(name, part)
    if folder is None:
        _download(name, part)
        folder = _cached(name, part)
    if folder is None:
        raise InputError(f"The hub has no {part} files under {name!r}. Check the name.")
    return folder


def _refuse_adapter(name: str, folder: Path) -> None:
    if (folder / "adapter_config.json").is_file():
        raise InputError(
            f"{name} holds only an adapter. Merge it into its base model with the peft package, "
            "and give the new folder: peft.AutoPeftModel.from_pretrained(ADAPTER)"
            ".merge_and_unload().save_pretrained(FOLDER)."
        )


def _hub(name: str) -> tuple[str, str | None]:
    """The repository, and the branch, tag or commit."""
    repository, _, revision = name.partition("@")
    return repository, revision or None


def _cached(name: str, part: str) -> Path | None:
    folders = (_cached_beside(name, file) for file in ("config.json", "tokenizer_config.json"))
    return next((folder for folder in folders if folder and _holds(folder, part)), None)


def _cached_beside(name: str, file: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    repository, revision = _hub(name)
    try:
        found = try_to_load_from_cache(repository, file, revision=revision)
    except ValueError:  # not a possible hub name
        return None
    return Path(found).parent if isinstance(found, str) else None


def _download(name: str, part: str) -> None:
    # Loading is the one way to fetch exactly the files that transformers needs.
    from lib.models.families import load_model, load_tokenizer

    try:
        (load_tokenizer if part == "tokenizer" else load_model)(*_hub(name))
    except InputError as error:
        if adapter := _cached_beside(name, "adapter_config.json"):
            _refuse_adapter(name, adapter)
        if not isinstance(error.__cause__, OSError):
            raise
        raise InputError(
            f"Unknown {part} {name!r}: it is not a folder, and the Hugging Face hub did not "
            "supply it. Check the spelling and the connection, or give a folder."
        ) from error
