"""One pair's findings, as a row that the feature cache keeps."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from PIL import Image

from pytest_realism.arrays import Floats, Pixels
from pytest_realism.dataset.decode import read_pixels
from pytest_realism.dataset.frame import Frame
from pytest_realism.features.extractor import Extractor
from pytest_realism.files import digest_of
from pytest_realism.pairs import network
from pytest_realism.pairs.alignment import IN_PLACE, LEAST_MATCH, align
from pytest_realism.pairs.objects import fate_of
from pytest_realism.pairs.pictures import FRAME_SIZE, WHOLE, Extent, cut
from pytest_realism.pairs.scene import is_unchanged, worst_region


class Outcome(IntEnum):
    PRESERVED = 0
    UNCHANGED = 1
    REPLACED = 2  # in one region
    MOVED = 3
    MISMATCHED = 4


# The columns of a row. CONFIDENCE is that the scene was kept, and FATES has one for each box.
OUTCOME, CONFIDENCE, REGION, FATES = 0, 1, slice(2, 6), slice(6, None)


@dataclass(frozen=True)
class Against(Extractor):
    """Compares an edit with this original."""

    original: Frame
    boxes: tuple[Extent, ...] = ()

    @cached_property
    def key(self) -> str:
        return f"pairs/1/{network.revision()}/{self.original.key}/{digest_of(str(self.boxes))[:24]}"

    def prepare(self, pixels: Pixels) -> Floats:
        return findings(read_pixels(self.original), pixels, self.boxes)


def findings(original: Pixels, edit: Pixels, boxes: tuple[Extent, ...] = ()) -> Floats:
    images = Image.fromarray(original), Image.fromarray(edit)
    before, after = (cut(image, FRAME_SIZE) for image in images)
    unchanged = is_unchanged(*images)
    alignment = IN_PLACE if unchanged else align(before, after)
    if unchanged:
        scene = [Outcome.UNCHANGED, 1.0, *WHOLE]
    elif not alignment.holds:
        scene = [Outcome.MISMATCHED if alignment.match < LEAST_MATCH else Outcome.MOVED, 0, *WHOLE]
    else:
        odds, region = worst_region(before, alignment.undo(after))
        outcome = Outcome.REPLACED if odds > 0 else Outcome.PRESERVED
        scene = [outcome, np.exp(-np.logaddexp(0, odds)), *region]
    return np.array([*scene, *(fate_of(box, *images, alignment) for box in boxes)], np.float32)
