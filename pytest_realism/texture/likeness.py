"""Whether frames resemble a reference's real ones at all.

Heads that met one simulator call most other simulators real. So, unless their reliability was
measured on unseen sources, they may vouch only for a set that is like the real frames they know.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pytest_realism.arrays import Flags, Floats
from pytest_realism.dataset.examples import Examples
from pytest_realism.texture.statistics import LEARNED, Records

RIDGE = 0.1
FOLDS = 5
COVERED = 0.9  # of held-out real frames of a condition
# With up to the first share of a set alike, nothing is vouched for; from the second, all is.
NONE_TO_ALL = (0.45, 0.75)


@dataclass(frozen=True)
class Likeness:
    whiteners: dict[str, Floats]  # for each map: a square matrix, then a row of offsets
    limits: dict[str, float]  # on the distance, for each condition

    @classmethod
    def fit(cls, records: Records, real: Examples) -> Likeness:
        """`records` is frames x ways of saving them."""
        held_out = np.zeros(records.shape)
        for fold in real.scene_folds(FOLDS):
            held_out[fold] = cls._around(records[~fold]).distances(records[fold])
        limits = {
            name: float(np.quantile(held_out[real.conditions == name], COVERED))
            for name in np.unique(real.conditions).tolist()
        }
        return replace(cls._around(records), limits=limits)

    @classmethod
    def _around(cls, records: Records) -> Likeness:
        return cls({name: _whitener(records.ravel()[name]) for name in LEARNED}, {})

    def alike(self, records: Records, condition: str | None) -> Flags:
        """Nothing is like a condition of which the fit had no frames large enough."""
        return self.distances(records) <= self.limits.get(condition or "", -np.inf)

    def distances(self, records: Records) -> Floats:
        """The mean log Mahalanobis distance over the maps."""
        whitened = (records[name] @ rows[:-1] + rows[-1] for name, rows in self.whiteners.items())
        return np.asarray(np.mean([np.log1p(np.linalg.norm(w, axis=-1)) for w in whitened], 0))


def vouched_share(alike: float) -> float:
    return float(np.interp(alike, NONE_TO_ALL, (0, 1)))


def _whitener(features: Floats) -> Floats:
    centre, scale = features.mean(0, np.float64), 1 / (features.std(0, np.float64) + 1e-3)
    standard = (features - centre) * scale
    variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
    matrix = scale[:, None] * axes / np.sqrt(variances + RIDGE)
    return np.vstack([matrix, -centre @ matrix]).astype(np.float32)
