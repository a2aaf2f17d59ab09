"""Where real frames lie on each property, which says whether a change went towards them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_realism.arrays import Floats, Labels
from pytest_realism.parts import Part
from pytest_realism.properties.catalogue import NAMES
from pytest_realism.properties.measures import EXTRACTOR


@dataclass(frozen=True)
class RealProperties:
    """For each condition, a row of medians and a row of standard deviations."""

    by_condition: dict[str, Floats]

    @classmethod
    def fit(cls, rows: Floats, conditions: Labels) -> RealProperties:
        def summary(own: Floats) -> Floats:
            low, median, high = np.quantile(own, [0.16, 0.5, 0.84], axis=0)
            return np.stack([median, (high - low) / 2]).astype(np.float32)

        return cls({str(name): summary(rows[conditions == name]) for name in np.unique(conditions)})

    def to_part(self) -> Part:
        table = np.stack(list(self.by_condition.values()))
        return Part({"table": table}, {"conditions": [*self.by_condition], "key": EXTRACTOR.key})

    @classmethod
    def from_part(cls, part: Part) -> RealProperties:
        table = part.arrays["table"]
        if part.meta["key"] != EXTRACTOR.key or table.shape[1:] != (2, len(NAMES)):
            raise ValueError(f"its properties are not those of {EXTRACTOR.key}")
        return cls(dict(zip(part.meta["conditions"], table, strict=True)))
