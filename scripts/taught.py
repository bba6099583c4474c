"""The accuracy of `learn`, with its defaults, on sets of the kinds that users have.

Usage: taught.py OWN MSRC [--seeds 0 1 2] [--features texture] [--sets cells few ...]
docs/learn.md says what OWN holds.
"""

import argparse
from pathlib import Path
from statistics import fmean
from typing import Any

from studies import markdown

# isort: split
import cv2
import numpy as np
from PIL import Image

import tmseg

FOLDER_SETS = "cells", "micrographs", "street", "aerial", "objects"
CONFIGS = Path(__file__).parent.parent / "configs"
Figures = dict[str, float]


def names_of(folder: Path) -> Path:
    return next(
        path for name in ("classes.txt", "labelmap.txt") if (path := folder / name).exists()
    )


def miou(labels: dict[str, np.ndarray], truth: Path, **options: Any) -> float:
    """Unmatched: a label counts only as the class with its own id."""
    return tmseg.evaluate(labels, truth, match="none", **options).scores["miou"]


def folder_set(folder: Path, **options: Any) -> Figures:
    names, teach, check = names_of(folder), folder / "teach", folder / "check"
    model = tmseg.learn(teach / "images", teach / "masks", names=names, **options)
    labels = tmseg.segment(check / "images", model=model)
    odd = dict(list(labels.items())[1::2])
    figures = {
        "miou": miou(labels, check / "masks", names=names),
        "every second image": miou(odd, check / "masks", names=names),
        "cross-validated": fmean(iou for iou in model.ious.values() if iou is not None),
    }
    if folder.name == "micrographs":
        darker = {
            path.stem: np.rint(np.asarray(Image.open(path)) * 0.8).astype(np.uint8)
            for path in (check / "images").iterdir()
        }
        figures["20% darker"] = miou(
            tmseg.segment(darker, model=model), check / "masks", names=names
        )
    return figures


def msrc_set(msrc: Path, **options: Any) -> Figures:
    images, truth = msrc / "Images", msrc / "GroundTruth"
    model = tmseg.learn(images, truth, only=CONFIGS / "msrc-train.txt", **options)
    labels = tmseg.segment(images, model=model, only=CONFIGS / "msrc-validation.txt")
    return {
        "miou": miou(labels, truth),
        "cross-validated": fmean(iou for iou in model.ious.values() if iou is not None),
    }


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
    return {"object IoU": fmean(ious), "every second image": fmean(ious[1::2])}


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
    return msrc_set(msrc, **options) if name == "msrc" else folder_set(own / name, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("own", type=Path)
    parser.add_argument("msrc", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--features", default="dinov2")
    parser.add_argument(
        "--sets", nargs="+", default=[*FOLDER_SETS, "msrc", "few", "more", "animals"]
    )
    given, rows = parser.parse_args(), []
    for name in given.sets:
        runs = [
            measure(name, given.own, given.msrc, features=given.features, seed=seed)
            for seed in given.seeds
        ]
        rows += [[name, score, fmean(run[score] for run in runs)] for score in runs[0]]
    print(markdown(["set", "score", "mean over the seeds"], rows))


if __name__ == "__main__":
    main()
