"""Canny's edges as a boundaries artifact on standard output. Usage: canny.py IMAGES"""

import sys
from pathlib import Path

import cv2
import numpy as np

from tmseg.core.header import HeaderFacts, Kind
from tmseg.core.records import Record, to_strength
from tmseg.features.handcrafted.grey_cues import to_grey
from tmseg.io.images.sources import open_images
from tmseg.io.output.destination import Destination
from tmseg.stages.run import Run
from tmseg.stages.writing import write

SIGMA = 2.0
HIGH_THRESHOLDS = np.linspace(5, 250, 50)


def edges(image: Record) -> Record:
    """A pixel's strength is the share of the thresholds at which it is still an edge."""
    grey = np.rint(cv2.GaussianBlur(to_grey(image.arrays["image"]), (0, 0), SIGMA)).astype(np.uint8)
    found = [cv2.Canny(grey, 0.4 * high, high, L2gradient=True) > 0 for high in HIGH_THRESHOLDS]
    return Record(
        image.key,
        Kind.BOUNDARIES,
        image.geometry,
        {"strength": to_strength(np.mean(found, axis=0))},
    )


if __name__ == "__main__":
    images = open_images([Path(sys.argv[1])])
    header = images.header.after("canny", {"sigma": SIGMA}, Kind.BOUNDARIES, HeaderFacts(thin=True))
    write(images.derive(header, edges), Destination("-"), Run())
