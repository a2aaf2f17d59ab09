"""Linear probes on embeddings: is it a photograph, and does it show the condition?

A head is a row of weights followed by its bias.
"""

from __future__ import annotations

import numpy as np

from pytest_realism.arrays import Floats

FILTERED = "filtered"  # weather painted over a photograph
# Frames can show two conditions, such as rain and fog, so one need not be the likeliest.
# It counts as shown above this share of the probability that chance would give it.
SHARE_OF_CHANCE = 0.5


def logits(heads: Floats, vectors: Floats) -> Floats:
    return np.asarray(vectors.astype(np.float64) @ heads[..., :-1].T + heads[..., -1])


def sigmoid(values: Floats) -> Floats:
    return np.asarray((1 + np.tanh(values / 2)) / 2)


def head_name(kind: str, condition: str) -> str:
    """A filter's head judges only the weather it learnt from: a pale camera is not fake fog."""
    return f"{kind}/{condition}" if kind == FILTERED else kind


def applies(name: str, condition: str) -> bool:
    return name.partition("/")[2] in ("", condition)


def photographic(heads: dict[str, Floats], vectors: Floats, condition: str) -> Floats:
    """No one plane parts every kind of synthetic frame from real ones, so each kind has a veto."""
    used = np.stack([head for name, head in heads.items() if applies(name, condition)])
    return sigmoid(logits(used, vectors).min(1))


def shows(heads: Floats, vectors: Floats, condition: int) -> Floats:
    """A score that is above 0.5 where the frame shows the condition."""
    each = logits(heads, vectors)
    odds = each[:, condition] - np.logaddexp.reduce(np.delete(each, condition, axis=1), axis=1)
    enough = SHARE_OF_CHANCE / len(heads)
    return sigmoid(odds - np.log(enough / (1 - enough)))
