"""`objects`: the pieces of each class, cut apart where they touch, then linked and grown."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.geometry import Geometry
from tmseg.core.header import HeaderFacts, Kind, LabelClass
from tmseg.core.planes import has_z
from tmseg.core.raster import Raster, Window, in_memory, windows
from tmseg.core.records import VOID, Record, Source
from tmseg.core.settings.objects import ObjectSettings
from tmseg.core.sizes import in_pixels
from tmseg.io.class_choice import ground_class
from tmseg.io.masks.records import changed
from tmseg.maps.bodies import bodies_by_block, planes_are_close, stored_planes, voxel_size
from tmseg.maps.growing import grown_bodies, grown_plane
from tmseg.maps.holes import connected, split_round_holes
from tmseg.maps.linking import linked_in_z
from tmseg.maps.mosaic import Arrays, Block, StoredVolume, widened
from tmseg.maps.overlaps import overlaps
from tmseg.maps.pieces import with_objects
from tmseg.maps.splitting import only
from tmseg.maps.stitching import ObjectsInTile, stitched_record
from tmseg.maps.tracks import moments, tracked
from tmseg.stages.object_classes import object_classes
from tmseg.stages.plane_measures import PIXELS, scale_of
from tmseg.stages.run import Run

log = logging.getLogger(__name__)

# A large map is cut window by window. The margin shows the whole of any object that wide.
_WINDOW, _MARGIN = 4096, 256
# A block of a volume has the usual body's diameter for its margin, but no more voxels than this.
_WIDEST_BLOCK_MARGIN = 80


def find_objects(labels: Source, settings: ObjectSettings, run: Run) -> Source:
    """The objects in class labels, as a source. Nothing is computed until a record is read."""
    header = labels.header
    kept, background = object_classes(labels, settings.keep)
    # Objects that are only to grow keep their outlines and, unless some are dropped, their numbers.
    grows_given = bool(header.facts.objects and settings.grow and settings.split is None)
    settings = replace(settings, split=not grows_given and settings.split is not False)
    keeps_numbers = grows_given and not kept and settings.min_area == 1
    finder = _Finder(settings, kept, background, keeps_numbers)
    made = header.after("objects", asdict(settings), Kind.LABELS, HeaderFacts(objects=True))
    found = run.in_order(finder.whole_stack, labels.derive(made, finder))
    if header.classes is None and not (kept or background):
        return found
    classes = header.classes or tuple(LabelClass(id_, str(id_)) for id_ in kept)
    ground, with_ground = ground_class(classes, set(background) - set(kept))
    if with_ground != classes:
        made = replace(made, classes=with_ground)
    return found.derive(made, partial(changed, change=partial(_on_ground, ground)))


def _on_ground(ground: int, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Pixels in no object become background, so that they are not exported or scored as one."""
    labels, objects = arrays["labels"], arrays["objects"]
    is_ground = (objects == 0) & (labels != VOID)
    return {"labels": np.where(is_ground, np.int32(ground), labels), "objects": objects}


@dataclass(frozen=True)
class _Finder:
    """Called with one image or plane, on a worker. `whole_stack` then finishes a stack's planes."""

    settings: ObjectSettings
    kept: tuple[int, ...]  # The classes that make objects. If empty, all but the `background` do.
    background: tuple[int, ...]
    keeps_numbers: bool  # Whether the given objects only grow.

    def __call__(self, record: Record) -> Record:
        arrays, size = record.arrays, record.geometry.size
        arrays = {name: arrays[name] for name in ("labels", "objects") if name in arrays}
        if not (is_large := isinstance(arrays["labels"], Raster)):
            arrays = {name: record.geometry.expand(array) for name, array in arrays.items()}
        notes = {n: note for n, note in record.notes.items() if n in ("confidences", "mothers")}
        plain = Record(record.key, Kind.LABELS, Geometry.plain(size), arrays, notes)
        record = plain.made_from(record)
        if self.keeps_numbers:
            return record if record.plane else self._grown_plane(record)
        if is_large and not record.plane:
            tiles = (self._tile(record, window) for window in windows(size, _WINDOW))
            whole = stitched_record(record.key, size, tiles, self._min_area(record))
            record = replace(record, arrays=whole.arrays).with_confidences(whole.confidences)
        else:
            record = self._plane(replace(record, arrays=in_memory(arrays)))
        return record if record.plane else self._grown_plane(record)

    def whole_stack(self, planes: Iterator[Record]) -> Iterator[Record]:
        """A stack's planes, with bodies joined in Z, followed in T, and grown."""
        planes, scale = chain([first := next(planes)], planes), self._scale(first)
        if not self.keeps_numbers:
            planes = tracked(self._bodies(planes, scale) if has_z(first.plane) else planes, scale)
        if self.settings.grow and has_z(first.plane):
            if voxel := voxel_size(scale):
                reach = in_pixels("--grow", self.settings.grow, scale, 1)
                return chain.from_iterable(grown_bodies(m, reach, voxel) for m in moments(planes))
            log.info("the step in Z is unknown, so bodies grow within planes; see --pixel-size")
        return map(self._grown_plane, planes)

    def _scale(self, record: Record) -> Calibration:
        """The option's or else the file's. The step in Z is never assumed."""
        scale = scale_of(record, None, self.settings.pixel_size)
        is_assumed = scale.unit == PIXELS and not self.settings.pixel_size
        return replace(scale, depth=None) if is_assumed else scale

    def _min_area(self, record: Record) -> float:
        axes = 3 if has_z(record.plane) else 2
        return in_pixels("--min-area", self.settings.min_area, self._scale(record), axes)

    def _grown_plane(self, record: Record) -> Record:
        if not self.settings.grow:
            return record
        height, width = (scale := self._scale(record)).spacing or (1, 1)
        reach = in_pixels("--grow", self.settings.grow, scale, 1)
        return grown_plane(record, reach, (height / width, 1))

    def _regions(self, arrays: Arrays) -> np.ndarray:
        """What may be one object has one id: a class, or below 0 a given object. The rest is 0."""
        labels, given = arrays["labels"], arrays.get("objects", 0)
        if self.kept:
            inside = np.isin(labels, self.kept)
        else:
            inside = np.isin(labels, [VOID, *self.background], invert=True)
        return inside * np.where(given, -given, labels + 1)

    def _cut(self, arrays: Arrays, voxel: Sequence[float] | None = None) -> np.ndarray:
        """The objects of a plane, a window or a block, numbered from 1."""
        regions = self._regions(arrays)
        return split_round_holes(regions, voxel) if self.settings.split else connected(regions)

    def _plane(self, record: Record) -> Record:
        """A plane in Z only gets the array "cut", since its stack may yet be cut in 3-D."""
        cut = self._cut(record.arrays)
        if has_z(record.plane):
            return replace(record, arrays=record.arrays | {"cut": cut})
        return _with_cut(record, only(cut, np.bincount(cut.ravel()) >= self._min_area(record)))

    def _tile(self, record: Record, window: Window) -> ObjectsInTile:
        outer = widened(window, (_MARGIN, _MARGIN), record.geometry.size)
        arrays = {name: array[outer] for name, array in record.arrays.items()}
        cut = self._cut(arrays)
        sure = _inherited(cut, arrays, record.confidences)
        return ObjectsInTile(window, outer, arrays["labels"], cut, sure)

    def _bodies(self, planes: Iterable[Record], scale: Calibration) -> Iterator[Record]:
        """The planes with their bodies. The first moment that has any decides how all are found."""
        diameter = 0.0
        for moment in moments(planes):
            records, volume = stored_planes(moment)
            if is_undecided := not diameter:
                diameter = _usual_diameter(volume, len(records))
            is_close = bool(self.settings.split) and planes_are_close(scale, diameter)
            in_3d = is_close or "objects" in volume.plane(0)  # Given objects are bodies already.
            if is_undecided and diameter and self.settings.split:
                _say_how(records[0], in_3d, scale)
            if in_3d:
                finder = replace(self, settings=replace(self.settings, split=is_close))
                yield from finder._in_3d(records, volume, voxel_size(scale) or (1, 1, 1), diameter)
                continue
            filled = (replace(r, arrays=in_memory(volume.plane(z))) for z, r in enumerate(records))
            cut = (_with_cut(each, each.arrays["cut"]) for each in filled)
            yield from linked_in_z(cut, not self.settings.split, self._min_area(records[0]))

    def _in_3d(
        self, records: list[Record], volume: StoredVolume, voxel: Sequence[float], diameter: float
    ) -> Iterator[Record]:
        sure = {number: value for each in records for number, value in each.confidences.items()}
        names = volume.plane(0).keys() - {"cut"}

        def find(block: Block) -> tuple[np.ndarray, np.ndarray, dict[int, float]]:
            arrays = {name: volume.read(block, name) for name in names}
            cut = self._cut(arrays, voxel)
            return arrays["labels"], cut, _inherited(cut, arrays, sure)

        margin = [min(math.ceil(diameter / side) + 1, _WIDEST_BLOCK_MARGIN) for side in voxel]
        return bodies_by_block(records, find, margin, self._min_area(records[0]))


def _with_cut(record: Record, cut: np.ndarray) -> Record:
    sure = _inherited(cut, record.arrays, record.confidences)
    return with_objects(replace(record, arrays={"labels": record.arrays["labels"]}), cut, sure)


def _inherited(cut: np.ndarray, arrays: Arrays, sure: Mapping[int, float]) -> dict[int, float]:
    """Each new object has the confidence of the given one that it was cut from."""
    pairs = overlaps(cut, arrays["objects"])[:, :2].tolist() if sure else []
    return {number: sure[given] for number, given in pairs if number and given in sure}


def _usual_diameter(volume: StoredVolume, count: int) -> float:
    """The objects' median diameter in the planes, or 0. It is by area, so specks do not count."""
    cuts = (in_memory(volume.plane(z))["cut"] for z in range(count))
    areas = [area for cut in cuts for area in np.bincount(cut.ravel())[1:].tolist()]
    usual = np.quantile(areas, 0.5, weights=areas, method="inverted_cdf") if areas else 0
    return 2 * math.sqrt(usual / math.pi)


def _say_how(record: Record, in_3d: bool, scale: Calibration) -> None:
    way = "bodies are found in 3-D" if in_3d else "planes are cut one by one, and then linked"
    if not (in_3d or voxel_size(scale)):
        way += "; to cut in 3-D, give the step in Z with --pixel-size"
    log.info("%s: %s", record.plane and record.plane.stack, way)
