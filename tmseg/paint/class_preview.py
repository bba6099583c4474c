"""The preview of classes: a read-out for each token, spread over the pixels along edges."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from scipy.sparse import csr_array

from tmseg.core.records import VOID
from tmseg.maps.mixing import Mixing
from tmseg.paint.fields import Field, Fields
from tmseg.paint.mask import Mask, labels_of
from tmseg.paint.prediction import Guess
from tmseg.paint.preview import MaskedImage, Preview, every_second_layer, lesson_of, summed
from tmseg.paint.recent import Recent
from tmseg.supervised import strokes
from tmseg.supervised.embedding import Embedded
from tmseg.supervised.readout import read_out, token_targets
from tmseg.supervised.task import Example, Targets

_PENALTY = 5e-3
_STROKES_SHARE = 0.25  # A mask that covers less is strokes, which are completed.


class ClassPreview(Preview):
    def __init__(self, fields: Fields) -> None:
        super().__init__(fields)
        self._aids, self._places = Recent(5), Recent(1)

    def embed(self, field: Field) -> None:
        self._aids_of(field)
        self._place_covariance()

    def fit(self, painted: list[tuple[Field, Mask]], classes: int) -> Callable[[Field], Guess]:
        lessons = [self.kept(self._lesson, *each, classes) for each in painted]
        sums, taught = summed(lessons, "Draw on two classes or more, and the prediction appears.")
        return partial(self._guess, sums.solve(_PENALTY, self._place_covariance()), taught)

    def _embedded(self, field: Field) -> Embedded:
        return self.fields.embedded(field, self.fields.scale(field))

    def _lesson(self, field: Field, mask: Mask, classes: int) -> MaskedImage:
        embedded = self._embedded(field)
        labels = labels_of(mask.read(field.region)).astype(np.int16)
        if embedded.scale.cell > embedded.scale.patch:  # Shrinking could pass over a thin stroke.
            labels = np.where(labels == VOID, cv2.dilate(labels, np.ones((2, 2))), labels)
        _, shares = token_targets(
            Example(embedded, Targets(embedded.scale.nearest(labels))), classes
        )
        targets = shares / np.maximum(shares.sum(axis=2, keepdims=True), 1e-6)
        return lesson_of(embedded.tokens, targets, shares)

    def _guess(self, weights: np.ndarray, taught: np.ndarray, field: Field) -> Guess:
        embedded, (likeness, mixing) = self._embedded(field), self._aids_of(field)
        mask, classes = self.fields.store.open(field.key).mask, len(taught)
        scores = read_out(weights, every_second_layer(embedded.tokens)).reshape(-1, classes)
        shares = self.kept(self._lesson, field, mask, classes)[0].reshape(-1, classes)
        if shares.any(axis=0).sum() > 1 and shares.sum(axis=1).mean() < _STROKES_SHARE:
            scores = strokes.complete(scores, shares, likeness, embedded.tokens.shape[:2])
        pixels = mixing @ np.where(taught, scores, -1).astype(np.float32)
        spacing = field.region.step * embedded.scale.cell / embedded.scale.patch
        return Guess(field.region, spacing, pixels.reshape(*embedded.bands.shape[:2], classes))

    def _aids_of(self, field: Field) -> tuple[np.ndarray, csr_array]:
        """How alike the tokens are, and the matrix that spreads their scores over the pixels."""

        def make() -> tuple[np.ndarray, csr_array]:
            embedded = self._embedded(field)
            picture = self.fields.embedder(field.key, embedded.bands).picture(embedded.bands)
            places = np.indices(picture.shape[:2]).reshape(2, -1)
            tokens = embedded.tokens.reshape(-1, embedded.tokens.shape[2])
            return strokes.likeness(tokens), Mixing(picture, embedded.tokens.shape).at(*places)

        return self._aids.get(field, make)

    def _place_covariance(self) -> np.ndarray:
        def make() -> np.ndarray:
            covariance = strokes.place_covariance(self.fields.backbone)
            return every_second_layer(every_second_layer(covariance).T)

        return self._places.get(None, make)
