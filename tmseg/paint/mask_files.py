"""Painted masks as ordinary label files."""

import io

import numpy as np

from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, HeaderFacts, Kind
from tmseg.core.records import Record, Truth
from tmseg.io.images.image import Image
from tmseg.io.output.png_writer import encode_record
from tmseg.io.output.replacing import PAINTED
from tmseg.io.output.tiff_writer import MapTiff
from tmseg.paint.mask import TILE, Mask, labels_of, objects_of, packed
from tmseg.paint.region import Region

# A PNG is encoded whole after each stroke. Of a TIFF, only the painted tiles are.
_MOST_PNG_PIXELS = 25_000_000


def suffix_for(image: Image) -> str:
    """The format of an image's mask. Only a TIFF can hold a place on the map."""
    is_large = image.size[0] * image.size[1] > _MOST_PNG_PIXELS
    return ".tif" if is_large or image.calibration.place else ".png"


def encoded(mask: Mask, image: Image, objects: bool) -> io.BytesIO:
    """The content of the mask's file."""
    # The names stay in the class list alone, so that renaming a class rewrites no mask.
    header = Header(Kind.LABELS, [], True, HeaderFacts(model=PAINTED, objects=objects or None))
    notes = {"calibration": stated} if (stated := image.calibration.to_json()) else {}

    def record(region: Region) -> Record:
        values = mask.read(region)
        arrays = {"labels": labels_of(values)} | (
            {"objects": objects_of(values)} if objects else {}
        )
        return Record(image.key, Kind.LABELS, Geometry.plain(mask.size), arrays, notes)

    if suffix_for(image) == ".png":
        return io.BytesIO(encode_record(header, record(mask.whole)))
    with MapTiff(file := io.BytesIO(), header) as tiff:
        for tile in mask.painted_tiles() or [mask.whole.overlap(Region(0, 0, TILE, TILE))]:
            tiff.add(record(tile), tile.window)
    return file


def mask_of(truth: Truth, ids: np.ndarray, objects: bool) -> Mask:
    """A mask from truth. `ids[n]` is our class for the truth's id n, and its last entry is VOID."""

    def read(tile: Region, _: np.ndarray) -> np.ndarray:
        numbers = truth.objects[tile.window] if objects and truth.objects is not None else None
        return packed(ids[truth.segmentations[0][tile.window]], numbers)

    empty = Mask((truth.shape[0], truth.shape[1]))
    return empty.changed([empty.whole], read)
