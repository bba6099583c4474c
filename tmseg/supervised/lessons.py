"""One image and its mask, reduced to what learning needs."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import csr_array

from tmseg.features.backbones.dinov2 import Network
from tmseg.supervised.census import FOLDS
from tmseg.supervised.mixing import Mixing
from tmseg.supervised.pixel_features import PixelFeatures
from tmseg.supervised.tokens import Scale, describe

# Of a larger class, this many pixels stand for all.
_MOST_MARKS = 400_000
# Marks of one class that touch on a grid this coarse are one stroke.
_STROKE_GRID = 64
_BLOCKS = 3


class Marks(NamedTuple):
    """Labelled pixels. Their places run from 0 to 1, so they fit a grid of any size."""

    down: np.ndarray
    across: np.ndarray
    classes: np.ndarray  # Positions in the list of ids.
    weights: np.ndarray  # The share of the image that each stands for.

    @classmethod
    def of(cls, mask: np.ndarray, ids: np.ndarray, random: np.random.Generator) -> "Marks":
        parts = []
        for position, id_ in enumerate(ids):
            places = np.flatnonzero(mask == id_)
            share = len(places) / mask.size
            if len(places) > _MOST_MARKS:
                places = random.choice(places, _MOST_MARKS)
            down, across = (
                (p + 0.5) / n for p, n in zip(np.divmod(places, mask.shape[1]), mask.shape)
            )
            weights = np.full(len(places), share / max(len(places), 1))
            parts.append((down, across, np.full(len(places), position), weights))
        return cls(*map(np.concatenate, zip(*parts)))

    def on(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        return (self.down * shape[0]).astype(np.int64), (self.across * shape[1]).astype(np.int64)

    def cells(self, grid: tuple[int, int]) -> np.ndarray:
        return np.ravel_multi_index(self.on(grid), grid)

    def totals(self, grid: tuple[int, int], groups: np.ndarray, count: int) -> np.ndarray:
        """(cells, count): the weight of each group's marks in each cell."""
        places = self.cells(grid) * count + groups
        return np.bincount(places, self.weights, grid[0] * grid[1] * count).reshape(-1, count)

    def sample(self, count: int, random: np.random.Generator) -> "Marks":
        """About `count`, with more than their share from small classes, and reweighted to suit."""
        sizes = np.bincount(self.classes)
        roots = np.sqrt(np.bincount(self.classes, self.weights))
        chances = np.minimum(count * roots / roots.sum() / np.maximum(sizes, 1), 1)[self.classes]
        kept = random.random(len(chances)) < chances
        return Marks(*(part[kept] for part in self._replace(weights=self.weights / chances)))


class Probes(NamedTuple):
    """A sample of labelled pixels, on which models are compared and the pixel model is taught."""

    classes: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    features: np.ndarray


@dataclass(frozen=True)
class Lesson:
    grid: tuple[int, int]
    tokens: np.ndarray  # (cells, width) float16
    shares: np.ndarray  # (cells, classes): the share of the image that is so labelled there
    folds: np.ndarray  # (cells,)
    probes: Probes | None = None
    mixing: csr_array | None = None  # (probes, cells)


@dataclass(frozen=True)
class Study:
    """How lessons are made."""

    network: Network | None
    scale: Scale
    ids: np.ndarray
    held_out: str
    probes: int = 0
    mirrored: bool = False

    def __call__(
        self, image: np.ndarray, mask: np.ndarray, number: int, random: np.random.Generator
    ) -> Lesson:
        """`image` is the working copy, `mask` has the full size, and `number` counts images."""
        grid, way = self.scale.grid((mask.shape[0], mask.shape[1])), -1 if self.mirrored else 1
        tokens = describe(self.network, image[:, ::way], grid, _halved)[:, ::way]
        tokens = tokens.reshape(-1, tokens.shape[2])
        marks = Marks.of(mask, self.ids, random)
        shares = marks.totals(grid, marks.classes, len(self.ids)).astype(np.float32)
        # A token belongs to one fold, with all its pixels.
        folds = marks.totals(grid, self._folds(marks, number), FOLDS).argmax(axis=1)
        if not self.probes:
            return Lesson(grid, tokens, shares, folds)
        marks = marks.sample(self.probes, random)
        places = marks.on(image.shape)
        features = PixelFeatures(image).at(*places)
        probes = Probes(
            marks.classes, marks.weights * mask.size, folds[marks.cells(grid)], features
        )
        return Lesson(grid, tokens, shares, folds, probes, Mixing(image, grid).at(*places))

    def _folds(self, marks: Marks, number: int) -> np.ndarray:
        if self.held_out == "images":
            return np.full(len(marks.classes), number % FOLDS)
        if self.held_out == "blocks":
            rows, columns = marks.on((_BLOCKS, _BLOCKS))
            return (2 * rows + columns + number) % FOLDS
        folds, places = np.empty_like(marks.classes), marks.on((_STROKE_GRID,) * 2)
        for each in np.unique(marks.classes):
            own = marks.classes == each
            painted = np.zeros((_STROKE_GRID,) * 2, np.uint8)
            painted[places[0][own], places[1][own]] = 1
            strokes = cv2.connectedComponents(painted)[1]
            folds[own] = (strokes[places][own] + each + 2 * number) % FOLDS
        return folds


def _halved(tokens: np.ndarray) -> np.ndarray:
    return tokens.astype(np.float16)
