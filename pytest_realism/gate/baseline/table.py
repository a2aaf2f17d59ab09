"""The numbers that a baseline compares: a row for each frame, a column for each property."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from pytest_realism.arrays import Flags, Floats, Ints, Labels
from pytest_realism.properties.catalogue import Property


@dataclass(frozen=True)
class Table:
    """One entry for each frame in every array."""

    names: Labels
    scenes: Ints
    groups: Labels  # "" without `groups`
    defects: Labels  # such as "near-black", or "" for a sound frame
    values: Floats  # the mean of the runs; a score is NaN for a frame outside the sample
    spread: Floats  # their standard deviation

    def __len__(self) -> int:
        return len(self.names)

    @property
    def scored(self) -> Flags:
        return np.asarray(~np.isnan(self.values))

    def only(self, kept: Flags) -> Table:
        """Other values become as if they were outside the sample."""
        return replace(self, values=np.where(kept, self.values, np.nan), spread=self.spread * kept)

    def subset(self, chosen: Ints | Flags) -> Table:
        return Table(*(getattr(self, field.name)[chosen] for field in fields(self)))


@dataclass(frozen=True)
class Scale:
    """How the columns are read: the plain properties, and after them any scores."""

    columns: list[Property]
    smallest: Floats  # the smallest change that matters
    real: Floats  # where real frames lie, or NaN
    real_spread: Floats
    false_alarm_rate: float

    @property
    def is_score(self) -> Flags:
        return np.array([column.kind == "score" for column in self.columns])

    def rounded(self, values: Floats) -> Floats:
        """As a file holds them, so that the same frames differ by exactly nothing."""
        factor = 10.0 ** np.array([column.decimals for column in self.columns])
        return np.asarray(np.rint(values * factor) / factor + 0.0)  # The sum turns -0 into 0.


def column_means(values: Floats) -> Floats:
    """Over the frames that have a value, and 0 where none has."""
    return np.asarray(np.nansum(values, 0) / np.maximum((~np.isnan(values)).sum(0), 1))
