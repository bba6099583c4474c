"""A mixture fitted to a few pixels of each superpixel, and a vote that labels the rest."""

import math
from typing import NamedTuple

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.random_streams import generator
from tmseg.core.records import as_image
from tmseg.core.runtime import one_thread
from tmseg.core.settings.mixtures import MixtureSettings
from tmseg.maps.cuts import cut
from tmseg.maps.ids import compact
from tmseg.maps.merging import merge_by_strength
from tmseg.maps.vote import vote
from tmseg.mixtures.contrast import contrast
from tmseg.mixtures.gaussian import Mixture, MixtureFitter, fit_variational_mixture
from tmseg.mixtures.pixel_features import pixel_features
from tmseg.mixtures.superpixels import find_superpixels

_BLOCK = 1 << 20


class MixtureResult(NamedTuple):
    """One image's segmentation, and how its number of classes was chosen."""

    labels: np.ndarray  # (H, W) int32, from 0
    mixture: Mixture
    bic: dict[int, float]  # By K; empty for a variational mixture.


def sample_pixels(superpixels: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Flat indices of a random `share` of each superpixel, and at least one pixel of it."""
    flat = superpixels.ravel()
    shuffled = np.argsort(flat + rng.random(flat.size) / 2)
    sizes = np.bincount(flat)
    rank = np.arange(flat.size) - np.repeat(sizes.cumsum() - sizes, sizes)
    return shuffled[rank < np.repeat(np.maximum(np.rint(share * sizes), 1), sizes)]


def choose_mixture(
    points: np.ndarray, most: int, settings: MixtureSettings, rng: np.random.Generator
) -> tuple[Mixture, dict[int, float]]:
    """The mixture of at most `most` classes that `settings` select, and the BIC of each K."""
    counts = sorted({min(count, most) for count in settings.candidates})
    if settings.mixture == "variational" and counts[-1] > 1:
        return fit_variational_mixture(points, counts[-1], rng), {}
    fitter, size = MixtureFitter(points), settings.bic_size or len(points)
    mixtures, bic = {}, {}
    for count in counts:
        mixtures[count], likelihood = fitter.fit(count, rng)
        complexity = mixtures[count].parameters * math.log(size)
        bic[count] = float(-2 * size * likelihood + settings.penalty * complexity)
    return mixtures[min(bic, key=bic.__getitem__)], bic


@one_thread()
def superpixel_gmm(
    image: np.ndarray,
    settings: MixtureSettings = MixtureSettings(),  # noqa: B008 - frozen
    superpixels: np.ndarray | None = None,
    *,
    seed: int = 0,
    key: str = "",
) -> MixtureResult:
    """Segment an (H, W, 3) float32 RGB image in [0, 1], in SLIC's superpixels or the given ones."""
    from skimage.measure import label as connected_regions

    image = as_image(image)
    if superpixels is None:
        superpixels = find_superpixels(image, settings.superpixels)
    superpixels = compact(superpixels)[1]
    if superpixels.shape != image.shape[:2]:
        raise DataError(f"superpixels of shape {superpixels.shape} do not fit {image.shape}")
    rng = generator(seed, "mixture", key)
    sampled = sample_pixels(superpixels, settings.sample, rng)
    points = pixel_features(settings.features, image, superpixels, sampled)
    # Position alone must not make classes, so there are no more of them than colours.
    colours = np.unique(image.reshape(-1, 3)[sampled].view("V12"))
    mixture, bic = choose_mixture(points, len(colours), settings, rng)
    if not settings.vote:
        points = pixel_features(settings.features, image, superpixels, slice(None))
        labels = np.concatenate(
            [mixture.predict(points[i : i + _BLOCK]) for i in range(0, len(points), _BLOCK)]
        )
        return MixtureResult(labels.reshape(superpixels.shape), mixture, bic)
    # Every superpixel has a sample, so the samples alone give each one its class.
    sampled_in = superpixels.ravel()[sampled]
    winners = np.zeros(sampled_in.max() + 1, np.int32)
    winners[sampled_in] = vote(mixture.predict(points)[None], sampled_in[None])[0]
    labels = winners[superpixels]
    if settings.connected:
        labels = connected_regions(labels + 1, connectivity=1).astype(np.int32) - 1
        if settings.merge:
            labels = cut(merge_by_strength(labels, contrast(image)), settings.merge)
    return MixtureResult(labels, mixture, bic)
