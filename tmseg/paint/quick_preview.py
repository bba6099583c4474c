"""The quick preview of classes, which follows each stroke.

Embeddings are kept, and only a read-out of the tokens is fitted again. Its scores are then spread
over the pixels along the image's edges.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import islice
from operator import add
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.sparse import csr_array

from tmseg.core.records import VOID
from tmseg.features.backbones.protocol import LAYERS
from tmseg.io.masks.class_lists import real_classes
from tmseg.maps.mixing import Mixing
from tmseg.paint.fields import MOST_TAUGHT, FieldOfView, Fields
from tmseg.paint.mask import OBJECT, Mask, labels_of
from tmseg.paint.prediction import Guess, Prediction, doubt_of
from tmseg.paint.recent import Recent
from tmseg.paint.region import Region
from tmseg.paint.scene import DeclinedError
from tmseg.supervised import strokes
from tmseg.supervised.embedding import Embedded
from tmseg.supervised.readout import Moments, read_out, token_targets
from tmseg.supervised.task import Example, Targets
from tmseg.supervised.truth_summary import TruthSummary

_PENALTY = 5e-3
# Small classes get more weight: a token's weight is its class's size to the power of minus this.
_BALANCE = 0.3
# A mask that covers less than this share is strokes, which are completed over like tokens.
_STROKES_SHARE = 0.25


class _FieldSums(NamedTuple):
    """What the paint on one field adds to the fit."""

    shares: np.ndarray  # (rows, columns, classes): each class's share of each token.
    moments: Moments


def _every_second_layer(tokens: np.ndarray) -> np.ndarray:
    """Half of the backbone's layers, which makes a fit several times quicker."""
    layers = tokens.reshape(*tokens.shape[:-1], LAYERS, -1)
    return layers[..., 1::2, :].reshape(*tokens.shape[:-1], -1)


class QuickPreview:
    """Fits a read-out on the painted fields, and predicts with it."""

    def __init__(self, fields: Fields) -> None:
        self.fields, self._by_paint = fields, Recent(4 * MOST_TAUGHT)
        self._aids, self._places = Recent(5), Recent(1)

    def prepare(self, key: str) -> None:
        """Do the work on an image that does not depend on the strokes."""
        self._aids_of(self.fields.whole(key))
        self._place_covariance()

    def predict(self, key: str, view: Region) -> Prediction:
        """The prediction for a view. If too little is drawn, the error says what to do next."""
        no_data = partial(self.fields.library.no_data, key)
        return Prediction(view, self._guesses(self.fields.under(key, view)), no_data)

    def confidence(self, key: str) -> float:
        """How sure the prediction of an image is, from 0 to 1."""
        (guess,) = self._guesses([self.fields.whole(key)])
        return 1 - float(doubt_of(guess.shares).mean())

    def misses_detail(self, key: str) -> bool:
        """Whether a painted class is narrower than a token, by the measure that `learn` uses."""
        summaries = self._of_painted(self._summary, FieldOfView(key, Region(0, 0, 1, 1)))
        return bool(summaries) and reduce(add, summaries).has_fine_detail

    def _of_painted(self, make: Callable[..., Any], near: FieldOfView, *more: object) -> list[Any]:
        """`make(field, mask, *more)` for the painted fields. Bad images are passed over."""
        made = []
        for field, mask in islice(self.fields.painted(near), MOST_TAUGHT):
            with self.fields.library.noting_problems(field.key):
                made.append(self._kept(make, field, mask, *more))
        return made

    def _kept(self, make: Callable[..., Any], field: FieldOfView, mask: Mask, *more: object) -> Any:
        """What `make` gives, which is made again only when the field's paint has changed."""
        key = make, field, mask.tiles_in(field.region), more
        return self._by_paint.get(key, partial(make, field, mask, *more))

    def _summary(self, field: FieldOfView, mask: Mask) -> TruthSummary:
        labels = labels_of(mask.read(field.region))
        return TruthSummary.of(self.fields.library.bands(*field), labels, None, OBJECT)

    def _guesses(self, fields: list[FieldOfView]) -> list[Guess]:
        if not (classes := self.fields.store.classes()):
            raise DeclinedError("Add a class for each thing to tell apart.")
        if len(real_classes(classes)) < 2:
            raise DeclinedError("Add a second class, such as the background.")
        painted = self._of_painted(self._sums, fields[0], len(classes))
        taught = np.any([each.shares.any(axis=(0, 1)) for each in painted], axis=0)
        if np.sum(taught) < 2:
            raise DeclinedError("Draw on two classes or more, and the prediction appears.")
        moments = reduce(add, (each.moments for each in painted))
        weights = moments.solve(_PENALTY, self._place_covariance())
        return [self._guess(weights, taught, field) for field in fields]

    def _embedded(self, field: FieldOfView) -> Embedded:
        return self.fields.embedded(field, self.fields.scale(field))

    def _sums(self, field: FieldOfView, mask: Mask, classes: int) -> _FieldSums:
        embedded = self._embedded(field)
        labels = labels_of(mask.read(field.region)).astype(np.int16)
        if embedded.scale.cell > embedded.scale.patch:  # Shrinking could pass over a thin stroke.
            labels = np.where(labels == VOID, cv2.dilate(labels, np.ones((2, 2))), labels)
        example = Example(embedded, Targets(embedded.scale.nearest(labels)))
        _, shares = token_targets(example, classes)
        targets = shares / np.maximum(shares.sum(axis=2, keepdims=True), 1e-6)
        weights = shares @ (shares.sum(axis=(0, 1)) + 1e-3) ** -_BALANCE
        return _FieldSums(
            shares, Moments.of(_every_second_layer(embedded.tokens), targets, weights)
        )

    def _guess(self, weights: np.ndarray, taught: np.ndarray, field: FieldOfView) -> Guess:
        embedded, (likeness, mixing) = self._embedded(field), self._aids_of(field)
        mask, classes = self.fields.store.open(field.key).mask, len(taught)
        scores = read_out(weights, _every_second_layer(embedded.tokens)).reshape(-1, classes)
        shares = self._kept(self._sums, field, mask, classes).shares.reshape(-1, classes)
        if shares.any(axis=0).sum() > 1 and shares.sum(axis=1).mean() < _STROKES_SHARE:
            scores = strokes.complete(scores, shares, likeness, embedded.tokens.shape[:2])
        pixels = mixing @ np.where(taught, scores, -1).astype(np.float32)
        spacing = field.region.step * embedded.scale.cell / embedded.scale.patch
        return Guess(field.region, spacing, pixels.reshape(*embedded.bands.shape[:2], classes))

    def _aids_of(self, field: FieldOfView) -> tuple[np.ndarray, csr_array]:
        """How alike the tokens are, and the matrix that spreads their scores over the pixels."""

        def make() -> tuple[np.ndarray, csr_array]:
            embedded = self._embedded(field)
            picture = self.fields.embedder(field.key, embedded.bands).picture(embedded.bands)
            places = np.indices(picture.shape[:2]).reshape(2, -1)
            tokens = embedded.tokens.reshape(-1, embedded.tokens.shape[2])
            return strokes.likeness(tokens), Mixing(picture, embedded.tokens.shape).at(*places)

        return self._aids.get(field, make)

    def _place_covariance(self) -> np.ndarray:
        """How tokens vary with their place alone, which the fit is kept from learning."""

        def make() -> np.ndarray:
            covariance = strokes.place_covariance(self.fields.backbone)
            return _every_second_layer(_every_second_layer(covariance).T)

        return self._places.get(None, make)
