"""DINOv2's last layer as a patch descriptor."""

import numpy as np

from tmseg.core.header import HeaderFacts
from tmseg.features.protocol import Descriptor


def token_descriptors(tokens: np.ndarray) -> np.ndarray:
    """The last layer of `Network.tokens`, at unit length."""
    last = tokens[:, :, -1].astype(np.float32)
    return (last / np.linalg.norm(last, axis=-1, keepdims=True)).astype(np.float16)


class LastLayer(Descriptor):
    default_patch = 10
    default_words = 400
    needs_network = True
    emphasis = None

    def __call__(self, image: np.ndarray) -> np.ndarray:
        assert self.network
        return token_descriptors(self.network.tokens(image, self.patch))

    def facts(self) -> HeaderFacts:
        assert self.network
        return HeaderFacts(dimensions=self.network.width()) | self.network.facts()
