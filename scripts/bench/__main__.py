"""Usage: python -m bench MSRC BSDS [PART]...   Run nothing else on the machine meanwhile."""

import sys
from importlib import import_module
from pathlib import Path

import studies  # noqa: F401 - it limits the threads

from bench.measure import describe_run, header

# spatial_scores takes a quarter of an hour, so it runs only when named.
PARTS = "lda_peers spatial words masks boundaries mixtures commands deep stages regions"

msrc, bsds, *chosen = sys.argv[1:]
describe_run()
header("work", "tmseg", "peer", "its time", "speed-up", "note")
for part in chosen or PARTS.split():
    import_module(f"bench.{part}").main(Path(msrc), Path(bsds))
