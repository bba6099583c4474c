"""A command's INPUT: labels or boundaries in an artifact, masks, annotations or arrays."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from tmseg.core.errors import DataError, MissingImagesError, SettingError, some
from tmseg.core.header import Kind
from tmseg.core.records import Source
from tmseg.io.artifacts import schema
from tmseg.io.artifacts.archive import expect
from tmseg.io.keys.listing import check_key, find_files
from tmseg.io.keys.matching import EXTENSIONS
from tmseg.io.keys.splits import select
from tmseg.io.masks.legend import Legend
from tmseg.io.masks.map_planes import MapFile, planes_of
from tmseg.io.masks.opening import Found, MaskSet, open_masks
from tmseg.io.masks.options import MapOptions
from tmseg.io.masks.stored_map import MAP_KINDS
from tmseg.io.masks.strengths import StrengthScale
from tmseg.io.output.folder_index import INDEX, listed_files, read_index
from tmseg.parallel import Workers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OpenedMaps(Source):
    """The labels, and what the command's other inputs can use of their opening."""

    # The options that did nothing here, and so must serve the truth.
    unused: Mapping[str, str] = field(default_factory=dict)
    images: Source | None = None


def open_maps(
    given: Path | Mapping[str, MapFile] | Source,
    kinds: tuple[Kind, ...],
    options: MapOptions = MapOptions(),  # noqa: B008 - frozen
    only: Path | None = None,
    recursive: bool = False,
    workers: Workers | None = None,
    images: Source | None = None,
    truth: Callable[[], Source] | None = None,
) -> Source:
    """A source of one of the kinds. Files of `ucm2` or `segs` have the kind 'berkeley'.

    Annotations take their keys, sizes, planes and place from `images`, or else from `truth`.
    """
    given = given.parent if isinstance(given, Path) and given.name == INDEX else given
    name = str(given) if isinstance(given, Path) else "labels"
    possible = [kind for kind in MAP_KINDS if kind in kinds]

    def find(masks: Path | Mapping[str, MapFile]) -> Found:
        if not possible:
            made_by = schema.MADE_BY[kinds[0]]
            raise DataError(f"{name}: this needs {kinds[0]}, as made by tmseg {made_by}")
        if isinstance(masks, Path):  # A data set's own folder of masks is read with its subfolders.
            return _listed(masks, recursive or masks != given)._replace(only=only)
        return Found.of(masks)._replace(only=only)

    options = replace(options, expected=possible[0] if len(possible) == 1 else None)
    masks = open_masks(
        name, given, find, options, workers, images, recursive=recursive, truth=truth
    )
    source = expect(masks.source, *kinds)
    masks.refuse_unused(options, ())
    _announce(masks)
    header = replace(source.header, skipped={}) if only else source.header
    if options.shared_ids and not header.shared_ids:
        if not header.kind.has_labels:
            raise SettingError(f"--shared-ids and --match are for labels; {name} holds none")
        # Ids that the user calls shared are classes. Only tmseg's topics have no list of them.
        header = replace(header, shared_ids=True, classes=header.classes or ())
    source = replace(source, header=header)
    source = source if masks.planes else restrict(source, only)
    return OpenedMaps(**vars(source), unused=masks.unused, images=images)


def restrict(source: Source, only: Path | None) -> Source:
    """Only the listed images. All of them are there, so what was skipped no longer matters."""
    if only is None:
        return source
    keys = select(source.keys, only, source.name)
    return replace(source, keys=keys, header=replace(source.header, skipped={}))


def _listed(path: Path, recursive: bool) -> Found:
    """The files by key, and the header in the index if tmseg wrote the folder."""
    if not path.is_dir() or (files := listed_files(path)) is None:
        files = find_files([path], EXTENSIONS - {".seg"}, recursive)
        # A single result may be saved under any name, and knows its image's.
        first = None if path.is_dir() else next(iter(planes_of("", path, MapOptions()).values()))
        key = first and first.mark.get("key")
        return Found.of({check_key(key, path): path} if isinstance(key, str) else files)
    if missing := [key for key, file in files.items() if not file.exists()]:
        raise MissingImagesError(f"{path}: its index lists missing images: {some(missing)}")
    try:
        header = schema.parse_header(read_index(path) or {})
        schema.require(files and header.kind in MAP_KINDS, "it lists no maps")
    except (ValueError, TypeError, KeyError) as error:
        raise DataError(f"{path}: not a folder of labels or boundaries: {error}") from error
    return Found.of(files)._replace(header=header)


def _announce(masks: MaskSet) -> None:
    """Say what another tool's masks were taken to mean, unless their values were kept."""
    source, meaning = masks.source, masks.meaning
    if isinstance(meaning, StrengthScale) and meaning.dark:
        log.warning("%s: these edges are dark on white, so they are read inverted", source.name)
    if isinstance(meaning, Legend) and masks.is_counted:
        if meaning.void_words or any(value != id_ for value, id_ in (meaning.table or {}).items()):
            log.info("labels: %s", meaning.described(len(source.keys), source.header.shared_ids))
        for warning in meaning.warnings:
            log.warning("%s", warning)
