"""MATLAB files of truth, `ucm2`, `segs` or one plain map, and BSDS300's `.seg` text."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tmseg.core.errors import DataError, some
from tmseg.core.header import Kind
from tmseg.core.records import Geometry, Record, Truth
from tmseg.core.settings.images import MAX_PIXELS
from tmseg.io.artifacts.schema import require

_BERKELEY_VARIABLES = {"groundTruth", "ucm2", "segs"}
# SBD's structs, of class ids and of instance ids.
_SBD_VARIABLES = "GTcls", "GTinst"
_NUMBERS = re.compile(r"double|single|logical|u?int\d+")  # MATLAB's numeric classes.


@contextmanager
def _reading(name: str, what: str) -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise DataError(
            f"{name}: MATLAB v7.3 files are not read; convert it in MATLAB with "
            "s = load(FILE); save(FILE, '-struct', 's', '-v7')"
        ) from error
    except Exception as error:  # SciPy's reader raises many types on damaged input.
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise DataError(f"{name}: not a readable {what}: {reason}") from error


def _variables(data: bytes) -> dict[str, tuple[tuple[int, ...], str]]:
    """Each variable's shape and type, without loading it."""
    from scipy.io import whosmat

    return {name: (shape, type_) for name, shape, type_ in whosmat(io.BytesIO(data))}


def _load_mat(data: bytes, *names: str) -> dict[str, Any]:
    from scipy.io import loadmat

    return loadmat(io.BytesIO(data), variable_names=names)


def is_berkeley(data: bytes, name: str) -> bool:
    """Whether a MATLAB file holds one of the Berkeley benchmark's own variables."""
    with _reading(name, "MATLAB file"):
        return not _BERKELEY_VARIABLES.isdisjoint(_variables(data))


def read_mat_map(data: bytes, name: str) -> np.ndarray | None:
    """The one map in a file, whatever it is called; None for the Berkeley formats."""
    with _reading(name, "MATLAB file"):
        variables = _variables(data)
        numeric = {n: shape for n, (shape, type_) in variables.items() if _NUMBERS.fullmatch(type_)}
        long_sides = {n: sum(side > 1 for side in shape) for n, shape in numeric.items()}
        maps = [n for n in numeric if long_sides[n] > 1] or [n for n in numeric if long_sides[n]]
        if _BERKELEY_VARIABLES & variables.keys() and maps != ["groundTruth"]:
            return None
        for struct in _SBD_VARIABLES:
            if struct in variables:
                return _load_mat(data, struct)[struct][0, 0]["Segmentation"]
        require(maps, "it holds no map, nor 'groundTruth', 'ucm2' or 'segs'")
        require(len(maps) == 1, f"it holds several arrays ({some(maps)}); save the map alone")
        return np.ascontiguousarray(_load_mat(data, *maps)[maps[0]])


def _label_map(array: np.ndarray) -> np.ndarray:
    require(array.ndim == 2 and 0 < array.size <= MAX_PIXELS, "a label map has the wrong shape")
    require(array.min() >= 0 and array.max() < 2**24, "label ids are out of range")
    labels = np.ascontiguousarray(array, np.int32)
    require(np.array_equal(labels, array), "label ids are not integers")
    return labels


def read_truth(data: bytes, name: str) -> Truth:
    """A `.seg` file, or a `.mat` whose annotators drew `Segmentation`, `Boundaries` or both."""
    if name.lower().endswith(".seg"):
        labels = read_seg(data, name)
        return Truth(name, labels.shape, [labels])
    with _reading(name, "BSDS truth file"):
        stored = _load_mat(data, "groundTruth")["groundTruth"].ravel()
        annotators = [cell[0, 0] for cell in stored] if stored.dtype == object else list(stored)
        require(annotators, "it has no annotator")
        regions, drawn = (
            [_label_map(_dense(each[field])) for each in annotators]
            if all(field in each.dtype.names for each in annotators)
            else []
            for field in ("Segmentation", "Boundaries")
        )
        require(regions or drawn, "it holds neither 'Segmentation' nor 'Boundaries'")
    return Truth(name, (regions + drawn)[0].shape, regions, [m > 0 for m in drawn] or None)


def _dense(array: Any) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    require(np.prod(array.shape, dtype=float) <= MAX_PIXELS, "a sparse map is too large")
    return array.toarray()


def mat_record(key: str, data: bytes, name: str) -> Record:
    """A prediction that holds `ucm2` (2H+1, 2W+1) or `segs` (levels, H, W)."""
    with _reading(name, "prediction file"):
        variables = _load_mat(data, "ucm2", "segs")
        if "ucm2" in variables:
            ucm2 = np.ascontiguousarray(variables["ucm2"], np.float64)
            odd = ucm2.ndim == 2 and all(n > 1 and n % 2 for n in ucm2.shape)
            require(odd, "ucm2 must have 2H+1 rows and 2W+1 columns")
            require(ucm2.min() >= 0 and ucm2.max() <= 1 + 1e-6, "ucm2 must lie from 0 to 1")
            require(not ucm2[1::2, 1::2].any(), "ucm2 must be 0 on the pixels themselves")
            return Record(key, Kind.UCM2, Geometry.plain(ucm2[1::2, 1::2].shape), {"ucm2": ucm2})
        require("segs" in variables, "it holds neither 'ucm2' nor 'segs'")
        cells = variables["segs"]
        segs = np.stack(list(map(_label_map, cells.ravel() if cells.dtype == object else [cells])))
        return Record(key, Kind.SEGS, Geometry.plain(segs.shape[1:]), {"segs": segs})


def read_seg(data: bytes, name: str) -> np.ndarray:
    """The labels in a `.seg` file: a header, then lines of label, row, first and last column."""
    with _reading(name, ".seg file"):
        lines = [line.split("#")[0].split() for line in data.decode("utf-8-sig").splitlines()]
        require(["data"] in lines, "it has no 'data' line")
        start = lines.index(["data"])
        header = {words[0]: words[1] for words in lines[:start] if len(words) > 1}
        height, width = int(header["height"]), int(header["width"])
        require(height > 0 and 0 < height * width <= MAX_PIXELS, "its size is out of range")
        labels = np.full((height, width), -1, np.int32)
        for number, words in enumerate(lines[start + 1 :], start + 2):
            if words:
                require(len(words) == 4, f"line {number} does not hold four numbers")
                label, row, first, last = map(int, words)
                inside = 0 <= row < height and 0 <= first <= last < width and 0 <= label < 2**24
                require(inside, f"line {number} lies outside the image")
                require(labels[row, first : last + 1].max() < 0, f"line {number} overlaps another")
                labels[row, first : last + 1] = label
        require(labels.min() >= 0, "some pixels have no segment; it may be cut short")
    return labels
