"""A set of truth: found by key, given one meaning, and read image by image."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tmseg.core.errors import DataError, SettingError, some
from tmseg.core.header import ClassList, Kind
from tmseg.core.records import Source, Truth
from tmseg.io.annotations import open_annotations, voc
from tmseg.io.annotations.reading import AnnotationSet
from tmseg.io.keys.pairing import Pairing, no_truth, pair_files, pair_lone_file
from tmseg.io.masks.label_sets import counted, described, legend_of
from tmseg.io.masks.legend import Legend
from tmseg.io.masks.legend_rules import Rules
from tmseg.io.masks.map_kind import Look, true_kind
from tmseg.io.masks.msrc import MSRC_CLASSES, is_msrc
from tmseg.io.masks.stored_map import MapFile, NamedArray, fetch_map, name_of
from tmseg.io.masks.strengths import StrengthScale
from tmseg.io.masks.truth_files import fetch_truth
from tmseg.io.masks.value_counts import Survey, is_photograph, survey_files
from tmseg.parallel import Workers

log = logging.getLogger(__name__)

# A folder or a file; or by key, each image's masks as files or arrays, one per annotator.
TruthInput = Path | Mapping[str, Sequence[MapFile]]


@dataclass(frozen=True)
class TruthOptions:
    """What the user said of the truth, and what the caller needs of it."""

    kind: str | None = None
    void: int | str | None = None  # A value, an id, a class name, R,G,B or "none".
    annotator: str | None = None
    names: ClassList | None = None
    suffix: str | None = None
    truth_suffix: str | None = None
    expected: Kind | None = None  # What thin lines are: a class, or boundaries.
    strokes: bool = False  # Stop and ask where 0 may mean "not painted".

    def __post_init__(self) -> None:
        if self.kind not in (None, Kind.LABELS, Kind.BOUNDARIES):
            raise SettingError(f"--truth-kind must be labels or boundaries, not '{self.kind}'")

    @classmethod
    def of(cls, flags: Mapping[str, Any], **needs: Any) -> "TruthOptions":
        """From a command's options, with `names` as a class list. `--void` serves both sides."""
        void = flags.get("void") if flags.get("truth_void") is None else flags["truth_void"]
        same: dict[str, Any] = {
            name: flags.get(name) for name in ("annotator", "names", "suffix", "truth_suffix")
        }
        return cls(flags.get("truth_kind"), void, **same, **needs)

    def rules(self, source: object) -> Rules:
        return Rules(str(source), "--truth-void", self.void, self.names, self.strokes)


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
    is_msrc: bool = False
    arbitrary_ids: bool = False
    warnings: tuple[str, ...] = ()

    def announce(self) -> None:
        """Say what the files were taken to mean."""
        log.info("truth: %s", self.description)
        for warning in self.warnings:
            log.warning("%s", warning)

    @classmethod
    def of_shapes(cls, name: str, shapes: AnnotationSet, options: TruthOptions) -> "TruthSet":
        """Truth from an annotation tool, whose maps already hold class ids and VOID."""
        legend = Legend(shapes.classes, void_words=shapes.void_names)
        if (id_ := options.rules(name).void_class(shapes.classes)) is not None:
            words = *legend.void_words, str(options.void)
            legend = replace(legend.without(id_), void_words=words)
        return cls(
            {key: [file] for key, file in shapes.files.items()},
            lambda key: partial(_class_map_truth, f"{name} ({key})", shapes.fetch(key), legend),
            options,
            described(len(shapes.keys), legend),
            classes=legend.classes,
            void_ids=legend.void_ids,
            arbitrary_ids=shapes.arbitrary_ids,
        )


def _class_map_truth(name: str, load: Callable[[], np.ndarray], legend: Legend) -> Truth:
    labels = legend.voided(load())
    return Truth(name, labels.shape, [labels], has_classes=True)


def truth_for(
    source: Source,
    truth: TruthInput,
    options: TruthOptions,
    workers: Workers | None = None,
    complete: bool = True,
) -> TruthSet:
    """Truth for a source's images or predictions, whose kind tells what thin lines are."""
    header = source.header
    if isinstance(truth, Path):
        if annotated := _annotated(source, truth, options, complete):
            return annotated
        truth, listed = voc.masks_in(truth)
        options = replace(options, names=listed or options.names)
    if options.expected is None and header.kind == Kind.BOUNDARIES:
        options = replace(options, expected=Kind.BOUNDARIES)
    elif options.expected is None and (options.names or header.classes is not None):
        options = replace(options, expected=Kind.LABELS)
    if isinstance(truth, Path) and truth.is_dir() and len(source.files) == len(source.keys) == 1:
        # A single result goes by its image's key, or failing that by its own file's name.
        (key,), (file,) = source.keys, source.files.values()
        files = _paired(truth, [key], options)
        if key not in files and file.stem in (by_name := _paired(truth, [file.stem], options)):
            return _opened(
                str(truth), {key: by_name.pop(file.stem)} | by_name, [key], options, workers
            )
    return find_truth(truth, source.keys, options, complete, workers)


def _annotated(
    source: Source, path: Path, options: TruthOptions, complete: bool
) -> TruthSet | None:
    """Truth from an annotation tool's shapes, if that is what the path holds."""
    if options.truth_suffix is not None:
        return None
    folder = path / (options.annotator or "")
    shapes = open_annotations(folder, options.names, source, suffix=options.suffix)
    if shapes is None:
        return None
    if len(source.keys) == 1 and shapes.keys == [path.stem]:  # One file, named for one image.
        shapes = replace(shapes, entries={source.keys[0]: shapes.entries[path.stem]})
    missing = [key for key in source.keys if key not in shapes.entries]
    if missing and (complete or missing == source.keys):
        raise DataError(f"{path}: no truth for {some(missing)}; it has {some(shapes.keys, 3)}")
    return TruthSet.of_shapes(str(path), shapes, options)


def find_truth(
    truth: TruthInput,
    keys: Collection[str],
    options: TruthOptions,
    complete: bool = True,
    workers: Workers | None = None,
) -> TruthSet:
    """Truth for all the keys if `complete`, or else for those that have some."""
    name = str(truth) if isinstance(truth, Path) else "the truth"
    files = _paired(truth, keys, options) if isinstance(truth, Path) else truth
    missing = [key for key in keys if key not in files]
    if missing and (complete or len(missing) == len(keys)):
        if isinstance(truth, Path):
            raise no_truth(truth, missing)
        raise DataError(f"there is no truth for {some(missing)}")
    return _opened(name, files, [key for key in keys if key in files], options, workers)


def _paired(path: Path, keys: Collection[str], options: TruthOptions) -> dict[str, list[Path]]:
    if not path.exists():
        raise DataError(f"{path}: no such truth file or folder")
    pairing = Pairing(options.suffix, options.truth_suffix, options.annotator)
    if path.is_dir():
        return pair_files(path, keys, pairing, _is_photograph)
    return pair_lone_file(path, keys, pairing)


def _is_photograph(path: Path) -> bool:
    try:
        stored = fetch_map(path)()
    except DataError:  # A JPEG, most likely.
        return True
    return stored is not None and is_photograph(stored)


def _opened(
    name: str,
    files: Mapping[str, Sequence[MapFile]],
    keys: list[str],
    options: TruthOptions,
    workers: Workers | None,
) -> TruthSet:
    asked = set(keys)
    needed = [file for key in keys for file in files[key]]
    others = [file for key in files if key not in asked for file in files[key]]
    undecided = not options.kind and options.expected is not Kind.LABELS
    survey = survey_files(needed, others, workers or Workers(), undecided)
    kind = Kind(options.kind or survey.mark.get("kind") or _kind(survey, files, options))
    paths = {key: [f for f in each if not isinstance(f, NamedArray)] for key, each in files.items()}
    meaning: Legend | StrengthScale
    if kind == Kind.BOUNDARIES:
        meaning = StrengthScale.of(survey)
        words = counted(len(needed), "boundary map") + ", dark on white" * meaning.dark
        return TruthSet(paths, partial(fetch_truth, files, meaning, False), options, words, kind)
    if not survey.files:
        words = counted(len(needed), "Berkeley file")
        return TruthSet(paths, partial(fetch_truth, files, Legend(), False), options, words)
    msrc = not options.names and is_msrc(needed, survey)
    rules = options.rules(name)
    meaning = legend_of(survey, replace(rules, names=MSRC_CLASSES) if msrc else rules)
    has_classes = len(needed) == len(keys) and bool(survey.mark.get("shared_ids", True))
    return TruthSet(
        paths,
        partial(fetch_truth, files, meaning, has_classes),
        options,
        described(len(needed), meaning, has_classes),
        classes=meaning.classes if has_classes else None,
        void_ids=meaning.void_ids,
        is_msrc=msrc,
        warnings=meaning.warnings,
    )


def _kind(survey: Survey, files: Mapping[str, Sequence[MapFile]], options: TruthOptions) -> Kind:
    for annotators in files.values():
        if {Look.AREAS, Look.LINES} <= {survey.looks.get(name_of(file)) for file in annotators}:
            first = name_of(annotators[0])
            raise DataError(f"{first}: annotators' files differ in kind; give --truth-kind")
    return true_kind(survey.looks.values(), options.expected)


def check_size(truth: Truth, size: tuple[int, int], key: str) -> None:
    if truth.shape != size:
        hint = "; it is transposed, so one of them was rotated" if truth.shape == size[::-1] else ""
        raise DataError(
            f"{truth.source}: the truth is {truth.shape[1]}x{truth.shape[0]}, "
            f"but {key} is {size[1]}x{size[0]}{hint}"
        )
