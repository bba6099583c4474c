"""Following the strokes: embeddings are kept, and only the read-out is fitted again."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial, reduce
from itertools import islice
from operator import add
from typing import Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.features.backbones.protocol import LAYERS
from tmseg.io.masks.class_lists import real_classes
from tmseg.paint.fields import MOST_TAUGHT, WHOLE_SIDE, Field, Fields
from tmseg.paint.mask import Mask
from tmseg.paint.prediction import Guess, Prediction, doubt_of
from tmseg.paint.recent import Recent
from tmseg.paint.region import Region
from tmseg.supervised.readout import Moments

# Each class's share of each token of a field, and the sums that the read-out is solved from.
MaskedImage = tuple[np.ndarray, Moments]
_BALANCE = 0.3


class NothingToLearnError(DataError):
    """The message says what to do next."""


def every_second_layer(tokens: np.ndarray) -> np.ndarray:
    """Half the width makes a fit several times quicker."""
    layers = tokens.reshape(*tokens.shape[:-1], LAYERS, -1)
    return layers[..., 1::2, :].reshape(*tokens.shape[:-1], -1)


def lesson_of(tokens: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> MaskedImage:
    """A small class weighs more than its size alone would have it."""
    weights = shares @ (shares.sum(axis=(0, 1)) + 1e-3) ** -_BALANCE
    return shares, Moments.of(every_second_layer(tokens), targets, weights)


def summed(lessons: list[MaskedImage], advice: str) -> tuple[Moments, np.ndarray]:
    """The sums, and which classes they show."""
    taught = np.any([shares.any(axis=(0, 1)) for shares, _ in lessons], axis=0)
    if np.sum(taught) < 2:
        raise NothingToLearnError(advice)
    return reduce(add, (sums for _, sums in lessons)), taught


class Preview(ABC):
    def __init__(self, fields: Fields) -> None:
        self.fields, self._by_strokes = fields, Recent(4 * MOST_TAUGHT)

    @abstractmethod
    def fit(self, painted: list[tuple[Field, Mask]], classes: int) -> Callable[[Field], Guess]: ...

    @abstractmethod
    def embed(self, field: Field) -> None:
        """Do now whatever does not depend on the strokes."""

    def kept(self, make: Callable[..., object], field: Field, mask: Mask, *more: object) -> Any:
        """What `make` gives, which is made again only when the field's strokes have changed."""
        key = make, field, mask.tiles_in(field.region), more
        return self._by_strokes.get(key, partial(make, field, mask, *more))

    def prepare(self, key: str) -> None:
        """Embed an image before it is needed, unless it is huge."""
        if max(self.fields.library.size(key)) <= 4 * WHOLE_SIDE:
            self.embed(self.fields.whole(key))

    def predict(self, key: str, view: Region) -> Prediction:
        """The prediction for a view of an image."""
        no_data = partial(self.fields.library.no_data, key)
        return Prediction(view, self._guesses(self.fields.under(key, view)), no_data)

    def confidence(self, key: str) -> float:
        """How sure the prediction of an image is, from 0 to 1."""
        (guess,) = self._guesses([self.fields.whole(key)])
        return 1 - float(doubt_of(guess.shares).mean())

    def _guesses(self, fields: list[Field]) -> list[Guess]:
        if not (classes := self.fields.store.classes()):
            raise NothingToLearnError("Add a class for each thing to tell apart, on the right.")
        if len(real_classes(classes)) < 2:
            raise NothingToLearnError("Add a second class, such as the background.")
        painted = []
        for field, mask in islice(self.fields.painted(fields[0]), MOST_TAUGHT):
            with self.fields.library.noting_problems(field.key):
                self.fields.embedded(field, self.fields.scale(field))
                painted.append((field, mask))
        return list(map(self.fit(painted, len(classes)), fields))
