"""What every patch descriptor offers. A new one is a subclass and a line in the registry."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from tmseg.core.header import HeaderFacts
from tmseg.core.registry import DESCRIPTORS, resolve
from tmseg.core.settings.topics import DEFAULT_WORDS

if TYPE_CHECKING:
    from tmseg.features.backbones.dinov2 import Network


@dataclass(frozen=True)
class Descriptor(ABC):
    """Turns an image into one vector for each square of `patch` pixels."""

    patch: int
    network: "Network | None" = None

    default_patch: ClassVar[int] = 6
    default_words: ClassVar[int] = DEFAULT_WORDS
    needs_network: ClassVar[bool] = False
    # Each standardised dimension's weight. None compares vectors by their cosine, as they are.
    emphasis: ClassVar[np.ndarray | float | None] = 1.0

    @abstractmethod
    def __call__(self, image: np.ndarray) -> np.ndarray:
        """(rows, columns, D) floats of an (H, W, 3) RGB image in [0, 1]."""

    @abstractmethod
    def facts(self) -> HeaderFacts:
        """`dimensions`, and whatever else must be the same wherever its codebook is used."""


def descriptor_class(features: str | None) -> type[Descriptor]:
    return resolve(DESCRIPTORS[str(features)])
