"""Label maps and truth as Python callers give them: arrays, paths, lists and mappings."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tmseg.api.given_images import with_keys
from tmseg.core.errors import DataError
from tmseg.core.header import Kind
from tmseg.core.label_array import LabelArray, own_labels
from tmseg.core.records import Source
from tmseg.io.images.sources import PathName
from tmseg.io.keys.pairing import Pairing, pair_lone_file
from tmseg.io.masks.maps import MapOptions, open_maps
from tmseg.io.masks.stored_map import MapFile, NamedArray
from tmseg.io.masks.truth import TruthOptions, TruthSet, truth_for
from tmseg.parallel import Workers

Map = np.ndarray | PathName
Maps = Map | Sequence[Map] | Mapping[str, Map]


def labels_of(
    labels: Maps,
    kinds: tuple[Kind, ...],
    options: MapOptions,
    only: Path | None,
    recursive: bool,
    workers: Workers,
) -> Source:
    if own := own_labels(_as_given(labels)):
        return open_maps(own, kinds, options, only)
    if options.kind is None and _are_ids(labels):
        options = replace(options, kind="labels")
    return open_maps(_by_key(labels, "labels"), kinds, options, only, workers=workers)


def _as_given(labels: Any) -> Mapping[str, Any]:
    if isinstance(labels, LabelArray) and labels.records:
        first = labels.records[0]
        return {first.plane.stack if first.plane else first.key: labels}
    return dict(with_keys(labels)) if isinstance(labels, Mapping | list | tuple) else {}


def _are_ids(labels: Any) -> bool:
    """Signed integers are what an argmax gives, whatever they look like."""
    if isinstance(labels, Mapping | list | tuple):
        return all(map(_are_ids, labels.values() if isinstance(labels, Mapping) else labels))
    is_signed = isinstance(labels, np.ndarray) and labels.dtype.kind == "i"
    return is_signed and labels.max(initial=0) != 255


def truth_of(
    truth: Maps, source: Source, options: TruthOptions, workers: Workers, complete: bool = True
) -> TruthSet:
    """Files pair with files by name, and a list with a list of arrays by position."""
    if isinstance(truth, str | os.PathLike):
        return truth_for(source, Path(truth), options, workers, complete)
    files, keys = _by_key(truth, "truth"), source.keys
    if not isinstance(truth, Mapping):
        paths = [file for file in files.values() if isinstance(file, Path)]
        if len(files) == len(keys) == 1 or keys == [str(n) for n in range(len(keys))]:
            if len(files) != len(keys):
                raise DataError(f"truth must hold {len(keys)} maps, one for each, not {len(files)}")
            files = dict(zip(keys, files.values()))
        elif len(paths) == len(files):
            pairing = Pairing(options.suffix, options.truth_suffix)
            files = {next(iter(pair_lone_file(p, [*keys, ""], pairing))): p for p in paths}
        else:
            raise DataError(
                f"truth is paired by key: give it as a mapping, such as {{'{keys[0]}': mask, ...}}"
            )
    return truth_for(source, {key: [f] for key, f in files.items()}, options, workers, complete)


def _by_key(maps: Any, argument: str) -> dict[str, MapFile]:
    is_list = isinstance(maps, Sequence) and not all(map(_is_row, maps[:1] or [None]))
    if not (is_list or isinstance(maps, Mapping)):
        return {"0": _map_file(maps, argument)}
    pairs = with_keys(maps)
    if not pairs or len(dict(pairs)) < len(pairs):
        raise DataError(f"{argument}: give at least one map, and each a key of its own")
    return {key: _map_file(each, f"{argument}[{key}]") for key, each in pairs}


def _is_row(value: Any) -> bool:
    """A list of rows of numbers is one map."""
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], int | float)


def _map_file(value: Any, name: str) -> MapFile:
    if isinstance(value, str | os.PathLike):
        if not Path(value).is_file():
            raise DataError(f"{value}: no such file")
        return Path(value)
    try:
        return NamedArray(name, np.asarray(value))
    except ValueError as error:
        raise DataError(f"{name}: a map must be an array with rows of one length") from error
