"""The cost of each source beside a folder of PNG files. It fills build/benchmarks/formats.md.

The command line may name one of `SETS`, and then some sources. Only the set `default` runs the
default gate, on the corpus. The others load no model, whose time would hide the differences.
The files are written once, and kept in build/formats.
"""

from __future__ import annotations

import os
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.markdown import RESULTS, publish, table
from benchmarks.speed.timing import Cost, run_python
from tests.formats import writers
from tests.pictures import picture, thresholds

# Each set's number of frames, their size, and its turns, of which the quickest counts.
SETS = {
    "200": (200, (640, 360), 3),
    "1000": (1000, (640, 360), 1),  # Beside the first, this shows whether memory grows.
    "20000": (20_000, (48, 32), 1),
    "default": (200, (640, 360), 1),
}
SOURCES = {
    "folder": writers.folder,
    "batch": writers.npy,
    "dataset": writers.npy,
    "zip": lambda frames, home: writers.zip_of(home / "a.zip", writers.files_of(frames)),
    "shards": writers.shards,
    "npy": writers.npy,
    "npz": writers.npz,
    "parquet": writers.parquet,
    "robomimic": writers.robomimic,
    "blenderproc": writers.blenderproc,
    "exr": writers.exr_folder,
}
# It prints the seconds and megabytes that loading the frames took, which are the caller's own.
CHECK = """
import collections, sys, time, numpy, pytest_realism
kind, frames, *gate = sys.argv[1:]
theirs = 0, 0
if kind in ("batch", "dataset"):
    started, frames = time.perf_counter(), numpy.load(frames)
    theirs = time.perf_counter() - started, frames.nbytes / 1e6
    frames = collections.UserList(frames) if kind == "dataset" else frames
try:
    result = pytest_realism.check(frames, thresholds=gate[0] if gate else None)
except pytest_realism.GateFailed as failure:
    result = failure.result
metrics = sorted((name, own.value) for name, own in result.metrics.items())
print(*theirs, result.measurement.dataset.digest, hash(tuple(own for _, own in metrics)))
"""


@cache
def frames_of(name: str) -> np.ndarray:
    count, size, _ = SETS[name]
    if name == "default":
        files = sorted(Path(os.environ["REALISM_CORPUS"]).glob("real/*/clear/*.jpg"))[:count]
        return np.stack([Image.open(file).convert("RGB").resize(size) for file in files])
    # With a camera's noise, made-up frames compress no better than photographs.
    noise = np.random.default_rng(0).integers(0, 8, (count, *size[::-1], 3), np.uint8)
    return noise + np.stack([picture(seed, size) for seed in range(count)])


def written(name: str, kind: str) -> Path:
    home = RESULTS.parent / "formats" / name / ("npy" if kind in ("batch", "dataset") else kind)
    if not (home / "done").exists():
        home.mkdir(parents=True)
        (home / "done").write_text(SOURCES[kind](frames_of(name), home).name)
    return home / (home / "done").read_text()


def turn(name: str, kind: str) -> list[Cost]:
    """Return the cost of a check with an empty cache, and of the quickest of three more."""
    costs = []
    with tempfile.TemporaryDirectory() as scratch:
        gate = thresholds(Path(scratch, "a.toml"), "[limits]", '"frames.defective" = { max = 0.1 }')
        command = "-c", CHECK, kind, written(name, kind), *[gate] * (name != "default")
        for _ in range(4):
            cost = run_python(*command, REALISM_CACHE_DIR=Path(scratch, "cache"))
            *_, seconds, megabytes, digest, metrics = cost.printed.split()
            cost = replace(cost, seconds=cost.seconds - float(seconds), printed=digest + metrics)
            costs.append(replace(cost, megabytes=cost.megabytes - float(megabytes)))
    return [costs[0], quickest(costs[1:])]


def quickest(costs: list[Cost]) -> Cost:
    return min(costs, key=lambda cost: cost.seconds)


def measure(name: str, kinds: list[str]) -> None:
    kinds, rows, folder = list(dict.fromkeys(["folder", *kinds])), [], None
    # The sources take turns, so that a slow spell of the machine falls on all of them.
    rounds = [{kind: turn(name, kind) for kind in kinds} for _ in range(SETS[name][2])]
    for kind in kinds:
        cold, warm = (quickest([own[kind][at] for own in rounds]) for at in range(2))
        folder = folder or (cold, warm)
        times = (
            f"{ours.seconds:.2f} ({ours.seconds / theirs.seconds:.2f}x)"
            for ours, theirs in zip((cold, warm), folder, strict=True)
        )
        rows.append((kind, *times, f"{cold.megabytes:.0f}", cold.printed == folder[0].printed))
    header = "Source", "Cold, s", "Warm, s", "Peak MB", "Same digest and metrics"
    publish("formats.md", f"{name}-frames", table(header, rows))


if __name__ == "__main__":
    for chosen in sys.argv[1:2] or SETS:
        measure(chosen, sys.argv[2:] or list(SOURCES))
