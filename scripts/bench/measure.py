"""Clocks, and the rows that the benchmark prints."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

TMSEG = str(Path(sys.executable).with_name("tmseg"))
CONFIGS = Path(__file__).parents[2] / "configs"
PAPER_IMAGES = CONFIGS / "msrc-paper140.txt"
# A child's peak memory starts from its parent's, so a small process does the measuring.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def seconds(work: Callable[..., object], *arguments: object, repeats: int = 1) -> float:
    """The best of several runs. The first also compiles, so repeat what is compiled."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def process(*command: object, repeats: int = 1) -> Cost:
    """A whole process's best time, and its peak memory."""
    costs = []
    for _ in range(repeats):
        printed = subprocess.check_output([sys.executable, "-S", "-c", _METER, *map(str, command)])
        elapsed, peak = map(float, printed.split())
        costs.append(Cost(elapsed, peak / (2**20 if sys.platform == "darwin" else 2**10)))
    return min(costs)


def describe_run() -> None:
    """Also turns the cache of embeddings off, so that every time is of a first run."""
    from tmseg.features.backbones.onnx_graph import processor_features
    from tmseg.parallel import Workers

    os.environ["TMSEG_CACHE"] = "off"
    known = "AVX2", "AVX512F", "AVX512VNNI", "ASIMD", "ASIMDDP"
    sets = ", ".join(name for name in processor_features() if name in known)
    cores, version = Workers().threads, platform.python_version()
    print(f"{cores} cores, {platform.machine()} with {sets}; Python {version}; no cache")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def versus(
    work: str, ours: float, peer: str, theirs: float, unit: str = "s", note: str = ""
) -> None:
    row(work, f"{ours:.3g} {unit}", peer, f"{theirs:.3g} {unit}", f"{theirs / ours:.2f}x", note)
