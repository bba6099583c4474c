"""Rebuild the shipped DINOv2 tagger from BSDS500's `train` split.

Usage: python -m head BSDS WORK_FOLDER bfloat16|float32 TAGGER.npz

The work folder keeps the views and the head, so a second run only refits the tagger.
"""

import sys
from pathlib import Path

from studies import WORKERS, seeded  # isort: skip

import numpy as np

from head.views import stored_views
from tmseg.boundaries.head import BoundaryHead
from tmseg.core.header import Kind
from tmseg.core.settings.boundaries import MaxentSettings
from tmseg.io.images.sources import open_images
from tmseg.io.masks.truth import TruthOptions, truth_for
from tmseg.io.output.destination import Destination
from tmseg.stages.training import maxent_train
from tmseg.stages.writing import write

# Beside the head, the linear read-out adds nothing on photographs like these.
SETTINGS = MaxentSettings("dinov2", without="dinov2", sample_size=400_000)


def train_head(photos: Path, truth: Path, work: Path, floats: str) -> BoundaryHead:
    import torch

    from head.fit import fit

    torch.set_flush_denormal(True)
    views, spread = stored_views(sorted(photos.glob("*.jpg")), truth, work / "views", WORKERS)
    return fit(views, getattr(torch, floats), WORKERS).exported(*spread)


def main(bsds: Path, work: Path, floats: str, output: str) -> None:
    photos, truth = bsds / "data/images/train", bsds / "data/groundTruth/train"
    if not (work / "head.npz").exists():
        arrays = train_head(photos, truth, work, floats).arrays
        np.savez(work / "head.npz", allow_pickle=False, **arrays)
    head, images = BoundaryHead(dict(np.load(work / "head.npz"))), open_images([photos])
    drawn = truth_for(images, truth, TruthOptions(expected=Kind.BOUNDARIES))
    tagger = maxent_train(images, drawn, SETTINGS, seeded(0), head)
    write(tagger, Destination(output, maps=False), seeded(0))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:5])
