"""The source's setting beside SLIC and scikit-learn's GaussianMixture, on one thread."""

import math
from pathlib import Path

import numpy as np
from bsds_gmm import SOURCE
from skimage.segmentation import slic
from sklearn.mixture import GaussianMixture

from bench.corpus import bsds_images
from bench.measure import seconds, versus
from tmseg import superpixel_gmm
from tmseg.core.random_streams import generator
from tmseg.mixtures.gaussian import RIDGE
from tmseg.mixtures.pixel_features import pixel_features
from tmseg.mixtures.segmentation import sample_pixels
from tmseg.mixtures.superpixels import COMPACTNESS, find_superpixels


def main(_: Path, bsds: Path) -> None:
    images, samples = bsds_images(bsds, 8), []
    superpixel_gmm(images[0], SOURCE)
    for image in images:
        superpixels = find_superpixels(image, SOURCE.superpixels)
        sampled = sample_pixels(superpixels, SOURCE.sample, generator(0, "mixture", ""))
        samples.append(pixel_features("source", image, superpixels, sampled).astype(float))
    own, peers = [], []

    def ours() -> None:
        for image, points in zip(images, samples):
            for count, bic in superpixel_gmm(image, SOURCE).bic.items():
                complexity = SOURCE.penalty * (78 * count - 1) * math.log(len(points))
                own.append((complexity - bic) / (2 * len(points)))

    def theirs() -> None:
        for image, points in zip(images, samples):
            slic(image, SOURCE.superpixels, COMPACTNESS)
            for count in SOURCE.candidates:
                peers.append(
                    GaussianMixture(count, reg_covar=RIDGE, random_state=0)
                    .fit(points)
                    .score(points)
                )

    times = seconds(ours) / len(images), seconds(theirs) / len(images)
    note = f"log-likelihood {np.mean(own):.3f} and {np.mean(peers):.3f}"
    versus("superpixel-gmm, an image", times[0], "SLIC + GaussianMixture", times[1], note=note)
