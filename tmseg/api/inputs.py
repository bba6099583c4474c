"""Opening what a job's options name. Each file is remembered, so that no output replaces it."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tmseg.api.given_images import keyed, listed
from tmseg.api.given_maps import given_labels, given_truth
from tmseg.api.invocation import Invocation
from tmseg.core.commands.shared import READING
from tmseg.core.errors import DataError, SettingError
from tmseg.core.header import HeaderFacts, Kind
from tmseg.core.records import Source
from tmseg.core.settings.images import ImageSettings
from tmseg.core.settings.topics import DescriptorSettings
from tmseg.io.artifacts.archive import expect, open_artifact
from tmseg.io.images.sources import Images, given_images, open_images
from tmseg.io.keys.listing import IMAGE_SUFFIXES
from tmseg.io.keys.splits import select
from tmseg.io.masks import truth
from tmseg.io.masks.maps import OpenedMaps, open_maps, restrict
from tmseg.io.masks.options import FOR_BOTH_SIDES, MapOptions, TruthOptions
from tmseg.io.output.folder_index import listed_files
from tmseg.stages.cropping import cropped_truth
from tmseg.stages.reading import reading_of

AnySource = TypeVar("AnySource", bound=Source)
LISTING = "recursive", "only", "skip_bad"


def _opened(given: Invocation, source: AnySource) -> AnySource:
    given.inputs.add(source.files.values())
    for image in source.headers() if isinstance(source, Images) else ():
        given.inputs.add(image.other_files)
    return source


def _reading(given: Invocation, model: HeaderFacts | None) -> ImageSettings:
    return reading_of(model or HeaderFacts(), **{name: given.chosen.get(name) for name in READING})


def _recursive(given: Invocation, source: Source) -> bool:
    """Keys with folders in them are sought in subfolders of the other inputs too."""
    return given["recursive"] or any("/" in key for key in source.keys)


def _are_paths(images: Any) -> bool:
    return isinstance(images, tuple) and all(isinstance(each, Path) for each in images)


def images_read_with(
    given: Invocation,
    settings: ImageSettings,
    listing: Mapping[str, Any],
    wanted: Collection[str] | None = None,
) -> Images:
    """The job's images: files and folders, or what a Python caller holds."""
    images, settings = given["images"], replace(settings, crop=given.get("crop"))
    if _are_paths(images):
        return _opened(given, open_images(images, settings, **listing, wanted=wanted))
    skip_bad = bool(listing.get("skip_bad"))
    held = given_images(keyed(listed(images, given.get("axes"))), settings, skip_bad)
    if listing.get("only"):
        held = replace(held, keys=select(held.keys, listing["only"], held.name))
    return _opened(given, held)


def images(given: Invocation, model: HeaderFacts | None = None) -> Images:
    """The command's IMAGES, read as the `model`'s were unless an option says otherwise."""
    return images_read_with(given, _reading(given, model), {name: given[name] for name in LISTING})


def all_images(given: Invocation) -> Images:
    """The `--images` that a model is to be applied to."""
    settings = ImageSettings(axes=given["axes"])
    return images_read_with(given, settings, {"recursive": given["recursive"]})


def images_for(given: Invocation, source: Source) -> Images | None:
    """The `--images` that a source was made from, if they are given."""
    if not given.has("images"):
        return None
    facts = source.header.facts
    settings = _reading(given, HeaderFacts(bands=facts.bands, value_range=facts.value_range))
    opened = source.images if isinstance(source, OpenedMaps) else None
    if isinstance(opened, Images) and opened.opened.keys() >= set(source.keys):
        return opened.read_with(settings)
    listing = {"recursive": _recursive(given, source)}
    return images_read_with(given, settings, listing, source.keys or None)


def images_or_descriptors(given: Invocation, model: HeaderFacts | None = None) -> Source:
    """The command's IMAGES, or an artifact of their descriptors given in their place."""
    first, *others = given["images"]
    piped = str(first) == "-" or (first.is_fifo() and first.suffix.lower() not in IMAGE_SUFFIXES)
    if others or not (piped or first.suffix.lower() == ".npz"):
        return images(given, model)
    given.refuse(("skip_bad", "axes", "device"), "is for images, not for stored descriptors")
    source = restrict(artifact(given, first, Kind.DESCRIPTORS), given["only"])
    for name in ("max_side", "bands", *(field.name for field in fields(DescriptorSettings))):
        stored = getattr(source.header.facts, name)
        if name in given.chosen and given[name] != stored:
            raise SettingError(f"{source.name} was described with {name} {stored}")
    return source


def artifact(given: Invocation, path: Path, *kinds: Kind) -> Source:
    """Open an artifact, which must be of one of these kinds."""
    given.inputs.add([path])
    return expect(open_artifact(path), *kinds)


def source(given: Invocation, *kinds: Kind) -> Source:
    """The command's INPUT: an artifact, maps in files, or a Python caller's arrays."""
    named = given["source"]
    maps = named if isinstance(named, Path) else given_labels(named)
    reading = MapOptions.of({**given, "names": given.names})
    if given.get("per") == "set":  # It pools by value, which is nonsense for objects' numbers.
        reading = replace(reading, maybe_objects=not reading.shared_ids)
    listing = given["only"], given["recursive"], given.run.workers
    sizes = partial(_truth_as_labels, given) if isinstance(given.get("truth"), Path) else None
    opened = open_maps(maps, kinds, reading, *listing, _image_headers(given, maps), sizes)
    if not (opened.planes or given.has("images")):
        given.refuse(["axes"], f"is for stacks, and {opened.name} holds none")
    return _opened(given, opened)


def _image_headers(given: Invocation, maps: object) -> Images | None:
    """Annotations and label stacks take their keys, sizes and planes from the images."""
    is_own = isinstance(maps, Source) or (
        isinstance(maps, Path) and (maps.suffix.lower() == ".npz" or listed_files(maps) is not None)
    )
    if is_own or not given.has("images"):
        return None
    images = given["images"]
    if _are_paths(images) and not all(each.is_dir() or each.is_file() for each in images):
        return None  # A pipe can be read only once.
    with suppress(DataError):  # A fault in the images is reported when they are read.
        return images_read_with(given, _reading(given, None), {"recursive": given["recursive"]}, ())
    return None


def _truth_as_labels(given: Invocation) -> Source:
    """For predictions that state no sizes, and have no file where they found nothing."""
    told = TruthOptions.of({**given, "names": given.names})
    shared = {name: getattr(told, name) for name in (*FOR_BOTH_SIDES, "numbering")}
    reading = MapOptions(**shared, both_sides=FOR_BOTH_SIDES)
    return open_maps(given["truth"], (Kind.LABELS,), reading, None, given["recursive"])


def regions_for(given: Invocation, source: Source) -> Source:
    """The `--regions` that go with a source."""
    listing = None, _recursive(given, source), given.run.workers
    reading = MapOptions(void="none")
    return _opened(given, open_maps(given["regions"], (Kind.LABELS,), reading, *listing))


def truth_for(
    given: Invocation, source: Source, complete: bool = True, announce: bool = True, **needs: Any
) -> truth.TruthSet:
    """The `--truth` of a source's keys. `needs` are further fields of `TruthOptions`."""
    reading = TruthOptions.of({**given, "names": given.names}, **needs)
    cropped = source if isinstance(source, Images) and given.get("crop") else None
    source = cropped.uncut() if cropped else source  # Truth is drawn on the whole images.
    masks = given_truth(given["truth"], source)
    found = truth.truth_for(source, masks, reading, given.run.workers, complete)
    given.inputs.add(path for paths in found.files.values() for path in paths)
    if announce:
        found.announce()
    return cropped_truth(found, cropped) if cropped else found
