"""The one opener of label files, for labels and for truth.

An artifact or an annotation file states its classes. For masks, what the values mean is decided
once for the whole set: from tmseg's own marks, or else from a count of the values.
"""

import hashlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.errors import DataError, SettingError, suggestion
from tmseg.core.header import Header, Kind, json_digest
from tmseg.core.records import Record, Source, digest
from tmseg.core.settings.images import MAX_PIXELS
from tmseg.io.annotations import open_annotations, voc
from tmseg.io.artifacts.archive import open_artifact
from tmseg.io.keys.matching import EXTENSIONS
from tmseg.io.keys.splits import select
from tmseg.io.masks.bodies import check_bodies, with_bodies
from tmseg.io.masks.class_lists import is_named, read_class_list, real_classes, renamed
from tmseg.io.masks.legend import Legend
from tmseg.io.masks.map_planes import MapFile, MapPlane, planes_of
from tmseg.io.masks.meaning import Meaning, decide, own_header
from tmseg.io.masks.options import MapOptions, TruthOptions
from tmseg.io.masks.records import changed, read_record
from tmseg.parallel import Workers

# A few images of a large set are read with this many of the rest, not with all of them.
_MOST_OTHER_FILES = 500


class Found(NamedTuple):
    """A set's files or arrays by key, one for each annotator, and which of them are needed."""

    files: Mapping[str, Sequence[MapFile]]
    needed: Collection[str]
    only: Path | None = None
    header: Header | None = None  # From the index of a folder that tmseg wrote.

    @classmethod
    def of(cls, files: Mapping[str, MapFile]) -> "Found":
        return cls({key: [file] for key, file in files.items()}, files.keys())


@dataclass(frozen=True)
class MaskSet:
    """The records of a set, and what was decided about it."""

    source: Source
    meaning: Meaning
    unused: dict[str, str]  # For each option that did nothing here, the reason.
    files: Mapping[str, list[Path]]  # Also of the keys of the same set that were not needed.
    planes: Mapping[str, list[MapPlane]] = field(default_factory=dict)  # Empty unless masks.
    is_counted: bool = False
    undrawn: Collection[str] = ()  # The planes of stacks on which nothing is drawn.
    are_shapes: bool = False  # Whether they come from an annotation tool's file.
    renumbered: Collection[str] = ()  # The planes whose objects no longer have the file's numbers.

    def refuse_unused(self, options: MapOptions, unused_by_other_side: Collection[str]) -> None:
        for option, reason in self.unused.items():
            if option.split()[0] not in options.both_sides or option in unused_by_other_side:
                raise SettingError(reason)


def open_masks(
    name: str,
    given: Any,
    find: Callable[[Any], Found],
    options: MapOptions,
    workers: Workers | None,
    images: Source | None,
    **listing: Any,
) -> MaskSet:
    """A path, records, or files and arrays. `find` gives keys to those that prove to be masks."""
    own_list = None
    if isinstance(given, Source):
        return _stated(given, options)
    if isinstance(given, Path):
        if masks := _annotations(name, given, options, images, listing):
            return masks
        if not (given.is_dir() or given.suffix.lower() in EXTENSIONS):
            return _stated(open_artifact(given), options)
        given, own_list = voc.masks_in(given)
        if not (own_list or options.names) and (given / "labelmap.txt").is_file():
            own_list = read_class_list(given / "labelmap.txt")
    found = find(given)
    planes, others = _planes(name, found, options, images)
    own = own_header((each for maps in planes.values() for each in maps), found.header)
    if own and own_list:  # A list beside tmseg's files names their ids.
        own = replace(own, classes=own.classes or real_classes(own_list))
    named = replace(options, names=own_list or options.names)
    header, meaning, counts = decide(name, planes, others, own, named, workers or Workers())
    source = _source(name, header, {key: maps[0] for key, maps in planes.items()}, meaning, options)
    unused = _unused(name, header, meaning, options, bool(own or own_list or counts.mark))
    rest = sorted(found.files.keys() - set(found.needed))
    files = {key: [each for each in found.files[key] if isinstance(each, Path)] for key in rest}
    files |= {key: [each.path for each in maps if each.path] for key, maps in planes.items()}
    drawn = counts.drawn(meaning.void_values if isinstance(meaning, Legend) else ())
    undrawn = {key for key in source.planes if planes[key][0].name not in drawn}
    masks = MaskSet(source, meaning, unused, files, planes, bool(counts.maps), undrawn)
    # tmseg numbers bodies in a stack that it writes as one file, and otherwise each plane alone.
    numbering = ("stack" if source.planes else "plane") if own else options.numbering
    return _with_bodies(masks, images, numbering, options)


def _with_bodies(
    masks: MaskSet, images: Source | None, numbering: str | None, options: MapOptions
) -> MaskSet:
    """The set with one number for each body in Z. `numbering` is None where nothing states it."""
    if numbering == "stack" or not masks.source.header.facts.objects:
        return masks
    # Files of one plane each have their place in a stack only from the images.
    planes = {**(images.planes if images else {}), **masks.source.planes}
    if numbering is None:
        check_bodies(masks.source, planes, options)
        return masks
    source, renumbered = with_bodies(masks.source, planes)
    return replace(masks, source=source, renumbered=renumbered)


def _annotations(
    name: str, path: Path, options: MapOptions, images: Source | None, listing: dict[str, Any]
) -> MaskSet | None:
    if isinstance(options, TruthOptions):
        if options.truth_suffix is not None:
            return None
        path, listing = path / (options.annotator or ""), {"suffix": options.suffix}
    told = {"class_property": options.class_property, "qupath_regions": options.qupath_regions}
    if not (shapes := open_annotations(path, options.names, images, **listing, **told)):
        return None
    rest = replace(options, names=None, class_property=None, qupath_regions=None)
    masks = _stated(shapes.source(name), rest, shapes.numbering.void_names)
    masks = replace(masks, undrawn=shapes.undrawn, are_shapes=True)
    numbering = options.numbering or ("stack" if shapes.numbers_bodies else "plane")
    return _with_bodies(masks, images, numbering, options)


def _stated(source: Source, options: MapOptions, void_names: tuple[str, ...] = ()) -> MaskSet:
    """Records that already hold class ids, so that only the options are left to apply."""
    header, legend, stamp = source.header, None, source.stamp
    if options.patch > 1:
        raise SettingError(f"--patch is for another tool's masks, not for {source.name}")
    if header.kind == Kind.LABELS:
        classes = renamed(header.classes, options.names) or header.classes
        legend = Legend(classes or (), void_words=void_names).with_void(options.void)
        source = replace(
            source,
            header=replace(header, classes=classes and legend.classes),
            decode=partial(_voided, source.decode, legend) if legend.void_ids else source.decode,
            stamp=lambda key: (own := stamp(key)) and json_digest([own, options.void, classes]),
        )
    files = {key: [source.files[key]] if key in source.files else [] for key in source.keys}
    return MaskSet(source, legend, _unused(source.name, header, legend, options, True), files)


def _voided(decode: Callable[[Any], Record], legend: Legend, read: Any) -> Record:
    return changed(decode(read), legend.voided)


def _unused(
    name: str, header: Header, meaning: Meaning, options: MapOptions, has_own_names: bool
) -> dict[str, str]:
    """Each reason is filed under the option's name, and for void under its word too."""
    holds, flag, unused = f"{name} holds {header.kind}", options.void_flag, {}
    held = Kind.LABELS if header.kind.has_labels else Kind.BOUNDARIES
    if options.kind not in (None, held) and header.kind != Kind.BERKELEY:
        unused["kind"] = f"{options.prefix}kind {options.kind}: {holds}"
    if options.class_property:
        unused["class_property"] = f"--class-property is for GeoJSON, which {name} is not"
    if options.qupath_regions:
        unused["qupath_regions"] = f"--qupath-regions is for GeoJSON, which {name} is not"
    if options.numbering and not header.facts.objects:
        unused["numbering"] = f"{options.prefix}numbering is for objects, and {holds}"
    if options.objects and not header.facts.objects:
        unused["objects"] = f"--objects: {holds}, not objects; make those with tmseg objects"
    if not isinstance(meaning, Legend):
        given = {f"void {word}": flag for word in options.void if word != "none"}
        given |= {"names": "--names"} if options.names else {}
        given |= {"patch": "--patch"} if options.patch > 1 else {}
        return unused | {key: f"{f} is for label maps, but {holds}" for key, f in given.items()}
    for word in meaning.unknown_void:
        hint = "the classes have no names, so add --names or give an id"
        if is_named(meaning.classes) or word[:1].isdecimal():
            hint = suggestion(word, (each.name for each in meaning.classes[:50]))
        unused[f"void {word}"] = f"{flag} {word}: {name} has no such class; {hint}"
    is_fixed = has_own_names or meaning.objects
    if options.names and is_fixed and not renamed(meaning.classes, options.names):
        unused["names"] = f"--names does not fit the classes of {name}; see tmseg relabel"
    return unused


def _planes(
    name: str, found: Found, options: MapOptions, images: Source | None
) -> tuple[dict[str, list[MapPlane]], Iterator[MapPlane]]:
    """The maps that are needed, by key, and some of the rest of their set."""
    stacks = {plane.stack: plane for plane in images.planes.values()} if images else {}
    if images and len(stacks) == len(found.files) == 1 and min(found.files) not in images.keys:
        stacks = dict(zip(found.files, stacks.values()))  # One stack's labels, under any name.
    planes: dict[str, list[MapPlane]] = {}
    for key in found.needed:
        for file in found.files[key]:
            for plane_key, each in planes_of(key, file, options, stacks.get(key)).items():
                planes.setdefault(plane_key, []).append(each)
    kept = {key: planes.pop(key) for key in select(planes, found.only, name)}
    rest = sorted(found.files.keys() - set(found.needed))

    def others() -> Iterator[MapPlane]:
        yield from (maps[0] for maps in _sample(list(planes.values())))
        for key in _sample(rest):
            for file in found.files[key]:
                with suppress(DataError):
                    yield from planes_of(key, file, options).values()

    return kept, others()


def _sample(items: list[Any]) -> list[Any]:
    return items[:: -(-len(items) // _MOST_OTHER_FILES) or 1]


def _source(
    name: str, header: Header, planes: Mapping[str, MapPlane], meaning: Meaning, options: MapOptions
) -> Source:
    @cache
    def file_digest(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def stamp(key: str) -> str:
        path, content = planes[key].path, planes[key].content
        hashed = file_digest(path) if path else digest(np.asarray(content))
        return json_digest([hashed, options.void, options.patch, header.classes, header.kind])

    return Source(
        name,
        header,
        list(planes),
        lambda key: (key, planes[key].fetched()),
        decode=partial(_decoded, meaning, options.patch),
        files={key: each.path for key, each in planes.items() if each.path},
        stamp=stamp,
        planes={key: each.plane for key, each in planes.items() if each.plane},
        in_tiff=frozenset(k for k, p in planes.items() if p.is_large or p.calibration.place),
        too_large=frozenset(k for k, p in planes.items() if p.pixels > MAX_PIXELS),
    )


def _decoded(meaning: Meaning, patch: int, data: tuple[str, MapPlane]) -> Record:
    return read_record(*data, meaning, patch)
