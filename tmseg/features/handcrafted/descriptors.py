"""The patch descriptors that need no network."""

import numpy as np

from tmseg.core.header import HeaderFacts
from tmseg.features.handcrafted.filterbank import (
    filterbank_descriptors,
    gaussian,
    patch_means,
    patch_side,
    to_lab,
)
from tmseg.features.protocol import Descriptor

# The weight of each standardised dimension of the texture descriptor.
TEXTURE_EMPHASIS = np.array([1, 1.5, 1.5, 1, 1, 1, 1], np.float32)
_ENERGY_FLOOR = np.float32(0.3)
_POOLING_PATCHES = 0.8


def texture_descriptors(image: np.ndarray, patch: int = 6) -> np.ndarray:
    """(rows, columns, 7) float32: Lab, and the log energy of four fine filters around the patch.

    The paper's signed responses cancel within a patch, so they say little about texture.
    """
    lab, patch = to_lab(image), patch_side(patch)
    lightness = np.ascontiguousarray(lab[..., 0])
    responses = [
        (gaussian(lightness, s, dy=2) + gaussian(lightness, s, dx=2)) * s**2 for s in (1, 2)
    ]
    responses += [gaussian(lightness, 1, dx=1), gaussian(lightness, 1, dy=1)]
    energies = [gaussian(patch_means(np.abs(r), patch), _POOLING_PATCHES) for r in responses]
    return np.dstack(
        [patch_means(gaussian(lab, 1), patch), *np.log(np.array(energies) + _ENERGY_FLOOR)]
    )


class FilterBank(Descriptor):
    def __call__(self, image: np.ndarray) -> np.ndarray:
        return filterbank_descriptors(image, self.patch)

    def facts(self) -> HeaderFacts:
        return HeaderFacts(dimensions=17)


class Texture(Descriptor):
    emphasis = TEXTURE_EMPHASIS

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return texture_descriptors(image, self.patch)

    def facts(self) -> HeaderFacts:
        return HeaderFacts(dimensions=len(TEXTURE_EMPHASIS))
