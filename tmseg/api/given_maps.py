"""Label maps and truth as Python callers give them: arrays, paths, lists and mappings."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image as Picture

from tmseg.api.given_images import by_key
from tmseg.core.errors import DataError
from tmseg.core.label_array import LabelArray, own_labels
from tmseg.core.records import Source
from tmseg.io.images.opening import is_unread
from tmseg.io.images.sources import PathName
from tmseg.io.masks.map_planes import MapFile, NamedArray
from tmseg.io.masks.truth import TruthFiles

Map = np.ndarray | PathName
Maps = Map | Sequence[Map] | Mapping[str, Map]


def given_labels(labels: Maps) -> Mapping[str, MapFile] | Source:
    """A caller's labels in a form that `open_maps` takes.

    Arrays that tmseg returned know their classes, and become a source at once. Any other array is
    read as another tool's mask would be.
    """
    maps = as_made = _by_key(labels, "labels")
    if isinstance(labels, LabelArray) and labels.records:
        first = labels.records[0]
        as_made = {first.plane.stack if first.plane else first.key: labels}
    return own_labels(as_made) or _as_files(maps, "labels")


def given_truth(truth: Maps, source: Source) -> TruthFiles | Source:
    """A caller's truth in a form that `truth_for` takes, under the keys of `source`.

    Paths pair by their names, and a mapping by its keys. A list pairs by position, but only with
    images or labels that were given as a list of arrays too.
    """
    if isinstance(truth, str | os.PathLike):
        return Path(truth)
    keys = list(source.stacks())
    is_batch = isinstance(truth, np.ndarray) and len(keys) > 1 and truth.ndim > 2
    maps = _by_key(list(truth) if is_batch else truth, "truth")  # type: ignore[arg-type]
    if not isinstance(truth, Mapping):
        if len(keys) == 1 and len(maps) == len(source.keys):  # One map for each plane.
            keys = source.keys
        elif len(maps) > 1 or len(keys) > 1:
            if keys != [str(n) for n in range(len(keys))]:
                return _named_files(maps, keys[0])
            if len(maps) != len(keys):
                raise DataError(f"truth must hold {len(keys)} maps, one for each, not {len(maps)}")
        maps = dict(zip(keys, maps.values()))
    return own_labels(maps) or {key: [file] for key, file in _as_files(maps, "truth").items()}


def _named_files(maps: Mapping[str, Any], example: str) -> list[Path]:
    """The truth as paths, which can pair by name. Arrays have no names, and are refused."""
    files = _as_files(maps, "truth").values()
    if len(paths := [file for file in files if isinstance(file, Path)]) < len(files):
        raise DataError(
            f"truth is paired by key: give it as a mapping, such as {{'{example}': mask, ...}}"
        )
    return paths


def _by_key(maps: Any, argument: str) -> dict[str, Any]:
    """One map, or a list or mapping of maps, as a mapping. A single map gets the key "0"."""
    is_list = isinstance(maps, Sequence) and not all(map(_is_row, maps[:1] or [None]))
    return by_key(maps, argument, "map") if is_list or isinstance(maps, Mapping) else {"0": maps}


def _as_files(maps: Mapping[str, Any], argument: str) -> dict[str, MapFile]:
    name = argument if len(maps) == 1 else argument + "[{}]"
    return {key: _map_file(each, name.format(key)) for key, each in maps.items()}


def _is_row(value: Any) -> bool:
    """Whether it is a list of numbers. A list of such rows is one map, not several."""
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], int | float)


def _map_file(value: Any, name: str) -> MapFile:
    """One map as a path or as an array, with the `name` that messages call it by."""
    if isinstance(value, Picture) and is_unread(value):
        value = value.filename  # type: ignore[attr-defined]
    if isinstance(value, Picture | np.ma.MaskedArray):
        return NamedArray(name, value)
    if isinstance(value, str | os.PathLike):
        if not Path(value).is_file():
            raise DataError(f"{value}: no such file")
        return Path(value)
    try:
        return NamedArray(name, np.asarray(value))
    except ValueError as error:
        raise DataError(f"{name}: a map must be an array with rows of one length") from error
