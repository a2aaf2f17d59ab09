"""Splits the corpus by scene, and fits a reference on one part. Both go to build/roads."""

import csv
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from PIL import Image

import pytest_realism

REPOSITORY = Path(__file__).parents[2]
CORPUS = Path(os.environ.get("REALISM_CORPUS") or REPOSITORY.parent / "shared" / "corpus")
WORK = REPOSITORY / "build" / "roads"
REAL = {"clear": "real/bdd100k/clear", "night": "real/bdd100k/night", "fog": "real/dawn/fog"}
# CARLA is not among these, so the probe has never seen it.
SYNTHETIC = ["rendered/gta5-epe/clear", "rendered/frida2/clear", "rendered/hri-blender/rain"]
FITTED, HELD_OUT = 60, 20


def one_of_each_scene(folder):
    with (CORPUS / "manifest.csv").open(encoding="utf-8") as manifest:
        rows = [row for row in csv.DictReader(manifest) if row["path"].startswith(f"{folder}/")]
    rows.sort(key=lambda row: row["sha256"])
    return list({row["scene"]: CORPUS / row["path"] for row in rows}.values())


def copy(paths, folder):
    (WORK / folder).mkdir(parents=True, exist_ok=True)
    for path in paths:
        shutil.copyfile(path, WORK / folder / path.name)


def split():
    for condition, folder in REAL.items():
        paths = one_of_each_scene(folder)
        copy(paths[:FITTED], f"real/{condition}")
        copy(paths[-HELD_OUT:], f"held-out/{condition}")
    for folder in SYNTHETIC:
        copy((CORPUS / folder).iterdir(), "synthetic")
    copy(sorted((CORPUS / "rendered/carla/clear").iterdir())[::6], "carla")
    (WORK / "near-black").mkdir(exist_ok=True)
    for path in sorted((WORK / "held-out/clear").iterdir())[:10]:
        with Image.open(path) as image:
            image.point(lambda level: level // 16).save(WORK / "near-black" / path.name)


@pytest.fixture(scope="session", autouse=True)
def reference():
    if not (CORPUS / "manifest.csv").exists():
        pytest.skip("needs the image corpus: put it in ../shared/corpus, or set REALISM_CORPUS")
    WORK.mkdir(parents=True, exist_ok=True)
    with FileLock(WORK / "lock"):  # Under xdist, one worker fits and the others wait.
        if not (WORK / "reference.safetensors").exists():
            split()
            pytest_realism.fit(
                WORK / "real", WORK / "reference.safetensors", synthetic=WORK / "synthetic"
            )
