"""Images to the descriptors that token topics read, and a sample of those for the fit."""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from tmseg.boundaries import readout
from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, HeaderFacts, Kind
from tmseg.core.records import Record, Source
from tmseg.core.settings.segmenting import SEGMENT_FEATURES
from tmseg.features.backbones import content
from tmseg.features.backbones.dinov2 import Network
from tmseg.features.backbones.token_descriptor import LastLayer
from tmseg.stages.contours import BoundaryStep
from tmseg.topics.sampling import Sample, sample_patches
from tmseg.topics.tokens.judging import Scenes

# Unless a patch size is given, a small image is enlarged to this many tokens along its long side.
FEWEST_TOKENS = 32
# Topics are judged on whole images of about this many cells together.
_JUDGED_CELLS = 16_000


@dataclass(frozen=True)
class ContentStep:
    """The step that describes what each patch of an image shows, apart from where it lies.

    With `boundary_step`, the same pass of the network also gives the image's boundaries.
    """

    network: Network
    positions: np.ndarray  # The directions in token space that encode position. They are removed.
    patch: int | None
    boundary_step: BoundaryStep | None
    version2: bool = False  # Whether to describe as the models of format version 2 did.

    def header(self, images: Header) -> Header:
        """The header of the descriptors."""
        width = 2 * self.network.width() + content.COLOURS + content.CONTRASTS
        patch = self.patch or LastLayer.default_patch
        own = HeaderFacts(features=SEGMENT_FEATURES, patch=patch, dimensions=width)
        return images.after("describe", {}, Kind.DESCRIPTORS, own | self.network.facts())

    def __call__(self, image: Record) -> Record:
        pixels, work = image.arrays["image"], image.geometry.work
        side = self.patch or float(np.clip(max(work) / FEWEST_TOKENS, 1, LastLayer.default_patch))
        of_tokens = content.version2_layers if self.version2 else content.placeless_layers
        if self.boundary_step and side == readout.PATCH:
            tokens = self.network.tokens(pixels, readout.PATCH)
            layers, arrays = (
                of_tokens(self.positions, tokens),
                self.boundary_step(image, tokens).arrays,
            )
            geometry = replace(image.geometry, patch=readout.PATCH)
        else:
            # The grid is stretched to fit, since tokens of padding would form a topic of their own.
            rows, columns = (max(1, round(length / side)) for length in work)
            reduce = partial(of_tokens, self.positions)
            layers, arrays = self.network.grid_tokens(pixels, rows, columns, reduce), {}
            geometry = Geometry(image.geometry.size, (rows, columns))
        if self.version2:
            described = content.version2_content(layers, pixels)
        else:
            described = content.content(layers, pixels, _visible(image, layers.shape))
        return Record(image.key, Kind.DESCRIPTORS, geometry, {"descriptors": described} | arrays)


def _visible(record: Record, grid: tuple[int, ...]) -> np.ndarray:
    """For each cell of the grid, whether most of its pixels are opaque."""
    if (transparent := record.arrays.get("transparent")) is None:
        return np.ones(grid[:2], bool)
    hidden = transparent * np.uint8(255)
    return cv2.resize(hidden, (grid[1], grid[0]), interpolation=cv2.INTER_AREA) < 128


def sample_content(described: Source, size: int, seed: int) -> tuple[Sample, Scenes]:
    """A sample of the opaque cells' descriptors to fit on, and some whole grids to judge by."""
    grids = list[tuple[np.ndarray, np.ndarray]]()

    def cells(number: int, record: Record) -> tuple[str, np.ndarray]:
        grid = record.arrays["descriptors"]
        visible = _visible(record, grid.shape)
        fair_share = _JUDGED_CELLS * number / len(described.keys)
        if visible.any() and sum(seen.size for _, seen in grids) <= fair_share:
            grids.append((grid, visible))
        return record.key, grid[visible]

    sample = sample_patches((cells(*each) for each in enumerate(described)), size, seed)
    if not grids:
        # No cell is mostly opaque, so all of them must serve.
        bare = (replace(r, arrays={"descriptors": r.arrays["descriptors"]}) for r in described)
        sample = sample_patches((cells(*each) for each in enumerate(bare)), size, seed)
    return sample, Scenes.of(grids)
