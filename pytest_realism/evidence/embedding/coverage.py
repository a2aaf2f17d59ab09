"""Measure `embedding.coverage`: which kinds of real scene a set has, and which it lacks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pytest_realism.compute.features.extractor import Extractor
from pytest_realism.core import stats
from pytest_realism.core.arrays import Flags, Floats, Ints
from pytest_realism.core.errors import counted, listed
from pytest_realism.data.frame import Frame
from pytest_realism.data.sampling import Sample
from pytest_realism.evidence.dataset import Dataset
from pytest_realism.evidence.embedding.metrics import COVERAGE
from pytest_realism.evidence.embedding.model import EmbeddingModel
from pytest_realism.evidence.embedding.scene_kinds import (
    ALL_CONDITIONS,
    MIN_SCENES,
    NAMED_FRAMES,
    RESEMBLING,
    TYPICAL,
    SceneKinds,
    fit_by_condition,
)
from pytest_realism.evidence.evidence import Evidence
from pytest_realism.evidence.fitting import TrainingSet
from pytest_realism.evidence.reference import BUILTIN

# Frames that only resemble a kind may be strays, which a large set has for every kind. They count
# once they reach this share of the number that a real set would have.
ENOUGH = 0.15
SCARCE = 0.6  # likewise a share of what real frames would give
MAX_CHANCE = 0.3  # that real frames would give as few
REAL_DRAWS = 400
MAX_TOLD = 3
MAX_REAL = 1000  # frames of `real`


@dataclass(frozen=True)
class Gap:
    """A kind of real scene that the set lacks, or has few of."""

    kind: int  # from 1, the commonest first
    missing: bool
    share: float  # of the real scenes
    frames: int  # of the set, that resemble it
    expected: float  # in a real set of the same size
    examples: list[str]

    def __str__(self) -> str:
        has = "Missing" if self.missing else f"Only {counted(self.frames, 'frame')}"
        return f"{has}: kind {self.kind}, {self.share:.0%} of real scenes"


def add_coverage(evidence: Evidence, dataset: Dataset, encoders: Sequence[Extractor]) -> None:
    if dataset.real and _kinds(dataset, encoders) is None:
        why = f"the real frames have too few scenes to sort into kinds of {MIN_SCENES}. Add more"
        evidence.undefined[COVERAGE.name] = why
        return
    if dataset.real:
        evidence.inputs[COVERAGE.name] = dataset.real.digest
    elif dataset.reference.name in BUILTIN:
        why = "a built-in reference does not know your scenes. Give `real`, or use `realism fit`"
        evidence.undefined[COVERAGE.name] = why
        return
    if dataset.spec.sample is None and len(evidence.sample) < evidence.sample.total:
        evidence.undefined[COVERAGE.name] = 'it needs every frame. Set `sample` to "all"'
        return
    if (kinds := _kinds(dataset, encoders)) is None:
        evidence.undefined[COVERAGE.name] = (
            f"{dataset.reference.name} was fitted before references held kinds of scene. Fit it "
            "again with `realism fit`"
            if _stored(dataset) is None
            else f"the reference has too few scenes to sort into kinds of {MIN_SCENES} or more. "
            "Fit it on more scenes"
        )
        return
    sample = evidence.sample
    cosines = _cosines(dataset, dataset.frames_at(sample.frames), kinds, encoders)
    evidence.metrics[COVERAGE.name], gaps = coverage_of(kinds, cosines, sample)
    evidence.real[COVERAGE.name] = real = real_coverage(kinds, len(sample))
    evidence.details["coverage"] = {"kinds": len(kinds.shares), "gaps": list(map(asdict, gaps))}
    evidence.details["coverage"] |= {"frames": len(sample), "real": asdict(real.summary())}
    told = [f"{gap}, such as {listed(gap.examples)}." for gap in gaps[:MAX_TOLD]]
    if more := sum(gap.missing for gap in gaps[MAX_TOLD:]):
        told.append(f"Also missing: {counted(more, 'other kind')}.")
    told.append(f"A real set of {counted(len(sample), 'frame')} would cover {real.value:.2f}.")
    if len(sample) < sample.total:
        told.append("Frames outside the sample may cover more.")
    evidence.hints[COVERAGE.name] = "\n".join(told)


def coverage_of(
    kinds: SceneKinds, cosines: Floats, sample: Sample
) -> tuple[stats.Estimate, list[Gap]]:
    """Return the coverage and the gaps, starting with the kind that the set resembles least."""
    count, rates = len(sample), _real_rates(kinds).sum(0)
    found = _tally(kinds.likeness(cosines), sample.weights)
    reached = _reached(found, rates)
    value = min(1.0, round(float(kinds.shares[reached].sum()), 6))
    scenes = round(float(kinds.held_out_weights.sum()))

    def interval(confidence: float) -> tuple[float, float]:
        low, high = stats.wilson(value, scenes, confidence)
        return low, high if count == sample.total else 1.0

    # Scenes are what a real set draws, so the chance of so few counts scenes and not frames.
    draws, shares = len(np.unique(sample.scenes)), found.sum(0)
    surprise = _surprise(shares, rates, draws)
    scarce = (shares < SCARCE * rates) & (surprise > -np.log(MAX_CHANCE))
    gaps = [
        Gap(
            kind + 1,
            not reached[kind],
            round(kinds.shares.item(kind), 4),
            round(shares.item(kind) * count),
            round(rates.item(kind) * count, 1),
            kinds.examples[kind],
        )
        for kind in np.argsort(_leaning(kinds, cosines, sample.weights), kind="stable").tolist()
        if scarce[kind] or not reached[kind]
    ]
    return stats.Estimate.of(value, count, interval), gaps


def real_coverage(kinds: SceneKinds, count: int) -> stats.Estimate:
    """Estimate the coverage that a set of `count` real frames would have."""
    sorts, sort = np.unique(kinds.likeness(kinds.held_out), axis=0, return_inverse=True)
    chances = np.bincount(sort.ravel(), kinds.held_out_weights)
    drawn = np.random.default_rng(0).multinomial(count, chances / chances.sum(), REAL_DRAWS)
    reached = _reached(_tally(sorts, drawn), _real_rates(kinds).sum(0))
    values = (reached @ kinds.shares).round(6).clip(max=1)

    def interval(confidence: float) -> tuple[float, float]:
        low, high = np.quantile(values, [(1 - confidence) / 2, (1 + confidence) / 2]).tolist()
        return min(low, float(values.mean())), max(high, float(values.mean()))

    return stats.Estimate.of(values.mean(), count, interval)


def real_examples(
    dataset: Dataset, evidence: Evidence, real: list[Frame], encoders: Sequence[Extractor]
) -> dict[str, list[Frame]]:
    """Pick real frames to show for each missing kind of scene, preferring its named examples."""
    gaps = [Gap(**gap) for gap in evidence.details.get("coverage", {}).get("gaps", ())]
    if not gaps or (kinds := _kinds(dataset, encoders)) is None:
        return {}
    cosines = _cosines(dataset, real, kinds, encoders)
    alike = kinds.likeness(cosines) >= RESEMBLING
    named = {name for gap in gaps for name in gap.examples}
    unnamed = np.array([frame.name.rpartition("/")[2] not in named for frame in real])
    examples = {}
    for gap in gaps:
        order = np.lexsort((-cosines[:, gap.kind - 1], unnamed))
        if len(best := order[alike[order, gap.kind - 1]][:NAMED_FRAMES]):
            examples[str(gap)] = [real[index] for index in best]
    return examples


def _stored(dataset: Dataset) -> dict[str, SceneKinds] | None:
    model = dataset.reference.model("embedding", EmbeddingModel.from_part)
    return model.kinds if model else None


def _kinds(dataset: Dataset, encoders: Sequence[Any]) -> SceneKinds | None:
    """Return the kinds of scene in `real`, or else those that the reference holds."""
    if real := dataset.real:
        if COVERAGE.name not in real.memory:
            chosen = real.pick(MAX_REAL).frames
            chosen = chosen[np.argsort(real.survey.pixel_digests[chosen], kind="stable")]
            frames, alike = real.frames_at(chosen), np.full(len(chosen), ALL_CONDITIONS)
            real.features.ensure(frames, encoders)
            vectors = np.hstack([real.features.rows(frames, encoder) for encoder in encoders])
            known = TrainingSet(frames, alike, alike, alike, real.scenes[chosen].astype(str))
            real.memory[COVERAGE.name] = fit_by_condition(known, vectors, encoders, real.features)
        kinds: SceneKinds | None = real.memory[COVERAGE.name].get(ALL_CONDITIONS)
        return kinds
    claimed = dataset.spec.condition
    name = claimed if claimed and claimed in dataset.reference.conditions else ALL_CONDITIONS
    return (_stored(dataset) or {}).get(name)


def _cosines(
    dataset: Dataset, frames: list[Frame], kinds: SceneKinds, encoders: Sequence[Extractor]
) -> Floats:
    dataset.features.ensure(frames, encoders)
    chunks = zip(*(dataset.features.chunks(frames, e) for e in encoders), strict=True)
    return np.vstack([kinds.cosines(np.hstack(chunk)) for chunk in chunks])


def _tally(alike: Ints, weights: Floats | Ints) -> Floats:
    """Return the shares of frames that are typical of each kind, and that only resemble it."""
    shares = weights / weights.sum(-1, np.float64, keepdims=True)
    return np.stack([shares @ (alike == TYPICAL), shares @ (alike == RESEMBLING)])


def _real_rates(kinds: SceneKinds) -> Floats:
    return _tally(kinds.likeness(kinds.held_out), kinds.held_out_weights)


def _reached(found: Floats, rates: Floats) -> Flags:
    typical, resembling = found
    return np.asarray((typical > 0) | (resembling > ENOUGH * rates))


def _leaning(kinds: SceneKinds, cosines: Floats, weights: Floats) -> Floats:
    """Measure how much more the set resembles each kind than real frames do, in deviations.

    Counts of frames are coarse, and often put a neighbour of the missing kind first.
    """
    ours, real = np.maximum(cosines, 0), np.maximum(kinds.held_out, 0, dtype=np.float64)
    lead = np.average(ours, 0, weights) - np.average(real, 0, kinds.held_out_weights)
    return np.asarray(lead / (real.std(0) + 1e-6))


def _surprise(shares: Floats, rates: Floats, draws: int) -> Floats:
    """Return -log of the chance that a real set has so few of each kind, by Chernoff's bound."""
    from scipy.special import rel_entr

    shares = np.minimum(shares, rates)
    return np.asarray(draws * (rel_entr(shares, rates) + rel_entr(1 - shares, 1 - rates)))
