"""The frames on which the jury and the embedding disagree most: look at these first."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_realism.evaluation.evidence import Evidence
from pytest_realism.evaluation.subject import Subject

MOST_EACH_WAY = 5


def disagreements(subject: Subject, jury: Evidence, embedding: Evidence) -> list[dict[str, Any]]:
    """Unanimous acceptances that are farthest from real frames, then the nearest rejections.

    A frame counts only on the wrong side of the judged frames' median distance.
    """
    relative = "embedding.relative_distance"
    metric = relative if relative in embedding.scores else "embedding.distance"
    acceptance, distance = jury.scores["jury.acceptance"], embedding.scores[metric]
    seen = np.flatnonzero((jury.scores["jury.coverage"] == 1) & np.isfinite(distance))
    if not len(seen):
        return []
    nearest_first = seen[np.lexsort((subject.survey.pixel_digests[seen], distance[seen]))]
    median = np.median(distance[seen])
    far = (acceptance == 1) & (distance > median)
    near = (acceptance == 0) & (distance < median)
    ranked = {
        "accepted but far": nearest_first[far[nearest_first]][::-1],
        "rejected but near": nearest_first[near[nearest_first]],
    }
    return [
        {
            "frame": subject.frames[index].name,
            "kind": kind,
            "acceptance": float(acceptance[index]),
            "metric": metric,
            "distance": round(float(distance[index]), 4),
        }
        for kind, frames in ranked.items()
        for index in frames[:MOST_EACH_WAY].tolist()
    ]
