"""A set of truth: paired with a source's keys, and read image by image."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from tmseg.core.errors import DataError, SettingError, some
from tmseg.core.header import ClassList, Header, Kind
from tmseg.core.raster import windows
from tmseg.core.records import VOID, Source, Truth, digest
from tmseg.io.annotations.reading import frame_in
from tmseg.io.images.grids import check_same_grid
from tmseg.io.keys.listing import key_of
from tmseg.io.keys.matching import Name, match_names
from tmseg.io.keys.pairing import no_truth, pair_files
from tmseg.io.masks.appearance import is_photograph
from tmseg.io.masks.class_lists import counted, ids_by_name, real_classes
from tmseg.io.masks.legend import Legend
from tmseg.io.masks.legend_rules import STROKES_GROUND_SHARE
from tmseg.io.masks.map_planes import MapFile, planes_of
from tmseg.io.masks.maps import OpenedMaps
from tmseg.io.masks.msrc import MSRC_CLASSES
from tmseg.io.masks.opening import Found, MaskSet, open_masks
from tmseg.io.masks.options import EMPTY_PLANES, TruthOptions
from tmseg.io.masks.records import loaded_truth, read_truth
from tmseg.parallel import Workers

log = logging.getLogger(__name__)

# A folder, a file or files; or by key, each image's masks as files or arrays, one per annotator.
TruthFiles = Path | list[Path] | Mapping[str, Sequence[MapFile]]
# With fewer blank planes than this, a lone drawn one is no sign of partial truth.
_FEWEST_UNDRAWN_PLANES = 3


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
    header = source.header
    _check_pairing(source, truth if isinstance(truth, Path) else None, options)
    if options.expected is None and header.kind == Kind.BOUNDARIES:
        options = replace(options, expected=Kind.BOUNDARIES)
    elif options.expected is None and (options.names or header.classes is not None):
        options = replace(options, expected=Kind.LABELS)
    options = replace(options, maybe_objects=options.strokes or bool(header.facts.objects))
    name = str(truth) if isinstance(truth, Path) else "the truth"
    masks = open_masks(name, truth, partial(_paired, source, options), options, workers, source)
    asked = _asked(source, masks, complete)
    # An option for both sides must act on the truth or on the labels.
    masks.refuse_unused(options, source.unused if isinstance(source, OpenedMaps) else masks.unused)
    if not masks.are_shapes:  # Those are drawn on the source's own grid.
        _check_places(source, masks, asked)
    if not masks.planes and options.strokes and not (options.void or options.objects):
        _check_shapes_cover(masks.source, asked)
    return _truth_set(masks, asked, options)


def _truth_set(masks: MaskSet, asked: list[str], options: TruthOptions) -> TruthSet:
    source, meaning = masks.source, masks.meaning
    legend = meaning if isinstance(meaning, Legend) else Legend()
    files, warnings = dict(masks.files), legend.warnings
    blank = [key for key in asked if key in masks.undrawn and not options.no_void]
    if blank:
        fate = "left out"
        if not options.skips_empty_planes:
            _check_planes_drawn(source, asked, blank)
            fate = f"taken as background; --truth-void {EMPTY_PLANES} leaves them out"
        warnings += (f"{source.name}: nothing is drawn on {counted(len(blank), 'plane')}: {fate}",)
        files = {key: files[key] for key in sorted(files.keys() - set(blank * options.strokes))}
    counts = [len(masks.planes.get(key, [key])) for key in asked if key in files]
    if not counts:
        raise DataError(f"{source.name}: nothing is drawn on any of its planes")
    has_classes = source.header.shared_ids and max(counts) == 1
    description = counted(sum(counts), "Berkeley file")
    return TruthSet(
        files,
        partial(_fetch, masks, has_classes, set(blank * options.empty_planes_are_void)),
        options,
        meaning.described(sum(counts), has_classes) if meaning else description,
        kind=Kind.BOUNDARIES if source.header.kind == Kind.BOUNDARIES else Kind.LABELS,
        classes=legend.classes if has_classes else None,
        void_ids=legend.void_ids,
        objects=bool(source.header.facts.objects),
        arbitrary_ids=bool(source.header.facts.arbitrary_ids),
        warnings=warnings,
    )


def _check_planes_drawn(truth: Source, asked: list[str], blank: list[str]) -> None:
    """Stop if the `blank` planes would count as background, but seem not to have been drawn.

    A body's planes lie together. So where most drawn planes have no drawn neighbour, somebody
    probably drew only those.
    """
    planes = (truth.planes[key] for key in set(asked) & truth.planes.keys() - set(blank))
    drawn = {(plane.stack, plane.number) for plane in planes}
    alone = sum(not {(stack, n - 1), (stack, n + 1)} & drawn for stack, n in drawn)
    if len(blank) < _FEWEST_UNDRAWN_PLANES or 2 * alone <= len(drawn):
        return
    # A blank plane has one value throughout, which may be void already.
    if any(truth.load(key).arrays["labels"][:1, :1] != VOID for key in blank):
        raise DataError(
            f"{truth.name}: only lone planes have labels. If the others were not drawn, give "
            f"--truth-void {EMPTY_PLANES}; if they are background, give --truth-void none"
        )


def _check_pairing(source: Source, path: Path | None, options: TruthOptions) -> None:
    if path and not path.exists():
        raise DataError(f"{path}: no such truth file or folder")
    if options.annotator and not (path and path.is_dir()):
        raise SettingError("--annotator needs truth in one subfolder per annotator")
    if options.suffix and all(options.pairing.stems(key) == [key] for key in source.stacks()):
        raise SettingError(f"--suffix {options.suffix}: no key ends so: {some(source.stacks(), 3)}")


def _paired(source: Source, options: TruthOptions, truth: TruthFiles) -> Found:
    first, *more = stacks = list(source.stacks())
    # A stack's truth is one file, or a file for each plane that was drawn.
    keys = stacks + [key for key in source.keys if key in source.planes]
    found: Mapping[str, Sequence[MapFile]]
    if isinstance(truth, Mapping):
        found = truth
    elif isinstance(truth, Path) and truth.is_dir():
        rules = options.pairing, options.annotator, _is_photograph
        found, own = pair_files(truth, keys, *rules), source.files.get(source.keys[0])
        # A single result goes by its image's key, or failing that by its own file's name.
        if own and not more and found.keys().isdisjoint(keys):
            by_name = pair_files(truth, [own.stem], *rules)
            found = {first if key == own.stem else key: by_name[key] for key in by_name}
    else:
        listed = [truth] if isinstance(truth, Path) else truth
        paths = {Name(key_of(Path(each.name)), each.suffix): each for each in listed}
        matched = match_names(paths, keys, options.pairing, "the truth", any_folder=True)
        found = {key: [paths[each]] for key, each in matched.items()}
        # One file named for one image is that image's truth, whatever either is called.
        found = found or ({} if more or len(listed) > 1 else {first: listed})
    if found.keys().isdisjoint(keys):
        raise no_truth(truth if isinstance(truth, Path) else Path("the truth"), stacks)
    return Found(found, [key for key in keys if key in found])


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
        raise DataError(f"{name}: no truth for {some(missing)}; it has {some(sorted(held), 3)}")
    return [key for key in source.keys if key in held]


def _check_places(source: Source, masks: MaskSet, keys: list[str]) -> None:
    """Refuse georeferenced truth that has the right size, but shows another part of the map."""
    for key in filter((source.in_tiff & masks.source.in_tiff).__contains__, keys):
        frame, name = frame_in(source, key), str(source.files.get(key, source.name))
        stated = [(each.name, each.calibration) for each in masks.planes.get(key, ())]
        for own, place in stated or [(masks.source.name, frame_in(masks.source, key).calibration)]:
            check_same_grid(frame.size, own, place, name, frame.calibration)


def _check_shapes_cover(shapes: Source, keys: list[str]) -> None:
    """Stop if shapes cover so little that the rest may be unlabelled, and not the background.

    In GIS tools, QuPath and ImageJ, people often outline only samples of each class.
    """
    ids = ids_by_name(shapes.header.classes or ())
    suffixes = {file.suffix.lower() for file in shapes.files.values()}
    if len(ids) < 3 or not (shapes.in_tiff or suffixes & {".geojson", ".zip", ".roi"}):
        return
    for key in keys:
        labels = shapes.load(key).arrays["labels"]
        parts = (labels[window] for window in windows(labels.shape, 4096))
        ground = sum(np.count_nonzero(part == ids.get("background")) for part in parts)
        if ground <= STROKES_GROUND_SHARE * np.prod(labels.shape):
            return
    raise DataError(
        f"{shapes.name}: the shapes cover under 10% of every image. If the rest is unlabelled, "
        "give --truth-void background; if it is a class, give --truth-void none"
    )


def _fetch(masks: MaskSet, has_classes: bool, void: set[str], key: str) -> Callable[[], Truth]:
    """Read a key's truth, and return the call that decodes it. The `void` keys get no label."""
    if key in void:
        return partial(_all_void, _fetch(masks, has_classes, set(), key))
    if not masks.planes or (key in masks.renumbered and len(masks.planes[key]) == 1):
        name = f"{masks.source.name} ({key})"
        return partial(loaded_truth, name, masks.source.fetch(key), has_classes)
    planes = [each.fetched() for each in masks.planes[key]]
    return partial(read_truth, planes, masks.meaning, has_classes)


def _all_void(load: Callable[[], Truth]) -> Truth:
    truth = load()
    return replace(truth, segmentations=[np.full(truth.shape, VOID, np.int32)], stored=[])


def digests(truth: Truth) -> tuple[str, str]:
    """Two digests: of what the truth means, and of the values that its files hold for that.

    The first survives saving the masks in another form; the second, another numbering.
    """
    meant, drawn = truth.segmentations, truth.boundaries or []
    stored = [np.where(ids < 0, ids, values) for ids, values in zip(meant, truth.stored or meant)]
    return digest(*meant, *drawn), digest(*stored, *drawn)


def check_size(truth: Truth, size: tuple[int, int], key: str) -> None:
    """Raise an error unless the truth has the size of its image, whose key is `key`."""
    if truth.shape != size:
        hint = "; it is transposed, so one of them was rotated" if truth.shape == size[::-1] else ""
        raise DataError(
            f"{truth.source}: the truth is {truth.shape[1]}x{truth.shape[0]}, "
            f"but {key} is {size[1]}x{size[0]}{hint}"
        )
