"""How a run is carried out. Nothing here changes what a metric means."""

from __future__ import annotations

import os
import re
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from pytest_realism.errors import InputError, did_you_mean

PRECISIONS = ("auto", "float32", "bfloat16")


def default_cache_dir() -> Path:
    chosen = os.environ.get("REALISM_CACHE_DIR")
    if chosen:
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_cache_path("pytest-realism", appauthor=False)


@dataclass(frozen=True)
class Settings:
    cache_dir: Path = field(default_factory=default_cache_dir)
    cache_limit_gb: float = 10.0
    device: str = "auto"
    precision: str = "auto"
    batch_size: int | None = None
    scheduler: str | None = None
    update: bool = False
    live: bool = False
    max_calls: int = 500
    allowed_hosts: tuple[str, ...] = ()
    started: float = field(default_factory=time.time)
    # A scratch folder that the workers of one pytest run share. It is made on first use.
    shared_dir: Path | None = None

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            hint = did_you_mean(self.precision, PRECISIONS)
            raise InputError(f"Unknown precision '{self.precision}'. {hint}")
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", self.device):
            raise InputError(f"Unknown device '{self.device}'. Use auto, cpu, mps, cuda or cuda:N.")
        if self.batch_size is not None and self.batch_size < 1:
            raise InputError(f"batch_size must be 1 or more, not {self.batch_size}.")
        if self.max_calls < 0 or not self.cache_limit_gb >= 0:
            raise InputError("max_calls and cache_limit_gb must be 0 or more.")

    def lock(self, name: str) -> AbstractContextManager[Any]:
        """Held by one worker of this run at a time. The system frees it if the holder dies."""
        if self.shared_dir is None:
            return nullcontext()
        from filelock import FileLock

        self.shared_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.shared_dir / f"{name}.lock")
