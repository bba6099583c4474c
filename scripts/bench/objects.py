"""`learn --objects` beside Otsu's threshold with a watershed, and Cellpose trained from scratch.

Usage: python -m bench.objects OWN [SET]... [--seeds 3] [--methods tmseg,otsu,cellpose]
Further methods are one-image, and classes, which times `learn` of the foreground as one class.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from studies import WORKERS

# isort: split
import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import feature, filters, segmentation

import tmseg
from bench.measure import describe_run, header, row
from tmseg.maps.splitting import only
from tmseg.metrics.objects import plain_object_scores

SETS = "nuclei", "particles", "phase", "tissue"
SHOWN = "object_f1", "object_f1_75", "count_error"
TIMES_AS_LONG = 10
# Cellpose's own crops of 224 pixels would leave it a fifth of the steps.
CELLPOSE_CROP = 96


class Part(NamedTuple):
    images: list[np.ndarray]
    masks: list[np.ndarray]

    @classmethod
    def of(cls, folder: Path) -> "Part":
        images, masks = (sorted((folder / name).iterdir()) for name in ("images", "masks"))
        return cls(
            [np.array(Image.open(path).convert("RGB")) for path in images],
            [np.array(Image.open(path)).astype(np.int32) for path in masks],
        )

    @property
    def in_colour(self) -> bool:
        return all(np.ptp(image, axis=2).any() for image in self.images)


class Result(NamedTuple):
    found: Sequence[np.ndarray]
    seconds: float  # Of learning, on all the cores together.


def diameter(mask: np.ndarray) -> float:
    return 2 * np.median(np.unique(mask[mask > 0], return_counts=True)[1] / np.pi) ** 0.5


def learnt(teach: Part, check: Part, seed: int) -> Result:
    start = time.process_time()
    model = tmseg.learn(teach.images, teach.masks, objects=True, seed=seed)
    seconds = time.process_time() - start
    return Result(list(tmseg.segment(check.images, model=model).values()), seconds)


def as_classes(teach: Part, check: Part) -> Result:
    start = time.process_time()
    model = tmseg.learn(teach.images, [mask.clip(0, 1) for mask in teach.masks])
    seconds = time.process_time() - start
    return Result([ndimage.label(model.predict(image))[0] for image in check.images], seconds)


def watersheds(
    image: np.ndarray, band: int, size: float, blur: float, dark: bool | None, gaps: Sequence[float]
) -> Iterator[np.ndarray]:
    """For each least gap between centres. With `dark` None, objects are the rarer side."""
    grey = ndimage.gaussian_filter(np.float32(image[..., band]), blur * size)
    bright = grey > filters.threshold_otsu(grey)
    inside = ndimage.binary_fill_holes(bright ^ (bright.mean() > 0.5 if dark is None else dark))
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(inside), 1)
    for gap in gaps:
        centres = feature.peak_local_max(depth, max(round(gap * size), 1), exclude_border=False)
        markers = np.zeros(inside.shape, np.int32)
        markers[tuple(centres.T)] = np.arange(1, len(centres) + 1)
        found = segmentation.watershed(-depth, markers, mask=inside)
        yield only(found, np.bincount(found.ravel()) > 0.05 * size**2)


def otsu(teach: Part, check: Part) -> Result:
    """With the band, blur, polarity and gap that score best on the teaching images."""
    start, size = time.process_time(), float(np.median(list(map(diameter, teach.masks))))
    gaps, tried = (0.15, 0.3, 0.5), dict[tuple[Any, ...], float]()
    for band, blur, dark in product(
        range(3 if teach.in_colour else 1), (0.02, 0.06, 0.15), (False, True, None)
    ):
        each = [watersheds(image, band, size, blur, dark, gaps) for image in teach.images]
        for gap, found in zip(gaps, zip(*each)):
            tried[band, blur, dark, gap] = plain_object_scores(zip(found, teach.masks))["object_f1"]
    band, blur, dark, gap = max(tried, key=tried.__getitem__)
    seconds = time.process_time() - start
    return Result(
        [next(watersheds(each, band, size, blur, dark, [gap])) for each in check.images], seconds
    )


def cellpose(teach: Part, check: Part, seconds: float) -> Result:
    """Trained for about so many CPU seconds, and then told each image's true diameter."""
    import torch
    from cellpose import dynamics, models, train

    torch.set_num_threads(WORKERS.threads)
    channels = [1, 3] if teach.in_colour else [0, 0]  # It reads two: red and blue, or grey.
    flows = dynamics.labels_to_flows(teach.masks, device=torch.device("cpu"))  # Not timed.

    def trained(epochs: int) -> tuple[Any, float]:
        torch.manual_seed(0)
        model, start = models.CellposeModel(pretrained_model=False), time.process_time()
        model.net.mkldnn = False
        with tempfile.TemporaryDirectory() as folder:
            train.train_seg(
                model.net, teach.images, flows, channels=channels, n_epochs=epochs,
                bsize=CELLPOSE_CROP, save_path=folder,
            )  # fmt: skip
        return model, time.process_time() - start

    # The first run also warms up, so only the other two tell how long an epoch takes.
    _, short, longer = (trained(epochs)[1] for epochs in (1, 1, 6))
    model, spent = trained(round(seconds / ((longer - short) / 5)))
    sizes = map(diameter, check.masks)
    # Its check of the flows would discard every object of so young a network.
    options = {"channels": channels, "flow_threshold": 0}
    found = [model.eval(i, diameter=d, **options)[0] for i, d in zip(check.images, sizes)]
    return Result(found, spent)


def report(name: str, method: str, results: Sequence[Result], check: Part) -> float:
    scores = [plain_object_scores(zip(each.found, check.masks)) for each in results]
    seconds = float(np.mean([each.seconds for each in results]))
    means = (f"{np.mean([each[score] for each in scores]):.3f}" for score in SHOWN)
    f1s = " ".join(f"{each['object_f1']:.3f}" for each in scores)
    row(name, method, *means, f"{seconds:.0f} s", f1s)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("own", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--methods", default="tmseg,otsu,cellpose")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--our-seconds", type=float, help="For cellpose, if tmseg is not run.")
    given = parser.parse_args()
    describe_run()
    header("set", "method", *SHOWN, "learning, CPU", "each run's F1")
    for name in given.sets:
        teach, check = (Part.of(given.own / name / part) for part in ("teach", "check"))
        seconds = given.our_seconds
        if "tmseg" in given.methods:
            runs = [learnt(teach, check, seed) for seed in range(given.seeds)]
            seconds = report(name, "tmseg", runs, check)
        if "one-image" in given.methods:
            runs = [learnt(Part([image], [mask]), check, 0) for image, mask in zip(*teach)]
            report(name, "tmseg, one image", runs, check)
        if "classes" in given.methods:
            report(name, "a class's connected pieces", [as_classes(teach, check)], check)
        if "otsu" in given.methods:
            report(name, "Otsu, watershed", [otsu(teach, check)], check)
        if "cellpose" in given.methods:
            report(name, "Cellpose", [cellpose(teach, check, TIMES_AS_LONG * seconds)], check)


if __name__ == "__main__":
    main()
