"""`measure`: a table of each image's classes, or of its regions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tmseg.core.geometry import Geometry
from tmseg.core.header import Kind
from tmseg.core.records import Record, Source
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.io.images.pixels import read_pixels
from tmseg.io.images.sources import Images, Stored
from tmseg.maps.measures import Bands, Columns, class_measures, region_measures
from tmseg.stages.run import Run, check_same_size

_COUNTS = "pixels", "fraction", "regions", "area"


def measure(
    source: Source,
    images: Images | None,
    settings: MeasureSettings,
    run: Run,
    bands: tuple[int, ...] | None = None,
) -> Iterator[list[Any]]:
    """The heading, and then the rows. Intensities are of the `bands`, or else of all."""
    fetches = []
    if images is not None:
        read, layered = images.paired_with(source).read, bool(images.settings.bands)
        fetches.append(lambda key: partial(_bands, read(key), bands, layered))
    tables = dict(run.each(partial(_measured, settings), source, "measure", *fetches))
    names = {each.id: each.name for each in source.header.classes or ()}
    columns = [*dict.fromkeys(name for table in tables.values() for name in table)][1:]
    everywhere: set[int] = set()
    if settings.per == "image" and source.header.shared_ids:
        # A class that an image lacks has an area there too, and a mean over images needs it.
        everywhere = set(names).union(*(table["label"].tolist() for table in tables.values()))
    yield ["image", "label", "name", *columns]
    for key, table in tables.items():
        rows = [dict(zip(table, row)) for row in zip(*(each.tolist() for each in table.values()))]
        absent = everywhere - {row["label"] for row in rows}
        rows += [{"label": label, **dict.fromkeys(_COUNTS, 0)} for label in absent]
        for row in sorted(rows, key=lambda row: row["label"]):
            cells = [_rounded(row.get(name, "")) for name in columns]
            yield [key, row["label"], names.get(row["label"], str(row["label"])), *cells]


def _rounded(value: Any) -> Any:
    return float(f"{value:.10g}") if isinstance(value, float) else value


def _bands(stored: Stored, chosen: tuple[int, ...] | None, pages_are_bands: bool) -> Bands:
    """The file's own values, by band number."""
    if chosen or isinstance(stored.content, np.ndarray):
        samples = stored.pixels(chosen).samples
    else:
        samples = read_pixels(stored.content, stored.name, pages_are_bands).samples
    return dict(zip(chosen or range(1, samples.shape[2] + 1), np.moveaxis(samples, 2, 0)))


def _measured(
    settings: MeasureSettings, record: Record, bands: Bands | None = None
) -> tuple[str, Columns]:
    for band in bands.values() if bands else ():
        check_same_size(record, Record("", Kind.IMAGES, Geometry.plain(band.shape), {}), "image")
    labels = record.geometry.expand(record.arrays["labels"])
    measures = class_measures if settings.per == "image" else region_measures
    return record.key, measures(labels, settings.pixel_size, bands)
