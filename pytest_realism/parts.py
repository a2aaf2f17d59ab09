"""What one kind of evidence stores in a reference."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Part:
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    meta: dict[str, Any] = field(default_factory=dict)  # plain JSON


def checked(array: NDArray[Any], shape: tuple[int | None, ...], kind: str = "f") -> NDArray[Any]:
    """A stored array, if it is finite and of that shape and kind. None stands for any length."""
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if not (fits and array.size and array.dtype.kind == kind and np.isfinite(array).all()):
        raise ValueError(f"an array of {array.dtype} {array.shape} is not the expected {shape}")
    return array
