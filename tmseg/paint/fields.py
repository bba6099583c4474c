"""The parts in which images are embedded, and their kept embeddings.

An image of an ordinary size is a single field. A larger one is seen at the resolution of the view,
so zooming in gives a finer prediction, and costs no more.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tmseg.features.backbones.protocol import Backbone
from tmseg.paint.mask import Mask
from tmseg.paint.recent import Recent
from tmseg.paint.region import Region
from tmseg.paint.store import Store
from tmseg.supervised.embedding import Embedded, Embedder
from tmseg.supervised.scale import Scale

WHOLE_SIDE, MOST_TAUGHT = 2048, 12
_FIELD_SIDE, _WIDEST_PATCH = 1024, 14


class FieldOfView(NamedTuple):
    """A part of an image that is embedded in one piece."""

    key: str
    region: Region


def _step_for(size: tuple[int, ...]) -> int:
    """The least power of two that shrinks it to a field."""
    return 1 << (-(-max(size) // _FIELD_SIDE) - 1).bit_length()


class Fields:
    """Cuts images into fields, and keeps the latest embeddings."""

    def __init__(self, store: Store, backbone: Backbone) -> None:
        self.store, self.library, self.backbone = store, store.library, backbone
        self._embedders, self._embeddings = Recent(8), Recent(MOST_TAUGHT + 8)

    def whole(self, key: str) -> FieldOfView:
        """The whole image as one field, shrunk if need be."""
        size = self.library.size(key)
        return FieldOfView(key, Region(0, 0, *size, _step_for(size)))

    def under(self, key: str, view: Region) -> list[FieldOfView]:
        """The fields that cover a view."""
        size, step = self.library.size(key), _step_for(view.at_full_size.shape)
        if max(size) <= WHOLE_SIDE:
            return [self.whole(key)]
        squares = view._replace(step=step).squares(_FIELD_SIDE * step, size)
        return [FieldOfView(key, square) for square in squares]

    def painted(self, like: FieldOfView) -> Iterator[tuple[FieldOfView, Mask]]:
        """The fields with paint, at the resolution of `like`: the nearest, then the newest."""
        is_whole = like == self.whole(like.key)
        for key in sorted(self.store.drawn(), key=lambda key: key != like.key):
            mask = Mask((1, 1))
            with self.library.noting_problems(key):
                mask = self.store.open(key).mask
            step = _step_for(mask.size) if is_whole else min(like.region.step, _step_for(mask.size))
            corners = (Region(top, left, top + 1, left + 1, step) for top, left in mask.tiles)
            found = {next(corner.squares(_FIELD_SIDE * step, mask.size)) for corner in corners}
            for region in sorted(found, key=lambda r: np.abs(np.subtract(r, like.region)).sum()):
                yield FieldOfView(key, region), mask

    def scale(self, field: FieldOfView) -> Scale:
        """The size of a field's tokens. A smaller field at the edge gets that of the others."""
        whole = self.whole(field.key).region._replace(step=field.region.step)
        cell = Scale.for_size(tuple(np.minimum(whole.shape, _FIELD_SIDE))).cell
        return Scale(cell, min(cell, _WIDEST_PATCH))

    def embedded(self, field: FieldOfView, scale: Scale) -> Embedded:
        """A field's tokens, which are computed once."""

        def make() -> Embedded:
            bands = self.library.bands(*field)
            return self.embedder(field.key, bands).embed(bands, scale)

        return self._embeddings.get((field, scale), make)

    def embedder(self, key: str, bands: np.ndarray) -> Embedder:
        """The first field that is embedded sets the exposure for all with as many bands."""
        view = self.library.source(key).settings.view
        mix = np.array(view.mix, np.float32).T if view and view.mix else None
        fitted = partial(Embedder.fitted, self.backbone, [bands], mix)
        return self._embedders.get(bands.shape[2], fitted)
