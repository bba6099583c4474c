"""The regions of a label map of any size. One that crosses windows is one region."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from skimage import measure

from tmseg.core.errors import DataError
from tmseg.core.raster import Raster, Window, windows
from tmseg.core.records import VOID
from tmseg.maps.mosaic import shape_of, shared, widened, within
from tmseg.maps.overlaps import overlaps

WINDOW_SIDE = 4096
MOST_REGIONS = 10_000_000
# In pixels. A wider region that crosses windows gets no skeleton.
WIDEST_ACROSS_WINDOWS = 128


class Runs(NamedTuple):
    """A window of a map as stretches of one value, none longer than a row. It is far smaller."""

    window: Window
    values: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, window: Window, pixels: np.ndarray) -> "Runs":
        """The runs of the `pixels` that fill this window."""
        begins = np.ones(pixels.shape, bool)
        begins[:, 1:] = pixels[:, 1:] != pixels[:, :-1]
        starts = np.flatnonzero(begins)
        lengths = np.diff(starts, append=pixels.size).astype(np.int32)
        return cls(window, pixels.ravel()[starts].astype(np.int32), lengths)

    def starts(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and column, in the whole map, at which each run begins."""
        rows, columns = self.window
        y, x = np.divmod(self.lengths.cumsum() - self.lengths, columns.stop - columns.start)
        return y + rows.start, x + columns.start

    def pixels(self) -> np.ndarray:
        """The window's map again."""
        return self.values.repeat(self.lengths).reshape(shape_of(self.window))


@dataclass(frozen=True)
class Regions:
    """Slicing it gives that window of a map with region i as i + 1, and 0 where there is none.

    The regions are in the reading order of their first pixels.
    """

    shape: tuple[int, ...]
    runs: list[Runs]  # One for each window.
    labels: np.ndarray
    objects: np.ndarray  # The object that each region is, or 0.
    pixels: np.ndarray
    boxes: np.ndarray  # Rows of top, left, bottom and right; the last two lie outside.

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, window: Window) -> np.ndarray:
        wanted = tuple(slice(*span.indices(length)[:2]) for span, length in zip(window, self.shape))
        result = np.empty(shape_of(wanted), np.int32)
        for runs in self.runs:
            if both := shared(wanted, runs.window):
                result[within(both, wanted)] = runs.pixels()[within(both, runs.window)]
        return result

    def padded(self, margin: int) -> Iterator[tuple[Window, np.ndarray]]:
        """Each window, and its map with a margin on every side, which is 0 beyond the image."""
        for runs in self.runs:
            outer = widened(runs.window, (margin, margin), self.shape)
            spans = zip(runs.window, outer)
            beyond = [(margin - s.start + o.start, margin - o.stop + s.stop) for s, o in spans]
            yield runs.window, np.pad(self[outer], beyond)


def find_regions(
    labels: np.ndarray | Raster,
    objects: np.ndarray | Raster | None = None,
    left_out: Collection[int] = (VOID,),
    side: int = WINDOW_SIDE,
) -> Regions:
    """Each object is a region, even in several parts. So is each connected piece of the rest.

    Pixels that touch at a corner are connected, so a slanting crack is one region.
    """
    all_runs, tables, count = [], [], 0
    seams: dict[tuple[int, int], np.ndarray] = {}
    for window in windows(labels.shape, side):
        own_labels = labels[window]
        codes = own_labels.astype(np.int32) + (1 - VOID)
        if objects is not None:
            numbers = objects[window].astype(np.int32)
            np.negative(numbers, codes, where=numbers > 0)
        codes[np.isin(own_labels, list(left_out))] = 0
        pieces, found = measure.label(codes, connectivity=2, return_num=True)
        runs = Runs.of(window, pieces)
        tables.append(_piece_table(runs, found, own_labels, codes, labels.shape[1]))
        runs.values[runs.values > 0] += count
        all_runs.append(runs)
        _keep_borders(seams, window, pieces, count, labels.shape)
        if (count := count + found) > MOST_REGIONS:
            raise DataError(f"a label map is over the limit of {MOST_REGIONS:,} regions")
    first, label, code, pixels, *box = np.concatenate(tables, axis=1)
    pairs = [_across(seam, code) for seam in seams.values()]
    # Tie each piece of an object to the first one.
    parts = np.flatnonzero(code < 0)
    _, leader, object_of = np.unique(code[parts], return_index=True, return_inverse=True)
    pairs.append(np.stack([parts, parts[leader][object_of]]))
    order = np.argsort(first)
    rank = np.argsort(order)
    region_of = joined(count, rank[np.concatenate(pairs, axis=1)])[rank]
    leaders = order[np.unique(region_of[order], return_index=True)[1]]
    boxes = np.array(box)[:, leaders]
    for edge, widest, values in zip(boxes, [np.minimum] * 2 + [np.maximum] * 2, box):
        widest.at(edge, region_of, values)
    renumbered = np.r_[0, region_of + 1].astype(np.int32)
    for runs in all_runs:
        runs.values[:] = renumbered[runs.values]
    sizes = np.bincount(region_of, pixels).astype(np.int64)
    numbers = np.maximum(-code[leaders], 0)
    return Regions(labels.shape, all_runs, label[leaders], numbers, sizes, boxes.T)


def joined(count: int, pairs: np.ndarray) -> np.ndarray:
    """The group of each of `count` things, if the (2, n) `pairs` belong together.

    Groups are numbered from 0 in the order of their first members.
    """
    graph = sparse.coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    return connected_components(graph, directed=False)[1]


def common_pixels(first: Regions, second: Regions) -> np.ndarray:
    """The `overlaps` of two maps' regions, numbered from 1. A pair may have several rows."""
    pairs = zip(first.runs, second.runs)
    return np.concatenate([overlaps(one.pixels(), other.pixels()) for one, other in pairs])


def overlapping(first: Regions, second: Regions) -> np.ndarray:
    """The (2, n) pairs of regions, one from each plane, that lie over one another."""
    pairs = common_pixels(first, second).T[:2]
    return pairs[:, pairs.all(axis=0)] - 1


def _piece_table(
    runs: Runs, count: int, labels: np.ndarray, codes: np.ndarray, width: int
) -> np.ndarray:
    """Rows of each piece's first pixel in the whole map, label, code, size and four box edges."""
    y, x = runs.starts()
    least, most = np.full((2, count + 1), np.iinfo(np.int64).max), np.zeros((2, count + 1), int)
    np.minimum.at(least[0], runs.values, y * width + x)
    np.minimum.at(least[1], runs.values, x)
    np.maximum.at(most[0], runs.values, y + 1)
    np.maximum.at(most[1], runs.values, x + runs.lengths)
    (first, left), (bottom, right) = least[:, 1:], most[:, 1:]
    top = first // width
    at = top - runs.window[0].start, first % width - runs.window[1].start
    pixels = np.bincount(runs.values, runs.lengths)[1:]
    return np.array([first, labels[at], codes[at], pixels, top, left, bottom, right], np.int64)


def _keep_borders(
    seams: dict[tuple[int, int], np.ndarray],
    window: Window,
    pieces: np.ndarray,
    earlier: int,
    shape: tuple[int, ...],
) -> None:
    """A seam, known by its axis and place, is the two lines of pieces where windows meet."""
    for axis, (span, along) in enumerate([window, window[::-1]]):
        for place, line in (span.start, 0), (span.stop, -1):
            if 0 < place < shape[axis]:
                seam = seams.setdefault((axis, place), np.zeros((2, shape[1 - axis]), np.int64))
                border = pieces.take(line, axis)
                seam[line, along] = np.where(border, border + earlier, 0)


def _across(seam: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The pairs of pieces of one code that touch across a seam."""
    one, other = seam
    pairs = np.concatenate([seam, [one[1:], other[:-1]], [one[:-1], other[1:]]], axis=1)
    pairs = pairs[:, pairs.all(axis=0)] - 1
    return pairs[:, codes[pairs[0]] == codes[pairs[1]]]
