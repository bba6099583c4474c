"""The accuracy of `learn`, with its defaults, on sets of the kinds that users have.

Usage: taught.py OWN MSRC [--seeds 0 1 2] [--features texture] [--sets cells few ...]
docs/learn.md says what OWN holds.
"""

import argparse
from pathlib import Path
from statistics import fmean
from typing import Any

import studies  # noqa: F401 - it limits the threads

# isort: split
import cv2
import numpy as np
import tifffile
from PIL import Image
from sklearn.ensemble import RandomForestClassifier

import tmseg
from tmseg.io.masks.class_lists import class_list
from tmseg.io.masks.options import TruthOptions
from tmseg.io.masks.truth import find_truth
from tmseg.supervised.estimate import calibration_error

# These have one class of interest, whose IoU is their score. The others are scored by `miou`.
TWO_CLASS_SETS = "cracks", "vessels", "defects"
FOLDER_SETS = *TWO_CLASS_SETS, "cells", "micrographs", "street", "aerial", "objects"
TAUGHT_SECTIONS = [3, 10, 16]
CONFIGS = Path(__file__).parent.parent / "configs"
Figures = dict[str, float]
Maps = dict[str, np.ndarray]


def names_of(folder: Path) -> Path:
    return next(
        path for name in ("classes.txt", "labelmap.txt") if (path := folder / name).exists()
    )


def masks_of(folder: Path, part: str) -> Maps:
    keys = sorted(path.stem for path in (folder / part / "images").iterdir())
    reading = TruthOptions(names=class_list(names_of(folder)))
    truth = find_truth(folder / part / "masks", keys, reading)
    return {key: truth.fetch(key)().segmentations[0] for key in keys}


def pooled(labels: Maps, truth: Maps) -> tuple[np.ndarray, np.ndarray]:
    """The found and the true class of every labelled pixel."""
    found, true = (np.concatenate([each[key] for key in truth], None) for each in (labels, truth))
    return found[true != tmseg.VOID], true[true != tmseg.VOID]


def score(labels: Maps, folder: Path) -> float:
    """Unmatched: a label counts only as the class with its own id."""
    if folder.name in TWO_CLASS_SETS:
        found, true = pooled(labels, masks_of(folder, "check"))
        return iou(found == 1, true == 1)
    truth = folder / "check/masks"
    return tmseg.evaluate(labels, truth, match="none", names=names_of(folder)).scores["miou"]


def printed(model: Any, last_only: bool = False) -> float:
    ious = list(model.ious.values())[-last_only:]
    return float(np.nanmean(np.array(ious, float)))


def folder_set(folder: Path, **options: Any) -> Figures:
    teach, images = folder / "teach", folder / "check/images"
    model = tmseg.learn(teach / "images", teach / "masks", names=names_of(folder), **options)
    labels, truth = tmseg.segment(images, model=model), masks_of(folder, "check")
    figures = {"score": score(labels, folder)}
    figures["printed"] = printed(model, folder.name in TWO_CLASS_SETS)
    some = sorted(images.iterdir())[:4]
    chances = np.vstack([model.predict_proba(p)[truth[p.stem] != tmseg.VOID][::7] for p in some])
    true = np.concatenate([truth[p.stem][truth[p.stem] != tmseg.VOID][::7] for p in some])
    figures["calibration error"] = calibration_error(chances, true)
    if folder.name in TWO_CLASS_SETS:
        found, true = pooled(labels, truth)
        figures["area over true"] = (found == 1).sum() / (true == 1).sum()
    if folder.name == "micrographs":
        figures |= precipitates(labels, truth)
        darker = {
            path.stem: np.rint(np.asarray(Image.open(path)) * 0.8).astype(np.uint8)
            for path in images.iterdir()
        }
        figures["20% darker"] = score(tmseg.segment(darker, model=model), folder)
    return figures


def precipitates(labels: Maps, truth: Maps) -> Figures:
    def areas(maps: Maps, id_: int) -> np.ndarray:
        pieces = (cv2.connectedComponents(np.uint8(each == id_))[1] for each in maps.values())
        return np.concatenate([np.bincount(each.ravel())[1:] for each in pieces])

    figures = {}
    for id_, name in (1, "tertiary"), (2, "secondary"):
        found, true = areas(labels, id_), areas(truth, id_)
        figures[f"{name}: count over true"] = len(found) / len(true)
        figures[f"{name}: diameter over true"] = (np.median(found) / np.median(true)) ** 0.5
    return figures


def msrc_set(msrc: Path, **options: Any) -> Figures:
    images, truth = msrc / "Images", msrc / "GroundTruth"
    model = tmseg.learn(images, truth, only=CONFIGS / "msrc-train.txt", **options)
    labels = tmseg.segment(images, model=model, only=CONFIGS / "msrc-validation.txt")
    miou = tmseg.evaluate(labels, truth, match="none").scores["miou"]
    return {"score": miou, "printed": printed(model)}


def stack_set(folder: Path, **options: Any) -> Figures:
    true, volume = tifffile.imread(folder / "labels.tif").astype(np.int32), folder / "volume.tif"
    drawn = np.full_like(true, tmseg.VOID)
    drawn[TAUGHT_SECTIONS] = true[TAUGHT_SECTIONS]
    labels = tmseg.learn(volume, drawn, **options).predict(volume)
    return {"score": iou(*(np.delete(each, TAUGHT_SECTIONS, 0) > 0 for each in (labels, true)))}


def landsat_set(folder: Path, **options: Any) -> Figures:
    """Half of each class's labelled patches are taught and the rest scored; then the reverse.

    The seed also draws the halves, since with 31 patches they matter more than the method does.
    """
    scene = folder / "landsat-8-bands.tif"
    true = tifffile.imread(folder / "landsat-labels.tif").astype(np.int32)
    bands = tifffile.imread(scene)
    bands = bands if bands.shape[:2] == true.shape else np.moveaxis(bands, 0, 2)
    random = np.random.default_rng(options["seed"])
    patches = (cv2.connectedComponents(np.uint8(true == n)) for n in np.unique(true)[1:])
    half = sum(np.r_[0, random.permutation(count - 1) % 2][each] for count, each in patches)
    ours, trees = np.zeros_like(true), np.zeros_like(true)
    for side in 0, 1:
        taught, tested = (true > 0) & (half == side), (true > 0) & (half != side)
        model = tmseg.learn(scene, np.where(taught, true, tmseg.VOID), **options)
        ours[tested] = model.predict(scene)[tested]
        forest = RandomForestClassifier(random_state=options["seed"])
        trees[tested] = forest.fit(bands[taught], true[taught]).predict(bands[tested])
    right = ((each == true)[true > 0].mean() for each in (ours, trees))
    return dict(zip(["accuracy", "a pixel forest's"], right))


def iou(first: np.ndarray, second: np.ndarray) -> float:
    return (first & second).sum() / (first | second).sum()


def stroke_set(folder: Path, kind: str, **options: Any) -> Figures:
    """Each photograph is taught from its own strokes."""
    ious = []
    for path in sorted((folder / "images").iterdir()):
        labels = tmseg.learn(path, folder / kind / f"{path.stem}.png", **options).predict(path)
        ious.append(
            iou(labels == 1, np.asarray(Image.open(folder / f"masks/{path.stem}.png")) == 1)
        )
    return {"object IoU": fmean(ious)}


def distance_to(pixels: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~pixels).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def outline(mask: np.ndarray) -> np.ndarray:
    return mask & (distance_to(~mask) <= 1)


def animal_set(folder: Path, **options: Any) -> Figures:
    """Each is taught from its own matte, less a fiftieth of the long side around the outline."""
    scores = []
    for path in sorted((folder / "images").iterdir()):
        mask = np.asarray(Image.open(folder / f"mattes/{path.stem}.png")) > 127
        true = outline(mask)
        taught = np.where(distance_to(true) > max(mask.shape) / 50, mask, tmseg.VOID)
        labels = tmseg.learn(path, taught, **options).predict(path) == 1
        found = outline(labels)
        precision, recall = (
            (distance_to(a)[b] <= 3).mean() for a, b in ((true, found), (found, true))
        )
        scores.append((2 * precision * recall / (precision + recall), iou(labels, mask)))
    return dict(zip(["outline F", "object IoU"], np.mean(scores, axis=0).tolist()))


def measure(name: str, own: Path, msrc: Path, **options: Any) -> Figures:
    if name in ("few", "more"):
        return stroke_set(own / "strokes", name, **options)
    if name == "animals":
        return animal_set(own / name, **options)
    if name == "stack":
        return stack_set(own / "files/stack", **options)
    if name == "landsat":
        return landsat_set(own / "files/geo", **options)
    return msrc_set(msrc, **options) if name == "msrc" else folder_set(own / name, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("own", type=Path)
    parser.add_argument("msrc", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--features", default="dinov2")
    others = "msrc", "stack", "landsat", "few", "more", "animals"
    parser.add_argument("--sets", nargs="+", default=[*FOLDER_SETS, *others])
    given = parser.parse_args()
    for name in given.sets:
        runs = [
            measure(name, given.own, given.msrc, features=given.features, seed=seed)
            for seed in given.seeds
        ]
        means = (f"{figure} {fmean(run[figure] for run in runs):.3f}" for figure in runs[0])
        print(f"{name}: {'; '.join(means)}", flush=True)


if __name__ == "__main__":
    main()
