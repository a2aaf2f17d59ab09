"""Linear probes on embeddings: is it a photograph, and does it show the condition?"""

from __future__ import annotations

import numpy as np

from pytest_realism.arrays import Flags, Floats, Labels
from pytest_realism.dataset.examples import Examples

PHOTOGRAPHIC_STRENGTH = 100.0
CONDITION_STRENGTH = 10.0


def probabilities(heads: Floats, vectors: Floats) -> Floats:
    """One column for each head. A head is a row of weights, then its bias."""
    logits = vectors.astype(np.float64) @ heads[:, :-1].T + heads[:, -1]
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def fit_photographic(vectors: Floats, examples: Examples) -> Floats | None:
    """One head for each way of being synthetic, since no one plane parts them all from real."""
    real = examples.real
    heads = []
    for kind in np.unique(examples.kinds[~real]):
        used = real | (examples.kinds == kind)
        heads.append(_fit(vectors[used], real[used], examples.sources[used], PHOTOGRAPHIC_STRENGTH))
    return np.stack(heads) if heads else None


def fit_conditions(vectors: Floats, real: Examples, conditions: list[str]) -> Floats | None:
    """One head for each condition against the rest, as a frame can show both rain and night."""
    if len(conditions) < 2:
        return None
    shows = [real.conditions == condition for condition in conditions]
    strata = np.char.add(real.sources, real.conditions)
    return np.stack([_fit(vectors, wanted, strata, CONDITION_STRENGTH) for wanted in shows])


def _fit(vectors: Floats, wanted: Flags, strata: Labels, strength: float) -> Floats:
    from sklearn.linear_model import LogisticRegression

    # Both sides weigh the same, and within a side a large source does not drown a small one.
    _, stratum, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    weights = 1 / np.sqrt(sizes[stratum])
    for side in (wanted, ~wanted):
        weights[side] *= 500 / weights[side].sum()
    model = LogisticRegression(C=strength, max_iter=1000, tol=1e-5).fit(vectors, wanted, weights)
    return np.append(model.coef_[0], model.intercept_).astype(np.float32)
