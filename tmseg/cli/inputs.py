"""Opening what a command's options name. Each file is remembered, so that no output replaces it."""

from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from tmseg.cli.given import Given
from tmseg.core.errors import DataError, SettingError
from tmseg.core.header import Facts, Kind
from tmseg.core.records import Source
from tmseg.core.settings.images import ImageSettings
from tmseg.core.settings.topics import DescriptorSettings
from tmseg.io.artifacts.archive import expect, open_artifact
from tmseg.io.images.sources import Images, open_images
from tmseg.io.keys.listing import IMAGE_SUFFIXES
from tmseg.io.masks import truth
from tmseg.io.masks.class_lists import class_list
from tmseg.io.masks.maps import MapOptions, open_maps, restrict
from tmseg.io.masks.truth import TruthOptions, TruthSet
from tmseg.stages.reading import reading_of

AnySource = TypeVar("AnySource", bound=Source)


def _opened(given: Given, source: AnySource) -> AnySource:
    given.inputs.add(source.files.values())
    return source


def _reading(given: Given, model: Facts | None) -> ImageSettings:
    chosen = {name: given.if_chosen(name) for name in ("max_side", "bands")}
    return reading_of(model or Facts(), **chosen)


def _recursive(given: Given, source: Source) -> bool:
    """Keys with folders in them are sought in subfolders of the other inputs too."""
    return given["recursive"] or any("/" in key for key in source.keys)


def images(given: Given, model: Facts | None = None) -> Images:
    """The command's IMAGES, read as the `model`'s were unless an option says otherwise."""
    listing = {name: given[name] for name in ("recursive", "only", "skip_bad")}
    return _opened(given, open_images(given["images"], _reading(given, model), **listing))


def all_images(given: Given) -> Images:
    """The `--images` that a model is to be applied to."""
    return _opened(given, open_images(given["images"], recursive=given["recursive"]))


def images_for(given: Given, source: Source) -> Images:
    """The `--images` that a source was made from."""
    facts = source.header.facts
    settings = _reading(given, Facts(bands=facts.bands, value_range=facts.value_range))
    recursive, wanted = _recursive(given, source), source.keys or None
    return _opened(
        given, open_images(given["images"], settings, recursive=recursive, wanted=wanted)
    )


def images_or_descriptors(given: Given, model: Facts | None = None) -> Source:
    first, *others = given["images"]
    piped = str(first) == "-" or (first.is_fifo() and first.suffix.lower() not in IMAGE_SUFFIXES)
    if others or not (piped or first.suffix.lower() == ".npz"):
        return images(given, model)
    source = restrict(artifact(given, first, Kind.DESCRIPTORS), given["only"])
    for name in ("max_side", "bands", *(field.name for field in fields(DescriptorSettings))):
        stored = getattr(source.header.facts, name)
        if name in given.chosen and given[name] != stored:
            raise SettingError(f"{source.name} was described with {name} {stored}")
    return source


def artifact(given: Given, path: Path, *kinds: Kind) -> Source:
    given.inputs.add([path])
    return expect(open_artifact(path), *kinds)


def _with_names(given: Given) -> Given:
    """Both sides need the class list, and a pipe can be read only once."""
    given["names"] = class_list(given.get("names"))
    return given


def source(given: Given, *kinds: Kind) -> Source:
    """The command's INPUT: an artifact, or maps in files."""
    listing = given["only"], given["recursive"], given.run.workers
    reading = MapOptions.of(_with_names(given))
    path, images = given["source"], None
    is_artifact = path.suffix.lower() == ".npz" or not (path.is_dir() or path.is_file())
    if given.get("images") and not is_artifact and all(each.is_dir() for each in given["images"]):
        # Annotation files need the images' keys. A fault in the images is reported later.
        with suppress(DataError):
            settings, recursive = _reading(given, None), given["recursive"]
            images = open_images(given["images"], settings, recursive=recursive, wanted=())
    return _opened(given, open_maps(path, kinds, reading, *listing, images))


def regions_for(given: Given, source: Source) -> Source:
    listing = None, _recursive(given, source), given.run.workers
    reading = MapOptions(void="none")
    return _opened(given, open_maps(given["regions"], (Kind.LABELS,), reading, *listing))


def truth_for(
    given: Given, source: Source, complete: bool = True, announce: bool = True, **needs: Any
) -> TruthSet:
    """The `--truth` of a source's keys. `needs` are further fields of `TruthOptions`."""
    reading = TruthOptions.of(_with_names(given), **needs)
    found = truth.truth_for(source, given["truth"], reading, given.run.workers, complete)
    given.inputs.add(path for paths in found.files.values() for path in paths)
    if announce:
        found.announce()
    return found
