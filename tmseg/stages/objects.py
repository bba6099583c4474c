"""`objects`: the pieces of each class, cut apart where they touch."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from tmseg.core.geometry import Geometry
from tmseg.core.header import Facts, Header, Kind, LabelClass
from tmseg.core.raster import Raster, Window, windows
from tmseg.core.records import VOID, Record, Source
from tmseg.core.settings.objects import ObjectSettings
from tmseg.io.class_choice import background_ids, ids_named
from tmseg.io.masks.class_lists import is_named
from tmseg.io.masks.records import changed
from tmseg.maps.linking import Tile, linked, stitched_record
from tmseg.maps.splitting import only, peaks, split_by_shape
from tmseg.stages.run import Run

log = logging.getLogger(__name__)

# A large map is cut window by window. The margin shows the whole of any object that wide.
_WINDOW, _MARGIN = 4096, 256


@dataclass(frozen=True)
class Finding:
    """`kept` are the classes that make objects. If there are none, all but the `background` do."""

    settings: ObjectSettings
    kept: tuple[int, ...]
    background: tuple[int, ...]

    def __call__(self, record: Record) -> Record:
        maps = [record.arrays[name] for name in ("labels", "objects") if name in record.arrays]
        least, shape = self.settings.min_area, record.geometry.size
        if isinstance(maps[0], Raster):
            tiles = (self._tile(maps, window) for window in windows(shape, _WINDOW))
            return replace(record, arrays=stitched_record(record.key, shape, tiles, least).arrays)
        maps = list(map(record.geometry.expand, maps))
        objects = self._objects(*maps)
        if not record.plane:  # In a stack, it is the whole body that must be large enough.
            objects = only(objects, np.bincount(objects.ravel()) >= least)
        arrays = {"labels": maps[0], "objects": objects}
        return Record(record.key, Kind.LABELS, Geometry.plain(shape), arrays)

    def in_order(self, records: Iterable[Record]) -> Iterator[Record]:
        return linked(records, not self.settings.split, self.settings.min_area)

    def _objects(self, labels: np.ndarray, earlier: np.ndarray | None = None) -> np.ndarray:
        if self.kept:
            inside = np.isin(labels, self.kept)
        else:
            inside = np.isin(labels, [VOID, *self.background], invert=True)
        # Objects that were told apart before stay apart.
        regions = inside * (
            labels + 1 if earlier is None else np.where(earlier, -earlier, labels + 1)
        )
        if self.settings.split:
            return split_by_shape(regions)
        return peaks(np.zeros(regions.shape, np.float32), regions, 0, 0)

    def _tile(self, maps: list[np.ndarray], window: Window) -> Tile:
        rows, columns = (slice(max(s.start - _MARGIN, 0), s.stop + _MARGIN) for s in window)
        parts = [each[rows, columns] for each in maps]
        return Tile(window, (rows, columns), parts[0], self._objects(*parts))


def find_objects(labels: Source, settings: ObjectSettings, run: Run) -> Source:
    header = labels.header
    step = Finding(
        settings, ids_named(settings.keep, header.classes, "--keep"), _background(header)
    )
    if not (step.kept or step.background):
        log.info("no class is the background, so all make objects; --keep chooses among them")
    made = header.after("objects", asdict(settings), Kind.LABELS, Facts(objects=True))
    found = run.in_order(step.in_order, labels.derive(made, step))
    if header.classes is None and not (step.kept or step.background):
        return found
    classes = header.classes or tuple(LabelClass(id_, str(id_)) for id_ in step.kept)
    free = 1 + max((each.id for each in classes), default=-1)
    if (ground := min(set(step.background) - set(step.kept), default=free)) == free:
        made = replace(made, classes=(*classes, LabelClass(ground, "background")))
    return found.derive(made, partial(changed, change=partial(_on_ground, ground)))


def _on_ground(ground: int, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """What is in no object is background, lest it be exported or scored as one."""
    labels, objects = arrays["labels"], arrays["objects"]
    is_ground = (objects == 0) & (labels != VOID)
    return {"labels": np.where(is_ground, np.int32(ground), labels), "objects": objects}


def _background(header: Header) -> tuple[int, ...]:
    """The class of that name, or 0 where none has a name. Topics and regions have none."""
    if is_named(header.classes):
        return background_ids(header.classes)
    return () if header.stages and header.classes is None else (0,)
