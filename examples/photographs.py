"""Judge real photographs and renders with no condition and no reference of one's own."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import skimage.data
from PIL import Image

from examples.simulator.renderer import render

OUT = Path("build/demo")
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")  # They ship with scikit-image.


def save_photographs(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name in PHOTOGRAPHS:
        Image.fromarray(getattr(skimage.data, name)()).save(folder / f"{name}.png")
    return folder


def check(folder: Path) -> int:
    print(f"$ realism check {folder.as_posix()}", flush=True)
    return subprocess.run([sys.executable, "-m", "pytest_realism", "check", folder]).returncode


def main() -> int:
    print("\nThe default gate passes photographs. Its first run downloads 460 MB of models.\n")
    photographs = check(save_photographs(OUT / "photographs"))
    print("\nIt fails the example renderer, and says what gives it away.\n")
    render(OUT / "renders", frames=4)
    return int((photographs, check(OUT / "renders")) != (0, 1))


if __name__ == "__main__":
    sys.exit(main())
