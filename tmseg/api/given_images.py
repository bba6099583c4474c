"""Images as Python callers give them: arrays, paths, lists and mappings."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image as PillowImage

from tmseg.core.errors import DataError
from tmseg.core.settings.option import is_path
from tmseg.io.images.sources import PathName
from tmseg.io.keys.listing import key_of

Picture = np.ndarray | PillowImage | PathName
Pictures = Sequence[Picture] | Mapping[str, Picture]


def is_single(images: Any) -> bool:
    """Whether this is one image or stack, and no folder or collection of them."""
    if is_path(images):
        return not Path(images).is_dir()
    if isinstance(images, np.ndarray):
        return True
    is_nested_list = isinstance(images, list) and any(isinstance(row, list) for row in images)
    return is_nested_list or not isinstance(images, Sequence | Mapping)


def listed(images: Any, axes: str | None) -> Any:
    """An array of four dimensions is so many colour images, unless its `axes` are named."""
    is_batch = isinstance(images, np.ndarray) and images.ndim == 4 and not axes
    return list(images) if is_batch else images


def with_keys(items: Iterable[Any]) -> list[tuple[str, Any]]:
    """Files by their names, and arrays by their positions, unless a mapping gives the keys."""
    if isinstance(items, Mapping):
        return [(str(key), each) for key, each in items.items()]
    return [
        (key_of(Path(Path(each).name)) if is_path(each) else str(n), each)
        for n, each in enumerate(items)
    ]


def keyed(images: Any) -> dict[str, Picture]:
    """One image or several, by key."""
    return by_key([images] if is_single(images) else images, "images", "image")


def by_key(items: Iterable[Any], argument: str, noun: str) -> dict[str, Any]:
    """The items of a list or mapping under `with_keys`, which must be distinct."""
    pairs = with_keys(items)
    if not pairs or len(dict(pairs)) < len(pairs):
        raise DataError(f"{argument}: give at least one {noun}, and each a key of its own")
    return dict(pairs)
