"""Start-up times."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from bench.measure import TMSEG, process, versus


def main(*_: Path) -> None:
    def python(code: str) -> float:
        return process(sys.executable, "-c", code, repeats=10).seconds

    ours = process(TMSEG, "--help", repeats=10).seconds
    versus("tmseg --help", ours, "import click", python("import click"))
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "small.png")
        Image.fromarray(np.random.default_rng(0).integers(0, 5, (36, 54), np.uint8)).save(small)
        ours = process(TMSEG, "mask", small, "-o", Path(folder, "out.png"), repeats=10).seconds
        versus("mask, one small PNG", ours, "import numpy, numba", python("import numpy, numba"))
