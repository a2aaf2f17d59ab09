"""Whether each labelled object is still there, on a crop cut from the frames at full size."""

from __future__ import annotations

from enum import IntEnum

import numpy as np
from PIL import Image

from pytest_realism.arrays import Floats
from pytest_realism.pairs.alignment import Alignment
from pytest_realism.pairs.cues import CELL, cues
from pytest_realism.pairs.network import replaced_odds
from pytest_realism.pairs.pictures import Extent, cut, gradients, pooled

CROP_SIZE = (128, 128)
SURROUNDINGS = 0.8  # of the box's size, on each side
# In pixels of the smaller of the two frames. Below this, compression alone can erase an object.
LEAST_LENGTH, LEAST_BREADTH = 12, 4
FAINTEST = 0.15  # of its contrast in the original


class Fate(IntEnum):
    KEPT = 0
    HIDDEN = 1  # by the weather or the dark
    LOST = 2  # removed or replaced
    TOO_SMALL = 3


def fate_of(box: Extent, original: Image.Image, edit: Image.Image, alignment: Alignment) -> Fate:
    sides = (np.subtract(box[2:], box[:2]) * np.minimum(original.size, edit.size)).round(3)
    if sides.max() < LEAST_LENGTH or sides.min() < LEAST_BREADTH:
        return Fate.TOO_SMALL
    if not alignment.holds:
        return Fate.LOST
    window, labelled = window_around(box)
    before = cut(original, CROP_SIZE, window)
    after = cut(edit, CROP_SIZE, alignment.in_edit(window))
    if np.average(replaced_odds(cues(before, after, labelled)), weights=labelled) > 0:
        return Fate.LOST
    faded = _contrast(after, labelled) < FAINTEST * _contrast(before, labelled)
    return Fate.HIDDEN if faded else Fate.KEPT


def window_around(box: Extent) -> tuple[Extent, Floats]:
    """The part of the frame to look at, and the share of each of its cells that the box covers."""
    start, end = np.array(box[:2]), np.array(box[2:])
    margin = SURROUNDINGS * (end - start)
    low, high = np.maximum(start - margin, 0), np.minimum(end + margin, 1)
    count = CROP_SIZE[0] // CELL
    first, last = ((corner - low) / (high - low) * count for corner in (start, end))
    cells = np.arange(count)[:, None]
    across, down = np.clip(np.minimum(last, cells + 1) - np.maximum(first, cells), 0, 1).T
    return (low[0], low[1], high[0], high[1]), np.outer(down, across)


def _contrast(crop: Floats, labelled: Floats) -> float:
    energy = (gradients(pooled(crop, 2)) ** 2).sum((0, 1))
    return float(np.sqrt(np.average(pooled(energy, CELL // 2), weights=labelled)))
