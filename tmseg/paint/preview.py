"""Following the strokes: embeddings are kept, and only the read-out is fitted again.

An image is embedded in fields. One of an ordinary size is a single field. A larger one is seen at
the resolution of the view, so zooming in gives a finer prediction, and costs no more.
"""

from collections.abc import Iterator
from functools import cached_property, partial, reduce
from itertools import islice
from operator import add
from types import SimpleNamespace

import numpy as np

from tmseg.core.errors import DataError
from tmseg.features.backbones.protocol import LAYERS, Backbone
from tmseg.io.masks.class_lists import real_classes
from tmseg.maps.mixing import Mixing
from tmseg.paint.mask import Mask, labels_of
from tmseg.paint.prediction import Guess, Prediction, doubt_of
from tmseg.paint.recent import Recent
from tmseg.paint.region import Region
from tmseg.paint.store import Store
from tmseg.supervised import strokes
from tmseg.supervised.embedding import Embedded, Embedder
from tmseg.supervised.readout import Moments, read_out, token_targets
from tmseg.supervised.scale import Scale
from tmseg.supervised.task import Example, Targets
from tmseg.supervised.tokens import place_covariance

WHOLE_SIDE = 2048
_FIELD_SIDE, _MOST_FIELDS, _WIDEST_PATCH = 1024, 12, 14
_PENALTY, _BALANCE = 5e-3, 0.3
_STROKES_SHARE = 0.25


class NothingToLearnError(DataError):
    """The message says what to do next."""


def _step_for(side: int) -> int:
    return 1 << (-(-side // _FIELD_SIDE) - 1).bit_length()


def _every_second_layer(tokens: np.ndarray) -> np.ndarray:
    """Half the width makes a fit several times quicker."""
    layers = tokens.reshape(*tokens.shape[:-1], LAYERS, -1)
    return layers[..., 1::2, :].reshape(*tokens.shape[:-1], -1)


class Preview:
    def __init__(self, store: Store, backbone: Backbone) -> None:
        self._store, self._library, self._backbone = store, store.library, backbone
        self._embedders, self._embeddings = Recent(1), Recent(2 * _MOST_FIELDS)
        self._lessons, self._aids = Recent(2 * _MOST_FIELDS), Recent(8)
        self._last: Prediction | None = None

    def prepare(self, key: str) -> None:
        """Embed an image before it is needed."""
        if max(size := self._library.image(key).size) <= 4 * WHOLE_SIDE:
            self._aids_of(key, Region(0, 0, *size, _step_for(max(size))))

    def predict(self, key: str, region: Region) -> Prediction:
        size = self._library.image(key).size
        step = _step_for(max(region._replace(step=1).shape))
        is_whole = max(size) <= WHOLE_SIDE or step == _step_for(max(size))
        weights, untaught = self._fit(key, region, None if is_whole else step)
        step = _step_for(max(size)) if is_whole else step
        fields = region._replace(step=step).squares(_FIELD_SIDE * step, size)
        guesses = [self._guess(key, field, weights, untaught) for field in fields]
        self._last = Prediction(key, region, guesses)
        return self._last

    def shown(self, key: str, region: Region) -> Prediction:
        """The prediction that the user is looking at."""
        last = self._last
        return (
            last if last and (last.key, last.region) == (key, region) else self.predict(key, region)
        )

    def confidence(self, key: str) -> float:
        """Of a stack, that of its middle plane."""
        planes = self._library.source(key).keys
        size = self._library.image(key := planes[len(planes) // 2]).size
        field = Region(0, 0, *size, _step_for(max(size)))
        weights, _ = self._fit(None, field, None)
        tokens = _every_second_layer(self._embedded(key, field).tokens)
        return 1 - float(doubt_of(read_out(weights, tokens)).mean())

    def _fit(
        self, key: str | None, view: Region, step: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The read-out, and which classes no stroke shows."""
        classes = self._store.classes()
        if len(real_classes(classes)) < 2:
            raise NothingToLearnError(
                "Add a second class, such as the background."
                if classes
                else "Add a class on the right for each thing to tell apart, the background too."
            )
        taught = islice(self._painted_fields(key, view, step), _MOST_FIELDS)
        lessons = [self._lesson(*each, len(classes)) for each in taught]
        untaught = ~np.any([shares.any(axis=(0, 1)) for shares, _ in lessons] or [[0]], axis=0)
        if (~untaught).sum() < 2:
            raise NothingToLearnError("Draw on two classes or more, and the prediction appears.")
        return reduce(add, (sums for _, sums in lessons)).solve(_PENALTY, self._places), untaught

    def _painted_fields(
        self, key: str | None, view: Region, step: int | None
    ) -> Iterator[tuple[str, Region, Mask]]:
        """Those nearest to the view first, and then the last drawn on."""
        for each in sorted(self._store.drawn(), key=lambda each: each != key):
            mask = self._store.sheet(each).mask
            own = min(step or mask.size[0] * mask.size[1], _step_for(max(mask.size)))
            corners = (Region(top, left, top + 1, left + 1, own) for top, left in mask.tiles)
            fields = {next(corner.squares(_FIELD_SIDE * own, mask.size)) for corner in corners}
            for field in sorted(fields, key=lambda f: np.abs(np.subtract(f, view)[:4]).sum()):
                yield each, field, mask

    def _lesson(
        self, key: str, field: Region, mask: Mask, classes: int
    ) -> tuple[np.ndarray, Moments]:
        """Each class's share of each token, and the sums that the read-out is solved from."""

        def make() -> tuple[np.ndarray, Moments]:
            embedded = self._embedded(key, field)
            labels = embedded.scale.nearest(labels_of(mask.read(field)))
            _, shares = token_targets(Example(embedded, Targets(labels)), classes)
            targets = shares / np.maximum(shares.sum(axis=2, keepdims=True), 1e-6)
            weights = shares @ (shares.sum(axis=(0, 1)) + 1e-3) ** -_BALANCE
            return shares, Moments.of(_every_second_layer(embedded.tokens), targets, weights)

        return self._lessons.get((key, field, classes, mask.tiles_in(field)), make)

    def _guess(self, key: str, field: Region, weights: np.ndarray, untaught: np.ndarray) -> Guess:
        embedded, (likeness, mixing) = self._embedded(key, field), self._aids_of(key, field)
        grid, classes = embedded.tokens.shape[:2], len(untaught)
        scores = read_out(weights, _every_second_layer(embedded.tokens)).reshape(-1, classes)
        shares = self._lesson(key, field, self._store.sheet(key).mask, classes)[0].reshape(
            -1, classes
        )
        if shares.any(axis=0).sum() > 1 and shares.sum(axis=1).mean() < _STROKES_SHARE:
            scores = strokes.complete(scores, shares, likeness, grid).astype(np.float32)
        scores[:, untaught] = -1
        pixels = (mixing @ scores).reshape(*embedded.bands.shape[:2], classes)
        return Guess(field, field.step * embedded.scale.cell / embedded.scale.patch, pixels)

    def _embedded(self, key: str, field: Region) -> Embedded:
        def make() -> Embedded:
            bands = self._library.bands(key, field)
            # Fields at an image's edge are smaller, but must be seen at the others' scale.
            whole = Region(0, 0, *self._library.image(key).size, field.step)
            cell = Scale.for_size(tuple(np.minimum(whole.shape, _FIELD_SIDE))).cell
            return self._embedder(key, bands).embed(bands, Scale(cell, min(cell, _WIDEST_PATCH)))

        return self._embeddings.get((key, field), make)

    def _embedder(self, key: str, bands: np.ndarray) -> Embedder:
        """The first image that is embedded sets the exposure for all."""
        view = self._library.source(key).settings.view
        mix = np.array(view.mix, np.float32).T if view and view.mix else None
        embedder = self._embedders.get(None, partial(Embedder.fitted, self._backbone, [bands], mix))
        if (count := len(embedder.colours) - 1) != bands.shape[2]:
            raise DataError(f"{key} has {bands.shape[2]} bands and others {count}; give --bands.")
        return embedder

    def _aids_of(self, key: str, field: Region) -> tuple[np.ndarray, np.ndarray]:
        """How alike the tokens are, and the matrix that spreads their scores over the pixels."""

        def make() -> tuple[np.ndarray, np.ndarray]:
            embedded = self._embedded(key, field)
            picture = self._embedder(key, embedded.bands).picture(embedded.bands)
            places = np.indices(picture.shape[:2]).reshape(2, -1)
            tokens = embedded.tokens.reshape(-1, embedded.tokens.shape[2])
            return strokes.likeness(SimpleNamespace(tokens=tokens)), Mixing(
                picture, embedded.tokens.shape
            ).at(*places)

        return self._aids.get((key, field), make)

    @cached_property
    def _places(self) -> np.ndarray:
        return _every_second_layer(
            _every_second_layer(
                place_covariance(self._backbone if hasattr(self._backbone, "device") else None)
            ).T
        )
