"""The dataset keys, spelled the same in the marker, the API, `[dataset]` and the command line."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Final, Literal

from pytest_realism.core.errors import InputError, did_you_mean
from pytest_realism.core.files import is_address
from pytest_realism.data.frame import ORDERS, SCALES
from pytest_realism.data.sources import Source, in_memory, source_at

ROAD_CONDITIONS = ("clear", "fog", "rain", "snow", "night")
AUTO: Final = "auto"  # a sample that grows until the verdict is known
ALL: Final = "all"  # the encoders see every frame, and not only those that the limits need
MAX_CLIP_FRAMES = 10**4
_WHOLE_NUMBERS = {"sample": (1, 10**9), "bit_depth": (8, 16), "clip_frames": (1, MAX_CLIP_FRAMES)}


@dataclass(frozen=True)
class DatasetSpec:
    path: Source
    condition: str | None = None
    originals: Source | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    scenes: str | Source | None = None  # a pattern, "folders", or the path of a CSV file
    groups: str | None = None
    boxes: Source | None = None
    masks: Source | None = None
    classes: Literal["folders"] | None = None
    real: Source | None = None
    real_boxes: Source | None = None
    real_masks: Source | None = None
    sample: int | Literal["auto", "all"] | None = None
    bit_depth: int | None = None
    pixels: str = ""  # how arrays are meant: one of ORDERS, one of SCALES, or one of each
    clip_frames: int = 16
    sequence: bool | None = None  # None leaves it to the pictures whether they are a clip

    @property
    def scene_list(self) -> Source | None:
        return None if isinstance(self.scenes, str) else self.scenes

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any], base: Path) -> DatasetSpec:
        """Build a spec from the keys that a user typed, checking each. Paths start at `base`."""
        for key in keys:
            if key not in DATASET_KEYS:
                known = [*DATASET_KEYS, "thresholds", "reference", "variant"]
                raise InputError(f"Unknown argument '{key}'. {did_you_mean(key, known)}")
        given = {key: _parse(key, value, base) for key, value in keys.items() if value is not None}
        if "path" not in given:
            raise InputError("No frames were named. Give the path of a folder.")
        for key in given.keys() & {"real_boxes", "real_masks"} if "real" not in given else ():
            raise InputError(f"`{key}` labels the real frames. Name those with `real` (--real).")
        return cls(**given)


DATASET_KEYS = tuple(field.name for field in fields(DatasetSpec))


def condition_name(typed: str) -> str:
    return typed.strip().casefold()


def _parse(key: str, value: Any, base: Path) -> Any:
    if key == "sample" and value in (AUTO, ALL):
        return value
    if key in _WHOLE_NUMBERS:
        least, most = _WHOLE_NUMBERS[key]
        if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
            other = ', "auto" or "all"' if key == "sample" else ""
            raise InputError(
                f"`{key}` must be a whole number from {least} to {most:,}{other}: {value!r}."
            )
        return value
    if key == "classes" and value != "folders":
        raise InputError(
            f'`classes` can only be "folders", for a class in each sub-folder: {value!r}.'
        )
    if key == "sequence":
        if not isinstance(value, bool):
            raise InputError(f"`sequence` must be true or false, not {value!r}.")
        return value
    if key in ("include", "exclude"):
        globs = tuple(value) if isinstance(value, list | tuple) else (value,)
        if not all(isinstance(glob, str) for glob in globs):
            raise InputError(f"`{key}` must be a glob or a list of globs, not {value!r}.")
        return globs
    if isinstance(value, Source):
        return value
    if not isinstance(value, str | os.PathLike):
        if key in ("path", "originals", "real"):
            return in_memory(value)
        raise InputError(f"`{key}` must be text or a path, not {type(value).__name__}.")
    text = os.fspath(value)
    if key == "pixels":
        words = sorted(text.lower().replace(",", " ").split())
        kinds = [ORDERS if word in ORDERS else word in SCALES for word in words]
        if not all(kinds) or len(set(kinds)) < len(words):
            raise InputError(
                f"`pixels` takes {' or '.join(ORDERS)}, one of {', '.join(SCALES)}, or one word "
                f'of each kind, as in "bgr 0..255": {value!r}.'
            )
        return " ".join(words)
    is_table = key == "scenes" and (text.lower().endswith(".csv") or is_address(text))
    if key in ("path", "originals", "boxes", "masks") or key.startswith("real") or is_table:
        return source_at(text, base)
    return condition_name(text) if key == "condition" else text
