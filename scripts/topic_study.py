"""Default `segment` beside k-means, which gets the same space, read-out and ending.

Usage: topic_study.py OWN MSRC [--seeds 0 1 2] [--sets msrc cells ...] [--copies]

A fit sees all of a set's images, and is scored on check/. MSRC is its training list.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from studies import WORKERS, seeded

# isort: split
import cv2
import numpy as np
from sklearn.cluster import KMeans
from tifffile import imread

import tmseg
from tmseg.core.commands.request import Request
from tmseg.core.settings.segmenting import TOKEN_SAMPLE_SIZE
from tmseg.io.images.sources import open_images
from tmseg.io.masks.class_lists import class_list, real_classes
from tmseg.io.masks.options import TruthOptions
from tmseg.io.masks.truth import find_truth
from tmseg.segmenters.topics_content import sample_content
from tmseg.segmenters.topics_tokens import TokenTopicSegmenter, describe_for_fit
from tmseg.stages.writing import label_arrays
from tmseg.topics.tokens.model import read_out

OF_CLASSES = "msrc", "street", "objects", "aerial", "cells", "micrographs"
OF_OBJECTS = "nuclei", "particles", "tissue"
SETS = *OF_CLASSES, *OF_OBJECTS, "vessels", "stack", "landsat"
COPIES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "40% darker": lambda image: image * np.float32(0.6),
    "red and blue swapped": lambda image: image[..., ::-1],
    "two thirds the size": lambda image: cv2.resize(image, None, None, 2 / 3, 2 / 3),
}
Maps = dict[str, np.ndarray]


class Corpus(NamedTuple):
    paths: list[Path]
    classes: int
    truth: Maps  # Of the images that are scored.


def read_truth(folder: Path, paths: list[Path], options: TruthOptions) -> Maps:
    keys = open_images(paths).keys
    files = find_truth(folder, keys, options)
    return {key: files.fetch(key)().segmentations[0] for key in keys}


def corpus(name: str, own: Path, msrc: Path) -> Corpus:
    if name == "msrc":
        listed = (Path(__file__).parents[1] / "configs/msrc-train.txt").read_text().split()
        paths = [msrc / "Images" / f"{Path(each).stem}.bmp" for each in listed]
        return Corpus(paths, 21, read_truth(msrc / "GroundTruth", paths, TruthOptions()))
    if name == "stack":
        paths, planes = [own / "files/stack/volume.tif"], imread(own / "files/stack/labels.tif")
        return Corpus(paths, 2, {"volume": np.concatenate(planes.clip(0, 1))})
    if name == "landsat":
        labels = imread(own / "files/geo/landsat-labels.tif")
        scene = own / "files/geo/landsat-8-bands.tif"
        return Corpus([scene], 5, {scene.stem: labels.astype(np.int32) - 1})
    teach, check = (sorted((own / name / part / "images").iterdir()) for part in ("teach", "check"))
    masks = own / name / "check/masks"
    if name in OF_OBJECTS:
        numbered = {
            path.stem: cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in masks.iterdir()
        }
        return Corpus(teach + check, 2, {key: each.clip(0, 1) for key, each in numbered.items()})
    names = class_list(next((own / name).glob("*.txt")))
    truth = read_truth(masks, check, TruthOptions(names=names))
    return Corpus(teach + check, len(real_classes(names or ())), truth)


def miou(labels: Maps, truth: Maps) -> float:
    found = [
        cv2.resize(np.asarray(labels[key]), true.shape[::-1], interpolation=cv2.INTER_NEAREST)
        for key, true in truth.items()
    ]
    return tmseg.match_classes(found, truth.values()).miou


def study(corpus: Corpus, seeds: list[int]) -> dict[str, list[float]]:
    """The network sees each image once, whatever the number of seeds."""
    setup = TokenTopicSegmenter.setup(Request.of("segment", {}), WORKERS)
    images, described, step = describe_for_fit(open_images(corpus.paths), setup)
    keys = [key for key in images.keys if key.partition("@")[0] in corpus.truth]
    scored, rows = replace(images, keys=keys), defaultdict(list)

    def fit(seed: int, topics: int | str) -> TokenTopicSegmenter:
        request = Request.of("segment", {"topics": topics, "seed": seed})
        own = TokenTopicSegmenter.setup(request, WORKERS)
        return TokenTopicSegmenter.fit_described(described, step, own)

    def add(row: str, model: TokenTopicSegmenter) -> np.ndarray:
        arrays = dict(label_arrays(model.apply_reusing(scored, described), seeded(0)))
        labels = {key: each.reshape(-1, each.shape[-1]) for key, each in arrays.items()}
        rows[row].append(miou(labels, corpus.truth))
        return np.concatenate([each[::4, ::4] for each in labels.values()], axis=None)[None]

    runs = []
    for seed in seeds:
        runs.append(add("segment", model := fit(seed, corpus.classes)))
        points = model.topics.space(sample_content(described, TOKEN_SAMPLE_SIZE, seed)[0].patches)
        found = KMeans(corpus.classes, n_init=5, random_state=seed).fit_predict(points)
        weights = read_out(points) @ np.eye(corpus.classes, dtype=np.float32)[found]
        add("k-means", replace(model, topics=replace(model.topics, weights=weights)))
    add("auto", auto := fit(seeds[0], "auto"))
    rows["topics that auto chose"].append(int(auto.sampler.topics))
    for first, second in combinations(runs, 2):
        rows["agreement of seeds"].append(tmseg.match_classes([first], [second]).accuracy)
    return rows


def on_copies(corpus: Corpus) -> dict[str, list[float]]:
    images, rows = {path.stem: tmseg.read_image(path, 0) for path in corpus.paths}, {}
    for name, change in COPIES.items():
        copies = {key: cv2.convertScaleAbs(change(each), alpha=255) for key, each in images.items()}
        rows[name] = [miou(tmseg.segment(copies, topics=corpus.classes), corpus.truth)]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("own", type=Path)
    parser.add_argument("msrc", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--copies", action="store_true", help="Score changed copies instead.")
    given = parser.parse_args()
    for name in given.sets:
        each = corpus(name, given.own, given.msrc)
        rows = on_copies(each) if given.copies else study(each, given.seeds)
        means = (f"{row} {fmean(figures):.3f}" for row, figures in rows.items())
        print(f"{name}: {'; '.join(means)}", flush=True)


if __name__ == "__main__":
    main()
