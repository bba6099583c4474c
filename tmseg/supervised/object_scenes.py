"""The images and volumes that teach objects, and holding some of their truth out for a score."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tmseg.core.records import VOID
from tmseg.supervised.holdout import FEWEST_IMAGES, FOLDS
from tmseg.supervised.object_lessons import Lesson

# With fewer objects than this in a lone image, none can be spared for a score.
FEWEST_OBJECTS = 10


class Scene(NamedTuple):
    """An image, a window, or neighbouring labelled planes of a volume, as lessons of one size."""

    source: str  # Scenes from one image or volume are held out together.
    planes: list[Lesson]
    # A voxel's sides in pixels, if the planes are close enough and thick enough to hold bodies.
    voxel: tuple[float, float, float] | None = None

    def lessons(self) -> Iterator[Lesson]:
        """Its planes, and for a volume up to as many slices along each of the other two axes."""
        yield from self.planes
        if not self.voxel:
            return
        planes = [(each.bands, each.objects, each.classes) for each in self.planes]
        volumes, size = list(map(np.stack, zip(*planes))), self.planes[0].size
        for axis in (1, 2):
            length = volumes[0].shape[axis]
            for at in range(0, length, -(-length // len(planes))):
                bands, objects, classes = (each.take(at, axis) for each in volumes)
                if (objects > 0).any():
                    yield Lesson(bands, objects, size, classes).heightened(self.voxel[0])


def held_out(scenes: list[Scene]) -> tuple[list[Scene], list[Scene]]:
    """The scenes without one fold of their truth, and that fold, unless too little is drawn.

    With few scenes, the fold is the fifth of one scene's objects that lie furthest right.
    """
    outlined = [each for each in scenes if any((plane.objects > 0).any() for plane in each.planes)]
    sources = list(dict.fromkeys(each.source for each in outlined))
    if len(sources) >= FEWEST_IMAGES:
        tested = sources[::FOLDS]
        others = [each for each in scenes if each.source not in tested]
        return others, [each for each in outlined if each.source in tested]
    first = max(outlined, key=lambda each: len(each.planes))
    objects = np.stack([plane.objects for plane in first.planes])
    numbers, columns = objects[objects > 0], np.nonzero(objects > 0)[2]
    areas = np.bincount(numbers)
    if np.count_nonzero(areas) < FEWEST_OBJECTS:
        return scenes, []
    centres = np.bincount(numbers, columns) / areas.clip(1)
    cut = np.quantile(centres[areas > 0], 1 - 1 / FOLDS)
    is_held = np.where(objects > 0, centres[objects.clip(0)], np.arange(objects.shape[2])) > cut

    def only(kept: np.ndarray) -> Scene:
        planes = [
            replace(
                plane,
                objects=np.where(own, plane.objects, np.int32(VOID)),
                classes=np.where(own, plane.classes, np.int16(VOID)),
            )
            for plane, own in zip(first.planes, kept)
        ]
        return first._replace(planes=planes)

    return [only(~is_held), *(each for each in scenes if each is not first)], [only(is_held)]
