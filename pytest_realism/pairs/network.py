"""A small network that reads the cues, and says which cells were removed or replaced.

Whether lost edges are fog or an erased car depends on everything around them, which is easier
to fit than to write down. `python -m benchmarks.pairs_fit` makes the weights.
"""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from pytest_realism.arrays import Floats
from pytest_realism.files import digest_file

WEIGHTS = Path(__file__).with_name("network.safetensors")
DILATIONS = (1, 2, 4, 1)


@functools.cache
def revision() -> str:
    return digest_file(WEIGHTS)[:12]


def replaced_odds(cues: Floats) -> Floats:
    """The log of the odds, for each cell."""
    hidden = _layer("narrow", np.maximum(_layer("widen", cues), 0))
    for block, dilation in enumerate(DILATIONS):
        seen = np.maximum(hidden, 0)
        # The whole picture's mean says how faithful this editor is elsewhere.
        overall = _layer(f"overall.{block}", seen.mean((1, 2), keepdims=True))
        hidden = hidden + _layer(f"nearby.{block}", _neighbours(seen, dilation)) + overall
    return np.asarray(_layer("decide", np.maximum(hidden, 0))[0])


def _neighbours(planes: Floats, dilation: int) -> Floats:
    padded, (height, width) = np.pad(planes, [(0,), (dilation,), (dilation,)]), planes.shape[1:]
    steps = (0, dilation, 2 * dilation)
    return np.stack([padded[:, y : y + height, x : x + width] for y in steps for x in steps], 1)


def _layer(name: str, planes: Floats) -> Floats:
    weight, bias = _weights()[f"{name}.weight"], _weights()[f"{name}.bias"]
    flat = weight.reshape(len(bias), -1)
    mixed = flat @ planes.reshape(flat.shape[1], -1) + bias[:, None]
    return np.asarray(mixed.reshape(-1, *planes.shape[-2:]))


@functools.cache
def _weights() -> dict[str, Floats]:
    return dict(load_file(WEIGHTS))
