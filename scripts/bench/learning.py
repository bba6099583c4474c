"""`learn` beside the usual pixel forest: scikit-image's features and scikit-learn's trees.

Usage: python -m bench.learning OWN [SET]...
"""

import sys
import time
from pathlib import Path
from typing import Any

from studies import WORKERS
from taught import FOLDER_SETS, miou, names_of

# isort: split
import numpy as np
from joblib import Parallel, delayed
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

import tmseg
from bench.measure import header, row, seconds
from tmseg.io.masks.class_lists import class_list
from tmseg.io.masks.truth import TruthOptions, find_truth

TEACHING_PIXELS = 40_000


def forest(folder: Path) -> dict[str, np.ndarray]:
    """The images run side by side, on as many threads as tmseg has."""
    teach, check = (sorted((folder / part / "images").iterdir()) for part in ("teach", "check"))
    reading = TruthOptions(names=class_list(names_of(folder)))
    truth = find_truth(folder / "teach/masks", [path.stem for path in teach], reading)
    in_colour = any(np.ptp(tmseg.read_image(path, 32), axis=2).any() for path in teach)

    def described(path: Path) -> np.ndarray:
        image = tmseg.read_image(path, max_side=0)[..., : 3 if in_colour else 1]
        return multiscale_basic_features(
            image, sigma_min=1, sigma_max=8, channel_axis=-1, workers=1
        )

    def examples(path: Path) -> tuple[np.ndarray, np.ndarray]:
        mask = truth.fetch(path.stem)().segmentations[0]
        known = np.random.default_rng(0).permutation(np.flatnonzero(mask != tmseg.VOID))
        chosen = np.unravel_index(known[: TEACHING_PIXELS // len(teach)], mask.shape)
        return described(path)[chosen], mask[chosen]

    def labels(path: Path) -> np.ndarray:
        values = described(path)
        return trees.predict(values.reshape(-1, values.shape[2])).reshape(values.shape[:2])

    each = Parallel(WORKERS.threads, prefer="threads")
    trees = RandomForestClassifier(50, max_depth=14, n_jobs=WORKERS.threads, random_state=0)
    trees.fit(*map(np.concatenate, zip(*each(map(delayed(examples), teach)))))
    trees.n_jobs = 1
    return dict(zip([path.stem for path in check], each(map(delayed(labels), check))))


def learnt(folder: Path, features: Any) -> dict[str, np.ndarray]:
    teach, names = folder / "teach", names_of(folder)
    model = tmseg.learn(teach / "images", teach / "masks", names=names, features=features)
    return tmseg.segment(folder / "check/images", model=model)


def strokes(folder: Path) -> None:
    """Learning one photograph and labelling it, in passes of the network as `segment` runs it."""
    path = min((folder / "images").iterdir())
    network, image = tmseg.Network(threads=WORKERS.threads), tmseg.read_image(path)
    one = seconds(network.tokens, image, 10, repeats=3)
    header("strokes", "learn and label", "one pass", "passes")
    for kind in ("few", "more"):
        marks = folder / kind / f"{path.stem}.png"
        both = seconds(
            lambda marks: tmseg.segment(path, model=tmseg.learn(path, marks)), marks, repeats=3
        )
        row(kind, f"{both:.2f} s", f"{one:.2f} s", f"{both / one:.1f}")


def main(own: Path, sets: list[str]) -> None:
    strokes(own / "strokes")
    header("set", "method", "miou", "learn and label")
    for folder in (own / name for name in sets):
        for method in ("dinov2", "texture", "forest"):
            start = time.perf_counter()
            labels = forest(folder) if method == "forest" else learnt(folder, method)
            elapsed = time.perf_counter() - start
            score = miou(labels, folder / "check/masks", names=names_of(folder))
            row(folder.name, method, f"{score:.3f}", f"{elapsed:.1f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(FOLDER_SETS))
