"""The Berkeley formats: MATLAB files of truth, `ucm2` or `segs`, and BSDS300's `.seg` text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tmseg.errors import DataError
from tmseg.geometry import Geometry
from tmseg.header import Kind
from tmseg.io.schema import require
from tmseg.records import Record
from tmseg.settings import MAX_PIXELS


@contextmanager
def _reading(name: str, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # SciPy's reader raises many types on damaged input.
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise DataError(f"{name}: not a readable {what}: {reason}") from error


def _load_mat(data: bytes) -> dict[str, Any]:
    from scipy.io import loadmat

    return loadmat(io.BytesIO(data), variable_names=["groundTruth", "ucm2", "segs"])


def _label_map(array: np.ndarray) -> np.ndarray:
    require(array.ndim == 2 and 0 < array.size <= MAX_PIXELS, "a label map has the wrong shape")
    require(array.min() >= 0 and array.max() < 2**24, "label ids are out of range")
    labels = np.ascontiguousarray(array, np.int32)
    require(np.array_equal(labels, array), "label ids are not integers")
    return labels


def read_mat_truth(data: bytes, name: str) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each annotator's segmentation and boundary map."""
    with _reading(name, "BSDS truth file"):
        annotators = [cell[0, 0] for cell in _load_mat(data)["groundTruth"].ravel()]
        segmentations = [_label_map(each["Segmentation"]) for each in annotators]
        boundaries = [_label_map(each["Boundaries"]) > 0 for each in annotators]
        require(annotators, "it has no annotator")
    return segmentations, boundaries


def mat_record(key: str, data: bytes, name: str) -> Record:
    """A prediction that holds `ucm2` (2H+1, 2W+1) or `segs` (levels, H, W)."""
    with _reading(name, "prediction file"):
        variables = _load_mat(data)
        if "ucm2" in variables:
            ucm2 = np.ascontiguousarray(variables["ucm2"], np.float64)
            odd = ucm2.ndim == 2 and all(n > 1 and n % 2 for n in ucm2.shape)
            require(odd, "ucm2 must have 2H+1 rows and 2W+1 columns")
            require(ucm2.min() >= 0 and ucm2.max() <= 1 + 1e-6, "ucm2 must lie from 0 to 1")
            require(not ucm2[1::2, 1::2].any(), "ucm2 must be 0 on the pixels themselves")
            return Record(key, Kind.UCM2, Geometry.plain(ucm2[1::2, 1::2].shape), {"ucm2": ucm2})
        require("segs" in variables, "it holds neither 'ucm2' nor 'segs'")
        cells = variables["segs"]
        segs = np.stack(
            [_label_map(m) for m in (cells.ravel() if cells.dtype == object else [cells])]
        )
        return Record(key, Kind.SEGS, Geometry.plain(segs.shape[1:]), {"segs": segs})


def read_seg(data: bytes, name: str) -> np.ndarray:
    """A header, then lines of label, row, first column and last column."""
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
