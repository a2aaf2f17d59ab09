"""A Gaussian as low-rank factors plus a ridge, and Mahalanobis distances to it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pytest_realism.arrays import Floats

RIDGE_SHARE = 0.3
MOST_RANK = 160


@dataclass(frozen=True)
class Gaussian:
    """The covariance is factors' factors + ridge I."""

    mean: Floats
    factors: Floats
    ridge: float

    @classmethod
    def fit(cls, vectors: Floats, ridge: float) -> Gaussian:
        mean = vectors.mean(0, dtype=np.float64)
        centred = (vectors - mean) / np.sqrt(max(1, len(vectors) - 1))
        if len(centred) < centred.shape[1]:
            _, directions = np.linalg.eigh(centred @ centred.T)
            factors = directions[:, -MOST_RANK:].T @ centred
        else:
            variances, directions = np.linalg.eigh(centred.T @ centred)
            factors = (directions * np.sqrt(variances.clip(0))).T[-MOST_RANK:]
        # Rounded here as they are stored, so that a saved reference scores as a fresh one does.
        return cls(mean.astype(np.float32), factors.astype(np.float16), ridge)

    def distance(self, vectors: Floats) -> Floats:
        offsets = vectors.astype(np.float64) - self.mean
        squared = (offsets**2).sum(1) - ((offsets @ self._explained.T) ** 2).sum(1)
        return np.asarray(np.sqrt(squared.clip(0) / self.ridge))

    @cached_property
    def _explained(self) -> Floats:
        """By Woodbury's identity, ridge * inverse(covariance) = I - this' this."""
        factors = self.factors.astype(np.float64)
        lower = np.linalg.cholesky(factors @ factors.T + self.ridge * np.eye(len(factors)))
        return np.asarray(np.linalg.solve(lower, factors))


def shared_ridge(vectors: Floats) -> float:
    """One ridge for every Gaussian: with one each, noise comes out closer than real frames."""
    return max(RIDGE_SHARE * float(vectors.var(0, dtype=np.float64).mean()), 1e-12)
