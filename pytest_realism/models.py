"""Finding a model's files, and choosing where and at what precision it runs."""

from __future__ import annotations

import functools
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_realism.errors import InputError, RealismError, SetupError, first_line
from pytest_realism.files import digest_file, digest_of

if TYPE_CHECKING:
    import torch

# Pinned, so that an upload to the hub can't change a verdict and a warm run needs no network.
PINNED = {
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "HuggingFaceTB/SmolVLM-500M-Instruct": "753c1752602b5e739af7a7fa6947a635051897a3",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
}
# Weights load from safetensors alone: the other formats are pickles.
_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja"]
_LOCAL = "local-"


@dataclass(frozen=True)
class Model:
    name: str  # a hub name, or the absolute path of a folder
    revision: str  # a hub commit, or the digest of the folder's weights

    def __post_init__(self) -> None:
        # A reference may come from anyone, and its revisions become parts of paths.
        if not re.fullmatch(f"[0-9a-f]{{40}}|{_LOCAL}[0-9a-f]{{16}}", self.revision):
            raise InputError(f"The model {self.name} has no valid revision: {self.revision!r}.")

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}"


def resolve(name: str) -> Model:
    """Fix a hub name or a local folder to the weights that it means today."""
    if Path(name).is_dir():
        return Model(Path(name).resolve().as_posix(), _weights_digest(Path(name)))
    if name in PINNED:
        return Model(name, PINNED[name])
    fetched = sorted(_fetched_folder(name).glob("*")) if _models_dir() else []
    return Model(name, (fetched[-1] if fetched else _snapshot(name, None)).name)


def locate(model: Model) -> Path:
    """The folder with the model's files, downloaded if need be."""
    if _models_dir() and (fetched := _fetched_folder(model.name) / model.revision).is_dir():
        return fetched
    if not model.revision.startswith(_LOCAL):
        return _snapshot(model.name, model.revision)
    found = _weights_digest(Path(model.name))
    if found != model.revision:
        raise SetupError(
            f"The weights in {model.name} have changed ({found}, not {model.revision}). "
            "Restore them, or fit the reference again."
        )
    return Path(model.name)


def fetch(model: Model, models_dir: Path) -> Path:
    """Copy a model into a folder that REALISM_MODELS_DIR can name on another machine."""
    target = models_dir / _folder_name(model.name) / model.revision
    if not target.is_dir():
        aside = models_dir / f".{model.revision}.tmp"
        with loading(model):
            shutil.copytree(locate(model), aside, dirs_exist_ok=True)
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
        raise SetupError(
            f"The model {model.name} can't be loaded: {first_line(error)} "
            "Check that its files are whole, and that transformers is new enough for it."
        ) from None


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Loading one tower of a model makes transformers list every weight of the other."""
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


def choose_device(wanted: str) -> torch.device:
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if wanted == "auto":
        return torch.device(next((kind for kind in present if present[kind]), "cpu"))
    device = torch.device(wanted)
    if not present.get(device.type, True):
        raise SetupError(f"torch finds no {wanted} device here. Use device 'cpu' or 'auto'.")
    return device


def choose_dtype(wanted: str, device: torch.device) -> torch.dtype:
    """bfloat16 only where the hardware multiplies it natively: elsewhere it is slower."""
    import torch

    if wanted != "auto":
        return torch.bfloat16 if wanted == "bfloat16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@functools.cache
def is_avx2_cpu(wanted_device: str) -> bool:
    """Whether models would run on a CPU for which numba compiles AVX2 and nothing wider."""
    from numba import config
    from numba.core.codegen import get_host_cpu_features

    features = get_host_cpu_features().split(",")
    # Teams turn numba off to measure the coverage of their own loops.
    if "+avx2" not in features or "+avx512f" in features or config.DISABLE_JIT:
        return False
    # A build of torch for CPUs can find no other device, and asking it would take seconds.
    surely = wanted_device == "cpu" or (wanted_device == "auto" and "+cpu" in version("torch"))
    return surely or choose_device(wanted_device).type == "cpu"


def choose_batch_size(device: torch.device) -> int:
    import torch

    if device.type != "cuda":
        return 8
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return int(min(128, max(8, free_bytes // 200_000_000)))


def _snapshot(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        # A fixed revision that is already here needs no network. Its weights arrive last.
        here = revision and try_to_load_from_cache(name, "model.safetensors", revision=revision)
        if isinstance(here, str) and Path(here).with_name("preprocessor_config.json").exists():
            return Path(here).parent
        return Path(snapshot_download(name, revision=revision, allow_patterns=_FILES))
    except Exception as error:
        raise SetupError(
            f"The model {name} can't be had: {first_line(error)} Check the name and the "
            "network; a gated model needs `hf auth login`. For a machine with no network, run "
            "`realism models fetch --to DIR` elsewhere and set REALISM_MODELS_DIR to the copy."
        ) from None


def _weights_digest(folder: Path) -> str:
    weights = sorted(folder.glob("*.safetensors"))
    if not weights:
        raise SetupError(f"The model folder {folder} has no *.safetensors file. Check the path.")
    return _LOCAL + digest_of("".join(map(digest_file, weights)))[:16]


def _models_dir() -> str:
    return os.environ.get("REALISM_MODELS_DIR", "")


def _fetched_folder(name: str) -> Path:
    return Path(_models_dir()).expanduser() / _folder_name(name)


def _folder_name(name: str) -> str:
    return "--".join(name.replace(":", "").strip("/").split("/"))
