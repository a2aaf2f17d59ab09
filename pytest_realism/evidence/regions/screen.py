"""Screen frames for damage by their pixels alone, to choose those that DINOv2 should see."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_realism.compute.encoders import squeeze
from pytest_realism.compute.encoders.pretrained import SIDE
from pytest_realism.compute.features.extractor import Extractor
from pytest_realism.core.arrays import Floats, Ints, Pixels
from pytest_realism.evidence.dataset import Dataset
from pytest_realism.evidence.regions import damage_heads as heads
from pytest_realism.evidence.regions.cues import CueExtractor, read_cues
from pytest_realism.evidence.regions.damage import SURE, by_rule

SUSPECT = -3.5  # log odds over the networks' limits. About 6% of sound frames exceed it.
MAX_SUSPECTS = 0.125  # of a set. Commoner damage shows in any random sample.


@dataclass(frozen=True)
class ScreenExtractor(Extractor):
    """Extracts by how much a frame's odds of damage exceed their limit, when tokens are hidden."""

    @property
    def key(self) -> str:
        return f"screen/1/{heads.revision()}/{CueExtractor.key}"

    def prepare(self, pixels: Pixels) -> float:
        cues = read_cues(pixels, squeeze(pixels[..., 1], SIDE))
        return (
            SURE if by_rule(cues) else float((heads.blind(cues) - heads.shipped()["limits"]).max())
        )


def suspects(scores: Floats, dataset: Dataset) -> Ints:
    """Return the frames that are likeliest to be damaged, from each one's `ScreenExtractor` row."""
    # The rounding keeps a CPU's last digits from changing the choice.
    worst = np.lexsort((dataset.survey.pixel_digests, -scores.round(2)))
    worst = worst[: int(MAX_SUSPECTS * len(scores))]
    return np.asarray(worst[scores[worst] > SUSPECT])
