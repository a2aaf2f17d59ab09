"""Screen frames for damage by their pixels alone, to choose those that DINOv2 should see."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from PIL import Image

from pytest_realism.compute.encoders.pretrained import SIDE
from pytest_realism.compute.features.extractor import Extractor
from pytest_realism.core.arrays import Floats, Ints, Pixels
from pytest_realism.evidence.dataset import Dataset
from pytest_realism.evidence.regions import damage_heads as heads
from pytest_realism.evidence.regions.cues import CueExtractor, read_cues
from pytest_realism.evidence.regions.damage import SURE, by_rule

# A frame is suspect if its log odds over the networks' limits exceed one of these, and it is among
# that share of the set's worst. Of sound frames, about 1% exceed the first and 6% the second.
# Commoner damage shows in any random sample.
SUSPECTS = {-1.0: 0.125, -3.5: 0.04}


@dataclass(frozen=True)
class ScreenExtractor(Extractor):
    """Extracts by how much a frame's odds of damage exceed their limit, when tokens are hidden."""

    @property
    def key(self) -> str:
        return f"screen/2/{heads.revision()}/{CueExtractor.key}"

    def prepare(self, pixels: Pixels) -> float:
        # This is rougher than the encoders' squeeze, and three times as quick.
        square = Image.fromarray(pixels[..., 1]).resize((SIDE, SIDE), reducing_gap=1.0)
        cues = read_cues(pixels, np.asarray(square))
        excess = heads.blind(cues) - heads.shipped()["limits"]
        return SURE if by_rule(cues) else float(excess.max())


def suspects(scores: Floats, dataset: Dataset) -> Ints:
    """Return the frames that are likeliest to be damaged, from each one's `ScreenExtractor` row."""
    scores = scores.round(2)  # so that a CPU's last digits hardly ever change the choice
    count = max(
        min((scores > odds).sum(), int(most * len(scores))) for odds, most in SUSPECTS.items()
    )
    return np.lexsort((dataset.survey.pixel_digests, -scores))[:count]
