"""What the page shows of a real model: the labels that `segment` would give."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from tmseg.core.errors import BadImageError
from tmseg.core.records import VOID, Record
from tmseg.io.images.bands import check_view
from tmseg.io.images.sources import Images
from tmseg.io.images.view import image_record
from tmseg.io.masks.class_lists import real_classes
from tmseg.paint.fields import WHOLE_SIDE
from tmseg.paint.mask import BACKGROUND, TILE, packed
from tmseg.paint.outlining import outline_at
from tmseg.paint.prediction import Guess, Prediction
from tmseg.paint.recent import Recent
from tmseg.paint.region import Region
from tmseg.paint.scene import FoundObjects
from tmseg.paint.store import Store
from tmseg.segmenters.classes import ClassSegmenter
from tmseg.segmenters.object_exposure import stretched_bands
from tmseg.segmenters.objects import ObjectSegmenter

# An image of up to this many pixels is labelled whole. Of a larger one, a square of this side round
# the view's middle is, at full resolution, so that small objects keep their size.
_MOST_WHOLE_PIXELS, _PART_SIDE = 25_000_000, 6 * TILE


class ModelPreview:
    """Applies a model to the part of an image that is in view, and keeps the latest results."""

    def __init__(self, store: Store, model: ClassSegmenter, is_taught: bool) -> None:
        self._store, self._library, self._model = store, store.library, model
        self.is_taught = is_taught
        self._results, self._readers = Recent(3), Recent(3)

    def classes(self, key: str, view: Region, with_doubt: bool) -> Prediction:
        """The classes in a view. Probabilities are computed only `with_doubt`."""
        part = self._part(key, view)
        arrays = self._labelled(key, part, with_doubt, 0)[2].arrays
        labels = self._store.current_ids()[arrays["labels"]].astype(np.int32)
        guess = Guess(part, 1, arrays.get("probabilities", np.empty(0)), labels)
        return Prediction(view.overlap(part), [guess], partial(self._library.no_data, key))

    def objects(self, key: str, view: Region, band: int = 0) -> FoundObjects:
        """The objects round a view. Of a microscope's channels, the shipped network sees `band`."""
        part, ids = self._part(key, view), self._store.current_ids()
        model, image, found = self._labelled(key, part, False, band)
        assert isinstance(model, ObjectSegmenter) and model.reading.view
        if not self.is_taught:
            ids[1] = real_classes(self._store.classes())[1].id
        # Objects of a class that has been deleted since the teaching become background.
        labels = np.where(found.arrays["labels"] == VOID, VOID, ids[found.arrays["labels"]].clip(0))
        values = packed(labels, found.arrays["objects"] * (labels != BACKGROUND)).astype(np.int32)
        stored, hidden = image.arrays["bands"], image.arrays.get("transparent")
        bands = stretched_bands(stored, hidden, model.reading.view, model.black_and_white)
        # A click is outlined in colour, or else in the one channel that is shown first.
        clicked = bands if bands.shape[2] in (1, 3) else bands[..., [band]]
        outliner = partial(outline_at, clicked.astype(np.float16), found.notes["diameter"])
        return FoundObjects(part, values, found.confidences, outliner)

    def confidence(self, key: str, band: int = 0) -> float:
        """How sure the model is of an image, from 0 to 1."""
        part = self._part(key, Region(0, 0, *self._library.size(key)))
        return self._labelled(key, part, False, band)[2].notes.get("confidence", 1)

    def _part(self, key: str, view: Region) -> Region:
        if math.prod(size := self._library.size(key)) <= _MOST_WHOLE_PIXELS:
            return Region(0, 0, *size)
        # The square moves in steps of a tile, so that small moves of the view reuse its result.
        middles = ((span.start + span.stop - _PART_SIDE) / 2 for span in view.window)
        top, left = (max(round(start / TILE), 0) * TILE for start in middles)
        return Region(top, left, top + _PART_SIDE, left + _PART_SIDE).overlap(Region(0, 0, *size))

    def _labelled(
        self, key: str, part: Region, with_doubt: bool, band: int
    ) -> tuple[ClassSegmenter, Record, Record]:
        """The model as it is set for this file, the part as the model reads it, and its labels."""

        def label() -> tuple[ClassSegmenter, Record, Record]:
            file = self._library.file_key(key)
            model, images = self._readers.get((file, band), partial(self._set_for, key, band))
            with self._library.reading:
                crop = images.image(key).crop(part.window)
            image = image_record(crop, model.reading)
            found = model.with_probabilities(image) if with_doubt else model.label(image)
            return model, image, found.made_from(image)

        return self._results.get((key, part, with_doubt, band), label)

    def _set_for(self, key: str, band: int) -> tuple[ClassSegmenter, Images]:
        """The model for a file, and the file as the model reads it."""
        source, model = self._library.source(key), self._model
        if not self.is_taught:
            try:
                check_view(image := source.image(key), model.reading)
            except BadImageError:  # Its channels are no colour picture.
                bands = (image.chosen(model.reading.bands)[band],)
                model = replace(model, reading=replace(model.reading, bands=bands))
        images = source.read_with(model.reading)
        # As in `segment`, a stack or a large image gets one scale for all its planes and parts.
        middle = images.image(images.keys[len(images.keys) // 2])
        is_divided = middle.plane or math.prod(middle.size) > WHOLE_SIDE**2
        with self._library.reading:
            return model.for_image(middle) if is_divided else model, images
