"""Runs the `unbraid` command as a user would, and measures it."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

UNBRAID = Path(sys.executable).with_name("unbraid")

# Linux starts a child's peak memory at its parent's, so a small process of its own does the measuring.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: int
    """At its peak."""

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s {self.megabytes:5} MB"


def environment(folder: str) -> dict[str, str]:
    """On the CPU, with a store in that folder."""
    return os.environ | {"UNBRAID_DATABASE_URL": f"sqlite:///{folder}/db", "UNBRAID_MODEL_DEVICE": "cpu"}


def run(folder: str, *arguments: str | Path) -> Cost:
    line = [sys.executable, "-S", "-c", _METER, UNBRAID, *arguments]
    start = time.perf_counter()
    done = subprocess.run(line, env=environment(folder), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(time.perf_counter() - start, int(done.stdout) // 1_000_000)
