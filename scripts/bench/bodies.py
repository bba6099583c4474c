"""Bodies in stacks, with no labels and taught, beside a tuned threshold and watershed in 3-D.

Usage: python -m bench.bodies OWN [--seeds 3]
"""

import argparse
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import studies  # noqa: F401 - it limits the libraries' threads

# isort: split
import numpy as np
import tifffile
from scipy import ndimage
from skimage import feature, filters, segmentation

import tmseg
from bench.measure import describe_run, header, row
from tmseg.maps.splitting import only
from tmseg.metrics.objects import plain_object_scores

SHOWN = "object_f1", "count_error", "size_bias"
# The embryos' voxels, in pixel widths.
VOXEL = np.array([1.75 / 0.8, 1, 1])


def stacks(folder: Path) -> list[np.ndarray]:
    return [tifffile.imread(path).astype(np.int32) for path in sorted(folder.iterdir())]


def watershed(image: np.ndarray, blur: float, level: float, gap: int) -> np.ndarray:
    """Above `level` times Otsu's threshold, cut between peaks of the distance that lie so apart."""
    smooth = ndimage.gaussian_filter(image.astype(np.float32), blur / VOXEL)
    ground = np.median(smooth)
    inside = smooth - ground > level * (filters.threshold_otsu(smooth.ravel()) - ground)
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(inside, VOXEL), 1 / VOXEL)
    box = np.ones(2 * np.rint(gap / VOXEL).astype(int) + 1, bool)
    centres = feature.peak_local_max(depth, footprint=box, exclude_border=False)
    markers = np.zeros(inside.shape, np.int32)
    markers[tuple(centres.T)] = np.arange(1, len(centres) + 1)
    found = segmentation.watershed(-depth, markers, mask=inside)
    return only(found, np.bincount(found.ravel()) > 30)


def report(method: str, runs: Sequence[Sequence[np.ndarray]], masks: list[np.ndarray]) -> None:
    scores = [plain_object_scores(zip(found, masks)) for found in runs]
    means = (f"{np.mean([each[name] for each in scores]):.3f}" for name in SHOWN)
    row(method, *means, " ".join(f"{each['object_f1']:.3f}" for each in scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("own", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--methods", default="untaught,tmseg,watershed")
    given = parser.parse_args()
    teach, check = (given.own / "embryos" / part for part in ("teach", "check"))
    masks = stacks(check / "masks")
    describe_run()
    header("method", *SHOWN, "each run's F1")
    if "untaught" in given.methods:
        report("no labels", [[*tmseg.segment(check / "images", objects=True).values()]], masks)
    if "tmseg" in given.methods:
        start, runs = time.process_time(), []
        for seed in range(given.seeds):
            model = tmseg.learn(teach / "images", teach / "masks", objects=True, seed=seed)
            runs.append([*tmseg.segment(check / "images", model=model).values()])
        spent = (time.process_time() - start) / given.seeds
        report(f"three stacks, {spent:.0f} CPU s with labelling", runs, masks)
    if "watershed" in given.methods:
        images, truth = stacks(teach / "images"), stacks(teach / "masks")

        def f1(settings: tuple[float, float, int]) -> float:
            found = (watershed(image, *settings) for image in images)
            return plain_object_scores(zip(found, truth))["object_f1"]

        best = max(product((1.0, 2.0), (0.8, 1.0, 1.2), (2, 4)), key=f1)
        found = [watershed(image, *best) for image in stacks(check / "images")]
        report(f"threshold and watershed, tuned to {best}", [found], masks)


if __name__ == "__main__":
    main()
