"""`codebook` and `quantize` beside scipy.ndimage and scikit-learn, both on one thread."""

import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.color import rgb2lab
from sklearn.cluster import KMeans

from bench.corpus import arrays, make_words, paper_images, paper_words
from bench.measure import seconds, versus
from tmseg import Workers, filterbank_descriptors
from tmseg.core.settings.topics import CodebookSettings
from tmseg.stages.run import Run


def plain_descriptors(path: Path) -> np.ndarray:
    lab = rgb2lab(np.asarray(Image.open(path).convert("RGB"), np.float32) / 255)
    light = lab[..., 0]
    responses = [ndimage.gaussian_filter(lab[..., c], s) for s in (1, 2, 4) for c in range(3)]
    responses += [ndimage.gaussian_laplace(light, s) for s in (1, 2, 4, 8)]
    responses += [ndimage.gaussian_filter(light, s, o) for s in (2, 4) for o in ((0, 1), (1, 0))]
    sums = np.stack([*responses, np.ones_like(light)])
    for axis in (1, 2):
        sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], 6), axis)
    return (sums[:-1] / sums[-1]).reshape(17, -1).T


def main(msrc: Path, _: Path) -> None:
    images, book = paper_images(msrc), paper_words(msrc).shared
    ours = seconds(make_words, msrc, Run(workers=Workers(1)), repeats=2)
    start = time.perf_counter()
    points = np.concatenate([plain_descriptors(images.files[key]) for key in images.keys])
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    sample = np.random.default_rng(0).permutation(points)[: CodebookSettings.sample_size]
    inertia = -KMeans(200, random_state=0).fit(sample).score(points)
    theirs = time.perf_counter() - start
    own = np.concatenate(
        [filterbank_descriptors(i).reshape(-1, 17) for i in arrays(images, "image")]
    )
    words = np.concatenate([grid.ravel() for grid in arrays(paper_words(msrc), "words")])
    errors = (own - book["mean"] - book["centres"][words] * book["scale"]) / own.std(axis=0)
    note = f"inertia on all patches {(errors**2).sum(dtype=float) / inertia - 1:+.1%}"
    versus("codebook + quantize, 140 images", ours, "scipy.ndimage + KMeans", theirs, note=note)
