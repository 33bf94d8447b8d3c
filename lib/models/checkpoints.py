"""Finding a model's files and identifying them by content, without loading the model."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from glob import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

from lib.errors import InputError
from lib.models import hub
from lib.support.digests import digest, files_digest
from lib.support.phrases import layer_list
from lib.support.scripts import printable

_FORMATS = (("model", "safetensors"), ("pytorch_model", "bin"))
_WEIGHTS = tuple(f"{stem}*.{kind}" for stem, kind in _FORMATS)
_CHAT_TEMPLATE = "chat_template.jinja"  # in no key, since a chat is known by the text that it gives
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")
_MODEL_FILES = ("config.json", "*.index.json", *_WEIGHTS)
_TOKENIZER_FILES = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    *_VOCABULARIES,
)
# Earlier releases gave these families wrong vectors, which another key leaves behind: by padding
# their batches, or by taking block 1 for layer 0.
_ONCE_WRONG = {
    "unpadded": ("convbert", "cpmant", "fnet", "mobilebert", "nystromformer", "reformer", "yoso"),
    "from the embeddings": ("falcon_mamba", "mamba", "rwkv", "xlstm"),
}
_ADAPTED = {
    "CAUSAL_LM": "ForCausalLM",
    "FEATURE_EXTRACTION": "ForFeatureExtraction",
    "QUESTION_ANS": "ForQuestionAnswering",
    "SEQ_2_SEQ_LM": "ForSeq2SeqLM",
    "SEQ_CLS": "ForSequenceClassification",
    "TOKEN_CLS": "ForTokenClassification",
}


@dataclass(frozen=True)
class Checkpoint:
    """A model and its tokenizer, on disk or in memory.

    Attributes:
        label: What pages and tables call the model: its hub name, or its folder's name.
        files: Changes whenever the weights, the configuration or the tokenizer do.
        random_seed: If set, the weights are drawn at random instead of being read.
        precision: That of the model's arithmetic.
        layers: The only ones whose vectors are made; None is all.
        device: The kind that computes its vectors, and all that is made from them.
        loaded: A `Loaded`, which takes the place of the two folders.
        is_known: False if what it computes cannot be told, so that `files` is a random name.
    """

    label: str
    folder: Path
    tokenizer_folder: Path
    files: str
    random_seed: int | None = None
    precision: str = "float32"
    layers: tuple[int, ...] | None = None
    device: str = "cpu"
    loaded: Any = field(default=None, compare=False)
    is_known: bool = True

    @cached_property
    def key(self) -> str:
        """`files`, with the settings."""
        key = self.files
        if self.precision != "float32":
            key = digest(key, self.precision)
        if self.random_seed is not None:
            # Another release of either library may draw other weights from the same seed.
            versions = version("torch"), version("transformers")
            key = digest(key, "untrained", self.random_seed, *versions)
        if self.layers:
            key = digest(key, "layers", self.layers)
        return key if self.device == "cpu" else digest(key, self.device)

    @property
    def title(self) -> str:
        """The label, with whatever else sets its vectors apart."""
        parts = [self.label]
        if self.random_seed is not None:
            parts.append("random weights")
        if self.layers:
            parts.append(layer_list(self.layers))
        if self.device != "cpu":
            parts.append(f"on {self.device}")
        return ", ".join(parts)

    def as_it_stands(self) -> "Checkpoint":
        """A loaded model may have been trained, hooked or switched since it was last looked at."""
        if not self.loaded:
            return self
        files = self.loaded.digest()
        return replace(self, files=files or uuid4().hex, is_known=files is not None)

    def on(self, device: str) -> "Checkpoint":
        return replace(self, device=device)

    def at(self, precision: str) -> "Checkpoint":
        if precision == self.precision:
            return self
        return replace(self, label=f"{self.label} ({precision})", precision=precision)

    def untrained(self, seed: int = 0) -> "Checkpoint":
        """The same architecture and tokenizer, as they would be before any training."""
        return replace(self, random_seed=seed)


def find_checkpoint(model: Any, tokenizer: Any = None) -> Checkpoint:
    """Resolve a folder, a hub name or `name@revision`; only files not yet on disk are downloaded.

    A model that is already loaded needs its tokenizer, and is not known until `as_it_stands`.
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
        files_digest(folder, _matching(folder, (*_MODEL_FILES, *_indexed(folder)))),
        files_digest(tokenizer_folder, _matching(tokenizer_folder, _TOKENIZER_FILES)),
    )
    for cure, families in _ONCE_WRONG.items():
        if _json(folder / "config.json").get("model_type") in families:
            key = digest(key, cure)
    label = folder.name if Path(model).expanduser().is_dir() else str(model)
    return Checkpoint(printable(label), folder, tokenizer_folder, key)


def _in_memory(model: Any, tokenizer: Any) -> Checkpoint:
    from lib.models.families import load_tokenizer
    from lib.models.loaded import Loaded

    if tokenizer is None:
        raise InputError(
            "A loaded model needs its tokenizer. Give it with tokenizer=.", arguments=["tokenizer"]
        )
    if isinstance(tokenizer, str | Path):
        tokenizer = load_tokenizer(_locate(str(tokenizer), "tokenizer"))
    loaded = Loaded(model, tokenizer)
    name = loaded.stack.config.name_or_path
    label = (Path(name).name if Path(name).is_dir() else name) or type(model).__name__
    return Checkpoint(printable(label), Path(), Path(), uuid4().hex, loaded=loaded, is_known=False)


def find_checkpoints(models: Any, tokenizers: Any = None) -> list[Checkpoint]:
    """One model or a list, labelled apart. A folder without a tokenizer borrows the first's."""
    models = models if isinstance(models, list | tuple) else [models]
    tokenizers = tokenizers if isinstance(tokenizers, list | tuple) else [tokenizers] * len(models)
    if not models or len(tokenizers) != len(models):
        raise InputError("Give at least one model, and one tokenizer for all or one for each.")
    result: list[Checkpoint] = []
    for model, tokenizer in zip(models, tokenizers, strict=True):
        if result and not result[0].loaded and tokenizer is None and _is_bare(model):
            tokenizer = result[0].tokenizer_folder
        new = model if isinstance(model, Checkpoint) else find_checkpoint(model, tokenizer)
        taken = new.label in [checkpoint.label for checkpoint in result]
        result.append(replace(new, label=f"{new.label} ({len(result) + 1})") if taken else new)
    return result


def _is_bare(model: Any) -> bool:
    folder = Path(model).expanduser() if isinstance(model, str | Path) else None
    return folder is not None and folder.is_dir() and not _holds(folder, "tokenizer")


def is_local(model: str) -> bool:
    """Whether finding the model needs no download."""
    return Path(model).expanduser().is_dir() or _cached(model, "model") is not None


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def _holds(folder: Path, part: str) -> bool:
    if part == "tokenizer":
        return bool(_matching(folder, _VOCABULARIES))
    whole = bool(_matching(folder, (*_WEIGHTS, *_indexed(folder)))) and not _absent_shards(folder)
    return whole and (folder / "config.json").is_file()


def _indexed(folder: Path, index: str = "*.index.json") -> list[str]:
    """Patterns for the shards that the folder's indexes name."""
    maps = (_json(file).get("weight_map", {}) for file in folder.glob(index))
    return sorted({escape(Path(shard).name) for weights in maps for shard in weights.values()})


def _absent_shards(folder: Path) -> list[str]:
    """The files of weights that are missing; none if the weights are whole in any one format."""
    if _matching(folder, ("model.safetensors", "pytorch_model.bin")):
        return []
    indexes = (_json(file).get("weight_map", {}) for file in folder.glob("*.index.json"))
    absent = ({f for f in index.values() if not (folder / f).is_file()} for index in indexes)
    # A download may also stop before it has the index.
    unindexed = ["their index"] if _matching(folder, _WEIGHTS) else []
    return sorted(min(absent, key=len, default=unindexed))


def _json(file: Path) -> dict[str, Any]:
    """The file's JSON object; empty if it is unsound, which loading will report."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(file.read_bytes()))
    return {}


def _locate(name: str, part: str) -> Path:
    local = Path(name).expanduser()
    if local.is_dir():
        if part == "model":
            _refuse_adapter(name, local)
        if _holds(local, part):
            return local.resolve()
        if part == "tokenizer":
            raise InputError(
                f"{name} holds no tokenizer. Name one with tokenizer=.", arguments=["tokenizer"]
            )
        if absent := _absent_shards(local):
            raise InputError(
                f"{name} lacks a file of its weights: {absent[0]}. Copy the folder again."
            )
        if inner := [path.name for path in sorted(local.iterdir()) if _holds(path, part)]:
            raise InputError(f"{name} holds no model itself. Give one of: {', '.join(inner)}.")
        raise InputError(
            f"{name} holds no config.json with weights beside it. "
            "Give the folder that save_pretrained wrote."
        )
    is_path = local.exists() or local.is_absolute() or name.startswith(".")
    if is_path or name.partition("@")[0].count("/") > 1:
        raise InputError(f"The {part} {name!r} is not a folder. Give a folder or a hub name.")
    folder = _cached(name, part) or _download(name, part)
    if part == "model":
        _refuse_adapter(name, folder)
    if _holds(folder, part):
        return folder
    failure = f"No whole {part} came from the hub's {name!r}. Check the name and the connection"
    if part == "tokenizer":
        raise InputError(f"{failure}, or name one with tokenizer=.", arguments=["tokenizer"])
    raise InputError(f"{failure}.")


def _download(name: str, part: str) -> Path:
    """The weights come last, so that once they are whole, all is."""
    small = ["config.json", "adapter_config.json", _CHAT_TEMPLATE, *_TOKENIZER_FILES]
    folder = hub.download(name, part, small)
    for stem, kind in _FORMATS if part == "model" else ():
        index = f"{stem}.{kind}.index.json"
        if not _holds(folder, part):
            hub.download(name, part, [f"{stem}.{kind}", index])
        if not _holds(folder, part) and (shards := _indexed(folder, index)):
            hub.download(name, part, shards)
    return folder


def _refuse_adapter(name: str, folder: Path) -> None:
    if (file := folder / "adapter_config.json").is_file():
        if _holds(folder, "model"):  # transformers would apply it, but only if peft is installed
            raise InputError(
                f"{name} holds an adapter beside its weights. Move the files adapter_* to a folder "
                "of their own, and give one of the two folders; or give Study the loaded model."
            )
        config = _json(file)
        kind = f"peft.AutoPeftModel{_ADAPTED.get(config.get('task_type', ''), '')}"
        raise InputError(
            f"{name} holds only an adapter. Merge it into its base model with the peft package: "
            f"`{kind}.from_pretrained({name!r}, ignore_mismatched_sizes=True)"
            ".merge_and_unload().save_pretrained('merged')`. Then give the model merged, with "
            f"tokenizer={config.get('base_model_name_or_path', 'BASE_MODEL')!r}.",
            arguments=["tokenizer"],
        )


def _cached(name: str, part: str) -> Path | None:
    folders = (hub.cached_beside(name, file) for file in ("config.json", "tokenizer_config.json"))
    return next((folder for folder in folders if folder and _holds(folder, part)), None)
