"""Whether the precision that `auto` picks here gives float32's verdicts on the whole corpus."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_realism import load_reference
from pytest_realism.core.settings import Settings
from pytest_realism.frontends.project import Project
from training.corpus import CORPUS


def agreement() -> str:
    reference = load_reference("builtin:roads")
    folders = [path for path in sorted(CORPUS.glob("*/*/*/")) if path.name in reference.conditions]
    projects = [Project(Path.cwd(), Settings(precision=name)) for name in ("float32", "auto")]
    changed, by_set, by_frame = 0, [], []
    for folder in folders:
        exact, rounded = (project.judge(folder, folder.name, sample="all") for project in projects)
        changed += [rule.status for rule in exact.rules] != [rule.status for rule in rounded.rules]
        by_set.append(exact.embedding.photographic.value - rounded.embedding.photographic.value)
        scores = (r.measurement.evidence("embedding").scores for r in (exact, rounded))
        by_frame.extend(np.subtract(*(each["embedding.photographic"] for each in scores)))
    return (
        f"Against float32, `auto` changed the outcome of a default limit in {changed} of the "
        f"corpus's {len(folders)} folders. It moved a folder's `photographic` by at most "
        f"{np.abs(by_set).max():.3f}, and that of any of their {len(by_frame):,} frames by at most "
        f"{np.abs(by_frame).max():.3f}."
    )
