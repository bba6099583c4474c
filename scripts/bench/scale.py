"""Growth from 591 to 5,910 images, and a 24-megapixel photograph.

Usage: python -m bench.scale MSRC WORK
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from bench.measure import TMSEG, header, process, row
from bench.stages import commands
from tmseg import region_scores

USUAL, FACTOR = 591, 10


def make_set(msrc: Path, folder: Path, count: int) -> None:
    """Crops of random size from MSRC's images and truth, half of them flipped."""
    originals, rng = sorted((msrc / "Images").glob("*.bmp")), np.random.default_rng(0)
    for name in ("images", "truth"):
        (folder / name).mkdir(parents=True)
    for number, index in enumerate(rng.integers(len(originals), size=count)):
        path = originals[index]
        top, bottom, left, right = rng.integers(20, 60, 4)
        for source, target in (
            (path, f"images/{number}.bmp"),
            (msrc / "GroundTruth" / f"{path.stem}_GT.bmp", f"truth/{number}_GT.bmp"),
        ):
            crop = np.asarray(Image.open(source))[top:-bottom, left:-right]
            Image.fromarray(crop[:, :: (-1) ** number]).save(folder / target)


def growth(msrc: Path, work: Path) -> None:
    plans = []
    # The first set is there to compile the loops, which would make the growth look smaller.
    for count in (4, USUAL, USUAL * FACTOR):
        folder = work / str(count)
        make_set(msrc, folder, count)
        plans.append(commands([folder / "images"], folder / "truth", folder))
    header("stage", f"{USUAL} images", f"{USUAL * FACTOR} images", "growth", "peak memory")
    for name in plans[0]:
        _, small, large = (process(*plan[name]) for plan in plans)
        times = (f"{cost.seconds:.1f} s" for cost in (small, large))
        memory = f"{small.megabytes:.0f} to {large.megabytes:.0f} MB"
        row(name, *times, f"{large.seconds / small.seconds:.1f}x", memory)


def large_photograph(work: Path) -> None:
    large = Image.fromarray(data.coffee()).resize((6000, 4000), Image.Resampling.BICUBIC)
    small = large.resize((512, 341), Image.Resampling.LANCZOS)
    for name, picture in (("large", large), ("small", small)):
        (work / name).mkdir()
        picture.save(work / name / "photo.jpg", quality=95)
    header("segment, 24 megapixels", "time", "peak memory", "size", "ari with the small copy's")
    for method in ("topics", "gmm", "contours"):
        outputs = [work / f"{name}-{method}.png" for name in ("small", "large")]
        for name, output in zip(("small", "large"), outputs):
            cost = process(TMSEG, "segment", work / name, "--method", method, "-o", output)
        copy, full = map(Image.open, outputs)
        shrunk = np.asarray(full.resize(copy.size, Image.Resampling.NEAREST))
        agreement = region_scores(shrunk, [np.asarray(copy)])["ari"]
        size = f"{full.width}x{full.height}"
        row(method, f"{cost.seconds:.1f} s", f"{cost.megabytes:.0f} MB", size, f"{agreement:.2f}")


if __name__ == "__main__":
    scratch = Path(sys.argv[2]) / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    large_photograph(scratch)
    growth(Path(sys.argv[1]), scratch)
    shutil.rmtree(scratch)
