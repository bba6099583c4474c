"""`segment --objects`, and `segment --model` with objects that were taught from that network."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.commands.request import Request
from tmseg.core.errors import SettingError
from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, HeaderFacts, Kind, LabelClass
from tmseg.core.raster import WindowSpan
from tmseg.core.records import Record, Source
from tmseg.core.settings.images import BandView
from tmseg.core.sizes import in_pixels
from tmseg.io.images.image import Image
from tmseg.io.images.view import image_record
from tmseg.maps.bodies import bodies_by_block, planes_are_close, stored_planes, voxel_size
from tmseg.maps.mosaic import Block
from tmseg.segmenters.base import Setup
from tmseg.segmenters.classes import UNFAMILIAR, ClassSegmenter
from tmseg.segmenters.object_exposure import exposure_over, planes_along, stretched_bands
from tmseg.segmenters.teaching_set import metres_of
from tmseg.supervised.embedding import short_spans
from tmseg.supervised.magnification import WindowReader
from tmseg.supervised.object_finding import (
    Look,
    best_look,
    bodies_in,
    body_zoom,
    look_for_size,
    objects_in,
    task_of,
    untaught,
)
from tmseg.supervised.object_task import ObjectTask
from tmseg.supervised.scale import Scale
from tmseg.supervised.storage import to_stored

log = logging.getLogger(__name__)
# Below this mean confidence, 14 of 18 images in the sets of docs/objects.md had an F1 under 0.75.
_UNSURE = 0.8
_DOUBT = "gave objects that the model is unsure of; look at them, and correct some in tmseg paint"
_LINKED = "planes are labelled one by one and linked"
# A stack's objects are sized at these shares of its length, since its middle may be empty.
_SAMPLED_PLANES = np.array([0.3, 0.5, 0.7])
# The least and the greatest `--diameter`, in pixels.
_DIAMETERS = 2, 5000
# The cubic voxels of one block of a volume, each of which takes about 100 bytes.
_BLOCK_VOXELS = 10_000_000
# The longest side of a window of a large image, in pixels. On 100 megapixels of large discs, two
# cores take 1.4 GB with this limit, and 2.7 GB without it.
_WINDOW = 2700


class ObjectSize(NamedTuple):
    """What the user said of the objects' size: `--scale` or `--diameter`, or neither."""

    magnification: float | None = None
    diameter: float | str | None = None


def shipped_model() -> Source:
    """The shipped network, as `learn` would store it if it had been shown no image."""
    facts, arrays = to_stored(untaught(ObjectTask()))
    facts |= HeaderFacts(max_side=0, view=BandView(3), objects=True)
    made = Header(Kind.IMAGES).after("learn", {"images": 0}, Kind.CLASSES, facts, shared_ids=True)
    arrays |= {"ids": np.arange(2, dtype=np.int32), "iou": np.full(2, -1.0)}
    classes = LabelClass(0, "background"), LabelClass(1, "object")
    return Source("the shipped network", replace(made, classes=classes), shared=arrays)


@dataclass(frozen=True)
class ObjectSegmenter(ClassSegmenter):
    """Adapts records to a `Model` of objects. Each image gets its own exposure and zoom."""

    diameter: float | str | None = None
    # What `for_image` measured on a large image or a stack, beside its `scale`.
    black_and_white: np.ndarray | None = None
    in_3d: bool = False

    options = ClassSegmenter.options | {"diameter"}

    @classmethod
    def settings_of(cls, request: Request) -> Any:
        """The size that the user gave, if any."""
        return ObjectSize(request["scale"], request["diameter"])

    @classmethod
    def opened(
        cls, made: Header, arrays: Mapping[str, np.ndarray], setup: Setup[Any]
    ) -> "ObjectSegmenter":
        """The segmenter of a stored model's header and arrays."""
        size: ObjectSize = setup.settings
        plain = ClassSegmenter.opened(made, arrays, replace(setup, settings=size.magnification))
        is_untaught = "taught" not in arrays
        reading = replace(plain.reading, unclipped=False, unexposed=True, pictures_only=is_untaught)
        return cls(reading, made, arrays, plain.model, plain.magnification, diameter=size.diameter)

    @property
    def by_volume(self) -> bool:
        """Whether the stack that `for_image` measured has planes close enough for bodies."""
        return self.in_3d

    def window_spans(self, length: int) -> list[WindowSpan]:
        """The windows along one side of a large image, shortened to about `_WINDOW` if possible.

        The usual windows follow DINOv2's tiles, so they grow with the objects' size. Only a model
        with a read-out runs DINOv2 and needs those.
        """
        spans = super().window_spans(length)
        longest = max(each.seen.stop - each.seen.start for each in spans)
        if self.model.readout is not None or longest <= _WINDOW:
            return spans
        return short_spans(length, (self.scale or self.model.scale).cell, _WINDOW)

    def for_image(self, image: Image) -> "ObjectSegmenter":
        """The segmenter with the exposure and scale that it measures on this image or stack."""
        exposure, planes = exposure_over(image, self.reading), planes_along(image, _SAMPLED_PLANES)
        scale, is_given = self._start(image.calibration)
        if not is_given:
            readers = list(map(replace(self, black_and_white=exposure)._reader, planes))
            scale = look_for_size(self.model, readers, scale)[0]
        if "Z" not in image.axes:
            # The frames of a film are each stretched by themselves, since a dye fades.
            is_frame = (
                image.plane and len(replace(self, scale=scale).window_spans(max(image.size))) < 2
            )
            return replace(self, scale=scale, black_and_white=None if is_frame else exposure)
        in_3d = planes_are_close(image.calibration, task_of(self.model).size_at(scale))
        way = "bodies are found in 3-D" if in_3d else f"{_LINKED}, since they lie far apart"
        if not voxel_size(image.calibration):
            way = f"{_LINKED}, since the step in Z is unknown"
        elif in_3d and self.model.readout is not None:
            in_3d, way = False, f"{_LINKED}, since the model's tokens know no view from the side"
        log.info("%s: %s", image.name, way)
        return replace(self, scale=scale, black_and_white=exposure, in_3d=in_3d)

    def _reader(self, image: Image) -> WindowReader:
        return WindowReader(
            image.size, lambda window: self._bands(image_record(image.crop(window), self.reading))
        )

    def _bands(self, image: Record) -> np.ndarray:
        assert self.reading.view
        bands, hidden = image.arrays["bands"], image.arrays.get("transparent")
        return stretched_bands(bands, hidden, self.reading.view, self.black_and_white)

    def _start(self, calibration: Calibration) -> tuple[Scale, bool]:
        """The scale to look at first, and whether it is settled, so that none is measured."""
        task, taught_metres = task_of(self.model), self.model.taught_size.metres
        if self.scale:
            return self.scale, True
        if self.diameter is not None:
            return task.scale_for(self._diameter_in_pixels(calibration)), True
        metres = metres_of(calibration)
        by_pixels = np.clip(taught_metres / metres, 1 / 64, 64) if taught_metres and metres else 1
        size = task.size_at(self.model.scale) * (self.magnification or by_pixels)
        return task.scale_for(size), bool(self.magnification)

    def _diameter_in_pixels(self, calibration: Calibration) -> float:
        assert self.diameter is not None
        if isinstance(self.diameter, str) and not metres_of(calibration):
            raise SettingError(
                f"--diameter {self.diameter}: the file states no pixel size; give pixels"
            )
        pixels = in_pixels("--diameter", self.diameter, calibration, 1)
        if not _DIAMETERS[0] <= pixels <= _DIAMETERS[1]:
            raise SettingError(f"--diameter is {pixels:g} pixels, and must be from 2 to 5,000")
        return pixels

    def _labelled(self, image: Record, probabilities: bool) -> Record:
        bands, (scale, is_given) = self._bands(image), self._start(image.calibration)
        look = (Look.at_several_zooms if is_given else best_look)(self.model, bands, scale)
        found = objects_in(self.model, look)
        arrays = {"labels": self.arrays["ids"][found.labels], "objects": found.objects}
        if probabilities:
            arrays["probabilities"] = self._probabilities(look, found.labels)
        size = task_of(self.model).size_at(look.prediction.embedded.scale)
        notes = _notes_on(found.mean_confidence) | {"diameter": size}
        if not found.confidences and not self.scale:  # Windows and planes are often empty.
            notes |= {"confidence": 0, "doubt": "have no object"}
        familiarity = self.model.familiarity
        if familiarity and familiarity.is_unfamiliar(look.prediction.embedded.bands):
            notes["doubt"] = UNFAMILIAR
        record = Record(image.key, Kind.LABELS, Geometry.plain(bands.shape[:2]), arrays, notes)
        return record.with_confidences(found.confidences)

    def _probabilities(self, look: Look, labels: np.ndarray) -> np.ndarray:
        """(H, W, classes) in the order of the header's classes, some of which it may never give."""
        listed = [each.id for each in self._classes]
        chances = np.zeros((*labels.shape, len(listed)), np.float32)
        places = np.searchsorted(listed, self.arrays["ids"])
        chances[..., places] = self.model.predict_proba(look.prediction, labels)
        return chances

    def label_volume(self, planes: Iterable[Record], probabilities: bool) -> Iterator[Record]:
        """The bodies of one volume, found block by block. Planes and results wait on disk."""
        assert self.scale
        ids, task, mean_confidences = self.arrays["ids"], task_of(self.model), []
        records, volume = stored_planes(
            replace(p, arrays={"bands": self._bands(p)}) for p in planes
        )
        voxel, size = np.array(voxel_size(records[0].calibration)), task.size_at(self.scale)
        zooms = voxel * body_zoom(task, size)

        def find(block: Block) -> tuple[np.ndarray, np.ndarray, dict[int, float]]:
            found = bodies_in(self.model, volume.read(block, "bands"), zooms.tolist())
            mean_confidences.append(found.mean_confidence)
            return ids[found.labels], found.objects, found.confidences

        margin = np.ceil(1.5 * size / voxel).astype(int).tolist()
        most = int(_BLOCK_VOXELS / max(math.prod(zooms), 0.5))
        for z, record in enumerate(bodies_by_block(records, find, margin, most_voxels=most)):
            record.notes.update(_notes_on(float(np.mean(mean_confidences))))
            if probabilities:
                plane = (slice(z, z + 1), *(slice(0, side) for side in volume.size))
                look = Look.at(self.model, volume.read(plane, "bands")[0], self.scale)
                labels = np.searchsorted(ids, record.arrays["labels"])
                record.arrays["probabilities"] = self._probabilities(look, labels)
            yield record

    @property
    def _applied_with(self) -> dict[str, Any]:
        return super()._applied_with | ({"diameter": self.diameter} if self.diameter else {})


def _notes_on(mean_confidence: float) -> dict[str, Any]:
    return {"confidence": round(float(mean_confidence), 4)} | (
        {"doubt": _DOUBT} if mean_confidence < _UNSURE else {}
    )
