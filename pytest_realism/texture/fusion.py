"""From the four scores to masses."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_realism import belief
from pytest_realism.arrays import Floats
from pytest_realism.texture.model import CRITERIA

SILENCE = np.array([0.0, 0.0, 1.0, 0.0])


@dataclass(frozen=True)
class Fusion:
    """Scores have a last axis in the order of CRITERIA, with or without HaMeC at its end."""

    reliability: dict[str, float]
    tau: float
    vouched: float = 1.0  # the part of any belief in realism that stands

    def each(self, scores: Floats) -> list[Floats]:
        sources = []
        for name, score in zip(CRITERIA, np.moveaxis(scores, -1, 0), strict=False):
            masses = belief.assign_each(np.clip(score, 0, 1), self.reliability[name], self.tau)
            masses[..., 2] += (1 - self.vouched) * masses[..., 0]
            masses[..., 0] *= self.vouched
            sources.append(masses)
        return sources

    def fused(self, scores: Floats) -> Floats:
        return belief.combine_each(self.each(scores))

    def as_one_source(self, scores: Floats) -> Floats:
        """For `belief.*`. Three heads read the same pixels, so they weigh as the best one does."""
        trusted = np.array([self.reliability[name] for name in CRITERIA[: scores.shape[-1]]])
        together = 1 - np.prod(1 - trusted)
        fused = self.fused(belief.calibrate(scores, tau=self.tau))
        return discounted(fused, float(trusted.max() / together) if together else 0.0)


def discounted(masses: Floats, kept: float) -> Floats:
    """Keep this share of what the masses say. The rest becomes uncertainty."""
    return np.asarray(kept * masses + (1 - kept) * SILENCE)
