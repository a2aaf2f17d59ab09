"""Fitting the embedding part of a reference, and measuring it on what the fit did not see."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_realism.arrays import Floats
from pytest_realism.belief import reliability_from
from pytest_realism.dataset.examples import Examples
from pytest_realism.embedding import probe
from pytest_realism.embedding.gaussian import Gaussian, shared_ridge
from pytest_realism.embedding.model import CONCATENATED, EmbeddingModel
from pytest_realism.embedding.space import Scorer, Space, evidence_score
from pytest_realism.models import Model
from pytest_realism.stats import wilson

FOLDS = 10


@dataclass(frozen=True)
class Carried:
    """Heads taken over from the built-in reference, where the user's data can't train them."""

    photographic: Floats | None = None
    conditions: Floats | None = None
    reliability: float | None = None


def fit_embedding(
    encoders: list[Model],
    vectors: list[Floats],
    examples: Examples,
    builtin: EmbeddingModel | None,
) -> EmbeddingModel:
    conditions = sorted(set(examples.conditions[examples.real].tolist()))
    named = {encoder.name: rows for encoder, rows in zip(encoders, vectors, strict=True)}
    joined = np.hstack(vectors)
    carried = _carried(builtin, encoders, conditions)
    spaces = {CONCATENATED: fit_space(joined, examples, carried)}
    for encoder in encoders:
        alone = _carried(builtin, [encoder], conditions)
        spaces[encoder.name] = fit_space(named[encoder.name], examples, alone)
    reliability = measure_reliability(joined, examples, spaces[CONCATENATED], carried)
    return EmbeddingModel(encoders, conditions, spaces, reliability)


def fit_space(vectors: Floats, examples: Examples, carried: Carried) -> Space:
    real = examples.real
    names, condition = np.unique(examples.conditions[real], return_inverse=True)
    conditions, ridge = names.tolist(), shared_ridge(vectors[real])
    held_out = np.empty((real.sum(), 4))
    for fold in examples.scene_folds(FOLDS):
        scorer = _fit_scorer(vectors[~fold], examples.subset(~fold), conditions, ridge, carried)
        for index in np.unique(condition[fold[real]]):
            chosen = fold[real] & (condition == index)
            held_out[chosen] = scorer.score(vectors[real][chosen], index)
    scenes = np.unique(examples.scenes[real], return_inverse=True)[1]
    scorer = _fit_scorer(vectors, examples, conditions, ridge, carried)
    return Space(scorer, held_out, condition.astype(np.int32), scenes.astype(np.int32))


def measure_reliability(
    vectors: Floats, examples: Examples, space: Space, carried: Carried
) -> float:
    """How well the fusion score parts real from synthetic frames that its probe never saw."""
    real = examples.real
    right = np.zeros(len(examples), bool)
    for index in np.unique(space.held_out_conditions):
        chosen = np.flatnonzero(real)[space.held_out_conditions == index]
        right[chosen] = evidence_score(space.real_scores(index)[0]) > 0.5
    if real.all():
        # With nothing synthetic to try, trust it no further than it is sure to accept real frames.
        accepts_real = wilson(right.mean(), len(set(examples.scenes)))[0]
        own = reliability_from(accepts_real, accepts_real)
        return own if carried.reliability is None else min(own, carried.reliability)
    for fold in examples.unseen_folds(FOLDS):
        heads = probe.fit_photographic(vectors[~fold], examples.subset(~fold))
        assert heads is not None
        called_real = probe.probabilities(heads, vectors[fold]).min(1) > 0.5
        right[fold] = np.where(real[fold], right[fold] & called_real, ~called_real)
    sides = [
        np.mean(
            [right[examples.sources == source].mean() for source in set(examples.sources[side])]
        )
        for side in (real, ~real)
    ]
    scenes = [len(set(examples.scenes[side])) for side in (real, ~real)]
    return reliability_from(*(wilson(*side)[0] for side in zip(sides, scenes, strict=True)))


def _fit_scorer(
    vectors: Floats, examples: Examples, conditions: list[str], ridge: float, carried: Carried
) -> Scorer:
    real_vectors, real = vectors[examples.real], examples.subset(examples.real)
    photographic = probe.fit_photographic(vectors, examples)
    condition_heads = probe.fit_conditions(real_vectors, real, conditions)
    return Scorer(
        [Gaussian.fit(real_vectors[real.conditions == name], ridge) for name in conditions],
        Gaussian.fit(real_vectors, ridge) if len(conditions) > 1 else None,
        carried.photographic if photographic is None else photographic,
        carried.conditions if condition_heads is None else condition_heads,
    )


def _carried(
    builtin: EmbeddingModel | None, encoders: list[Model], conditions: list[str]
) -> Carried:
    if builtin is None or not set(encoders) <= set(builtin.encoders):
        return Carried()
    scorer = builtin.spaces[CONCATENATED if len(encoders) > 1 else encoders[0].name].scorer
    known = len(conditions) == 1 and conditions[0] in builtin.conditions
    heads = scorer.conditions
    own = heads[[builtin.conditions.index(conditions[0])]] if known and heads is not None else None
    return Carried(scorer.photographic, own, builtin.reliability)
