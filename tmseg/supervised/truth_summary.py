"""What the truth holds, measured before any image is embedded."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tmseg.core.records import VOID
from tmseg.detector.targets import usual_size
from tmseg.detector.unet import to_depth
from tmseg.supervised.embedding import sample_of
from tmseg.supervised.scale import resized

# A class's fineness is measured by replacing its pixels with the mean of the square that they lie
# in. The sides stand for shrinking twice, shrinking four times, and one token. The limits below
# were tuned on the sets in docs/learn.md.
_SIDES = 2, 4, 16
# The pixels of each class in each image that are compared: enough for a share within .01.
_SAMPLED = 4000
# A class is too fine for a square if this share of it would turn into another class, given so many
# pixels to tell by,
_MOST_SWAPPED, _ENOUGH_PIXELS = 0.1, 500
# or if its pixels differ from their squares by this many times the spread of all such differences.
_STANDING_OUT = 0.7
# Against a whole token the limit is higher, since a stroke on a highlight stands out a little too.
_FINER_THAN_TOKEN = 0.8
# No image is shrunk to less than this along its longer side, where the head is quick anyway.
_LEAST_SIDE = 724
# The truth shows borders if two classes meet in this share of the blocks in which a class ends.
_OUTLINE_BLOCK, _LEAST_MEETING = 8, 0.15


@dataclass(frozen=True)
class TruthSummary:
    """Measurements of the truth. Those of several images or windows are added with `+`."""

    sample: np.ndarray  # (1, n, bands): some pixels of the first image.
    pixels: dict[int, int]  # The labelled pixels, by class id.
    # By class id, (sides, 2): the pixels swapped, and how far they stand out in total.
    losses: dict[int, np.ndarray] = field(default_factory=dict)
    # Blocks in which two classes meet, and blocks in which one meets only unlabelled pixels.
    meeting: int = 0
    ending: int = 0
    # Where objects are learnt: each image's typical size of one, and the classes between them.
    object_sizes: tuple[float, ...] = ()
    outside: frozenset[int] = frozenset()

    @classmethod
    def of(
        cls, image: np.ndarray, mask: np.ndarray, objects: np.ndarray | None, most_classes: int
    ) -> "TruthSummary":
        """Summarise one image and its mask of class ids. `objects` is given if those are learnt."""
        ids, counts = np.unique(mask[mask != VOID], return_counts=True)
        sample, pixels = sample_of(image, 64)[None].copy(), dict(zip(ids.tolist(), counts.tolist()))
        if objects is not None:
            sizes = tuple(filter(None, [usual_size(objects)]))
            outside = frozenset(np.unique(mask[objects == 0]).tolist()) - {VOID}
            return cls(sample, pixels, object_sizes=sizes, outside=outside)
        if not 0 < len(pixels) <= most_classes:
            return cls(sample, pixels)
        places = [np.flatnonzero(mask == id_) for id_ in ids]
        places = [each[:: len(each) // _SAMPLED + 1] for each in places]
        losses = np.stack([_losses(image, mask, places, side) for side in _SIDES], axis=1)
        padding = [(0, -length % _OUTLINE_BLOCK) for length in mask.shape]
        blocks = to_depth(np.pad(mask, padding, "edge")[..., None], _OUTLINE_BLOCK)
        highest = blocks.max(axis=2, keepdims=True)
        meeting = ((blocks != highest) & (blocks != VOID)).any(axis=2).sum()
        ending = (blocks != highest).any(axis=2).sum() - meeting
        totals = dict(zip(pixels, losses * counts[:, None, None]))
        return cls(sample, pixels, totals, meeting, ending)

    def __add__(self, other: "TruthSummary") -> "TruthSummary":
        def added(one: dict[int, Any], two: dict[int, Any]) -> dict[int, Any]:
            return {id_: one.get(id_, 0) + two.get(id_, 0) for id_ in one | two}

        pixels, losses = added(self.pixels, other.pixels), added(self.losses, other.losses)
        blocks = self.meeting + other.meeting, self.ending + other.ending
        objects = self.object_sizes + other.object_sizes, self.outside | other.outside
        return TruthSummary(self.sample, pixels, losses, *blocks, *objects)

    @property
    def bands(self) -> int:
        """The number of bands in the images."""
        return self.sample.shape[2]

    @property
    def shows_borders(self) -> bool:
        """Whether the truth shows where one class ends and the next begins, as strokes do not."""
        return self.meeting > _LEAST_MEETING * (self.meeting + self.ending)

    @property
    def has_fine_detail(self) -> bool:
        """Whether a class is narrower than a token."""
        return self._loses(_SIDES[-1], _FINER_THAN_TOKEN)

    def shrink(self, longer_side: float) -> int:
        """How many times smaller the working copies can be, and still show every class."""
        fitting = (side for side in _SIDES[:-1] if side * _LEAST_SIDE <= longer_side)
        return max((side for side in fitting if not self._loses(side)), default=1)

    def _loses(self, side: int, most: float = _STANDING_OUT) -> bool:
        """Whether some class is too fine for squares of this side."""
        for id_, count in self.pixels.items():
            swapped, standing_out = self.losses[id_][_SIDES.index(side)] / count
            if standing_out > most or (swapped > _MOST_SWAPPED and count > _ENOUGH_PIXELS):
                return True
        return False


def _losses(image: np.ndarray, mask: np.ndarray, places: list[np.ndarray], side: int) -> np.ndarray:
    """(classes, 2): what becomes of each class's pixels when squares of `side` replace them."""
    padded = np.pad(image, [*((0, -length % side) for length in mask.shape), (0, 0)], "edge")
    squares = resized(padded, (len(padded) // side, padded.shape[1] // side))

    def compared(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = np.divmod(places, mask.shape[1])
        corner = mask[rows // side * side, columns // side * side]
        swapped = (corner != mask[rows, columns]) & (corner != VOID)
        return swapped, image[rows, columns] - squares[rows // side, columns // side]

    spread = compared(np.arange(0, mask.size, mask.size // _SAMPLED + 1))[1].std(axis=0) + 1e-3
    pairs = map(compared, places)
    return np.array([(a.mean(), np.abs(b.mean(axis=0) / spread).max()) for a, b in pairs])


def varied_first(classes: list[list[int]], first: int = 64) -> list[int]:
    """An order for the images that puts those with rare classes first.

    `classes` lists the ids in each image. Only the `first` places are chosen, since the head trains
    on as many of the first images as fit in memory.
    """
    ids = sorted(set().union(*classes))
    present = np.array([np.isin(ids, each) for each in classes])
    seen, order = np.zeros(present.shape[1]), list[int]()
    for _ in range(min(first, len(present))):
        worth = present @ 0.25**seen
        worth[order] = -1
        order.append(int(worth.argmax()))
        seen += present[order[-1]]
    return order + sorted(set(range(len(present))) - set(order))
