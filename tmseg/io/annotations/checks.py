"""The readers' limits and checks, with errors that name the file and the entry."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tmseg.core.errors import DataError, TmsegError
from tmseg.io.keys.listing import read_text
from tmseg.io.masks.class_lists import MAX_ID

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 512 * 2**20
MAX_SHAPES = 1_000_000  # In one image.
MAX_STATED_PIXELS = 2_000_000_000  # pycocotools counts pixels in 31 bits.
_LEAST_REACH = 1000

Size = tuple[int, int]


def check_bytes(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise DataError(f"{path}: over the limit of {MAX_FILE_BYTES >> 20} MB; split the file")


def limited_text(path: Path) -> str:
    check_bytes(path, path.stat().st_size)
    return read_text(path)


def read_json(path: Path) -> Any:
    text = limited_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}: not valid JSON: {error}") from error


@contextmanager
def entry(file: object, what: str, *library_errors: type[Exception]) -> Iterator[None]:
    """Turn whatever a malformed entry raises into an error that names it."""
    invalid: tuple[type[Exception], ...] = (ValueError, *library_errors)
    try:
        yield
    except TmsegError:
        raise
    except KeyError as error:
        raise DataError(f"{file}: {what} lacks {error}") from error
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        raise DataError(f"{file}: {what} is malformed: {error}") from error
    except invalid as error:
        raise DataError(f"{file}: {what}: {error}") from error


def whole_number(value: Any, what: str, low: int = 0, high: int = MAX_ID) -> int:
    """Tools that go through spreadsheets or XML write 3 as 3.0 or "3"."""
    try:
        if low <= float(value) <= high and float(value).is_integer():
            return int(float(value))
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{what} must be a whole number from {low} to {high:,}, not {value!r:.40}")


def confidence(value: Any) -> float | None:
    """A number from 0 to 1. Other tools also keep "high" or 85 there, which give None."""
    return float(value) if type(value) in (int, float) and 0 <= value <= 1 else None


def class_name(value: Any) -> str:
    name = str(value) if type(value) is int else value
    if not (isinstance(name, str) and name.strip()):
        raise ValueError(f"a class's name must be text, not {value!r:.40}")
    name.encode()  # JSON can spell half a character, which no output could hold.
    return name


def checked_size(height: Any, width: Any) -> Size:
    size = whole_number(height, "the height", 1), whole_number(width, "the width", 1)
    if size[0] * size[1] > MAX_STATED_PIXELS:
        raise ValueError(f"over the limit of {MAX_STATED_PIXELS:,} pixels")
    return size


def checked_count(shapes: list[Any]) -> list[Any]:
    if not isinstance(shapes, list):
        raise ValueError("the shapes must be a list")
    if len(shapes) > MAX_SHAPES:
        raise ValueError(f"over the limit of {MAX_SHAPES:,} shapes in one image")
    return shapes


def vertices(values: Any, size: Size) -> np.ndarray:
    """Numbers as (n, 2) points. Drawing takes time by length, so none may be far off the image."""
    try:
        points = np.array(values, np.float64).reshape(-1, 2)
    except (TypeError, ValueError) as error:
        raise ValueError("its points must be pairs of numbers, x and y") from error
    reach = max(*size, _LEAST_REACH)
    if not ((points >= -reach) & (points <= np.add(size[::-1], reach))).all():
        raise ValueError(f"a point is not a number, or lies far outside {size[1]}x{size[0]} pixels")
    return points


def check_boxes(path: Path, boxes: int, shapes: int) -> None:
    if boxes and boxes == shapes:
        raise DataError(
            f"{path}: it holds only boxes, which do not say which pixels belong to an object; "
            "export polygons or masks instead"
        )
    if boxes:
        log.warning("%s: %d annotations are only boxes; their pixels are void", path, boxes)


def not_read(path: Path, what: str, remedy: str) -> DataError:
    return DataError(f"{path}: tmseg does not read {what}; {remedy}")
