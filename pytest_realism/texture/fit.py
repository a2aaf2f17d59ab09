"""Training the heads, and measuring them on what they did not see, however it was saved."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from pytest_realism.arrays import Flags, Floats
from pytest_realism.belief import TAU, reliability_from
from pytest_realism.dataset.examples import Examples
from pytest_realism.models import Model
from pytest_realism.stats import wilson
from pytest_realism.texture import hamec
from pytest_realism.texture.diagnosis import PERCENTILES
from pytest_realism.texture.heads import train_head
from pytest_realism.texture.likeness import Likeness
from pytest_realism.texture.model import Heads, RealFrames, head_inputs
from pytest_realism.texture.statistics import LEARNED, PICTURES, Records

FOLDS = 8


@dataclass(frozen=True)
class Lessons:
    """Examples with their features, as frames x ways of saving them, the file's own first."""

    examples: Examples
    records: Records
    network: Model | None = None
    seen: Floats | None = None  # the network's rows

    def subset(self, chosen: Flags) -> Lessons:
        seen = None if self.seen is None else self.seen[chosen]
        return Lessons(self.examples.subset(chosen), self.records[chosen], self.network, seen)

    @property
    def has_unseen_sources(self) -> bool:
        real, sources = self.examples.real, self.examples.sources
        return all(len(set(sources[side])) > 1 for side in (real, ~real))


def fit_heads(lessons: Lessons) -> tuple[Heads, Floats]:
    """The heads, and each frame's scores from heads that did not see it."""
    examples = lessons.examples
    scores = held_out_scores(lessons, examples.unseen_folds(FOLDS))
    scenes = [len(set(examples.scenes[side])) for side in (examples.real, ~examples.real)]
    right = (scores > 0.5) == examples.real[:, None, None]
    reliability = {
        name: _reliability(examples, right[..., column], scenes)
        for column, name in enumerate(LEARNED)
    }
    reliability["hamec"] = _hamec_reliability(lessons)
    real = lessons.subset(examples.real)
    likeness = None if lessons.has_unseen_sources else Likeness.fit(real.records, real.examples)
    return replace(train(lessons), reliability=reliability, likeness=likeness), scores[:, 0]


def train(lessons: Lessons) -> Heads:
    inputs = head_inputs(lessons.records, lessons.seen)
    weights = {name: train_head(inputs[name], lessons.examples) for name in LEARNED}
    return Heads(weights, lessons.network)


def held_out_scores(lessons: Lessons, folds: Iterable[Flags]) -> Floats:
    scores = np.zeros((*lessons.records.shape, len(LEARNED)))
    for fold in folds:
        unseen = lessons.subset(fold)
        scores[fold] = train(lessons.subset(~fold)).score(unseen.records, unseen.seen)
    return scores


def describe_real(records: Records, real: Examples, scores: Floats) -> dict[str, RealFrames]:
    described = {}
    for condition in np.unique(real.conditions).tolist():
        chosen = real.conditions == condition
        own = records[chosen]
        described[condition] = RealFrames(
            np.percentile(own["traits"], PERCENTILES, axis=0),
            np.unique(real.scenes[chosen], return_inverse=True)[1].astype(np.float32),
            scores[chosen],
            _contributions(own),
            *(own[f"{name}_picture"].mean(0) for name in PICTURES),
        )
    return described


def _contributions(records: Records) -> Floats:
    return hamec.contributions(records["products"].sum(0, np.float64), records["extremes"].max(0))


def _reliability(examples: Examples, right: Flags, counts: list[int]) -> float:
    """Each source counts once, in its worst format, and each side at its interval's low end."""
    lows = []
    for side, count in zip((examples.real, ~examples.real), counts, strict=True):
        sources = np.unique(examples.sources[side])
        worst = [right[examples.sources == source].mean(0).min() for source in sources]
        lows.append(wilson(float(np.mean(worst)), count)[0])
    return round(reliability_from(*lows), 4)


def _hamec_reliability(lessons: Lessons) -> float:
    """HaMeC has one value for a whole source, so each source is one trial."""
    examples = lessons.examples
    above = np.zeros(lessons.records.shape, bool)
    for source in np.unique(examples.sources):
        chosen = examples.sources == source
        above[chosen] = hamec.hamec(_contributions(lessons.records[chosen])) > TAU
    sources = [len(set(examples.sources[side])) for side in (examples.real, ~examples.real)]
    return _reliability(examples, above == examples.real[:, None], sources)
