"""The images that have truth, in parts that fit in memory: planes, or windows of large ones."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tmseg.core.calibration import METRES, Calibration
from tmseg.core.raster import Raster, Window, windows
from tmseg.core.records import VOID, Record, Truth, unchanged
from tmseg.core.settings.images import ImageSettings
from tmseg.io.images.image import Image
from tmseg.io.images.sources import Images
from tmseg.io.images.view import image_record
from tmseg.io.masks.truth import TruthSet, check_size
from tmseg.stages.run import Run
from tmseg.supervised.magnification import Field

Result = TypeVar("Result")
_MOST_WHOLE_PIXELS, _WINDOW, _CONTEXT = 50_000_000, 1536, 256


class Part(NamedTuple):
    key: str
    window: Window | None = None


class MaskedImage(NamedTuple):
    """A part's (h, w, bands) floats, its class ids, and perhaps its numbered objects."""

    name: str
    image: np.ndarray
    mask: np.ndarray
    objects: np.ndarray | None


@dataclass(frozen=True)
class TeachingSet:
    images: Images
    truth: TruthSet
    parts: Mapping[str, Part]  # By name.
    run: Run

    @classmethod
    def of(cls, images: Images, truth: TruthSet, run: Run) -> "TeachingSet":
        parts = dict[str, Part]()
        for key in images.keys:
            image = images.opened[key][0]
            if image.is_large or image.size[0] * image.size[1] > _MOST_WHOLE_PIXELS:
                check_size(drawn := truth.fetch(key)(), image.size, key)
                found = _windows_with_truth(drawn.segmentations[0])
                parts |= {f"{key} #{n}": Part(key, each) for n, each in enumerate(found, 1)}
            else:
                parts[key] = Part(key)
        return cls(images, truth, parts, run)

    def each(
        self, function: Callable[[MaskedImage], Result], names: list[str], label: str
    ) -> Iterator[Result]:
        whole_truth = lru_cache(1)(lambda key: self.truth.fetch(key)())

        def read(name: str) -> Image:
            key, window = self.parts[name]
            image = self.images.image(key).crop(window) if window else self.images.read(key)
            return replace(image, key=name)

        def fetch(name: str) -> Callable[[], Truth]:
            key, window = self.parts[name]
            if not window:
                return self.truth.fetch(key)
            return partial(unchanged, _cropped(whole_truth(key), window))

        # A window that cannot be read is not skipped, since the rest of its image has been used.
        skip_bad = self.images.skip_bad and not self.by_window
        source = replace(self.images, keys=names, read=read, skip_bad=skip_bad)
        return self.run.each(partial(_on_masked, function), source, label, fetch)

    @property
    def by_window(self) -> bool:
        return any(part.window for part in self.parts.values())

    def metres(self, name: str) -> float | None:
        return metres_of(self.header(name).calibration)

    def field(self, name: str) -> Field:
        key, window = self.parts[name]
        image = self.images.image(key)
        return field_of(image.crop(window) if window else image, self.images.settings)

    def size(self, name: str) -> tuple[int, ...]:
        window = self.parts[name].window
        return tuple(s.stop - s.start for s in window) if window else self.header(name).size

    def header(self, name: str) -> Image:
        return self.images.opened[self.parts[name].key][0]


def bands_of(image: Record) -> np.ndarray:
    return image.arrays.get("bands", image.arrays["image"])


def field_of(image: Image, settings: ImageSettings) -> Field:
    return Field(image.size, lambda window: bands_of(image_record(image.crop(window), settings)))


def metres_of(calibration: Calibration) -> float | None:
    """The side of a square as large as a pixel, if the file states it."""
    if not calibration.spacing or calibration.unit not in METRES:
        return None
    return float(np.prod(calibration.spacing) ** 0.5 * METRES[calibration.unit])


def _windows_with_truth(mask: np.ndarray | Raster) -> Iterator[Window]:
    """Each cut down to its labelled pixels and what lies around them."""
    for window in windows(mask.shape, _WINDOW):
        if (labelled := mask[window] != VOID).any():
            spans = []
            for span, used in zip(window, (labelled.any(axis=1), labelled.any(axis=0))):
                first, last = (span.start + np.flatnonzero(used)[[0, -1]]).tolist()
                spans.append(
                    slice(max(first - _CONTEXT, span.start), min(last + _CONTEXT, span.stop))
                )
            yield spans[0], spans[1]


def _cropped(truth: Truth, window: Window) -> Truth:
    mask = truth.segmentations[0][window]
    objects = None if truth.objects is None else truth.objects[window]
    return Truth(truth.source, mask.shape, [mask], objects=objects)


def _on_masked(function: Callable[[MaskedImage], Any], image: Record, truth: Truth) -> Any:
    check_size(truth, image.geometry.size, image.key)
    mask, transparent = truth.segmentations[0], image.arrays.get("transparent")
    mask = mask if transparent is None else np.where(transparent, np.int32(VOID), mask)
    return function(MaskedImage(image.key, bands_of(image), mask, truth.objects))
