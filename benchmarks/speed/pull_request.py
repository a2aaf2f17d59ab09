"""A check of 200 frames, cold and warm, beside the script that a user would write."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import numpy as np

from benchmarks.corpus import CORPUS
from benchmarks.markdown import table
from benchmarks.speed.timing import run_python
from pytest_realism import models
from pytest_realism.api import Project
from pytest_realism.embedding.encoder import DEFAULT_ENCODERS, Encoder
from pytest_realism.features.extractor import Extractor
from pytest_realism.features.store import Features
from pytest_realism.gate.thresholds import PRESETS
from pytest_realism.settings import Settings
from pytest_realism.texture.extractors import STATISTICS

FRAMES, CHANGED = 200, 10


def pull_request(scratch: Path) -> tuple[str, float]:
    """The table, and the cold seconds for each frame."""
    paths = sorted((CORPUS / "real/bdd100k/clear").iterdir())
    data, gate = scratch / "frames", scratch / "gate.toml"
    data.mkdir()
    for path in paths[:FRAMES]:
        shutil.copyfile(path, data / path.name)
    preset = PRESETS["builtin:photoreal"].read_text()
    gate.write_text(preset.replace('["embedding"]', '["embedding", "texture"]'))
    check = ("-m", "pytest_realism", "check", data, "--condition", "clear", "--thresholds", gate)

    script = run_python("-m", "benchmarks.speed.user_script", "features", data, scratch / "rows")
    costs = {
        "The script": script,
        "torchmetrics' FID, with no texture": run_python(
            "-m", "benchmarks.speed.user_script", "fid", data, scratch / "fid"
        ),
        "`realism check`, cold": run_python(
            *check, "--json", scratch / "cold.json", cache=scratch / "cache"
        ),
        "`realism check`, warm": run_python(*check, cache=scratch / "cache"),
    }
    agreement = _agreement(data, gate, scratch)
    for old, new in zip(paths[:CHANGED], paths[FRAMES:], strict=False):
        shutil.copyfile(new, data / old.name)
    costs[f"`realism check`, {CHANGED} frames changed"] = run_python(
        *check, cache=scratch / "cache"
    )
    rows = [
        (
            name,
            f"{cost.seconds:.1f}",
            f"{script.seconds / cost.seconds:.1f}x",
            f"{cost.megabytes:,.0f}",
        )
        for name, cost in costs.items()
    ]
    header = (f"{FRAMES} frames of 1280x720", "Seconds", "Speed against the script", "Peak MB")
    return f"{table(header, rows)}\n\n{agreement}", costs["`realism check`, cold"].seconds / FRAMES


def _agreement(data: Path, gate: Path, scratch: Path) -> str:
    """Judge the script's features by the same reference and limits."""
    theirs = np.load(scratch / "rows.npz")
    encoders: list[Extractor] = [Encoder(models.resolve(name)) for name in DEFAULT_ENCODERS]
    rows = zip(
        [*encoders, STATISTICS],
        [*np.hsplit(theirs["vectors"], [768]), theirs["textures"]],
        strict=True,
    )
    project = Project(scratch, Settings(cache_dir=scratch / "script-cache"))
    frames = project.measure(data).measurement.subject.frames
    Features(project.settings).keep(
        [
            (frame, extractor, row)
            for extractor, block in rows
            for frame, row in zip(frames, block, strict=True)
        ]
    )
    result = project.judge(data, "clear", thresholds=gate)
    ours = json.loads((scratch / "cold.json").read_text())
    apart = max(abs(m.value - ours["metrics"][name]["value"]) for name, m in result.metrics.items())
    return (
        f'The verdict is "{ours["verdict"]}" on our features and "{result.verdict}" on the '
        f"script's, and no metric differs by more than {apart:.1e}."
    )
