"""A set of truth: paired with a source's keys, and read image by image."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from tmseg.core.errors import BadImageError, DataError, SettingError, some
from tmseg.core.header import ClassList, Header, Kind
from tmseg.core.raster import windows
from tmseg.core.records import Record, Source, Truth, digest
from tmseg.io.images.opening import open_image
from tmseg.io.keys.listing import key_of
from tmseg.io.keys.matching import Name, match_names
from tmseg.io.keys.pairing import no_truth, pair_files
from tmseg.io.masks import berkeley
from tmseg.io.masks.appearance import is_photograph
from tmseg.io.masks.class_lists import counted, ids_by_name, real_classes
from tmseg.io.masks.legend import Legend
from tmseg.io.masks.legend_rules import STROKES_GROUND_SHARE
from tmseg.io.masks.map_planes import MapFile, MapPlane, planes_of
from tmseg.io.masks.maps import Maps
from tmseg.io.masks.meaning import Meaning
from tmseg.io.masks.msrc import MSRC_CLASSES
from tmseg.io.masks.opening import Found, MaskSet, open_masks, stated
from tmseg.io.masks.options import TruthOptions
from tmseg.io.masks.records import on_pixels, read_record
from tmseg.parallel import Workers

log = logging.getLogger(__name__)

# A folder, a file or files; or by key, each image's masks as files or arrays, one per annotator.
TruthFiles = Path | list[Path] | Mapping[str, Sequence[MapFile]]


@dataclass(frozen=True)
class TruthSet:
    """Truth by key. `files` also has the keys of the same set that were not asked for."""

    files: Mapping[str, list[Path]]
    fetch: Callable[[str], Callable[[], Truth]]  # Like `Source.fetch`.
    options: TruthOptions
    description: str
    kind: Kind = Kind.LABELS
    # None where an id does not mean the same in every image. Empty if there are too many to list.
    classes: ClassList | None = None
    void_ids: tuple[int, ...] = ()  # Ids that would be classes, had they not been declared void.
    objects: bool = False
    arbitrary_ids: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def is_msrc(self) -> bool:
        return self.classes == real_classes(MSRC_CLASSES)

    def announce(self) -> None:
        """Say what the files were taken to mean."""
        log.info("truth: %s", self.description)
        for warning in self.warnings:
            log.warning("%s", warning)


def find_truth(
    truth: TruthFiles, keys: Collection[str], options: TruthOptions, complete: bool = True
) -> TruthSet:
    """Truth for keys whose images are not at hand."""
    return truth_for(Source("", Header(Kind.IMAGES), list(keys)), truth, options, None, complete)


def truth_for(
    source: Source,
    truth: TruthFiles | Source,
    options: TruthOptions,
    workers: Workers | None = None,
    complete: bool = True,
) -> TruthSet:
    """Truth for all of a source's images or predictions, or unless `complete`, for some."""
    header, path = source.header, truth if isinstance(truth, Path) else None
    name, has_classes = str(path or "the truth"), options.names or header.classes is not None
    expected = (
        header.kind if header.kind == Kind.BOUNDARIES else Kind.LABELS if has_classes else None
    )
    maybe_objects = options.strokes or bool(header.facts.objects)
    options = replace(options, expected=options.expected or expected, maybe_objects=maybe_objects)
    _check_pairing(source, path, options)
    files: dict[str, Sequence[MapFile]] = {}

    def find(masks: Path | None) -> Found:
        assert not isinstance(truth, Source)
        files.update(_paired(source, masks or truth, options))
        return Found(files, [key for key in _file_keys(source) if key in files])

    if isinstance(truth, Source):
        masks = stated(truth, options)
    else:
        masks = open_masks(name, path, find, options, workers or Workers(), source)
    opened, legend = masks.source, masks.meaning if isinstance(masks.meaning, Legend) else None
    asked, warnings = _asked(source, masks, complete), legend.warnings if legend else ()
    _refuse_unused(source, masks, options)
    if blank := [key for key in asked if key in masks.undrawn and not options.no_void]:
        fate = "left out" if options.strokes else "taken as background; --only picks planes"
        warnings += (f"{name}: nothing is drawn on {counted(len(blank), 'plane')}: {fate}",)
    left_out = set(blank if options.strokes else ())
    paths = {
        key: [each for each in given if isinstance(each, Path)] for key, given in files.items()
    }
    paths = {key: paths[key] for key in paths.keys() - source.stacks().keys()} | {
        key: paths.get(key) or [*filter(None, [opened.files.get(key)])]
        for key in opened.keys
        if key not in left_out
    }
    count = sum(len(masks.planes.get(key, [key])) for key in asked if key not in left_out)
    has_classes = opened.header.shared_ids and count == len(asked) - len(left_out)
    if masks.planes:
        _check_places(source, masks.planes)
    elif options.strokes:
        _check_shapes_cover(opened, asked, options)
    return TruthSet(
        paths,
        partial(_fetch, masks, has_classes),
        options,
        masks.meaning.described(count, has_classes)
        if masks.meaning
        else counted(count, "Berkeley file"),
        Kind.BOUNDARIES if opened.header.kind == Kind.BOUNDARIES else Kind.LABELS,
        legend.classes if legend and has_classes else None,
        legend.void_ids if legend else (),
        bool(opened.header.facts.objects),
        bool(opened.header.facts.arbitrary_ids),
        warnings,
    )


def _check_pairing(source: Source, path: Path | None, options: TruthOptions) -> None:
    if path and not path.exists():
        raise DataError(f"{path}: no such truth file or folder")
    if options.annotator and not (path and path.is_dir()):
        raise SettingError("--annotator needs truth in one subfolder per annotator")
    if options.suffix and all(options.pairing.stems(key) == [key] for key in source.stacks()):
        raise SettingError(f"--suffix {options.suffix}: no key ends so: {some(source.stacks(), 3)}")


def _file_keys(source: Source) -> list[str]:
    """A stack's truth is one file, or a file for each plane that was drawn."""
    return [*source.stacks(), *(key for key in source.keys if key in source.planes)]


def _paired(
    source: Source, truth: TruthFiles, options: TruthOptions
) -> Mapping[str, Sequence[MapFile]]:
    keys, (first, *more) = _file_keys(source), source.stacks()
    found: Mapping[str, Sequence[MapFile]]
    if isinstance(truth, Mapping):
        found = truth
    elif isinstance(truth, Path) and truth.is_dir():
        search = partial(pair_files, truth, pairing=options.pairing, annotator=options.annotator)
        found, own_file = (
            search(keys, is_photograph=_is_photograph),
            source.files.get(source.keys[0]),
        )
        # A single result goes by its image's key, or failing that by its own file's name.
        if not more and own_file and found.keys().isdisjoint(keys):
            by_name = search([own_file.stem], is_photograph=_is_photograph)
            found = {first if key == own_file.stem else key: by_name[key] for key in by_name}
    else:
        listed = [truth] if isinstance(truth, Path) else truth
        paths = {Name(key_of(Path(each.name)), each.suffix): each for each in listed}
        matched = match_names(paths, keys, options.pairing, "the truth", any_folder=True)
        found = {key: [paths[each]] for key, each in matched.items()}
        # One file named for one image is that image's truth, whatever either is called.
        found = found or ({} if more or len(paths) > 1 else {first: [*paths.values()]})
    if found.keys().isdisjoint(keys):
        raise no_truth(truth if isinstance(truth, Path) else Path("the truth"), [first, *more])
    return found


def _is_photograph(path: Path) -> bool:
    try:
        plane = next(iter(planes_of("", path, TruthOptions()).values()))
        stored = plane.read(plane.windows()[0])
    except DataError:  # A JPEG, or a TIFF of many bands.
        return True
    return stored is not None and is_photograph(stored.values)


def _asked(source: Source, masks: MaskSet, complete: bool) -> list[str]:
    """The source's keys that have truth."""
    name, held = masks.source.name, set(masks.source.keys)
    missing = [key for key in source.keys if key not in held]
    if missing and (complete or missing == source.keys):
        if masks.planes and not (masks.source.planes or source.planes):
            raise no_truth(Path(name), missing)
        raise DataError(
            f"{name}: no truth for {some(missing)}; it has {some(masks.source.keys, 3)}"
        )
    return [key for key in source.keys if key in held]


def _refuse_unused(source: Source, masks: MaskSet, options: TruthOptions) -> None:
    """An option for both sides must act on the truth or on the labels."""
    for option, reason in masks.unused.items():
        may_serve_labels = isinstance(source, Maps) and option.split()[0] in options.both_sides
        if not may_serve_labels or option in getattr(source, "unused", ()):
            raise SettingError(reason)


def _check_places(source: Source, planes: Mapping[str, list[MapPlane]]) -> None:
    """Truth of the right size may still show another part of the map."""
    for key in source.in_tiff & planes.keys() & source.files.keys():
        truth = planes[key][0]
        if truth.tiff and (own := truth.calibration.transform):
            with suppress(BadImageError):
                other = open_image(source.files[key], as_map=True).calibration.transform or own
                corners = [[0, truth.tiff.size[1]], [0, truth.tiff.size[0]], [1, 1]]
                shift = np.abs(np.subtract(own, other).reshape(2, 3) @ corners).max()
                if shift > np.hypot(own[0], own[3]) / 2:
                    raise DataError(
                        f"{truth.name}: it lies elsewhere on the map than {source.files[key]}; "
                        "resample it onto that grid, as gdalwarp -r near does"
                    )


def _check_shapes_cover(shapes: Source, keys: list[str], options: TruthOptions) -> None:
    """In GIS tools, QuPath and ImageJ, people outline samples of each class and leave the rest."""
    background = ids_by_name(shapes.header.classes or ()).get("background")
    suffixes = {file.suffix.lower() for file in shapes.files.values()}
    may_be_samples = shapes.in_tiff or suffixes & {".geojson", ".zip", ".roi"}
    if (
        options.void
        or options.objects
        or not may_be_samples
        or len(shapes.header.classes or ()) < 3
    ):
        return
    for key in keys:
        labels = shapes.load(key).arrays["labels"]
        ground = sum(np.count_nonzero(labels[w] == background) for w in windows(labels.shape, 4096))
        if ground <= STROKES_GROUND_SHARE * np.prod(labels.shape):
            return
    raise DataError(
        f"{shapes.name}: the shapes cover under 10% of every image. If the rest is unlabelled, "
        "give --truth-void background; if it is a class, give --truth-void none"
    )


def _fetch(masks: MaskSet, has_classes: bool, key: str) -> Callable[[], Truth]:
    if not masks.planes:
        name = f"{masks.source.name} ({key})"
        return partial(_loaded_truth, name, masks.source.fetch(key), has_classes)
    planes = [each.fetched() for each in masks.planes[key]]
    return partial(_joined_truth, planes, masks.meaning, has_classes)


def _loaded_truth(name: str, load: Callable[[], Record], has_classes: bool) -> Truth:
    record = load()
    size, arrays = record.geometry.size, record.arrays
    if record.kind == Kind.BOUNDARIES:
        return Truth(name, size, [], [record.geometry.expand(arrays["strength"]) > 0])
    objects = record.geometry.expand(arrays["objects"]) if "objects" in arrays else None
    return Truth(
        name, size, [record.geometry.expand(arrays["labels"])], None, has_classes, [], objects
    )


def _file_truth(plane: MapPlane, meaning: Meaning, has_classes: bool) -> Truth:
    if plane.is_large:
        return _loaded_truth(plane.name, partial(read_record, "", plane, meaning), has_classes)
    if (stored := plane.read()) is None or meaning is None:
        return berkeley.read_truth(plane.content, plane.name)
    truth = _loaded_truth(plane.name, partial(on_pixels, "", stored, meaning), has_classes)
    return replace(truth, stored=[stored.values] * len(truth.segmentations))


def _joined_truth(planes: list[MapPlane], meaning: Meaning, has_classes: bool) -> Truth:
    """What all of an image's annotators drew."""
    first, *_ = parts = [_file_truth(plane, meaning, has_classes) for plane in planes]
    if len({m.shape for p in parts for m in p.segmentations + (p.boundaries or [])}) > 1:
        raise DataError(f"{first.source}: this image's annotations differ in size")
    if len(parts) == 1:
        return first
    drawn = [part.boundaries for part in parts if part.boundaries is not None]
    regions = [part.segmentations for part in parts if part.segmentations]
    if len(parts) not in (len(drawn), len(regions)):
        raise DataError(f"{first.source}: annotators' files differ in kind")
    if first.objects is not None:
        raise DataError(f"{first.source}: objects need one annotator; choose with --annotator")
    return Truth(
        first.source,
        first.shape,
        [m for maps in regions for m in maps] if len(regions) == len(parts) else [],
        [m for maps in drawn for m in maps] if len(drawn) == len(parts) else None,
        stored=[m for part in parts for m in part.stored or part.segmentations],
    )


def digests(truth: Truth) -> tuple[str, str]:
    """Of what the truth means, and of the values that its files hold for that.

    The first survives saving the masks in another form; the second, another numbering.
    """
    meant, drawn = truth.segmentations, truth.boundaries or []
    stored = [np.where(ids < 0, ids, values) for ids, values in zip(meant, truth.stored or meant)]
    return digest(*meant, *drawn), digest(*stored, *drawn)


def check_size(truth: Truth, size: tuple[int, int], key: str) -> None:
    if truth.shape != size:
        hint = "; it is transposed, so one of them was rotated" if truth.shape == size[::-1] else ""
        raise DataError(
            f"{truth.source}: the truth is {truth.shape[1]}x{truth.shape[0]}, "
            f"but {key} is {size[1]}x{size[0]}{hint}"
        )
