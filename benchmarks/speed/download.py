"""How much a first check downloads, on a machine that has no models."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from benchmarks.markdown import table
from benchmarks.speed.timing import run_python
from pytest_realism.core.files import MB
from training.corpus import CORPUS

# It counts every byte that arrives over TLS, so retries and skipped bytes count too.
_COUNTING = """
import os, ssl, sys
os.environ["HF_HUB_DISABLE_XET"] = "1"  # That client's traffic would not pass through Python.
sizes, read = [], ssl.SSLSocket.read

def counting(*arguments):
    got = read(*arguments)
    sizes.append(got if isinstance(got, int) else len(got))
    return got

ssl.SSLSocket.read = counting
from pytest_realism.frontends.cli import main
status = main(sys.argv[1:])
print("Bytes received:", sum(sizes))
sys.exit(status)
"""


def download(scratch: Path) -> str:
    data, hub = scratch / "frames", scratch / "hub"
    data.mkdir()
    for path in sorted((CORPUS / "real/bdd100k/clear").iterdir())[:20]:
        shutil.copyfile(path, data / path.name)
    check = ("-c", _COUNTING, "check", data, "--condition", "clear")
    rows = []
    for run in ("first", "second"):  # Each has an empty feature cache, so both load the models.
        empty = {"REALISM_CACHE_DIR": scratch / run, "REALISM_MODELS_DIR": scratch / "none"}
        printed = run_python(*check, HF_HUB_CACHE=hub, **empty).printed
        received = int(re.findall(r"Bytes received: (\d+)", printed)[0])
        stored = sum(path.lstat().st_size for path in hub.rglob("*"))
        if run == "first" and received < 0.99 * stored:
            raise RuntimeError("Part of the download was not counted. Is HF_ENDPOINT plain HTTP?")
        rows.append((run, f"{received / MB:.1f}", f"{stored / MB:.1f}"))
    return table(("Check", "Received, MB", "Models on disk, MB"), rows)
