"""Start-up times, and default `segment` beside the paper's pipeline."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from bench.measure import CONFIGS, PAPER_IMAGES, TMSEG, process, versus


def main(msrc: Path, _: Path) -> None:
    def python(code: str) -> float:
        return process(sys.executable, "-c", code, repeats=10).seconds

    ours = process(TMSEG, "--help", repeats=10).seconds
    versus("tmseg --help", ours, "import click", python("import click"))
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "small.png")
        Image.fromarray(np.random.default_rng(0).integers(0, 5, (36, 54), np.uint8)).save(small)
        ours = process(TMSEG, "mask", small, "-o", Path(folder, "out.png"), repeats=10).seconds
        versus("mask, one small PNG", ours, "import numpy, numba", python("import numpy, numba"))
    segment = TMSEG, "segment", msrc / "Images", "--only", PAPER_IMAGES
    process(TMSEG, "segment", next((msrc / "Images").glob("*.bmp")))
    default, paper = process(*segment), process(*segment, "--config", CONFIGS / "topic-masks.toml")
    note = f"{default.megabytes:.0f} and {paper.megabytes:.0f} MB"
    versus("segment, 140 images", default.seconds, "the paper's pipeline", paper.seconds, note=note)
