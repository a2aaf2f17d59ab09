"""Every command and question, cold and warm: python -m benchmarks.speed.commands COUNT SIZE [JOB].

The frames are BDD100K's at night, which no speed work was tuned on. Past 200, they repeat with
slightly changed JPEG tables, so that each has pixels of its own. At 4K they are enlarged.
"""

from __future__ import annotations

import io
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.markdown import publish, table
from benchmarks.speed.timing import EARLIER, Cost, run_python
from pytest_realism.core.files import digest_of
from tests.pictures import thresholds
from training.corpus import CORPUS

SIZES = {"720p": (1280, 720), "4K": (3840, 2160)}
DISTINCT = 200
_REALISM = "-m", "pytest_realism"
_PYTHON = """
import contextlib, pytest_realism as realism
with contextlib.suppress(realism.GateFailed, realism.Inconclusive):
    realism.check("frames")
"""
_TEST = "import pytest\n@pytest.mark.realism('frames')\ndef test_frames(): ..."
_LABELLED = "check frames --boxes frames.json"
JOBS = {
    "check": (*_REALISM, "check", "frames"),
    "pytest": ("-m", "pytest", "-q", "test_frames.py"),
    "Python": ("-c", _PYTHON),
    **{
        name: (*_REALISM, *command.split())
        for name, command in {
            "report": "check frames --html out.html --json out.json",
            "condition": "check frames --condition night",
            "every frame": "check frames --sample all",
            "labels": _LABELLED,
            "coverage": "check frames --real real",
            "training": f"{_LABELLED} --real real --real-boxes real.json",
            "baseline": "check frames --thresholds baseline.toml --update",
            "select": "select frames --out kept.txt",
            "compare": "compare frames real",
            "fit": "fit frames --out fitted.safetensors",
            "calibrate": "calibrate --good frames --bad renders --out calibrated.toml",
        }.items()
    },
}


def write_frames(folder: Path, paths: list[Path], count: int, size: tuple[int, int]) -> None:
    """Write `count` frames, and their labels beside the folder."""
    labels = json.loads((CORPUS.parent / "data/labels/bdd100k/night.json").read_text("utf-8"))
    ids = {image["file_name"]: image["id"] for image in labels["images"]}
    images, boxes = [], []
    folder.mkdir()
    for first, path in enumerate(paths[:count]):
        content, scale = bytearray(path.read_bytes()), size[0] / 1280
        if scale != 1:
            Image.open(path).resize(size).save(file := io.BytesIO(), "JPEG", quality=85)
            content = bytearray(file.getvalue())
        steps = content.index(b"\xff\xdb") + 6  # of the first few cosines
        own = [box for box in labels["annotations"] if box["image_id"] == ids.get(path.name)]
        for turn, number in enumerate(range(first, count, len(paths))):
            changed = bytes(
                np.add([*content[steps : steps + 3]], np.unravel_index(turn, [5] * 3)).tolist()
            )
            name = f"{digest_of(str(number))[:16]}.jpg"  # Numbered names would make clips.
            (folder / name).write_bytes(content[:steps] + changed + content[steps + 3 :])
            images.append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
            for box in own:
                scaled = [scale * side for side in box["bbox"]]
                boxes.append(box | {"id": len(boxes), "image_id": number, "bbox": scaled})
    labels |= {"images": images, "annotations": boxes}
    folder.with_suffix(".json").write_text(json.dumps(labels), "utf-8")


def prepare(home: Path, count: int, size: tuple[int, int]) -> None:
    paths = sorted((CORPUS / "real/bdd100k/night").iterdir())
    write_frames(home / "frames", paths[:DISTINCT], count, size)
    write_frames(home / "real", paths[DISTINCT:], len(paths) - DISTINCT, size)
    shutil.copytree(CORPUS / "rendered/carla/clear", home / "renders")
    (home / "test_frames.py").write_text(_TEST)
    thresholds(home / "baseline.toml", "[baseline]")


def costs(job: str, home: Path, **variables: Path) -> tuple[Cost, Cost]:
    """Return the cost with an empty cache, and the better of two with a full one."""
    shutil.rmtree(cache := home / "cache", ignore_errors=True)
    cold, *warm = (
        run_python(*JOBS[job], cwd=home, REALISM_CACHE_DIR=cache, **variables) for _ in range(3)
    )
    return cold, min(warm, key=lambda cost: cost.seconds)


def main(count: str, size: str, *jobs: str) -> None:
    rows, earlier = [], os.environ.get(EARLIER)
    with tempfile.TemporaryDirectory() as scratch:
        prepare(home := Path(scratch), int(count), SIZES[size])
        for job in jobs or JOBS:
            cold, warm = costs(job, home)
            then = costs(job, home, PYTHONPATH=Path(earlier)) if earlier else ()
            seconds = (f"{cost.seconds:.2f}" for cost in (cold, warm, *then))
            rows.append((job, f"{cold.megabytes:,.0f}", *seconds))
            print(*rows[-1], flush=True)
    header = ["Job", "Peak MB", "Cold, s", "Warm, s"] + ["Earlier, cold", "Warm"] * bool(earlier)
    publish("speed.md", f"commands-{count}-{size}", table(header, rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
