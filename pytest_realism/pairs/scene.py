"""What an edit did to the frame as a whole: nothing at all, or too much in one place."""

from __future__ import annotations

import numpy as np
from PIL import Image

from pytest_realism.arrays import Floats
from pytest_realism.pairs.cues import cues
from pytest_realism.pairs.network import replaced_odds
from pytest_realism.pairs.pictures import FRAME_SIZE, Extent, around, cut, gradients

# In grey levels. Saving or resizing a frame stays under both, and the lightest weather does not.
MOST_DRIFT = 2.5
MOST_SPECK = 6.0
_MOST_SPECKS = 0.0005  # of the frame
_LUMA = np.array([0.299, 0.587, 0.114])  # Codecs keep it far better than they keep colour.


def is_unchanged(original: Image.Image, edit: Image.Image) -> bool:
    """The same picture, whatever its size or compression."""
    width, height = np.clip(np.minimum(original.size, edit.size) // 2, 1, FRAME_SIZE).tolist()
    before, after = cut(original, (width, height)), cut(edit, (width, height))
    if np.abs(around(after - before, 3)).mean() > MOST_DRIFT:
        return False
    # Codecs and resampling err beside edges. Drops and flakes fall anywhere.
    excused = 1.5 * around(np.hypot(*gradients(before.mean(0))))
    specks = np.abs(np.tensordot(_LUMA, after - before, 1)) > MOST_SPECK + excused
    return bool(specks.mean() <= _MOST_SPECKS)


def worst_region(original: Floats, edit: Floats) -> tuple[float, Extent]:
    """The log of the odds that some region was removed or replaced, and the likeliest region."""
    from scipy import ndimage

    odds = replaced_odds(cues(original, edit))
    blocks = (odds[:-1, :-1] + odds[1:, :-1] + odds[:-1, 1:] + odds[1:, 1:]) / 4
    peak = np.unravel_index(blocks.argmax(), blocks.shape)
    parts = ndimage.label(blocks >= min(blocks[peak], blocks[peak] / 3))[0]
    rows, columns = np.nonzero(parts == parts[peak])
    corners = np.array([columns.min(), rows.min(), columns.max() + 2, rows.max() + 2])
    left, top, right, bottom = (corners / (odds.shape[::-1] * 2)).tolist()
    return float(blocks[peak]), (left, top, right, bottom)
