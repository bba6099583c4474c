"""Wherever labels or boundaries are read: an artifact, picture files, arrays or `.mat` files."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tmseg.core.errors import DataError, MissingImagesError, SettingError, some
from tmseg.core.header import ClassList, Header, Kind, bytes_digest, json_digest
from tmseg.core.records import Record, Source, digest
from tmseg.io.annotations import open_annotations, voc
from tmseg.io.artifacts import schema
from tmseg.io.artifacts.archive import expect, open_artifact
from tmseg.io.keys.listing import IMAGE_SUFFIXES, check_key, find_files
from tmseg.io.keys.splits import select
from tmseg.io.masks import berkeley
from tmseg.io.masks.label_sets import described, legend_of
from tmseg.io.masks.legend import Legend
from tmseg.io.masks.legend_rules import Rules
from tmseg.io.masks.map_kind import predicted_kind
from tmseg.io.masks.stored_map import MapFile, content_of, name_of, stored_map
from tmseg.io.masks.strengths import StrengthScale
from tmseg.io.masks.value_counts import survey_files
from tmseg.io.output.folder_index import INDEX, listed_files, read_index
from tmseg.io.output.png_mark import mark_of_file, marked_header, marked_record
from tmseg.parallel import Workers

log = logging.getLogger(__name__)

_MAP_SUFFIXES = IMAGE_SUFFIXES | {".mat", ".npy"}
_MAP_KINDS = Kind.LABELS, Kind.BOUNDARIES
Meaning = Legend | StrengthScale


@dataclass(frozen=True)
class MapOptions:
    """What tmseg's own text chunk would say, for maps from other tools."""

    kind: str | None = None
    patch: int = 1
    void: int | str | None = None
    shared_ids: bool = False
    names: ClassList | None = None

    def __post_init__(self) -> None:
        if self.kind not in (None, *_MAP_KINDS):
            raise SettingError(f"--kind must be labels or boundaries, not '{self.kind}'")
        if not (isinstance(self.patch, int) and 1 <= self.patch <= 256):
            raise SettingError(f"--patch must be from 1 to 256, not {self.patch}")

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> "MapOptions":
        """From a command's options, with `names` as a class list."""
        given = {each.name: flags[each.name] for each in fields(cls) if each.name in flags}
        # Labels that are to be matched are not yet the listed classes.
        if flags.get("match") not in (None, "none"):
            given["names"] = None
        given["shared_ids"] = bool(flags.get("shared_ids") or flags.get("match"))
        return cls(**given)


def open_maps(
    path: Path,
    kinds: tuple[Kind, ...],
    options: MapOptions = MapOptions(),
    only: Path | None = None,
    recursive: bool = False,
    workers: Workers | None = None,
    images: Source | None = None,
) -> Source:
    """A source of one of the kinds. Files of `ucm2` or `segs` have the kind 'berkeley'.

    Annotation files take their keys from `images`, and their sizes if they hold none.
    """
    if path.name == INDEX:
        path = path.parent
    if shapes := open_annotations(path, options.names, images, recursive):
        void = Rules(str(path), "--void", options.void).void_class(shapes.classes)
        return restrict(expect(shapes.source(str(path), void), *kinds), only)
    masks, listed = voc.masks_in(path)
    if masks != path or listed:
        path, recursive, options = masks, True, replace(options, names=listed or options.names)
    if not (path.is_dir() or path.suffix.lower() in _MAP_SUFFIXES):
        return _told_shared(restrict(expect(open_artifact(path), *kinds), only), options)
    if not set(_MAP_KINDS) & set(kinds):
        made_by = schema.MADE_BY[kinds[0]]
        raise DataError(f"{path}: this needs {kinds[0]}, as made by tmseg {made_by}")
    if path.is_dir() and (files := listed_files(path)) is not None:
        source = _own_maps(str(path), files, _indexed_header(path, files), options)
        return _told_shared(restrict(expect(source, *kinds), only), options)
    files = find_files([path], _MAP_SUFFIXES, recursive)
    # A single result may be saved under any name, and knows its image's.
    if not path.is_dir() and isinstance(key := mark_of_file(path).get("key"), str):
        files = {check_key(key, path): path}
    return given_maps(str(path), files, kinds, options, only, workers)


def given_maps(
    name: str,
    files: Mapping[str, MapFile],
    kinds: tuple[Kind, ...],
    options: MapOptions,
    only: Path | None = None,
    workers: Workers | None = None,
) -> Source:
    """Files or arrays by key, whose meaning is decided once for all of them."""
    keys = select(files, only, name)
    if header := _header_of_own(files):
        source = _own_maps(name, files, header, options)
    elif _are_berkeley(name, files):
        source = _source(name, files, Header(Kind.BERKELEY), Legend(), options)
    else:
        source = _other_maps(name, files, keys, kinds, options, workers or Workers())
    return _told_shared(expect(replace(source, keys=keys), *kinds), options)


def restrict(source: Source, only: Path | None) -> Source:
    """Only the listed images. All of them are there, so what was skipped no longer matters."""
    if only is None:
        return source
    keys = select(source.keys, only, source.name)
    return replace(source, keys=keys, header=replace(source.header, skipped={}))


def _told_shared(source: Source, options: MapOptions) -> Source:
    """Ids that the user calls shared are classes. Only tmseg's topics have no list of them."""
    header = source.header
    if not options.shared_ids or header.shared_ids or not header.kind.has_labels:
        return source
    return replace(source, header=replace(header, shared_ids=True, classes=header.classes or ()))


def _indexed_header(folder: Path, files: dict[str, Path]) -> Header:
    if missing := [key for key, file in files.items() if not file.exists()]:
        raise MissingImagesError(f"{folder}: its index lists missing images: {some(missing)}")
    try:
        header = schema.parse_header(read_index(folder) or {})
        schema.require(files and header.kind in _MAP_KINDS, "it lists no maps")
    except (ValueError, TypeError, KeyError) as error:
        raise DataError(f"{folder}: not a folder of labels or boundaries: {error}") from error
    return header


def _header_of_own(files: Mapping[str, MapFile]) -> Header | None:
    """The header of PNGs that are all tmseg's. Ids are shared only if one model made them."""
    header = None
    for file in files.values():
        mark = mark_of_file(file) if isinstance(file, Path) else {}
        if mark.get("kind") not in _MAP_KINDS:
            return None
        each = marked_header(mark)
        header = header or each
        by_name = each.classes and each.classes == header.classes
        if not (each.shared_ids and (by_name or each.facts.model == header.facts.model)):
            header = replace(header, shared_ids=False, classes=None)
    return header


def _own_maps(
    name: str, files: Mapping[str, MapFile], header: Header, options: MapOptions
) -> Source:
    classes = header.classes
    legend = Legend(classes or (), void_values=(65535,), own_palette=True, own_classes=classes)
    meaning = legend if header.kind == Kind.LABELS else StrengthScale()
    return _source(name, files, header, meaning, options)


def _are_berkeley(name: str, files: Mapping[str, MapFile]) -> bool:
    mats = [f for f in files.values() if isinstance(f, Path) and f.suffix.lower() == ".mat"]
    if mats and len(mats) < len(files):
        raise DataError(
            f"{name}: holds both .mat files and pictures; keep them in separate folders"
        )
    return bool(mats) and berkeley.is_berkeley(bytes(content_of(mats[0])), str(mats[0]))


def _other_maps(
    name: str,
    files: Mapping[str, MapFile],
    keys: list[str],
    kinds: tuple[Kind, ...],
    options: MapOptions,
    workers: Workers,
) -> Source:
    possible = [kind for kind in _MAP_KINDS if kind in kinds]
    kind = Kind(options.kind) if options.kind else possible[0] if len(possible) == 1 else None
    shared = options.shared_ids or bool(options.names)
    asked = set(keys)
    others = [file for key, file in files.items() if key not in asked]
    survey = survey_files([files[key] for key in keys], others, workers, kind is None)
    own = marked_header(survey.mark) if survey.mark else None
    kind = own.kind if own else kind or predicted_kind(survey.looks.values(), shared)
    if kind is None:
        raise DataError(
            f"{name}: these grey values could be label ids or boundary strengths; "
            "say which with --kind labels or --kind boundaries"
        )
    if kind == Kind.BOUNDARIES:
        scale = StrengthScale.of(survey)
        if scale.dark:
            log.warning("%s: these edges are dark on white, so they are read inverted", name)
        return _source(name, files, own or Header(kind), scale, options)
    legend = legend_of(survey, Rules(name, "--void", options.void, None if own else options.names))
    header = own or Header(kind, shared_ids=shared, classes=legend.classes if shared else None)
    renumbered = any(value != id_ for value, id_ in (legend.table or {}).items())
    if not own and (legend.void_words or renumbered):
        log.info("labels: %s", described(len(keys), legend, shared))
    for warning in legend.warnings:
        log.warning("%s", warning)
    return _source(name, files, header, legend, options)


def _source(
    name: str, files: Mapping[str, MapFile], header: Header, meaning: Meaning, options: MapOptions
) -> Source:
    def read(key: str) -> Callable[[], Record]:
        stored = name_of(files[key]), content_of(files[key])
        return partial(_record, key, *stored, header.kind, meaning, options.patch)

    def stamp(key: str) -> str:
        content = content_of(files[key])
        hashed = bytes_digest(content) if isinstance(content, bytes) else digest(content)
        return json_digest([hashed, vars(options)])

    paths = {key: file for key, file in files.items() if isinstance(file, Path)}
    return Source(name, header, list(files), read, files=paths, stamp=stamp)


def _record(
    key: str, name: str, content: bytes | np.ndarray, kind: Kind, meaning: Meaning, patch: int
) -> Record:
    if kind == Kind.BERKELEY:
        return berkeley.mat_record(key, bytes(content), name)
    if (stored := stored_map(name, content)) is None:
        raise DataError(f"{name}: holds a Berkeley result or truth, unlike the files beside it")
    if stored.mark.get("kind", kind) != kind:
        raise DataError(f"{name} holds {stored.mark['kind']}, but {kind} are being read")
    return marked_record(key, kind, meaning.apply(stored), stored.mark, name, patch)
