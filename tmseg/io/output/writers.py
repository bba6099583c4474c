"""Open outputs: an artifact, one map, or a folder of maps. Each appears if its block ends well."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import IO, Any, NamedTuple

from tmseg.core.header import Header, Kind
from tmseg.core.raster import in_memory
from tmseg.core.records import Hierarchy, Record, Source, to_strength
from tmseg.io.artifacts.archive import PackedRecord, artifact_writer, pack
from tmseg.io.output.destination import Destination, shown_kind
from tmseg.io.output.files import nameless_file, whole_file
from tmseg.io.output.folder_contents import COMMON
from tmseg.io.output.folders import FolderRun, map_name
from tmseg.io.output.png_writer import MOST_PNG_OBJECTS, encode_record


class Writer(NamedTuple):
    """A worker calls `encoder(key)` on the key's record, and `add` takes the results in order."""

    keys: Collection[str]  # Those that it lacks.
    encoder: Callable[[str], Callable[[Record], Any]]
    add: Callable[[str, Any], None]


@contextmanager
def open_writer(
    output: Destination, source: Source, recipe: str | None, common: Mapping[str, bytes]
) -> Iterator[Writer]:
    """A folder also gets the `common` files."""
    header = _shown_header(source.header)
    if output.folder:
        target = output.output_folder(header.kind, recipe or header.recipe(), common)
        with target.open(replace(source, header=header)) as folder:
            if common:
                folder.add(COMMON, common)
            with _folder_writer(folder, output, source, header) as writer:
                yield writer
            folder.finish(header)
        return
    output.check(source)
    with whole_file(output.path, output.inputs, header.kind) as file:
        if output.picture_format:
            with _map_writer(file, output, source, header) as writer:
                yield writer
        else:
            with artifact_writer(source, file) as add:
                yield Writer(source.keys, lambda _: _packed, lambda _, packed: add(packed))


def _packed(record: Record) -> PackedRecord:
    return pack(replace(record, arrays=in_memory(record.arrays)))


@contextmanager
def _map_writer(
    file: IO[bytes], output: Destination, source: Source, header: Header
) -> Iterator[Writer]:
    written = set()

    def add(key: str, result: Any) -> None:
        written.add(source.file_key(key))
        if len(written) > 1:  # With --skip-bad, this is not known beforehand.
            raise output.too_many(len(source.stacks()))
        take(result)

    if output.picture_format == "png":
        take: Callable[[Any], Any] = file.write
        yield Writer(source.keys, lambda _: partial(_png, header, None), add)
        return
    with _tiff(file, header) as tiff:
        take = tiff.add
        yield Writer(source.keys, lambda _: partial(_for_tiff, header.kind), add)


@contextmanager
def _folder_writer(
    folder: FolderRun, output: Destination, source: Source, header: Header
) -> Iterator[Writer]:
    """Workers encode PNGs. A TIFF stays open here until its last plane has come."""
    stacks, unfinished = source.stacks(), ExitStack()
    tiffs: dict[str, Any] = {}

    def encoder(key: str) -> Callable[[Record], Any]:
        if header.kind != Kind.PROBABILITIES and map_name(source, key).endswith(".png"):
            return partial(_png_if_it_fits, header, folder.made(key))
        return partial(_for_tiff, header.kind)

    @contextmanager
    def tiff_of(key: str) -> Iterator[Any]:
        with nameless_file(output.path) as file:
            with _tiff(file, header, folder.made(key)) as tiff:
                yield tiff
            folder.add(source.file_key(key), {f"{source.file_key(key)}.tif": file})

    def add(key: str, result: Any) -> None:
        if isinstance(result, bytes):
            folder.add(key, {f"{key}.png": result})
            return
        if (stack := source.file_key(key)) not in tiffs:
            unfinished.close()
            tiffs.clear()
            tiffs[stack] = unfinished.enter_context(tiff_of(key))
        tiffs[stack].add(result)
        if key == stacks[stack][-1]:
            unfinished.close()

    with unfinished:
        yield Writer(folder.pending, encoder, add)


def _tiff(file: IO[bytes], header: Header, made: dict[str, Any] | None = None) -> Any:
    from tmseg.io.output.tiff_writer import MapTiff, ProbabilityTiff

    return (ProbabilityTiff if header.kind == Kind.PROBABILITIES else MapTiff)(file, header, made)


def _png(header: Header, made: dict[str, Any] | None, record: Record) -> bytes:
    record = _as_map(record)
    return encode_record(header, replace(record, arrays=in_memory(record.arrays)), made)


def _png_if_it_fits(header: Header, made: dict[str, Any], record: Record) -> bytes | Record:
    """A PNG's bytes, or the record for a TIFF if it numbers more objects than a PNG can."""
    record = replace(record, arrays=in_memory(record.arrays))
    if "objects" in record.arrays and record.arrays["objects"].max() > MOST_PNG_OBJECTS:
        return _for_tiff(header.kind, record)
    return _png(header, made, record)


def _for_tiff(kind: Kind, record: Record) -> Record:
    """Only what the file holds goes back from the worker."""
    record = _as_map(record)
    names = ["probabilities"] if kind == Kind.PROBABILITIES else ["labels", "objects", "strength"]
    return replace(record, arrays={n: each for n, each in record.arrays.items() if n in names})


def _shown_header(header: Header) -> Header:
    shown = replace(header, kind=shown_kind(header.kind))
    if header.kind != Kind.HIERARCHY:
        return shown
    return replace(shown, facts=replace(header.facts, thin=True, of_hierarchy=True))


def _as_map(record: Record) -> Record:
    if record.kind != Kind.HIERARCHY:
        return record
    from tmseg.maps.cuts import contour_map

    strength = to_strength(contour_map(Hierarchy.of(record)))
    return replace(record, kind=Kind.BOUNDARIES, arrays={"strength": strength})
