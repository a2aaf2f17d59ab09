"""Finding and downloading a model's files, and explaining what goes wrong as it loads or runs."""

from __future__ import annotations

import glob
import json
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from pytest_realism.compute.hardware import choose_device, exact_float32
from pytest_realism.compute.tensor_download import Tensors, download_tensors
from pytest_realism.core.errors import InputError, RealismError, SetupError, first_line, listed
from pytest_realism.core.files import digest_file, digest_of, is_absolute, write_atomically
from pytest_realism.core.settings import default_cache_dir

# Pinned, so that an upload to the hub can't change a verdict and a warm run needs no network.
PINNED = {
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "HuggingFaceTB/SmolVLM-500M-Instruct": "753c1752602b5e739af7a7fa6947a635051897a3",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
}
# Only SigLIP's vision tower is ever run, and it is 372 MB of the model's 813 MB.
_USED_TENSORS = {
    "google/siglip-base-patch16-224": Tensors(
        "vision_model.", "5ea13dd0ce58566f9d843e5b3413a50abc03a4a1a556b115c53c51d3df7d980e"
    ),
}
LOCAL = "local-"
CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
# Weights load from safetensors alone: the other formats are pickles.
_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
_WEIGHTS, _SHARDS = "model.safetensors", "model.safetensors.index.json"
JUDGES = ("idefics3", "smolvlm")  # the architectures whose tokenizer is read too
_CHANGED = "The {} in {} have changed. Restore them, or fit the reference again."
_FETCH = "`realism models fetch --model NAME --to DIR`"


@dataclass(frozen=True)
class Model:
    name: str  # a hub name, or the last part of a folder's path
    revision: str  # a hub commit, or the digest of the folder's weights
    configs: str = ""  # the digest of a folder's configuration and preprocessing
    folder: Path | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        # A reference may come from anyone, and its revisions become parts of paths.
        if not re.fullmatch(f"[0-9a-f]{{40}}|{LOCAL}[0-9a-f]{{16}}", self.revision):
            raise InputError(f"The model {self.name} has no valid revision: {self.revision!r}.")

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}"

    @property
    def is_local(self) -> bool:
        return self.revision.startswith(LOCAL)

    @property
    def key(self) -> str:
        """Text that identifies the model's weights and configuration in cache keys."""
        return f"{self.revision}/{self.configs}" if self.is_local else str(self)

    def to_json(self) -> dict[str, str]:
        """Return the model's entry for a reference file. Saving makes `folder` relative."""
        every = vars(self) | {"folder": self.folder and self.folder.as_posix()}
        return {key: value for key, value in every.items() if value}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Model:
        name, folder = str(entry["name"]), entry.get("folder")
        if is_absolute(name):  # An earlier reference, which named a folder by its whole path.
            name, folder = name.rpartition("/")[2], name
        configs = str(entry.get("configs", ""))
        return cls(name, str(entry["revision"]), configs, Path(folder) if folder else None)


def resolve(name: str) -> Model:
    """Pin a hub name or a local folder to the weights that it holds today."""
    if Path(name).is_dir():
        folder = Path(name).resolve()
        return Model(folder.name, _weights_digest(folder), _configs_digest(folder), folder)
    if name in PINNED:
        return Model(name, PINNED[name])
    fetched = _fetched(f"{glob.escape(_folder_name(name))}/*")
    return Model(name, (fetched[-1] if fetched else _download(name, None)).name)


def as_configured(model: Model) -> Model:
    """Return a local model with its configuration's digest. Raise an error if that changed."""
    # A cluster's client need not have the folder.
    if not model.is_local or (model.configs and not _local_folders(model)):
        return model
    return replace(model, configs=_configs_digest(_configured(model)[0]))


def named_apart(models: Sequence[Model]) -> list[Model]:
    """Add a number to the names that several models share, since metrics are reported by name."""
    counts = Counter(model.name for model in models)
    return [
        replace(model, name=f"{model.name}-{number}") if counts[model.name] > 1 else model
        for number, model in enumerate(models, 1)
    ]


def remember_folder(model: Model) -> None:
    """Save a local model's folder in the cache, since a reference holds no absolute path."""
    if model.folder:
        with suppress(SetupError):  # The cache may be read-only.
            write_atomically(_note_file(model), os.fsencode(model.folder))


def locate(model: Model) -> Path:
    """Return the folder with the model's files, after downloading or mending them if need be."""
    folder = _folder_of(model)
    # Some versions of transformers fetch and run a kernel that a configuration names.
    config = json.dumps(read_config(folder / CONFIG))
    if re.search(r'_implementation\w*": (\{[^}]*)?"[^"]*/', config):
        raise SetupError(
            f"The {CONFIG} of {model.name} asks for code from the hub, which is never run. Remove "
            "its `attn_implementation`, or use another model."
        )
    return folder


def _folder_of(model: Model) -> Path:
    if model.is_local:
        folders = _configured(model)
        for folder in folders:
            if _weights_digest(folder) == model.revision:
                return folder
        raise SetupError(_CHANGED.format("weights", folders[0]))
    copies = _fetched(f"{glob.escape(_folder_name(model.name))}/{model.revision}")
    if copies and not (lacking := _lacking_files(copies[0], model.name in PINNED)):
        return copies[0]
    try:
        return _download(model.name, model.revision)
    except SetupError:
        if not copies:
            raise
        raise SetupError(
            f"The model in {copies[0]} lacks all or part of {listed(lacking)}, and it can't be "
            f"downloaded. Run {_FETCH} where there is a network, and copy the folder again."
        ) from None


def fetch(model: Model, models_dir: Path) -> Path:
    """Copy a model into a folder that REALISM_MODELS_DIR can name on another machine."""
    target = models_dir / _folder_name(model.name) / model.revision
    with loading(model):
        outdated = model.is_local and _configs_digest(target) != model.configs
        if outdated or _lacking_files(target, model.name in PINNED):
            aside = models_dir / f".{model.revision}.tmp"
            shutil.copytree(locate(model), aside, dirs_exist_ok=True)
            shutil.rmtree(target, ignore_errors=True)
            target.parent.mkdir(exist_ok=True)
            aside.rename(target)
    return target


@contextmanager
def loading(model: Model) -> Iterator[None]:
    """Turn whatever a loader raises into a message that names the model."""
    try:
        yield
    except RealismError:
        raise
    except Exception as error:
        advice = "Check that its files are whole, and that transformers is new enough for it."
        full = getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError)
        if isinstance(error, MemoryError | full):
            advice = "Free some memory, or lower `batch_size`."
        raise SetupError(
            f"The model {model.name} can't be loaded: {first_line(error)} {advice}"
        ) from None


@contextmanager
def running(model: Model, device: str) -> Iterator[None]:
    """Run a model in exact float32, and turn a failure into advice on the settings."""
    import torch

    chosen = choose_device(device)
    try:
        with exact_float32(), torch.no_grad(), torch.autocast(chosen.type, enabled=False):
            yield
    except RealismError:
        raise
    except Exception as error:
        raise SetupError(
            f"The model {model.name} failed on {chosen}: {first_line(error)} If memory ran out, "
            "lower `batch_size`. Otherwise try another `device` or `precision`."
        ) from None


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Silence transformers, which would list every weight of a tower that is not loaded."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _download(name: str, revision: str | None) -> Path:
    """Return a hub model's folder, after downloading whatever is missing or cut short."""
    try:
        # A fixed revision that is already here needs no network, nor the slow import of a client.
        if revision and not _lacking_files(whole := _snapshot(name, revision), True):
            return whole
        if name in _USED_TENSORS and revision == PINNED[name]:
            return _download_used(name, revision)

        from huggingface_hub import hf_hub_download, snapshot_download

        folder = Path(snapshot_download(name, revision=revision, allow_patterns=_FILES))
        # The hub's client trusts any file that is there, and with no network any folder.
        for file in _lacking_files(folder, name in PINNED):
            hf_hub_download(name, file, revision=folder.name, force_download=True)
        return folder
    except Exception as error:
        raise SetupError(
            f"The model {name} can't be loaded: {first_line(error)} Check the name and the "
            "network; a gated model needs `hf auth login`. For a machine with no network, run "
            "`realism models fetch --to DIR` elsewhere and set REALISM_MODELS_DIR to the copy."
        ) from None


def _download_used(name: str, revision: str) -> Path:
    """Return a folder with the model's configuration and only the tensors that are used."""
    # It is in the hub's cache, which CI jobs keep, under a name that no other program asks for.
    folder = _snapshot(f"{name}.used-by-pytest-realism", revision)
    if not _lacking_files(folder, True):
        return folder

    from filelock import FileLock
    from huggingface_hub import hf_hub_download, hf_hub_url

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent.with_name("download.lock")):
        for file in _lacking_files(folder, True):  # Another process may have just finished.
            if file == _WEIGHTS:
                url = hf_hub_url(name, file, revision=revision)
                download_tensors(url, _USED_TENSORS[name], folder / file)
            else:
                cached = _snapshot(name, revision) / file
                is_cut = cached.exists() and not _is_whole(cached)
                source = hf_hub_download(name, file, revision=revision, force_download=is_cut)
                write_atomically(folder / file, Path(source).read_bytes())
    return folder


def _snapshot(name: str, revision: str) -> Path:
    """Return the folder where the hub's cache keeps this revision of a model."""
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, f"models--{_folder_name(name)}", "snapshots", revision)


def _lacking_files(folder: Path, has_preprocessor: bool) -> list[str]:
    """List the files that loading needs and that are missing or cut short."""
    config, shards = read_config(folder / CONFIG), read_config(folder / _SHARDS)
    needed = [CONFIG]
    if has_preprocessor or os.path.lexists(folder / PREPROCESSOR):
        needed.append(PREPROCESSOR)
    if config and config.get("model_type") in JUDGES:
        needed += ["tokenizer.json", "tokenizer_config.json"]
    if shards is None and os.path.lexists(folder / _SHARDS):
        needed.append(_SHARDS)
    else:
        needed += sorted(set(shards["weight_map"].values())) if shards else [_WEIGHTS]
    return [name for name in needed if not _is_whole(folder / name)]


def _is_whole(file: Path) -> bool:
    if file.suffix == ".json":
        return read_config(file) is not None
    try:
        with safe_open(file, "numpy"):  # It reads the header, and holds the file's length to it.
            return True
    except (OSError, SafetensorError):
        return False


def read_config(file: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, TypeError, ValueError):
        return None


def _local_folders(model: Model) -> list[Path]:
    """List the folders where a local model may be, the likeliest first."""
    own = [model.folder] if model.folder else []
    with suppress(OSError):
        own.append(Path(os.fsdecode(_note_file(model).read_bytes())))
    return _fetched(f"*/{model.revision}") + list(filter(os.path.isdir, own))[:1]


def _configured(model: Model) -> list[Path]:
    """List the model's folders whose configuration is unchanged, or raise an error."""
    if not (folders := _local_folders(model)):
        raise SetupError(
            f"The model folder {model.folder or model.name} is not here. Put it back, or copy it "
            f"with {_FETCH} and set REALISM_MODELS_DIR to DIR."
        )
    if same := [folder for folder in folders if model.configs in ("", _configs_digest(folder))]:
        return same
    raise SetupError(_CHANGED.format("configuration files", folders[0]))


def _weights_digest(folder: Path) -> str:
    weights = sorted(folder.glob("*.safetensors"))
    if not weights:
        raise SetupError(f"The model folder {folder} has no *.safetensors file. Check the path.")
    return LOCAL + digest_of("".join(map(digest_file, weights)))[:16]


def _configs_digest(folder: Path) -> str:
    """Return a digest of the model's parsed configuration, which line endings don't change."""
    configs = [read_config(folder / name) for name in (CONFIG, PREPROCESSOR)]
    return digest_of(json.dumps(configs, sort_keys=True))[:16]


def _note_file(model: Model) -> Path:
    return default_cache_dir() / "model-folders" / model.revision


def _fetched(pattern: str) -> list[Path]:
    """List the matching folders that `realism models fetch` made in REALISM_MODELS_DIR."""
    home = os.environ.get("REALISM_MODELS_DIR")
    return sorted(Path(home).expanduser().glob(pattern)) if home else []


def _folder_name(name: str) -> str:
    return "--".join(name.replace(":", "").strip("/").split("/"))
