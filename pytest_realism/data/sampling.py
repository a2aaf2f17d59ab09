"""Choose the frames that the costly checks see, and how many frames each one stands for.

The choice goes by a digest of each frame's pixels. So it is random with respect to the scores, is
the same on every machine, and changes little when frames are added.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from pytest_realism.core import stats
from pytest_realism.core.arrays import Flags, Floats, Ints, Labels
from pytest_realism.core.files import digest_of
from pytest_realism.core.stats import Bounds

LARGE_SCENE = 0.1  # A scene with more than this share of the frames is sampled on its own.
MAX_PERIOD = 64  # frames; the longest cycle whose phases a clip's sample is spread over
_SWEEPS = 3


@dataclass(frozen=True)
class Sample:
    """The sampled frames of a dataset, with their weights. Each array has an entry for each."""

    frames: Ints  # places in the dataset, in rising order
    scenes: Ints
    weights: Floats  # how many of the dataset's frames it stands for
    total: int  # frames in the dataset
    # If the sample may still grow, these are its random frames as drawn, and its largest size.
    order: Ints | None = None
    ceiling: int = 0

    def __len__(self) -> int:
        return len(self.frames)

    def subset(self, chosen: Ints | Flags) -> Sample:
        frames, scenes, weights = self.frames[chosen], self.scenes[chosen], self.weights[chosen]
        return replace(self, frames=frames, scenes=scenes, weights=weights)

    def spread(self, values: ArrayLike) -> Floats:
        """Spread the sampled frames' values over the whole dataset, with NaN for the others."""
        full = np.full((self.total, *np.shape(values)[1:]), np.nan)
        full[self.frames] = values
        return full

    def share(self, hits: ArrayLike) -> stats.Estimate:
        return stats.share(hits, self.scenes, self.weights)

    def mean(
        self, values: ArrayLike, bounds: Bounds = stats.UNBOUNDED, scene_spread: float = np.inf
    ) -> stats.Estimate:
        return stats.mean(values, self.scenes, self.weights, bounds, scene_spread)

    @classmethod
    def whole(cls, scenes: Ints) -> Sample:
        return cls(np.arange(len(scenes)), scenes, np.ones(len(scenes)), len(scenes))


def round_robin(scenes: Labels, keys: Labels) -> Ints:
    """Order frames so that scenes take turns: one of each, then a second. `keys` breaks ties."""
    by_scene = np.lexsort((keys, scenes))
    sorted_scenes = scenes[by_scene]
    turn = np.empty(len(scenes), np.int64)
    turn[by_scene] = np.arange(len(scenes)) - np.searchsorted(sorted_scenes, sorted_scenes)
    return np.lexsort((keys, turn))


def draw_sample(
    scenes: Ints,
    digests: Labels,
    size: int,
    priority: Ints | None = None,
    large_scene: float = LARGE_SCENE,
) -> Sample:
    """Draw `size` frames, highest `priority` first. A larger sample contains a smaller one.

    Each large scene is a stratum, and all the other scenes are one more. Strata get frames in
    proportion to their size. Within a stratum, scenes take turns.
    """
    if size >= len(scenes):
        return Sample.whole(scenes)
    scene = np.unique(scenes, return_inverse=True)[1]
    is_large = np.bincount(scene)[scene] > large_scene * len(scene)
    stratum = np.unique(np.where(is_large, scene, -1), return_inverse=True)[1]
    sizes, turn = np.bincount(stratum), np.empty(len(scene))
    for number, frames in enumerate(sizes):
        own = np.flatnonzero(stratum == number)
        turn[own[round_robin(scene[own], digests[own])]] = np.arange(frames) / frames
    keys = (digests, turn) if priority is None else (digests, turn, -priority)
    chosen = np.zeros(len(scene), bool)
    chosen[np.lexsort(keys)[:size]] = True

    weights = _weights(stratum, chosen)
    for number in np.unique(stratum[chosen]):
        own = stratum == number
        weights[own] = _weights(scene[own], chosen[own]) * weights[own].sum() / own.sum()
    return Sample(np.flatnonzero(chosen), scenes[chosen], weights[chosen], len(scenes))


def draw_round(scenes: Ints, order: Ints, size: int, ceiling: int) -> Sample:
    """Take the first `size` frames of a random `order`, as a sample that can grow to `ceiling`."""
    drawn = order[: min(size, ceiling)]
    frames, weights = np.sort(drawn), np.full(len(drawn), len(scenes) / len(drawn))
    growing = drawn if len(drawn) < ceiling else None
    return Sample(frames, scenes[frames], weights, len(scenes), growing, ceiling)


def draw_beside(suspects: Ints, scenes: Ints, order: Ints, size: int) -> Sample:
    """Take the suspects, and the first `size` others in a random `order` to stand for the rest."""
    drawn = order[~np.isin(order, suspects)][:size]
    weights = np.zeros(len(scenes))
    weights[suspects], weights[drawn] = 1, (len(scenes) - len(suspects)) / len(drawn)
    frames = np.flatnonzero(weights)
    return Sample(frames, scenes[frames], weights[frames], len(scenes), drawn, len(scenes))


def distinct_keys(digests: Labels) -> Labels:
    """Give each copy of a picture its own key, so that copies are sampled independently."""
    keys, order = digests.copy(), np.argsort(digests, kind="stable")
    copy_number = np.arange(len(keys)) - np.searchsorted(digests[order], digests[order])
    for index, number in zip(order[copy_number > 0], copy_number[copy_number > 0], strict=True):
        keys[index] = digest_of(f"{digests[index]}/{number}")  # cut to the others' length
    return keys


def _weights(parts: Ints, chosen: Flags) -> Floats:
    """Return how many frames each chosen frame stands for, if parts such as scenes took turns.

    A part with more frames tends to get its turn sooner. Murthy's estimator (1957) allows for that
    without bias: each part that was reached stands for its own frames, and for a share of those of
    the parts that were not.
    """
    part = np.unique(parts, return_inverse=True)[1]
    sizes, taken = np.bincount(part).astype(np.float64), np.bincount(part, chosen)
    if missed := sizes[taken == 0].sum():
        size, kind, count = np.unique(sizes[taken > 0], return_inverse=True, return_counts=True)
        # A part's turn is an exponential time whose rate is its size. Average over the time at
        # which the first missed part's turn would have come.
        time = np.geomspace(1e-3 / len(parts), 50, 4000)
        reached = -np.expm1(-np.outer(time, size))
        likelihood = np.log(reached) @ count - missed * time + np.log(time)
        stands_for = size * (np.exp(likelihood - likelihood.max()) @ (1 / reached))
        sizes[taken > 0] = stands_for[kind] * len(parts) / (stands_for @ count)
    return np.asarray(chosen * (sizes / np.maximum(taken, 1))[part])


def evenly_spaced(length: int, count: int) -> list[int]:
    """Return the frame numbers that version 0.1 sampled. Stored baselines and verdicts use them."""
    count = min(count, length)
    return [int((index + 0.5) * length / count) for index in range(count)]


@lru_cache(maxsize=256)
def out_of_step(length: int, count: int) -> list[int]:
    """Choose a frame from each of `count` equal stretches of a clip, avoiding any fixed rhythm.

    Even spacing could miss a fault that comes, say, in every fourth frame. So each stretch gives
    the frame whose phase is least used so far, over all periods up to MAX_PERIOD.
    """
    if length <= count:
        return list(range(length))
    periods, chosen = np.arange(2, MAX_PERIOD + 1), list[int]()
    taken = np.zeros((len(periods), MAX_PERIOD))
    for turn, middle in enumerate(evenly_spaced(length, count) * _SWEEPS):
        index = turn % count
        if turn >= count:  # Later sweeps choose again, knowing all the others.
            taken[periods - 2, chosen.pop(0) % periods] -= 1
        stretch = np.arange(-(-index * length // count), -(-(index + 1) * length // count))
        frames = stretch[np.argsort(abs(stretch - middle), kind="stable")[:MAX_PERIOD]]
        phases = frames[:, None] % periods
        excess = taken[periods - 2, phases] - len(chosen) / periods
        best = int((3 ** np.minimum(excess, 20) / periods).sum(1).round(6).argmin())
        taken[periods - 2, phases[best]] += 1
        chosen.append(int(frames[best]))
    return chosen
