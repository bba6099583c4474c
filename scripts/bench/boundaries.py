"""Scoring beside pyEdgeEval, and the tagger beside Canny and Felzenszwalb, on one thread."""

import contextlib
import io
from pathlib import Path

import cv2
import numpy as np
from skimage.segmentation import felzenszwalb

import tmseg
from bench.corpus import bsds_images
from bench.measure import seconds, versus
from tmseg.io.masks.truth import TruthOptions, find_truth

# The peer takes about a second for each image and threshold.
SCORED_IMAGES, THRESHOLDS = 20, 3


def main(_: Path, bsds: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        from pyEdgeEval.common.binary_label import evaluate_boundaries_threshold_multiple_gts

    images, tagger = bsds_images(bsds, SCORED_IMAGES), tmseg.load_tagger()
    ours = seconds(lambda: [tagger.predict(image) for image in images], repeats=2) / len(images)
    peer = seconds(lambda: [felzenszwalb(image, 600, 0.8, 1000) for image in images], repeats=2)
    versus("maxent-predict, an image", ours, "felzenszwalb", peer / len(images))
    greys = [np.uint8(255 * image.mean(axis=-1)) for image in images]
    canny = seconds(lambda: [cv2.Canny(cv2.GaussianBlur(g, (0, 0), 2), 30, 70) for g in greys])
    versus("maxent-predict, an image", ours, "OpenCV Canny", canny / len(images))

    keys = sorted(path.stem for path in (bsds / "data/images/val").glob("*.jpg"))[:SCORED_IMAGES]
    truth = find_truth(bsds / "data/groundTruth/val", keys, TruthOptions())
    maps = [tmseg.suppress(tagger.predict(image)) for image in images[:SCORED_IMAGES]]
    cases = [(strength, truth.fetch(key)().boundaries or []) for strength, key in zip(maps, keys)]
    levels, theirs = np.arange(1, THRESHOLDS + 1) / 10, []
    counts: list[np.ndarray] = []

    def score() -> None:
        counts[:] = [
            tmseg.boundary_counts(tmseg.level_sets(m, levels), drawn) for m, drawn in cases
        ]

    def score_by_peer() -> None:
        for strength, drawn in cases:
            found = evaluate_boundaries_threshold_multiple_gts(levels, strength, np.array(drawn))
            theirs.append(np.column_stack(found))

    ours, peer = seconds(score, repeats=2) / len(cases), seconds(score_by_peer) / len(cases)
    ods = " and ".join(
        f"{tmseg.summarise_boundaries(c, levels).ods.f:.4f}" for c in (counts, theirs)
    )
    versus(
        f"evaluate, an image, {THRESHOLDS} thresholds", ours, "pyEdgeEval", peer, note=f"ODS {ods}"
    )
