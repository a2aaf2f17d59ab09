"""Small networks that read a frame's patch tokens and pixel cues. `training.damage` fits them.

They share one shape, and each was fitted without a different part of the sources. Their mean
raises fewer false alarms on a new subject than any one of them.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from pytest_realism.core.arrays import Floats
from pytest_realism.core.files import digest_file
from pytest_realism.evidence.regions.cues import SIGNED, Cues
from pytest_realism.evidence.regions.tokens import GRID

WEIGHTS = Path(__file__).with_name("damage.safetensors")
LOCAL = ("hole", "missing texture", "speckle", "smear", "blocks", "tear", "stripes")
WHOLE = ("pixelated", "banded", "noisy", "speckled", "garbled", "ghosting", "overflow")
AMBIGUOUS = ("blurred", "compressed", "turned", "swapped", "false colours", "linear")
# The first output is for any kind in LOCAL or WHOLE, so it also finds kinds that the fit never saw.
# It leaves out the AMBIGUOUS kinds, since a sound picture can look like each of them.
OUTPUTS = ("any", *AMBIGUOUS, *LOCAL, *WHOLE)
_OPPOSITE = list(reversed(range(GRID**2)))


@functools.cache
def shipped() -> dict[str, Floats]:
    """Load the shipped damage networks' weights, and their limits."""
    return {name: array.astype(np.float32) for name, array in load_file(WEIGHTS).items()}


@functools.cache
def revision() -> str:
    return digest_file(WEIGHTS)[:12]


def run(tokens: Floats, cues: Cues) -> tuple[Floats, Floats]:
    """Return the frame's log odds of each of OUTPUTS, and each cell's log odds of damage."""
    weights, inputs = shipped(), (tokens[None], cues.cells[None], cues.frame[None, None])
    odds, cells = by_cells(weights, *inputs)
    return (odds + as_a_whole(weights, pooled(*inputs))).mean(0) / 2, cells.mean(0)


def blind(cues: Cues) -> Floats:
    """Return the log odds of each of OUTPUTS with no tokens, as some frames had in the fit."""
    weights = shipped() | {"own.tokens": np.zeros((1, 1), np.float32)}
    inputs = np.zeros((1, 1, 1), np.float32), cues.cells[None], cues.frame[None, None]
    return np.asarray(by_cells(weights, *inputs)[0].mean(0))


# The functions below take numpy's arrays or torch's, so that the fit runs this same code. Their
# first axis is for a batch of frames in the fit, and for the networks otherwise.


def _layer(weights: Mapping[str, Any], name: str, **inputs: Any) -> Any:
    return sum((x @ weights[f"{name}.{key}"] for key, x in inputs.items()), weights[name])


def _standard(weights: Mapping[str, Any], name: str, values: Any) -> Any:
    return (values - weights[f"{name}.mean"]) / weights[f"{name}.scale"]


def pooled(tokens: Any, cells: Any, frame: Any) -> dict[str, Any]:
    """Summarise the cells, as the inputs of `as_a_whole`."""
    usual = cells.mean(1)[:, None]
    spread = ((cells - usual) ** 2).mean(1)[:, None] ** 0.5
    return {"token": tokens.mean(1)[:, None], "usual": usual, "spread": spread, "frame": frame}


def as_a_whole(weights: Mapping[str, Any], inputs: Mapping[str, Any]) -> Any:
    """Return the log odds of each of OUTPUTS, from the frame's summary alone."""
    inputs = {name: _standard(weights, name, own) for name, own in inputs.items()}
    return _layer(weights, "verdict", whole=_layer(weights, "whole", **inputs).clip(0))[:, 0]


def by_cells(weights: Mapping[str, Any], tokens: Any, cells: Any, frame: Any) -> tuple[Any, Any]:
    """Return the log odds of each of OUTPUTS, and of damage in each cell."""
    layer = functools.partial(_layer, weights)
    overall = layer("overall", cues=_standard(weights, "frame", frame)).clip(0)
    texture = layer("texture", cues=_standard(weights, "cells", cells)).clip(0)
    own = layer("own", tokens=tokens, texture=texture).clip(0)
    mean = own.mean(1)[:, None]
    # Each cell sees its neighbours, its row, its column, the frame, and the cell opposite it,
    # since a letterbox or a lens's rim has a twin on the far side.
    placed = layer("placed", mean=mean, overall=overall, own=own, twin=own[:, _OPPOSITE])
    grid = own.reshape(len(own), GRID, GRID, -1)
    rows, columns = layer("row", own=grid.mean(2)), layer("column", own=grid.mean(1))
    near = weights["near"][..., None, :, :] @ layer("beside", own=own).reshape(grid.shape)
    near = (weights["near"] @ near.reshape(len(own), GRID, -1)).reshape(grid.shape)
    placed = (placed + (near + rows[:, :, None] + columns[:, None]).reshape(own.shape)).clip(0)
    cell_odds = layer("cell", placed=placed)
    attention = 2 ** cell_odds.clip(-30, 30)
    worst = (attention / attention.sum(1)[:, None]).swapaxes(1, 2) @ placed
    # How each feature varies with hue and height reveals swapped colours and a turned frame.
    signed = cells[..., SIGNED].swapaxes(1, 2) / GRID**2
    leans = (signed @ own).reshape(len(own), 1, -1)
    contrasts = ((signed - signed.mean(2)[..., None]) @ own).reshape(leans.shape)
    summary = layer(
        "summary",
        worst=worst,
        placed=placed.mean(1)[:, None],
        own=mean,
        overall=overall,
        leans=leans,
        contrasts=contrasts,
    )
    return layer("output", summary=summary.clip(0))[:, 0], cell_odds[..., 0]
