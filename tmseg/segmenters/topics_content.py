"""Images to the descriptors that token topics read, and a sample of those for the fit."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from tmseg.boundaries import readout
from tmseg.core.geometry import Geometry
from tmseg.core.header import Facts, Header, Kind
from tmseg.core.records import Record, Source
from tmseg.core.settings.segmenting import SEGMENT_FEATURES
from tmseg.features.backbones.content import COLOURS, content, describe_content, with_colour
from tmseg.features.backbones.dinov2 import Network
from tmseg.features.backbones.token_descriptor import LastLayer
from tmseg.stages.contours import Predicting
from tmseg.topics.sampling import Sample, sample_patches

# Unless a patch size is given, a small image is enlarged to this many tokens along its long side.
FEWEST_TOKENS = 32


@dataclass(frozen=True)
class ContentStep:
    """Describes an image. With `predicting`, the same pass of the network gives its boundaries."""

    network: Network
    positions: np.ndarray
    patch: int | None
    predicting: Predicting | None

    def header(self, images: Header) -> Header:
        width, patch = 2 * self.network.width() + COLOURS, self.patch or LastLayer.default_patch
        own = Facts(features=SEGMENT_FEATURES, patch=patch, dimensions=width)
        return images.after("describe", {}, Kind.DESCRIPTORS, own | self.network.facts())

    def __call__(self, image: Record) -> Record:
        pixels, work = image.arrays["image"], image.geometry.work
        side = self.patch or float(np.clip(max(work) / FEWEST_TOKENS, 1, LastLayer.default_patch))
        if self.predicting and side == readout.PATCH:
            tokens = self.network.tokens(pixels, readout.PATCH)
            arrays = {"descriptors": with_colour(content(self.positions, tokens), pixels)}
            arrays |= self.predicting(image, tokens).arrays
            geometry = replace(image.geometry, patch=readout.PATCH)
        else:
            # The grid is stretched to fit, since tokens of padding would form a topic of their own.
            rows, columns = (max(1, round(length / side)) for length in work)
            described = describe_content(pixels, (rows, columns), self.network, self.positions)
            arrays = {"descriptors": described}
            geometry = Geometry(image.geometry.size, (rows, columns))
        return Record(image.key, Kind.DESCRIPTORS, geometry, arrays)


def sample_content(described: Source, size: int, seed: int) -> tuple[Sample, np.ndarray]:
    """A sample of the descriptors that are not transparent, and each image's mean of those."""
    means = []

    def visible(record: Record) -> tuple[str, np.ndarray]:
        grid = record.arrays["descriptors"]
        patches = grid.reshape(-1, grid.shape[-1])
        if (transparent := record.arrays.get("transparent")) is not None:
            hidden = cv2.resize(
                transparent * np.uint8(255), grid.shape[1::-1], interpolation=cv2.INTER_AREA
            )
            patches = patches[hidden.ravel() < 128]
        if len(patches):
            means.append(patches.mean(axis=0, dtype=np.float32))
        return record.key, patches

    sample = sample_patches(map(visible, described), size, seed)
    if not means:
        # No cell is mostly opaque, so all of them must serve.
        bare = (replace(r, arrays={"descriptors": r.arrays["descriptors"]}) for r in described)
        sample = sample_patches(map(visible, bare), size, seed)
    return sample, np.array(means)
