"""Values with intervals. Frames of one scene are not independent, so intervals count scenes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from pytest_realism.arrays import Floats

RESAMPLES = 2000
# With more scenes than this the bootstrap equals the normal interval, at far more cost.
MOST_RESAMPLED_SCENES = 1000
UNBOUNDED = (-math.inf, math.inf)

Interval = Callable[[float], tuple[float, float]]


@dataclass(frozen=True)
class Estimate:
    """A value, its 95% interval, and the number of frames or votes behind it."""

    value: float
    low: float
    high: float
    n: int
    interval: Interval = field(repr=False, compare=False)  # the same at any other confidence

    @classmethod
    def of(cls, value: float, n: int, interval: Interval) -> Estimate:
        return cls(float(value), *interval(0.95), int(n), interval)

    def to_json(self) -> dict[str, float | None]:
        numbers = {"value": self.value, "low": self.low, "high": self.high}
        finite = {key: round(x, 6) if math.isfinite(x) else None for key, x in numbers.items()}
        return {**finite, "n": self.n}


def exact(value: float, n: int) -> Estimate:
    return Estimate.of(value, n, lambda _: (float(value), float(value)))


def share(hits: ArrayLike, scenes: ArrayLike) -> Estimate:
    """The share of true values, with Wilson's interval on the effective number of scenes."""
    totals, sizes = _by_scene(hits, scenes)
    if not len(sizes):
        return exact(math.nan, 0)
    value = float(totals.sum() / sizes.sum())
    effective = float(sizes.sum() ** 2 / (sizes**2).sum())
    return Estimate.of(value, int(sizes.sum()), partial(wilson, value, effective))


def wilson(value: float, count: float, confidence: float = 0.95) -> tuple[float, float]:
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    centre = (value + z * z / (2 * count)) / (1 + z * z / count)
    half = z * math.sqrt(value * (1 - value) / count + (z / count) ** 2 / 4) / (1 + z * z / count)
    return min(value, max(0.0, centre - half)), max(value, min(1.0, centre + half))


def mean(
    values: ArrayLike,
    scenes: ArrayLike,
    *,
    bounds: tuple[float, float] = UNBOUNDED,
    scenes_alike: bool = False,
    scene_spread: float = math.inf,
) -> Estimate:
    """The mean, with a bootstrap over scenes.

    `scenes_alike` weighs each scene the same, whatever its frames. A single scene says nothing of
    how scenes vary, so its interval rests on `scene_spread`, a standard deviation known from
    elsewhere, and without one spans `bounds`.
    """
    totals, sizes = _by_scene(values, scenes)
    n, count = int(sizes.sum()), len(sizes)
    if not count or not np.isfinite(totals).all():
        return exact(math.nan, n)
    if scenes_alike:
        totals, sizes = totals / sizes, np.ones(count)
    value = float(totals.sum() / sizes.sum())
    resampled = _resampled_means(totals, sizes) if 1 < count <= MOST_RESAMPLED_SCENES else None
    error = float(np.linalg.norm(totals - value * sizes) / sizes.sum())

    def interval(confidence: float) -> tuple[float, float]:
        upper = (1 + confidence) / 2
        z = NormalDist().inv_cdf(upper)
        if resampled is None:
            above = z * (scene_spread if count == 1 else error)
            below = -above
        else:
            # The plain percentile interval is too narrow on few scenes; Student's t widens it.
            widen = math.sqrt(count / (count - 1)) * student_t(count - 1, upper) / z
            below, above = (np.quantile(resampled, [1 - upper, upper]) - value) * widen
        low, high = np.clip([value + below, value + above], *bounds)
        return min(value, float(low)), max(value, float(high))

    return Estimate.of(value, n, interval)


def student_t(freedom: float, quantile: float) -> float:
    from scipy.special import stdtrit  # scipy.stats takes five times as long to import.

    return float(stdtrit(freedom, quantile))


def _by_scene(values: ArrayLike, scenes: ArrayLike) -> tuple[Floats, Floats]:
    """Each scene's total and size, in an order that depends on neither names nor positions."""
    numbers = np.asarray(values, np.float64)
    _, index = np.unique(np.asarray(scenes), return_inverse=True)
    order = np.argsort(numbers, kind="stable")
    totals = np.bincount(index[order], numbers[order]).astype(np.float64)
    sizes = np.bincount(index).astype(np.float64)
    canonical = np.lexsort((totals, sizes))
    return totals[canonical], sizes[canonical]


def _resampled_means(totals: Floats, sizes: Floats) -> Floats:
    drawn = np.random.default_rng(0).integers(len(totals), size=(RESAMPLES, len(totals)))
    return np.asarray(totals[drawn].sum(1) / sizes[drawn].sum(1))
