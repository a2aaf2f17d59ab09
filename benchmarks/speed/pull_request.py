"""The default gate, cold and warm, beside the script that a user would write."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

import numpy as np

from benchmarks.markdown import table
from benchmarks.speed.timing import EARLIER, Cost, run_python
from pytest_realism.compute import models
from pytest_realism.compute.encoders import DEFAULT_ENCODERS, Encoder
from pytest_realism.compute.features import Features
from pytest_realism.compute.features.extractor import Extractor
from pytest_realism.compute.hardware import cpu_has
from pytest_realism.core.settings import Settings
from pytest_realism.frontends.project import Project
from training.corpus import CORPUS

CONDITION = "night"  # No speed work was tuned on these frames.
CHANGED = 10
TURNS = 3  # A shared machine's speed drifts by a fifth between minutes.


def pull_request(scratch: Path, count: int) -> str:
    """Time the script and each check in turns, and tabulate the median of each."""
    paths = sorted((CORPUS / "real/bdd100k" / CONDITION).iterdir())
    data, cache = scratch / "frames", scratch / "cache"
    script = ("-m", "benchmarks.speed.user_script")

    def check(*options: object, cold: bool = True, **variables: Path) -> Cost:
        if cold:
            shutil.rmtree(cache, ignore_errors=True)
        command = "-m", "pytest_realism", "check", data, *options
        return run_python(*command, cwd=scratch, REALISM_CACHE_DIR=cache, **variables)

    def changed() -> Cost:
        for old, new in zip(paths[:CHANGED], paths[count:], strict=False):
            shutil.copyfile(new, data / old.name)
        cost = check(cold=False)
        for path in paths[:CHANGED]:
            shutil.copyfile(path, data / path.name)
        return cost

    def turn() -> dict[str, Cost]:
        shutil.rmtree(scratch / "compiled", ignore_errors=True)
        data.mkdir(exist_ok=True)
        for path in paths[:count]:
            shutil.copyfile(path, data / path.name)
        costs = {
            "The plain script": run_python(*script, "features", data, scratch / "rows"),
            "Cold": check(),
            "Warm": check(cold=False),
            f"With {CHANGED} frames changed": changed(),
            "torchmetrics' FID": run_python(*script, "fid", data, scratch / "fid"),
            "Cold, with a condition": check("--condition", CONDITION),
            "Cold, on every frame": check("--sample", "all", "--json", scratch / "all.json"),
            "Cold, first after installing": check(NUMBA_CACHE_DIR=scratch / "compiled"),
        }
        if earlier := os.environ.get(EARLIER):
            costs["Earlier version, cold"] = check(PYTHONPATH=Path(earlier))
            costs["Earlier version, warm"] = check(cold=False, PYTHONPATH=Path(earlier))
        return costs

    turns = [turn() for _ in range(TURNS)]
    costs = {
        name: sorted((own[name] for own in turns), key=_seconds)[TURNS // 2] for name in turns[0]
    }
    theirs = costs["The plain script"].seconds
    rows = [
        (name, f"{cost.seconds:.2f}", f"{theirs / cost.seconds:.1f}x", f"{cost.megabytes:,.0f}")
        for name, cost in costs.items()
    ]
    kind = next((name for name in ("AVX512F", "AVX2") if cpu_has(name)), "neither AVX-512 nor AVX2")
    header = (f"{count} frames of 1280x720, {kind}", "Seconds", "Against the script", "Peak MB")
    ratios = (f"{own['The plain script'].seconds / own['Cold'].seconds:.1f}x" for own in turns)
    spread = f"The cold check's turns gave {', '.join(ratios)}."
    return f"{table(header, rows)}\n\n{spread} {_agreement(data, scratch)}"


def _seconds(cost: Cost) -> float:
    return cost.seconds


def _agreement(data: Path, scratch: Path) -> str:
    """Score the script's vectors by the same reference."""
    theirs = np.load(scratch / "rows.npz")
    encoders: list[Extractor] = [Encoder(models.resolve(name)) for name in DEFAULT_ENCODERS]
    rows = zip(encoders, np.hsplit(theirs["vectors"], [768]), strict=True)
    project = Project(scratch, Settings(cache_dir=scratch / "script-cache"))
    frames = project.measure(data).measurement.dataset.frames
    for extractor, block in rows:
        Features(project.settings).keep([((frame,), extractor) for frame in frames], block)
    metrics = project.measure(data).measurement.evidence("embedding").metrics
    ours = json.loads((scratch / "all.json").read_text())
    apart = max(abs(m.value - ours["metrics"][name]["value"]) for name, m in metrics.items())
    return f"On the script's vectors, `embedding.*` differs from ours by at most {apart:.1e}."
