"""Objects of kinds that played no part in the network's training or in the design.

Usage: python -m bench.unseen OWN

Each is made from other truth in OWN.
A lone image teaches by its left half, and its right is scored.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.objects import SHOWN, Part, Result, labelled, learnt, otsu, report

# isort: split
import numpy as np
import tifffile
from skimage.measure import label
from taught import TAUGHT_SECTIONS, masks_of

import tmseg
from bench.measure import header
from tmseg.io.masks.options import TruthOptions
from tmseg.io.masks.truth import truth_for


def halves(image: np.ndarray, objects: np.ndarray) -> list[Part]:
    image, middle = np.dstack([image] * 3)[..., :3], objects.shape[1] // 2
    return [Part([image[side]], [objects[side]]) for side in (np.s_[:, :middle], np.s_[:, middle:])]


def drawn(image: Path, shapes: Path) -> list[Part]:
    pixels = tifffile.imread(image)
    # The shapes are drawn on the grid of any result of the image, which also has its place.
    with tempfile.TemporaryDirectory() as folder:
        tmseg.segment(image, objects=True, output=f"{folder}/grid.npz")
        grid = tmseg.open_artifact(f"{folder}/grid.npz")
        objects = truth_for(grid, shapes, TruthOptions()).fetch(image.stem)().objects
    assert objects is not None
    return halves(pixels, objects)


def kinds(own: Path) -> Iterator[tuple[str, list[Part]]]:
    """Each kind's name, and its parts to teach and to check."""
    volume, masks = (tifffile.imread(own / f"files/stack/{n}.tif") for n in ("volume", "labels"))
    others = [z for z in range(len(volume)) if z not in TAUGHT_SECTIONS]
    yield (
        "mitochondria",
        [
            Part([np.dstack([volume[z]] * 3) for z in part], [label(masks[z] > 0) for z in part])
            for part in (TAUGHT_SECTIONS, others)
        ],
    )
    parts = []
    for part in "teach", "check":
        classes = masks_of(own / "micrographs", part)
        images = Part.of(own / "micrographs" / part).images
        parts.append(Part(images, [label(each.clip(0)) for each in classes.values()]))
    yield "precipitates", parts
    yield "buildings", drawn(own / "files/geo/buildings.tif", own / "files/geo/buildings.geojson")


if __name__ == "__main__":
    header("set", "method", *SHOWN, "learning, CPU", "each run's F1")
    for name, (teach, check) in kinds(Path(sys.argv[1])):
        report(name, "no labels", [Result(labelled(check.images, objects=True), 0)], check)
        report(name, "taught", [learnt(teach, check, 0)], check)
        report(name, "Otsu, watershed", [otsu(teach, check)], check)
