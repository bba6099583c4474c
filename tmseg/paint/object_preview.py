"""The preview of objects: `learn`'s targets and decoding, with no head between them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from tmseg.paint.fields import Field
from tmseg.paint.mask import Mask, labels_of, objects_of, packed, within_limit
from tmseg.paint.prediction import Guess
from tmseg.paint.preview import MaskedImage, Preview, every_second_layer, lesson_of, summed
from tmseg.paint.region import Region
from tmseg.paint.scene import FoundObjects
from tmseg.supervised.model import Model
from tmseg.supervised.objects import ObjectTask, typical_size
from tmseg.supervised.readout import read_out, token_targets
from tmseg.supervised.scale import Scale
from tmseg.supervised.task import CLASS_GAIN, Example

_PENALTY = 5e-4
_TOKENS_ACROSS = 1.5
# How much finer than usual the tokens may be. With few choices, embeddings outlast most outlines.
_FINER = 1, 1.4, 2
_ADVICE = "Outline a few objects, and brush some background; then the prediction appears."


def _size(field: Field, mask: Mask) -> float | None:
    return typical_size(objects_of(mask.read(field.region)))


class ObjectPreview(Preview):
    _typical = np.inf  # The size of the objects that were last fitted on.

    def predict(self, key: str, view: Region) -> FoundObjects:  # type: ignore[override]
        region = within_limit(view.at_full_size)
        return FoundObjects(region, super().predict(key, view).values(region))

    def embed(self, field: Field) -> None:
        self.fields.embedded(field, self._scale(field))

    def fit(self, painted: list[tuple[Field, Mask]], classes: int) -> Callable[[Field], Guess]:
        if sizes := [size for each in painted if (size := self.kept(_size, *each))]:
            # Rounded to half an octave, so that the other fields' lessons stay as they are.
            self._typical = 2 ** (round(2 * np.log2(np.median(sizes))) / 2)
        tasks = (self._task(field, classes) for field, _ in painted if sizes)
        lessons = [self.kept(self._lesson, *each, task) for each, task in zip(painted, tasks)]
        sums, taught = summed(lessons, _ADVICE)
        return partial(self._guess, sums.solve(_PENALTY), len(taught))

    def _scale(self, field: Field) -> Scale:
        scales = [self.fields.scale(field, finer) for finer in _FINER]
        return next((s for s in scales if s.cell * _TOKENS_ACROSS <= self._typical), scales[-1])

    def _task(self, field: Field, classes: int) -> ObjectTask:
        return ObjectTask(classes, 0, self._typical, self._scale(field))

    def _lesson(self, field: Field, mask: Mask, task: ObjectTask) -> MaskedImage:
        embedded, values = self.fields.embedded(field, task.scale), mask.read(field.region)
        targets = task.targets(labels_of(values), objects_of(values), task.scale)
        return lesson_of(embedded.tokens, *token_targets(Example(embedded, targets), task.classes))

    def _guess(self, weights: np.ndarray, classes: int, field: Field) -> Guess:
        task = self._task(field, classes)
        embedded = self.fields.embedded(field, task.scale)
        reduced = replace(embedded, tokens=read_out(weights, every_second_layer(embedded.tokens)))
        maps = Model(task, weights).predict_maps(reduced, reduced=True)
        shares = task.scale.restored(maps[..., :classes] / CLASS_GAIN, embedded.size)
        return Guess(field.region, field.region.step, shares, packed(**task.decode(maps, embedded)))
