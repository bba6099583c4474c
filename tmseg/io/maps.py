"""Wherever labels or boundaries are read: an artifact, PNGs, or Berkeley `.mat` files."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from tmseg.errors import DataError, MissingImagesError, some
from tmseg.header import Header, Kind, bytes_digest, json_digest
from tmseg.io import berkeley, png, schema
from tmseg.io.artifact import expect, open_artifact
from tmseg.io.folder_index import INDEX, listed_files, read_index
from tmseg.io.listing import IMAGE_SUFFIXES, find_files, select
from tmseg.io.map_kind import evident_kind
from tmseg.io.png import MapOptions
from tmseg.io.png_mark import mark_of_file, marked_header
from tmseg.records import Record, Source

_MAP_SUFFIXES = IMAGE_SUFFIXES | {".mat"}
_FILES_TO_JUDGE_KIND = 20


def open_maps(
    path: Path,
    kinds: tuple[Kind, ...],
    options: MapOptions = MapOptions(),  # noqa: B008 - frozen
    only: Path | None = None,
    recursive: bool = False,
) -> Source:
    """A source of one of the kinds. `.mat` files have the kind 'berkeley'."""
    if path.name == INDEX:
        path = path.parent
    if path.is_dir() or path.suffix.lower() in _MAP_SUFFIXES:
        if not {"labels", "boundaries"} & set(kinds):
            made_by = schema.MADE_BY[kinds[0]]
            raise DataError(f"{path}: this needs {kinds[0]}, as made by tmseg {made_by}")
        source = _open_files(path, kinds, options, recursive)
    else:
        source = open_artifact(path)
    if options.shared_ids:
        source = replace(source, header=replace(source.header, shared_ids=True))
    return restrict(expect(source, *kinds), only)


def restrict(source: Source, only: Path | None) -> Source:
    """Only the listed images. All of them are there, so what was skipped no longer matters."""
    if only is None:
        return source
    keys = select(source.keys, only, source.name)
    return replace(source, keys=keys, header=replace(source.header, skipped={}))


def _open_files(
    path: Path, kinds: tuple[Kind, ...], options: MapOptions, recursive: bool
) -> Source:
    files = listed_files(path) if path.is_dir() else None
    if files is not None:
        if missing := [key for key, file in files.items() if not file.exists()]:
            raise MissingImagesError(f"{path}: its index lists missing images: {some(missing)}")
        try:
            header = schema.parse_header(read_index(path) or {})
            schema.require(files and header.kind in ("labels", "boundaries"), "it lists no maps")
        except (ValueError, TypeError, KeyError) as error:
            raise DataError(f"{path}: not a folder of labels or boundaries: {error}") from error
    else:
        files = find_files([path], _MAP_SUFFIXES, recursive)
        header = _header_of(files, path, kinds, options)

    def fetch(key: str) -> Callable[[], Record]:
        data, name = files[key].read_bytes(), str(files[key])
        if header.kind == Kind.BERKELEY:
            return partial(berkeley.mat_record, key, data, name)
        return partial(png.map_record, key, data, name, header.kind, options)

    def stamp(key: str) -> str:
        return json_digest([bytes_digest(files[key].read_bytes()), vars(options)])

    return Source(str(path), header, list(files), fetch, files=files, stamp=stamp)


def _header_of(
    files: dict[str, Path], path: Path, kinds: tuple[Kind, ...], options: MapOptions
) -> Header:
    is_mat = {file.suffix.lower() == ".mat" for file in files.values()}
    if is_mat == {True}:
        return Header(Kind.BERKELEY)
    if True in is_mat:
        raise DataError(
            f"{path}: holds both .mat files and pictures; keep them in separate folders"
        )
    mark = mark_of_file(next(iter(files.values())))
    if mark.get("kind") in ("labels", "boundaries"):
        return marked_header(mark)
    possible = [kind for kind in ("labels", "boundaries") if kind in kinds]
    if options.kind or len(possible) < 2:
        return Header(Kind(options.kind or [*possible, "labels"][0]))
    evident = {
        evident_kind(png.decode_map(file.read_bytes(), str(file)), str(file))
        for file in islice(files.values(), _FILES_TO_JUDGE_KIND)
    }
    if len(evident - {None}) != 1:
        raise DataError(
            f"{path}: these grey values could be label ids or boundary strengths; "
            "say which with --kind labels or --kind boundaries"
        )
    return Header(Kind.LABELS if "labels" in evident else Kind.BOUNDARIES)
