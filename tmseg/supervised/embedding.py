"""The costly step, which knows no labels: from an image to its tokens and its working copy."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.raster import WindowSpan
from tmseg.features.backbones.protocol import Backbone, unit_layers
from tmseg.features.tiling import Span, Tile, join
from tmseg.supervised.scale import Scale

# Tiles of tokens start every stride, and fade into each other over the overlap.
_STRIDE, _OVERLAP = 32, 6
# The last tile takes in a remainder up to this length, which would lack context by itself.
_REMAINDER = 16
# Up to this many tokens go through in one piece. Attention costs the square of their number.
_WHOLE = 4096
# The exposure aims at the mean brightness and about half the contrast of everyday photographs,
# which the backbone was trained on. The limits keep the noise of a dark or flat image small.
_BRIGHTNESS, _MOST_GAIN = 0.45, 6
_CONTRAST, _MOST_STRETCH = 0.12, 4
# No window is longer than this many pixels, which still takes a camera's photograph whole.
LONGEST_WINDOW = 9000
# Where tiles would make a window longer, it has this side instead: 200 MB as RGB floats. It must
# hold so many tokens, of which a sixth on each side is only context.
_SHORT_WINDOW, _FEWEST_TOKENS = 4096, 12
# What lies further off than this many working pixels hardly changes a head's result.
_HEAD_REACH = 128

Reduce = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Embedded:
    """An image as a model sees it: a working copy for the head, and tokens for the read-out."""

    size: tuple[int, int]  # Of the image.
    scale: Scale
    bands: np.ndarray  # (rows * patch, columns * patch, bands) float32: the working copy
    tokens: np.ndarray  # (rows, columns, width), or what `reduce` made of them
    image: np.ndarray | None = None  # At full size. Only decoding by colour needs it.

    @classmethod
    def without_tokens(cls, image: np.ndarray, scale: Scale) -> "Embedded":
        """Only the working copy, for a model that has no backbone."""
        no_tokens = np.empty((*scale.grid(image.shape), 0), np.float32)
        return cls(image.shape[:2], scale, scale.shrunk(image), no_tokens, image)


@dataclass(frozen=True)
class Embedder:
    """A backbone, with the mix and exposure under which it is shown the bands."""

    backbone: Backbone
    # (bands + 1, 3): from the bands, and a constant 1, to the RGB that the backbone sees.
    colours: np.ndarray

    @classmethod
    def fitted(
        cls, backbone: Backbone, images: Iterable[np.ndarray], view: np.ndarray | None = None
    ) -> "Embedder":
        """An embedder with one exposure that brings all these images to a middling brightness.

        `view` is the (bands + 1, 3) mix into RGB. By default it takes the first three bands.
        """
        samples = np.concatenate([sample_of(image) for image in images])
        if view is None:
            view = np.eye(samples.shape[1] + 1, dtype=np.float32)[
                :, np.arange(3) % samples.shape[1]
            ]
        grey = (samples @ view[:-1] + view[-1]).mean(axis=1)
        # The highlights of a dark field must not burn out.
        dimness = max(grey.mean() / _BRIGHTNESS, np.quantile(grey, 0.98), 1 / _MOST_GAIN)
        # In a faint image, the tokens would tell more of where they lie than of what they see.
        stretch = np.clip(_CONTRAST * dimness / (grey.std() + 1e-6), 1, _MOST_STRETCH)
        colours = view * stretch / dimness
        colours[-1] -= (stretch - 1) * grey.mean() / dimness
        return cls(backbone, colours.astype(np.float32))

    def picture(self, bands: np.ndarray) -> np.ndarray:
        """The RGB picture, from 0 to 1, that the backbone is shown of these bands."""
        return np.clip(bands @ self.colours[:-1] + self.colours[-1], 0, 1)

    def embed(self, image: np.ndarray, scale: Scale, reduce: Reduce | None = None) -> Embedded:
        """The working copy and tokens of an (H, W, bands) float32 image, from about 0 to 1.

        To save memory, a linear `reduce` can be applied to each tile's tokens as they come.
        """
        bands = scale.shrunk(image)
        rows, columns = scale.grid(image.shape)

        def tokens(tile: Tile) -> np.ndarray:
            pixels = bands[tuple(slice(s.start * scale.patch, s.stop * scale.patch) for s in tile)]
            grid = len(tile[0].share), len(tile[1].share)
            layers = unit_layers(self.backbone.grid_tokens(self.picture(pixels), *grid))
            return reduce(layers) if reduce else layers.astype(np.float16)

        stride = _STRIDE if rows * columns > _WHOLE else _WHOLE
        tiles = list(product(_spans(rows, stride), _spans(columns, stride)))
        return Embedded(image.shape[:2], scale, bands, join(tiles, map(tokens, tiles)), image)


def sample_of(image: np.ndarray, side: int = 128) -> np.ndarray:
    """(pixels, bands): up to `side` squared pixels, evenly spread over the image."""
    rows, columns = (-(-length // side) for length in image.shape[:2])
    return image[::rows, ::columns].reshape(-1, image.shape[2])


def window_spans(length: int, scale: Scale, tokens: int) -> list[WindowSpan]:
    """Divide one side of an image among windows that each see about so many tokens.

    The windows follow the tiles that the whole image would have, so they get the same tokens.
    Neighbours both see one tile, and meet in its middle. If tokens are so wide that such a window
    would pass `LONGEST_WINDOW`, shorter ones are taken, which give the backbone less context.
    """
    cell, half_tile = scale.cell, (_STRIDE + _OVERLAP) // 2
    # Half a tile of very small tokens is less than the head sees, so whole tiles are added.
    more_tiles = max(math.ceil((_HEAD_REACH / scale.patch - half_tile) / _STRIDE), 0)
    margin = (half_tile + more_tiles * _STRIDE) * cell
    step = max((tokens - _OVERLAP) // _STRIDE - 1 - 2 * more_tiles, 2) * _STRIDE * cell
    # A short last part would go through in one piece, and not in tiles.
    shortest = (round(_WHOLE**0.5) - half_tile) * cell
    cuts = [0, *range(margin + step, length - shortest, step), length]
    tiled = _with_margins(cuts, margin)
    if max(each.seen.stop - each.seen.start for each in tiled) <= LONGEST_WINDOW:
        return tiled
    if _FEWEST_TOKENS * cell > LONGEST_WINDOW:
        raise DataError(
            f"at this scale a token is {cell:,} pixels wide, too wide to label a large image by "
            "window; shrink the image, or give a lower --scale"
        )
    return short_spans(length, cell, _SHORT_WINDOW)


def short_spans(length: int, cell: int, side: int) -> list[WindowSpan]:
    """Windows that see about `side` pixels, in whole tokens of `cell` pixels, and ignore tiles."""
    tokens = max(side // cell, _FEWEST_TOKENS)
    margin = tokens // 6 * cell
    return _with_margins([*range(0, length, tokens * cell - 2 * margin), length], margin)


def _with_margins(cuts: list[int], margin: int) -> list[WindowSpan]:
    return [
        WindowSpan(slice(start, stop), slice(max(start - margin, 0), min(stop + margin, cuts[-1])))
        for start, stop in pairwise(cuts)
    ]


def _spans(length: int, stride: int) -> list[Span]:
    """Tiles at fixed steps from the corner, so that a window has the same ones as its image."""
    starts = list(range(0, max(length - _REMAINDER, 1), stride))
    stops = [start + _OVERLAP for start in starts[1:]] + [length]
    shares = [np.ones(stop - start, np.float32) for start, stop in zip(starts, stops)]
    rising = np.sin((np.arange(_OVERLAP) + 0.5) / _OVERLAP * np.pi / 2) ** 2
    for before, after in pairwise(shares):
        before[-_OVERLAP:], after[:_OVERLAP] = 1 - rising, rising
    return list(map(Span, starts, stops, shares))
