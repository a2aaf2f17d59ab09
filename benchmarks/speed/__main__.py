"""`make bench-speed` fills build/benchmarks/speed.md. Name parts to run only those."""

import sys
import tempfile
from pathlib import Path

from benchmarks.markdown import publish
from benchmarks.speed import scale
from benchmarks.speed.agreement import agreement
from benchmarks.speed.download import download
from benchmarks.speed.encoders import encoders
from benchmarks.speed.pull_request import pull_request

PARTS = {
    "check-20": lambda scratch: pull_request(scratch, 20),
    "check-200": lambda scratch: pull_request(scratch, 200),
    "download": download,
    "encoders": lambda _: encoders(),
    "agreement": lambda _: agreement(),
    "growth": scale.growth,
    "warm": scale.warm,
    "million": scale.million,
    "unused": scale.unused,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            publish("speed.md", name, PARTS[name](Path(folder)))
