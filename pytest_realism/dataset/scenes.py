"""Grouping a dataset's frames into scenes."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pytest_realism.arrays import Ints
from pytest_realism.dataset.frame import Frame
from pytest_realism.dataset.grouping import labels_from
from pytest_realism.dataset.similarity import find_scenes
from pytest_realism.dataset.survey import Survey


def group_scenes(frames: list[Frame], survey: Survey, rule: str | Path | None) -> Ints:
    """A scene number for each frame: by the user's rule, else from content, one clip a scene."""
    if rule is not None:
        return np.unique(labels_from(rule, frames, "scenes"), return_inverse=True)[1]
    files: dict[str, int] = {}
    return find_scenes(
        survey, np.array([files.setdefault(f.file_name, len(files)) for f in frames])
    )


def describe_rule(rule: str | Path | None) -> str:
    return "found from content" if rule is None else f"by {getattr(rule, 'name', rule)}"
