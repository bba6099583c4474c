"""What a TIFF says its stored numbers stand for: ImageJ's calibration, GDAL's scale and offset."""

from collections.abc import Callable
from functools import partial
from xml.etree import ElementTree

import numpy as np
from numpy.polynomial import Polynomial

from tmseg.io.images.tiff_metadata import GDAL_METADATA_TAG
from tmseg.io.images.tiff_pages import TiffPages

Curve = Callable[[np.ndarray], np.ndarray]
# ImageJ numbers its functions: a line is 0, and polynomials of degree 2 to 4 follow it.
_LAST_POLYNOMIAL, _NO_FUNCTION = 3, 20
# ImageJ has no signed type. It adds this to signed 16 bits, and states the line that undoes it.
SIGN_SHIFT = 32768


def value_curves(pages: TiffPages, bands: int) -> tuple[Curve, ...] | None:
    """For each stored band, the function that gives its real values. None if none is stated."""
    if text := pages.page.tags.valueof(GDAL_METADATA_TAG):
        items = ElementTree.fromstring(text).iterfind("Item")
        stated = {(item.get("role"), item.get("sample")): item.text or "" for item in items}
        lines = [
            (float(stated.get(("offset", band), 0)), float(stated.get(("scale", band), 1)))
            for band in map(str, range(bands))
        ]
        if set(lines) != {(0, 1)}:
            return tuple(map(Polynomial, lines))
    curve = _imagej_curve(pages)
    return None if curve is None else (curve,) * bands


def _imagej_curve(pages: TiffPages) -> Curve | None:
    stated, dtype = pages.file.imagej_metadata or {}, pages.series.dtype
    function = stated.get("cf", _NO_FUNCTION)
    # ImageJ calibrates only grey images of 8 and 16 bits.
    if function == _NO_FUNCTION or dtype.kind == "f" or dtype.itemsize > 2:
        return None
    if not 0 <= function <= _LAST_POLYNOMIAL:
        return _refused
    curve = Polynomial([float(stated.get(f"c{power}", 0)) for power in range(function + 2)])
    if dtype == np.int16:
        curve = curve(Polynomial([SIGN_SHIFT, 1]))
    if curve == Polynomial([0, 1]):
        return None
    return partial(_not_below_zero, curve) if stated.get("zeroclip") else curve


def _not_below_zero(curve: Curve, values: np.ndarray) -> np.ndarray:
    return np.maximum(curve(values), 0)


def _refused(values: np.ndarray) -> np.ndarray:
    """Only measuring needs the real values, so such a file can still be segmented."""
    raise ValueError(
        "its ImageJ calibration is no line or polynomial; "
        "apply it in ImageJ with Image > Type > 32-bit, and save that"
    )
