"""The embedding part of a reference, and how it is stored."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from numpy.typing import NDArray

from pytest_realism.embedding.encoder import PREPROCESSING
from pytest_realism.embedding.gaussian import Gaussian
from pytest_realism.embedding.space import Scorer, Space
from pytest_realism.errors import InputError
from pytest_realism.models import Model
from pytest_realism.parts import Part

CONCATENATED = ""


@dataclass(frozen=True)
class EmbeddingModel:
    encoders: list[Model]
    conditions: list[str]
    spaces: dict[str, Space]  # by encoder name, and CONCATENATED
    reliability: float

    def to_part(self) -> Part:
        arrays: dict[str, NDArray[Any] | None] = {}
        for number, space in enumerate(self.spaces.values()):
            scorer = space.scorer
            for index, gaussian in enumerate([*scorer.gaussians, scorer.background]):
                if gaussian is not None:
                    arrays[f"{number}/mean/{index}"] = gaussian.mean
                    arrays[f"{number}/factors/{index}"] = gaussian.factors
            for name, head in scorer.photographic.items():
                arrays[f"{number}/photographic/{name}"] = head
            arrays[f"{number}/conditions"] = scorer.conditions
            arrays[f"{number}/held_out"] = space.held_out
            arrays["held_out_conditions"] = space.held_out_conditions
            arrays["held_out_scenes"] = space.held_out_scenes
        meta = {
            "encoders": [asdict(encoder) for encoder in self.encoders],
            "preprocessing": PREPROCESSING,
            "conditions": self.conditions,
            "spaces": [
                {"name": name, "ridge": space.scorer.gaussians[0].ridge}
                for name, space in self.spaces.items()
            ],
            "reliability": self.reliability,
        }
        return Part({key: array for key, array in arrays.items() if array is not None}, meta)

    @classmethod
    def from_part(cls, part: Part) -> EmbeddingModel:
        meta = part.meta
        if meta["preprocessing"] != PREPROCESSING:
            raise InputError(
                f"The reference was fitted with preprocessing {meta['preprocessing']}, and this "
                f"version uses {PREPROCESSING}. Fit it again with `realism fit`."
            )
        names = list(meta["conditions"])
        return cls(
            [Model(str(entry["name"]), str(entry["revision"])) for entry in meta["encoders"]],
            names,
            {
                entry["name"]: _stored_space(part.arrays, number, names, float(entry["ridge"]))
                for number, entry in enumerate(meta["spaces"])
            },
            float(meta["reliability"]),
        )


def _stored_space(
    arrays: dict[str, NDArray[Any]], number: int, names: list[str], ridge: float
) -> Space:
    def gaussian(index: int) -> Gaussian:
        return Gaussian(
            arrays[f"{number}/mean/{index}"], arrays[f"{number}/factors/{index}"], ridge
        )

    count, probes = len(names), f"{number}/photographic/"
    scorer = Scorer(
        names,
        [gaussian(index) for index in range(count)],
        gaussian(count) if count > 1 else None,
        {key.removeprefix(probes): arrays[key] for key in sorted(arrays) if key.startswith(probes)},
        arrays.get(f"{number}/conditions"),
    )
    held_out = arrays[f"{number}/held_out"]
    return Space(scorer, held_out, arrays["held_out_conditions"], arrays["held_out_scenes"])
