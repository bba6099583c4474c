"""`objects`: the pieces of each class, cut apart where they touch."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np

from tmseg.core.header import Facts, Header, Kind
from tmseg.core.raster import Raster, Window, windows
from tmseg.core.records import VOID, Record, Source
from tmseg.core.settings.objects import ObjectSettings
from tmseg.io.masks.class_lists import canonical, id_named, is_named
from tmseg.maps.linking import Tile, linked, stitched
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
        labels, least = record.arrays["labels"], self.settings.min_area
        if isinstance(labels, Raster):
            tiles = (self._tile(labels, window) for window in windows(labels.shape, _WINDOW))
            return replace(record, arrays=stitched(record.key, labels.shape, tiles, least))
        labels = record.geometry.expand(labels)
        objects = self._objects(labels)
        if not record.plane:  # In a stack, it is the whole body that must be large enough.
            objects = only(objects, np.bincount(objects.ravel()) >= least)
        record = replace(record, kind=Kind.LABELS, arrays={"objects": objects})
        record = record.with_pixel_labels(labels)
        return replace(record, notes={k: v for k, v in record.notes.items() if k != "unmasked"})

    def in_order(self, records: Iterable[Record]) -> Iterator[Record]:
        return linked(records, not self.settings.split, self.settings.min_area)

    def _objects(self, labels: np.ndarray) -> np.ndarray:
        if self.kept:
            inside = np.isin(labels, self.kept)
        else:
            inside = np.isin(labels, [VOID, *self.background], invert=True)
        regions = np.where(inside, labels + 1, 0)
        if self.settings.split:
            return split_by_shape(regions)
        return peaks(np.zeros(regions.shape, np.float32), regions, 0, 0)

    def _tile(self, labels: Raster, window: Window) -> Tile:
        rows, columns = (slice(max(s.start - _MARGIN, 0), s.stop + _MARGIN) for s in window)
        part = labels[rows, columns]
        return Tile(window, (rows, columns), part, self._objects(part))


def find_objects(labels: Source, settings: ObjectSettings, run: Run) -> Source:
    header = labels.header
    step = Finding(settings, _kept(header, settings.keep), _background(header))
    if not (step.kept or step.background):
        log.info("no class is the background, so all make objects; --keep chooses among them")
    made = header.after("objects", asdict(settings), Kind.LABELS, Facts(objects=True))
    return run.in_order(step.in_order, labels.derive(made, step))


def _kept(header: Header, keep: str) -> tuple[int, ...]:
    words = filter(None, map(str.strip, keep.split(",")))
    return tuple(
        int(w) if w.isdecimal() else id_named(w, header.classes or (), "--keep") for w in words
    )


def _background(header: Header) -> tuple[int, ...]:
    """The class of that name, or 0 where none has a name. Topics and regions have none."""
    if is_named(header.classes):
        return tuple(c.id for c in header.classes or () if canonical(c.name) == "background")
    return () if header.stages and header.classes is None else (0,)
