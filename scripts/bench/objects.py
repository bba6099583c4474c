"""Objects with no labels and taught, beside Otsu's threshold and Cellpose trained from scratch.

Usage: python -m bench.objects OWN [SET]... [--seeds 3] [--methods untaught,tmseg,drift,otsu]
Further methods are one-image, ten-outlines and cellpose. `drift` needs `tmseg`.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from studies import WORKERS

# isort: split
import cv2
import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import feature, filters, segmentation

import tmseg
from bench.measure import describe_run, header, row
from tmseg.maps.splitting import only
from tmseg.metrics.objects import plain_object_scores

SETS = "nuclei", "particles", "tissue", "worms", "axons", "powder"
SHOWN = "object_f1", "object_f1_75", "count_error", "size_bias"
TIMES_AS_LONG = 10
# Cellpose's own crops of 224 pixels would leave it a fifth of the steps.
CELLPOSE_CROP = 96


def _pixels(path: Path) -> np.ndarray:
    """(H, W, 3), in the file's own depth."""
    with Image.open(path) as image:
        return (
            np.dstack([np.array(image)] * 3)
            if "I" in image.mode
            else np.array(image.convert("RGB"))
        )


class Part(NamedTuple):
    images: list[np.ndarray]
    masks: list[np.ndarray]

    @classmethod
    def of(cls, folder: Path) -> "Part":
        images, masks = (sorted((folder / name).iterdir()) for name in ("images", "masks"))
        return cls(
            [_pixels(path) for path in images],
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


def labelled(images: list[np.ndarray], **options: Any) -> list[np.ndarray]:
    return list(tmseg.segment(images, **options).values())


def taught(teach: Part, seed: int) -> tuple[Any, float]:
    """The model, and the CPU seconds that it took."""
    start = time.process_time()
    model = tmseg.learn(teach.images, teach.masks, objects=True, seed=seed)
    return model, time.process_time() - start


def learnt(teach: Part, check: Part, seed: int) -> Result:
    model, seconds = taught(teach, seed)
    return Result(labelled(check.images, model=model), seconds)


def ten_outlines(teach: Part, seed: int) -> Part:
    """One image in which ten random objects are outlined, and nothing else is labelled."""
    mask = teach.masks[seed]
    numbers = np.random.default_rng(seed).permutation(np.unique(mask[mask > 0]))[:10]
    return Part([teach.images[seed]], [np.where(np.isin(mask, numbers), mask, -1)])


def _zoomed(image: np.ndarray, mask: np.ndarray, zoom: float) -> tuple[np.ndarray, np.ndarray]:
    size, method = [round(side * zoom) for side in mask.shape[::-1]], cv2.INTER_CUBIC
    image = cv2.resize(image, size, interpolation=method if zoom > 1 else cv2.INTER_AREA)
    return image, cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)


def _two_sizes(image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The image beside a part of itself that is 2.5 times as large."""
    large, numbers = (each[: len(mask), : mask.shape[1]] for each in _zoomed(image, mask, 2.5))
    numbers = np.where(numbers > 0, numbers + mask.max(), 0)
    return np.hstack([image, large]), np.hstack([mask, numbers])


# How the check images are changed. Each is still stored in whole numbers, as a camera's would be.
CHANGES: dict[str, Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    "as they are": lambda image, mask: (image, mask),
    "a quarter as bright": lambda image, mask: (image // 4, mask),
    "20 times as bright": lambda image, mask: (image.astype(np.uint32) * 20, mask),
    "1.8 times as large": partial(_zoomed, zoom=1.8),
    "of two sizes": _two_sizes,
}


def with_marker(part: Part, share: float) -> Part:
    """In two channels: the image, and a marker that shows this share of its objects plainly."""
    random, images = np.random.default_rng(0), []
    for image, mask in zip(*part):
        shown = np.r_[0, random.random(mask.max()) < share][mask]
        marker = 30 + 150 * ndimage.gaussian_filter(shown, 1) + random.normal(0, 5, mask.shape)
        images.append(np.dstack([image.mean(axis=2), marker.clip(0)]).astype(np.uint16))
    return Part(images, part.masks)


def drift(name: str, model: Any, teach: Part, check: Part, with_channels: bool) -> None:
    """The first seed's model, on every third check image under each change."""
    check = Part(check.images[::3], check.masks[::3])
    for change, apply in CHANGES.items():
        changed = Part(*map(list, zip(*map(apply, *check))))
        report(name, change, [Result(labelled(changed.images, model=model), 0)], changed)
    if with_channels:
        model = tmseg.learn(*with_marker(teach, 1), objects=True, axes="YXC")
        for share in (1, 0.5):
            found = labelled(with_marker(check, share).images, model=model, axes="YXC")
            report(name, f"a marker on {share:.0%}", [Result(found, 0)], check)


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
    means = (f"{np.mean([each.get(score, np.nan) for each in scores]):.3f}" for score in SHOWN)
    f1s = " ".join(f"{each['object_f1']:.3f}" for each in scores)
    row(name, method, *means, f"{seconds:.0f} s", f1s)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("own", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--methods", default="untaught,tmseg,drift,otsu")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--our-seconds", type=float, help="For cellpose, if tmseg is not run.")
    given = parser.parse_args()
    describe_run()
    header("set", "method", *SHOWN, "learning, CPU", "each run's F1")
    for name in given.sets:
        teach, check = (Part.of(given.own / name / part) for part in ("teach", "check"))
        seconds = given.our_seconds
        if "untaught" in given.methods:
            report(name, "no labels", [Result(labelled(check.images, objects=True), 0)], check)
        if "tmseg" in given.methods:
            models = [taught(teach, seed) for seed in range(given.seeds)]
            runs = [Result(labelled(check.images, model=model), spent) for model, spent in models]
            seconds = report(name, "five images", runs, check)
            if "drift" in given.methods:
                drift(name, models[0][0], teach, check, with_channels=name == "nuclei")
        if "one-image" in given.methods:  # Each seed has another image.
            parts = [Part([image], [mask]) for image, mask in zip(*teach)][: given.seeds]
            report(name, "one image", [learnt(p, check, n) for n, p in enumerate(parts)], check)
        if "ten-outlines" in given.methods:
            runs = [learnt(ten_outlines(teach, seed), check, seed) for seed in range(given.seeds)]
            report(name, "ten outlines", runs, check)
        if "otsu" in given.methods:
            report(name, "Otsu, watershed", [otsu(teach, check)], check)
        if "cellpose" in given.methods:
            report(name, "Cellpose", [cellpose(teach, check, TIMES_AS_LONG * seconds)], check)


if __name__ == "__main__":
    main()
