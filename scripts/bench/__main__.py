"""Usage: python -m bench MSRC BSDS [PART]...   Run nothing else on the machine meanwhile."""

import platform
import sys
from importlib import import_module
from pathlib import Path

from studies import WORKERS

from bench.measure import header

PARTS = ("samplers", "words", "masks", "boundaries", "mixtures", "commands", "deep", "stages")

msrc, bsds, *chosen = sys.argv[1:]
print(f"{WORKERS.threads} cores, {platform.machine()}, Python {platform.python_version()}")
header("work", "tmseg", "peer", "its time", "speed-up", "note")
for part in chosen or PARTS:
    import_module(f"bench.{part}").main(Path(msrc), Path(bsds))
