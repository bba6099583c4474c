"""`learn` beside Convpaint, and the usual pixel forest on scikit-image's features.

Usage: python -m bench.learning OWN [SET]... [--methods dinov2,texture,forest,convpaint]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from studies import WORKERS
from taught import FOLDER_SETS, Maps, masks_of, names_of, score

# isort: split
import numpy as np
from joblib import Parallel, delayed
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

import tmseg
from bench.measure import describe_run, header, row

TEACHING_PIXELS = 40_000


def sampled_masks(folder: Path) -> Maps:
    """The peers are made for strokes, so they get a random sample of the labelled pixels."""
    masks = masks_of(folder, "teach")
    for mask in masks.values():
        known = np.random.default_rng(0).permutation(np.flatnonzero(mask != tmseg.VOID))
        mask.flat[known[TEACHING_PIXELS // len(masks) :]] = tmseg.VOID
    return masks


def forest(folder: Path) -> Maps:
    """The images run side by side, on as many threads as tmseg has."""
    teach, check = (sorted((folder / part / "images").iterdir()) for part in ("teach", "check"))
    masks = sampled_masks(folder)
    in_colour = any(np.ptp(tmseg.read_image(path, 32), axis=2).any() for path in teach)

    def described(path: Path) -> np.ndarray:
        image = tmseg.read_image(path, max_side=0)[..., : 3 if in_colour else 1]
        return multiscale_basic_features(
            image, sigma_min=1, sigma_max=8, channel_axis=-1, workers=1
        )

    def examples(path: Path) -> tuple[np.ndarray, np.ndarray]:
        chosen = masks[path.stem] != tmseg.VOID
        return described(path)[chosen], masks[path.stem][chosen]

    def labels(path: Path) -> np.ndarray:
        values = described(path)
        return trees.predict(values.reshape(-1, values.shape[2])).reshape(values.shape[:2])

    each = Parallel(WORKERS.threads, prefer="threads")
    trees = RandomForestClassifier(50, max_depth=14, n_jobs=WORKERS.threads, random_state=0)
    trees.fit(*map(np.concatenate, zip(*each(map(delayed(examples), teach)))))
    trees.n_jobs = 1
    return dict(zip([path.stem for path in check], each(map(delayed(labels), check))))


def learnt(features: Any, folder: Path) -> Maps:
    teach, names = folder / "teach", names_of(folder)
    model = tmseg.learn(teach / "images", teach / "masks", names=names, features=features)
    return tmseg.segment(folder / "check/images", model=model)


def method_named(name: str) -> Callable[[Path], Maps]:
    if name == "convpaint":
        from bench.convpaint import convpaint

        return lambda folder: convpaint(folder, sampled_masks(folder))
    return forest if name == "forest" else partial(learnt, name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("own", type=Path)
    parser.add_argument("sets", nargs="*", default=FOLDER_SETS)
    parser.add_argument("--methods", default="dinov2,texture,forest,convpaint")
    given = parser.parse_args()
    methods = {name: method_named(name) for name in given.methods.split(",")}
    describe_run()
    header("set", "method", "score", "learn and label")
    for folder in (given.own / name for name in given.sets):
        for name, method in methods.items():
            start = time.perf_counter()
            labels = method(folder)
            elapsed = time.perf_counter() - start
            row(folder.name, name, f"{score(labels, folder):.3f}", f"{elapsed:.1f} s")


if __name__ == "__main__":
    main()
