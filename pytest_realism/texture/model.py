"""What a reference holds of texture: the heads, and what real frames of each condition are like."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from pytest_realism.arrays import Floats
from pytest_realism.errors import InputError
from pytest_realism.models import Model
from pytest_realism.parts import Part
from pytest_realism.texture.extractors import STATISTICS
from pytest_realism.texture.heads import probability
from pytest_realism.texture.likeness import Likeness
from pytest_realism.texture.network import Network
from pytest_realism.texture.statistics import LEARNED, Records
from pytest_realism.texture.traits import TRAITS

CRITERIA = (*LEARNED, "hamec")
FLATTEST = 2.0  # in grey levels


@dataclass(frozen=True)
class Heads:
    weights: dict[str, Floats]  # a head for each of LEARNED
    network: Model | None = None  # None for the compact form
    reliability: dict[str, float] = field(default_factory=dict)  # for each of CRITERIA
    likeness: Likeness | None = None  # only when reliabilities come from scenes, not sources

    def score(self, records: Records, seen: Floats | None) -> Floats:
        """The probability of being real, with a last axis in the order of LEARNED."""
        inputs = head_inputs(records, seen)
        scores = np.stack([probability(self.weights[name], inputs[name]) for name in LEARNED], -1)
        # No head has met a blank frame, and no camera takes one.
        blank = records["traits"][..., TRAITS.index("contrast")] < FLATTEST
        return np.where(blank[..., None], 0.0, scores)


def head_inputs(records: Records, seen: Floats | None) -> dict[str, Floats]:
    """Each map's statistics or, given a network's rows for the same frames, what it saw."""
    if seen is None:
        return {name: records[name] for name in LEARNED}
    by_map = seen.reshape(*records.shape, len(LEARNED), -1)
    return dict(zip(LEARNED, np.moveaxis(by_map, -2, 0), strict=True))


@dataclass(frozen=True)
class RealFrames:
    """The reference's real frames of one condition."""

    traits: Floats  # diagnosis.PERCENTILES x TRAITS
    scenes: Floats  # each frame's scene number
    scores: Floats  # frames x LEARNED, from heads that did not see them; NaN without heads
    contributions: Floats  # to HaMeC
    glcm_picture: Floats
    lbp_picture: Floats
    dct_picture: Floats


@dataclass(frozen=True)
class TextureModel:
    heads: Heads | None
    real: dict[str, RealFrames]  # by condition

    def to_part(self) -> Part:
        arrays = {
            f"real/{index}/{name}": np.asarray(array, np.float32)
            for index, frames in enumerate(self.real.values())
            for name, array in vars(frames).items()
        }
        meta: dict[str, Any] = {"conditions": list(self.real), "heads": None}
        if heads := self.heads:
            arrays |= {f"heads/{name}": head for name, head in heads.weights.items()}
            if heads.likeness:
                arrays |= {f"likeness/{name}": w for name, w in heads.likeness.whiteners.items()}
            meta["heads"] = {
                "network": asdict(heads.network) if heads.network else None,
                "reliability": heads.reliability,
                "likeness_limit": heads.likeness.limit if heads.likeness else None,
            }
        return Part(arrays, {**meta, "features": _features(heads.network if heads else None)})

    @classmethod
    def from_part(cls, part: Part) -> TextureModel:
        def under(folder: str) -> dict[str, Floats]:
            inside = (key for key in part.arrays if key.startswith(f"{folder}/"))
            return {key.rpartition("/")[2]: part.arrays[key] for key in sorted(inside)}

        heads, stated = None, part.meta["heads"]
        if stated is not None:
            limit = stated["likeness_limit"]
            heads = Heads(
                {name: part.arrays[f"heads/{name}"] for name in LEARNED},
                Model(**stated["network"]) if stated["network"] else None,
                {name: float(stated["reliability"][name]) for name in CRITERIA},
                None if limit is None else Likeness(under("likeness"), float(limit)),
            )
        stored, current = part.meta["features"], _features(heads.network if heads else None)
        if stored != current:
            raise InputError(
                f"The reference's texture was measured with {stored}, and this version uses "
                f"{current}. Fit it again with `realism fit`."
            )
        conditions = enumerate(part.meta["conditions"])
        return cls(heads, {name: RealFrames(**under(f"real/{i}")) for i, name in conditions})


def _features(network: Model | None) -> str:
    return STATISTICS.key + (f" and {Network(network).key}" if network else "")
