"""`segment --model` on TIFFs of 10 to 1,000 megapixels, and `measure` on the results.

Then `segment --objects` on TIFFs of the same sizes.

Usage: python -m bench.large WORK [MEGAPIXELS]...
"""

import math
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
from scipy import ndimage

import tmseg
from bench.measure import TMSEG, header, process, row

SIZES = 10, 100, 1000
TILE, PERIOD, DOT = 512, 1536, 24
# So that its peak is the whole run's.
ONE_PROCESS = "env", "TMSEG_WORKERS=threads", TMSEG


def scene() -> tuple[np.ndarray, np.ndarray]:
    """Noisy blobs of two colours on a third, which repeat without a seam, and their labels."""
    random = np.random.default_rng(0)
    field = ndimage.gaussian_filter(random.normal(size=(PERIOD, PERIOD)), 12, mode="wrap")
    labels = np.digitize(field / field.std(), [-0.8, 0.8]).astype(np.uint8)
    colours = np.array([(90, 110, 150), (120, 120, 120), (150, 130, 100)])[labels]
    return (colours + random.normal(0, 16, colours.shape)).clip(0, 255).astype(np.uint8), labels


def write_scene(path: Path, image: np.ndarray, side: int) -> None:
    def tiles() -> Iterator[np.ndarray]:
        for top in range(0, side, TILE):
            for left in range(0, side, TILE):
                yield image[top % PERIOD :, left % PERIOD :][:TILE, :TILE]

    layout: dict[str, Any] = {"tile": (TILE, TILE), "photometric": "rgb", "bigtiff": True}
    tifffile.imwrite(path, tiles(), shape=(side, side, 3), dtype=np.uint8, **layout)


def dots(across: int) -> np.ndarray:
    """An image of across x across discs, many of which touch."""
    random, places = np.random.default_rng(across), np.arange(across * DOT)
    shifts = random.uniform(-2, 2, (2, across, across)).astype("f4").repeat(DOT, 1).repeat(DOT, 2)
    offsets = (places % DOT - (DOT - 1) / 2).astype("f4")
    inside = np.hypot(offsets[:, None] + shifts[0], offsets + shifts[1]) < 0.45 * DOT
    return (inside * 120 + random.integers(40, size=inside.shape)).astype("u1")


def objects(work: Path, sizes: list[int]) -> None:
    """Discs of about 100 pixels, with no labels."""
    image = cv2.resize(dots(PERIOD // DOT // 4), (PERIOD, PERIOD), interpolation=cv2.INTER_CUBIC)
    large, result = work / "large.tif", work / "objects.tif"
    header("megapixels", "objects", "found", "segment --objects", "peak memory")
    for megapixels in sizes:
        across = math.isqrt(megapixels * 10**6) // (4 * DOT)
        write_scene(large, np.dstack([image] * 3), across * 4 * DOT)
        cost = process(*ONE_PROCESS, "segment", large, "--objects", "-o", result)
        with tifffile.TiffFile(result) as file:
            tiles = (tile for tile, *_ in file.pages.first.segments() if tile is not None)
            # Past the image's edge, a tile is filled with the highest value.
            found = max(tile[tile < np.iinfo(tile.dtype).max].max() for tile in tiles)
        row(megapixels, across**2, found, f"{cost.seconds:.0f} s", f"{cost.megabytes:.0f} MB")


def main(work: Path, sizes: list[int]) -> None:
    image, labels = scene()
    model, large, result = work / "model.npz", work / "large.tif", work / "labels.tif"
    tmseg.learn([image[:TILE, :TILE]], [labels[:TILE, :TILE]], features="texture").save(model)
    header("megapixels", "segment", "a megapixel", "peak memory", "right", "measure", "peak memory")
    for megapixels in sizes:
        side = math.isqrt(megapixels * 10**6)
        write_scene(large, image, side)
        cost = process(*ONE_PROCESS, "segment", large, "--model", model, "-o", result)
        measuring = process(*ONE_PROCESS, "measure", result, "--per", "region")
        with tifffile.TiffFile(result) as file:
            agreed = [
                np.mean(tile[0, ..., 0] == labels[top % PERIOD :, left % PERIOD :][:256, :256])
                for tile, (_, _, top, left, _), _ in file.pages.first.segments()
                if tile is not None and max(top, left) + 256 <= side
            ]
        times = f"{cost.seconds:.0f} s", f"{cost.seconds / megapixels:.2f} s"
        measured = f"{measuring.seconds:.1f} s", f"{measuring.megabytes:.0f} MB"
        row(megapixels, *times, f"{cost.megabytes:.0f} MB", f"{np.mean(agreed):.4f}", *measured)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
        for part in main, objects:
            part(Path(folder), [*map(int, sys.argv[2:])] or [*SIZES])
