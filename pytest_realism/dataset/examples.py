"""Frames with known answers, from which a reference is fitted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_realism.arrays import Flags, Ints, Labels
from pytest_realism.dataset.frame import Frame

REAL = "real"


@dataclass(frozen=True)
class Examples:
    """One entry for each frame in every array."""

    frames: list[Frame]
    kinds: Labels  # REAL, or how the frame was made: "synthetic", "rendered", "filtered"...
    sources: Labels  # the camera, simulator or editor
    conditions: Labels
    scenes: Labels  # unique across sources, except that an edit shares its original's scene

    @property
    def real(self) -> Flags:
        return np.asarray(self.kinds == REAL)

    def __len__(self) -> int:
        return len(self.frames)

    def subset(self, chosen: Ints | Flags) -> Examples:
        index = np.arange(len(self))[chosen]
        columns = (self.kinds, self.sources, self.conditions, self.scenes)
        return Examples([self.frames[i] for i in index], *(column[index] for column in columns))

    def scene_folds(self, count: int) -> list[Flags]:
        """Held-out parts that split no scene, with each kind and condition spread over them."""
        _, first, scene = np.unique(self.scenes, return_index=True, return_inverse=True)
        content = np.array([self.frames[i].file_digest for i in first])
        order = np.lexsort((content, self.conditions[first], self.kinds[first]))
        fold = np.argsort(order) % count
        return [fold[scene] == number for number in np.unique(fold)]

    def unseen_folds(self, count: int) -> list[Flags]:
        """Whole sources where both sides have several, which is the honest test; else scenes."""
        if all(len(set(self.sources[side])) > 1 for side in (self.real, ~self.real)):
            return [self.sources == source for source in np.unique(self.sources)]
        return self.scene_folds(count)
