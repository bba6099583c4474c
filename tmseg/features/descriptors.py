"""The three patch descriptors behind `--features`."""

import numpy as np

from tmseg.features.dinov2 import Network
from tmseg.features.filterbank import filterbank_descriptors, gaussian, patch_means, to_lab
from tmseg.settings import DescriptorSettings

# The weight of each standardised dimension of the texture descriptor.
TEXTURE_EMPHASIS = np.array([1, 1.5, 1.5, 1, 1, 1, 1], np.float32)
_ENERGY_FLOOR = np.float32(0.3)
_POOLING_PATCHES = 0.8


def texture_descriptors(image: np.ndarray, patch: int = 6) -> np.ndarray:
    """(rows, columns, 7) float32: Lab, and the log energy of four fine filters around the patch.

    The paper's signed responses cancel within a patch, so they say little about texture.
    """
    lab = to_lab(image)
    lightness = np.ascontiguousarray(lab[..., 0])
    responses = [
        (gaussian(lightness, s, dy=2) + gaussian(lightness, s, dx=2)) * s**2 for s in (1, 2)
    ]
    responses += [gaussian(lightness, 1, dx=1), gaussian(lightness, 1, dy=1)]
    energies = [gaussian(patch_means(np.abs(r), patch), _POOLING_PATCHES) for r in responses]
    return np.dstack(
        [patch_means(gaussian(lab, 1), patch), *np.log(np.array(energies) + _ENERGY_FLOOR)]
    )


def token_descriptors(tokens: np.ndarray) -> np.ndarray:
    """The last layer of `Network.tokens`, at unit length."""
    last = tokens[:, :, -1].astype(np.float32)
    return (last / np.linalg.norm(last, axis=-1, keepdims=True)).astype(np.float16)


def describe_image(
    image: np.ndarray, settings: DescriptorSettings, network: Network | None = None
) -> np.ndarray:
    if network:
        return token_descriptors(network.tokens(image, settings.side))
    describe = texture_descriptors if settings.features == "texture" else filterbank_descriptors
    return describe(image, settings.side)


def dimensions(features: str, network: Network | None) -> int:
    return network.width() if network else {"filterbank": 17, "texture": 7}[features]


def emphasis(features: str) -> np.ndarray | float | None:
    """For `fit_codebook`. Tokens are compared by their cosine, so they are not standardised."""
    return TEXTURE_EMPHASIS if features == "texture" else {"filterbank": 1.0}.get(features)
