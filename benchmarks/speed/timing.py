"""Running a command and measuring it."""

from __future__ import annotations

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

EARLIER = "REALISM_EARLIER_CHECKOUT"  # names another version's folder, to time beside this one

# A child starts with its parent's peak memory, so a small process goes between and measures it.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call([sys.executable, *sys.argv[1:]], stdout=sys.stderr)
seconds, usage = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, seconds, usage.ru_maxrss / 1000, usage.ru_utime + usage.ru_stime)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # at its peak
    printed: str
    cpu_seconds: float


def run_python(*arguments: object, cwd: Path | None = None, **variables: Path) -> Cost:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, "-c", _MEASURE, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=cwd)
    status, seconds, megabytes, cpu_seconds = map(float, done.stdout.split())
    if status not in (0, 1, 3) or "Traceback" in done.stderr:  # 1 and 3 are verdicts
        raise RuntimeError(f"{arguments} failed:\n{done.stderr}")
    return Cost(seconds, megabytes, done.stderr, cpu_seconds)
