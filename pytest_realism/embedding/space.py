"""What a reference knows in one embedding space: one encoder's, or all of them concatenated."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from pytest_realism.arrays import Flags, Floats, Ints
from pytest_realism.embedding import probe
from pytest_realism.embedding.gaussian import Gaussian

# The columns of a table of scores. NaN marks a score that the reference does not define.
DISTANCE, RELATIVE, PHOTOGRAPHIC, CONDITION = range(4)
OUTLYING = 1.4  # times the typical limit on distance: other cameras stay inside, and noise does not
SURELY_SYNTHETIC = 0.15  # a probability of being a photograph
TYPICAL_QUANTILE = 0.975  # on each of two distances, so that about 95% of real frames are inside


@dataclass(frozen=True)
class Scorer:
    names: list[str]  # of the conditions
    gaussians: list[Gaussian]  # one for each
    background: Gaussian | None
    photographic: dict[str, Floats]
    conditions: Floats | None

    def score(self, vectors: Floats, condition: int) -> Floats:
        scores = np.full((len(vectors), 4), np.nan)
        scores[:, DISTANCE] = self.gaussians[condition].distance(vectors)
        if self.background is not None:
            scores[:, RELATIVE] = scores[:, DISTANCE] - self.background.distance(vectors)
        if self.photographic:
            name = self.names[condition]
            scores[:, PHOTOGRAPHIC] = probe.photographic(self.photographic, vectors, name)
        if self.conditions is not None:
            scores[:, CONDITION] = probe.shows(self.conditions, vectors, condition)
        return scores


@dataclass(frozen=True)
class Space:
    scorer: Scorer
    # Every real frame, scored under its own condition by a fit that did not see its scene.
    held_out: Floats
    held_out_conditions: Ints
    held_out_scenes: Ints

    def real_scores(self, condition: int) -> tuple[Floats, Ints]:
        mine = self.held_out_conditions == condition
        return _completed(self.held_out[mine], self.held_out[mine]), self.held_out_scenes[mine]

    def score(self, vectors: Floats, condition: int) -> Floats:
        return _completed(self.scorer.score(vectors, condition), self.real_scores(condition)[0])


def typical(scores: Floats, real: Floats) -> Flags:
    """Whether each frame is inside the range of real frames on both distances."""
    inside = scores[:, DISTANCE] <= upper_limit(real[:, DISTANCE])
    if not np.isnan(real[:, RELATIVE]).all():
        inside &= scores[:, RELATIVE] <= upper_limit(real[:, RELATIVE])
    return np.asarray(inside)


def outlying(scores: Floats, real: Floats) -> Flags:
    """Far from all that it was trained on, a linear probe may call anything a photograph."""
    return np.asarray(scores[:, DISTANCE] > OUTLYING * upper_limit(real[:, DISTANCE]))


def upper_limit(real: Floats) -> float:
    """The rank that a new real frame stays under with that chance, even when there are few."""
    return float(np.sort(real)[min(len(real), math.ceil((len(real) + 1) * TYPICAL_QUANTILE)) - 1])


def evidence_score(scores: Floats) -> Floats:
    """One score for fusion, with its boundary at 0.5. A frame must pass both probes."""
    return np.asarray(np.fmin(scores[:, PHOTOGRAPHIC], scores[:, CONDITION]))


def _completed(scores: Floats, real: Floats) -> Floats:
    """With no other condition to tell it from, showing one means lying among its real frames."""
    if not np.isnan(scores[:, CONDITION]).all():
        return scores
    margin = (upper_limit(real[:, DISTANCE]) - scores[:, DISTANCE]) / (
        real[:, DISTANCE].std() + 1e-9
    )
    completed = scores.copy()
    completed[:, CONDITION] = probe.sigmoid(2 * margin)
    return completed
