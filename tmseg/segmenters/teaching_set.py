"""The images that have truth, in parts that fit in memory: planes, or windows of large ones."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.raster import Raster, Window, windows
from tmseg.core.records import VOID, Record, Truth, unchanged
from tmseg.core.settings.images import ImageSettings
from tmseg.core.units import METRES
from tmseg.io.images.image import Image
from tmseg.io.images.sources import Images
from tmseg.io.images.view import image_record
from tmseg.io.masks.truth import TruthSet, check_size
from tmseg.segmenters.image_content import content_digest
from tmseg.stages.run import Run
from tmseg.supervised.magnification import TaughtSize, WindowReader

Result = TypeVar("Result")
# A larger image teaches by window, since its three bands alone would take 600 MB as floats.
_MOST_WHOLE_PIXELS = 50_000_000
# The side of such a window, and the pixels that it keeps around its truth: about eight tokens.
_WINDOW, _CONTEXT = 1536, 256


class TeachingPart(NamedTuple):
    """An image or plane by its key, or one window of it."""

    key: str
    window: Window | None = None


class MaskedImage(NamedTuple):
    """A part's (h, w, bands) floats, its class ids, and perhaps its numbered objects."""

    name: str
    image: np.ndarray
    mask: np.ndarray
    objects: np.ndarray | None
    transparent: np.ndarray | None = None


@dataclass(frozen=True)
class TeachingSet:
    """The images and their truth, divided into named parts."""

    images: Images
    truth: TruthSet
    parts: Mapping[str, TeachingPart]  # By name.
    run: Run

    @classmethod
    def of(cls, images: Images, truth: TruthSet, run: Run) -> "TeachingSet":
        """Each image is one part, but a large one has a part for each window that holds truth."""
        parts = dict[str, TeachingPart]()
        for key in images.keys:
            image = images.opened[key][0]
            if image.is_large or image.size[0] * image.size[1] > _MOST_WHOLE_PIXELS:
                check_size(drawn := truth.fetch(key)(), image.size, key)
                found = _windows_with_truth(drawn.segmentations[0])
                parts |= {f"{key} #{n}": TeachingPart(key, each) for n, each in enumerate(found, 1)}
            else:
                parts[key] = TeachingPart(key)
        return cls(images, truth, parts, run)

    def each(
        self, function: Callable[[MaskedImage], Result], names: list[str], label: str
    ) -> Iterator[Result]:
        """Apply `function` to the named parts on the workers. `label` names the progress bar."""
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

    def digests(self, names: list[str]) -> list[str]:
        """The sorted `content_digest`s of the images or planes that these parts belong to.

        An image that was cut by `--crop` has two, so that it is known again cut or whole.
        """
        found = set[str]()
        for key in dict.fromkeys(self.parts[name].key for name in names):
            image = self.images.image(key)
            found.update(map(content_digest, [image, image.uncut()] if image.cutout else [image]))
        return sorted(found)

    @property
    def by_window(self) -> bool:
        """Whether any part is a window of a large image."""
        return any(part.window for part in self.parts.values())

    def metres(self, name: str) -> float | None:
        """The side of a part's pixels in metres, if its file states that."""
        return metres_of(self.header(name).calibration)

    def typical_size(self, names: list[str]) -> tuple[TaughtSize, list[str]]:
        """The size of the median teaching image, and the parts within half an octave of it.

        Images are compared by their pixel size if every file states one, and else by their size.
        """
        metres = {name: self.metres(name) for name in names}
        areas = {name: math.prod(self.header(name).size) for name in names}
        stated = {name: side for name, side in metres.items() if side}
        sides = stated if len(stated) == len(areas) else {n: a**0.5 for n, a in areas.items()}
        typical = sorted(sides, key=sides.__getitem__)[(len(sides) - 1) // 2]
        alike = [name for name in sides if abs(math.log2(sides[name] / sides[typical])) < 0.5]
        return TaughtSize(areas[typical], metres[typical]), alike

    def reader(self, name: str) -> WindowReader:
        """A reader of windows of the part."""
        key, window = self.parts[name]
        image = self.images.image(key)
        return reader_of(image.crop(window) if window else image, self.images.settings)

    def size(self, name: str) -> tuple[int, ...]:
        """The part's height and width."""
        window = self.parts[name].window
        return tuple(s.stop - s.start for s in window) if window else self.header(name).size

    def header(self, name: str) -> Image:
        """The unread image or plane that the part belongs to."""
        return self.images.opened[self.parts[name].key][0]


def bands_of(image: Record) -> np.ndarray:
    """The (h, w, bands) floats that a model sees: all the bands, or else the RGB picture."""
    return image.arrays["bands" if "bands" in image.arrays else "image"]


def reader_of(image: Image, settings: ImageSettings) -> WindowReader:
    """A reader that gives `bands_of` any window of the image."""
    return WindowReader(
        image.size, lambda window: bands_of(image_record(image.crop(window), settings))
    )


def metres_of(calibration: Calibration) -> float | None:
    """The side of a square as large as a pixel, if the file states it."""
    if not calibration.spacing or calibration.unit not in METRES:
        return None
    return float(np.prod(calibration.spacing) ** 0.5 * METRES[calibration.unit])


def _windows_with_truth(mask: np.ndarray | Raster) -> Iterator[Window]:
    """The windows that hold truth, each cut down to its labelled pixels and their surround."""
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
    # An object on missing or unlabelled pixels teaches nothing, so it must not count as one.
    objects = None if truth.objects is None else truth.objects * (mask != VOID)
    return function(MaskedImage(image.key, bands_of(image), mask, objects, transparent))
