"""What each kind of artifact must hold. Compiled loops trust whatever passes here."""

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np

from tmseg.core.calibration import Calibration
from tmseg.core.errors import DataError
from tmseg.core.geometry import Geometry
from tmseg.core.header import FORMAT_VERSION, ClassList, Header, HeaderFacts, Kind
from tmseg.core.planes import Plane
from tmseg.core.records import VOID, Record
from tmseg.core.settings.images import (
    MAX_PIXELS,
    MAX_PLANES,
    MAX_WINDOWED_PIXELS,
    ImageSettings,
    ValueRange,
)
from tmseg.core.settings.learning import MAX_LEARNT_CLASSES
from tmseg.core.settings.segmenting import SEGMENT_FEATURES
from tmseg.core.settings.topics import (
    MAX_TOPICS,
    MAX_WORDS,
    DescriptorSettings,
    LdaSettings,
    SpatialLdaSettings,
    TopicSettings,
)

MADE_BY = {
    Kind.DESCRIPTORS: "describe",
    Kind.CODEBOOK: "codebook",
    Kind.WORDS: "quantize",
    Kind.TOPICS: "fit-lda or fit-slda",
    Kind.TOKEN_TOPICS: "segment --save-model",
    Kind.LABELS: "segment, fit-lda, fit-slda, superpixel-gmm or regions --count",
    Kind.MIXTURES: "segment --method gmm --save-model",
    Kind.MAXENT: "maxent-train",
    Kind.CLASSES: "learn",
    Kind.BOUNDARIES: "maxent-predict",
    Kind.HIERARCHY: "regions",
}
# The task of a learnt model that was first stored in format version 2.
VERSION_2_TASK = "classes-version-2"
# Models that were made from truth.
TAUGHT_KINDS = (Kind.MAXENT, Kind.CLASSES)
# All that a record may hold. DINOv2's descriptors can carry boundaries from the same pass.
RECORD_ARRAYS = {
    Kind.DESCRIPTORS: {"descriptors", "strength", "transparent"},
    Kind.WORDS: {"words", "transparent"},
    Kind.TOPICS: {"labels", "probabilities"},
    Kind.TOKEN_TOPICS: {"labels", "probabilities"},
    Kind.LABELS: {"labels", "objects", "probabilities", "unmasked"},
    Kind.BOUNDARIES: {"strength", "transparent"},
    Kind.HIERARCHY: {"regions", "merges", "heights", "transparent"},
}
_FROM_DESCRIPTORS = (Kind.DESCRIPTORS, Kind.CODEBOOK, Kind.WORDS, Kind.TOPICS)


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _typed(value: Any, hint: Any, what: str) -> Any:
    """A value from JSON as the annotated type, with lists turned into tuples."""
    if isinstance(hint, UnionType):
        return None if value is None else _typed(value, get_args(hint)[0], what)
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if hint is Any:
        return value
    if hasattr(hint, "_fields"):
        given = hint(**value) if isinstance(value, dict) else hint(*value)
        return hint(*(_typed(v, h, what) for v, h in zip(given, hint.__annotations__.values())))
    accepted = {tuple: (list, tuple), float: (int, float)}.get(origin, (origin,))
    require(type(value) in accepted, f"'{what}' has the wrong type")
    if origin is tuple:
        require(parts[-1] is ... or len(parts) == len(value), f"'{what}' has the wrong length")
        return tuple(_typed(each, parts[0], what) for each in value)
    return {k: _typed(v, parts[1], what) for k, v in value.items()} if origin is dict else value


def parse_facts(stored: Any) -> HeaderFacts:
    require(isinstance(stored, dict), "the facts are not a table")
    hints = HeaderFacts.__annotations__
    facts = HeaderFacts(
        **{name: _typed(value, hints[name], name) for name, value in stored.items()}
    )
    ImageSettings(facts.max_side or 0, facts.bands)
    for old, new in facts.relabel or ():
        require(0 <= old < 2**24 and VOID <= new < 2**24, "a relabelled id is out of range")
    if shown := facts.value_range:
        require(np.isfinite(shown).all() and shown.low < shown.high, "the value range is empty")
    if (view := facts.view) and view.ranges:
        ranges, mix = np.array(view.ranges), np.array(view.mix, float)
        fits = len(ranges) == view.bands and mix.shape == (3, view.bands + 1)
        require(
            fits and np.isfinite(mix).all() and (np.diff(ranges) > 0).all(), "a band's view is bad"
        )
    return facts


def parse_classes(stored: Any) -> ClassList | None:
    classes = _typed(stored, ClassList | None, "classes")
    for each in classes or ():
        require(all(0 <= part <= 255 for part in each.colour or ()), "a colour is out of range")
    return classes


def check_notes(key: str, notes: Mapping[str, Any]) -> None:
    """Check a record's place in its stack, its notes by object number, and its calibration."""
    if "plane" in notes:
        plane = Plane.from_json(notes["plane"])
        named = plane.axes in ("Z", "T", "TZ") and len(plane.axes) == len(plane.shape)
        require(named and math.prod(plane.shape) <= MAX_PLANES, "a stack's axes are not valid")
        require(plane.number >= 0 and plane.key == key, "a plane is not under its key")
    for name, hint in ("confidences", dict[str, float]), ("mothers", dict[str, int]):
        numbers = _typed(notes.get(name, {}), hint, name)
        require(all(map(str.isdecimal, numbers)), f"'{name}' is not by number")
    hints, stated = Calibration.__annotations__, notes.get("calibration", {})
    calibration = Calibration(**{n: _typed(value, hints[n], n) for n, value in stated.items()})
    require(all(0 < side < np.inf for side in calibration.spacing or ()), "a pixel has no size")


def parse_header(manifest: Mapping[str, Any]) -> Header:
    kind, facts = manifest["kind"], parse_facts(manifest["facts"])
    require(kind in (*MADE_BY, Kind.PICTURES, Kind.PROBABILITIES), f"the kind {kind!r} is unknown")
    header = Header(
        *(Kind(kind), manifest["stages"], manifest["shared_ids"], facts, manifest["skipped"]),
        parse_classes(manifest.get("classes")),
    )
    require(isinstance(header.skipped, dict), "the skipped images are not a table")
    require(isinstance(header.shared_ids, bool), "shared_ids is not true or false")
    require(isinstance(header.stages, list), "the stages are not a list")
    for stage in header.stages:
        require(
            isinstance(stage["stage"], str) and isinstance(stage["settings"], dict),
            "a stage has no name or settings",
        )
    return _from_version_1(header) if manifest["version"] == 1 else header


def _from_version_1(header: Header) -> Header:
    facts = header.facts
    if header.kind in _FROM_DESCRIPTORS:
        # Version 1 never stretched 16-bit images, so its codebooks expect them as they are.
        facts = replace(facts, value_range=ValueRange(0.0, 65535.0, 65535.0))
    if facts.weights:
        facts = replace(facts, precision="float32", cut_tiles=True)
    if (
        header.kind == Kind.BOUNDARIES
        and header.stages[-1:]
        and header.stages[-1]["stage"] == "regions"
    ):
        facts = replace(facts, of_hierarchy=True)
    return replace(header, facts=facts)


def with_named_parts(header: Header, arrays: Collection[str]) -> Header:
    """The header of a learnt model from before version 4, with its task and parts named.

    Those versions told them only by which arrays were present.
    """
    if "zoom" in arrays:
        return replace(header, facts=header.facts | HeaderFacts(task=VERSION_2_TASK))
    task = "classes" if "head_levels" in arrays else "classes-by-colour"
    parts = {"embedder": "tokens", "readout": "ridge"}
    parts |= {"regressor": "ridge"} if "gauge" in arrays else {}
    parts |= {"head": "small-unet"} if "head_levels" in arrays else {}
    named = HeaderFacts(
        task="objects-by-depth" if "object_size" in arrays else task,
        parts=parts,
        corrections=tuple(n for n in ("class_shifts", "lags", "speck_sizes") if n in arrays),
    )
    return replace(header, facts=header.facts | named)


def parse_mark(text: str, name: object) -> dict[str, Any]:
    """The JSON that tmseg puts into its own PNGs and TIFFs."""
    try:
        mark = dict(json.loads(text))
        require(mark.get("version", 1) <= FORMAT_VERSION, "it is from a newer tmseg")
        if mark.get("kind") in (Kind.LABELS, Kind.BOUNDARIES):
            Geometry.from_json(mark, MAX_WINDOWED_PIXELS)
            require(isinstance(mark.get("void"), int | None), "void is not an integer")
            marked_header(mark)
            for table in ("notes", "made"):
                require(isinstance(mark.get(table, {}), dict), f"'{table}' is not a table")
            check_notes(mark.get("key", ""), mark.get("notes", {}))
            for notes in mark.get("planes", {}).values():
                check_notes("", notes)
        if objects := mark.get("objects"):
            _typed([objects["ground"], objects["class"]], tuple[int, int], "objects")
            _typed(objects["others"], dict[str, dict[str, tuple[int, ...]]], "objects")
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise DataError(f"{name}: cannot read its tmseg mark: {error}") from error
    return mark


def marked_header(mark: Mapping[str, Any]) -> Header:
    """What the mark of a label or boundary file says of all its run's results."""
    facts, classes = parse_facts(mark.get("facts", {})), parse_classes(mark.get("classes"))
    return Header(Kind(mark["kind"]), [], bool(mark.get("shared_ids")), facts, classes=classes)


def check_count(header: Header, images: int) -> None:
    """Topics may be a model alone."""
    fits = bool(images) == (header.kind in RECORD_ARRAYS) or header.kind in (
        Kind.TOPICS,
        Kind.TOKEN_TOPICS,
    )
    require(fits and header.kind in MADE_BY, "wrong image count")


def topic_settings(stored: Mapping[str, Any]) -> TopicSettings:
    return (SpatialLdaSettings if "sigma" in stored else LdaSettings)(**stored)


def check_shared(header: Header, shared: Mapping[str, np.ndarray]) -> None:
    """The facts and arrays that belong to the whole artifact."""
    facts = header.facts
    if header.kind in _FROM_DESCRIPTORS:
        _require_facts(facts, "features", "patch", "max_side", "dimensions")
        DescriptorSettings(str(facts.features), facts.patch)
        require(bool(facts.weights) == bool(facts.network), "the weights are not recorded")
    if header.kind in (Kind.CODEBOOK, Kind.WORDS, Kind.TOPICS):
        _require_facts(facts, "codebook")
        words, width = checked_array(shared, "centres", np.float32, (None, None)).shape
        require(1 <= words <= MAX_WORDS, f"the number of words is not from 1 to {MAX_WORDS:,}")
        require(width == facts.dimensions, "the centres have the wrong length")
        checked_array(shared, "mean", np.float32, (width,))
        require(
            (checked_array(shared, "scale", np.float32, (width,)) > 0).all(),
            "a scale is not positive",
        )
    if header.kind == Kind.TOPICS:
        counts = checked_array(shared, "topic_word", np.float64, (None, words), low=0)
        require(1 <= len(counts) <= MAX_TOPICS, f"the topics are not from 1 to {MAX_TOPICS}")
        checked_array(shared, "trace", np.float64, (None, 2))
        _require_facts(facts, "topic_model")
        topic_settings(facts.topic_model or {})
    if header.kind == Kind.CLASSES:
        _check_learnt(header, shared)
    if header.kind == Kind.TOKEN_TOPICS:
        _check_token_topics(facts, shared)
    if header.kind == Kind.MAXENT:
        names = shared["names"]
        require(names.dtype.kind == "U" and names.ndim == 1, "the feature names are not text")
        for name in ("mean", "scale", "weights"):
            checked_array(shared, name, np.float32, names.shape)
        require((shared["scale"] > 0).all(), "a scale is not positive")
        checked_array(shared, "bias", np.float32, ())
        require(facts.features in ("slides", "local", "dinov2"), "the features are unknown")
        _require_facts(facts, "groups")
        for name, shape in (("pattern_weights", (256,)), ("pair_weights", 2 * names.shape)):
            if name in shared:
                checked_array(shared, name, np.float32, shape)
        if "readout" in shared:
            _require_facts(facts, "weights")
            checked_array(shared, "readout", np.float16, (None, 7, 7))


def _check_learnt(header: Header, shared: Mapping[str, np.ndarray]) -> None:
    _require_facts(header.facts, "task")
    if header.facts.task != VERSION_2_TASK:  # A later model checks itself as it is loaded.
        require(header.classes, "the classes are not listed")
        return
    _require_facts(header.facts, "features", "max_side")
    count = len(checked_array(shared, "ids", np.int32, (None,), low=0, high=2**24 - 1))
    require(2 <= count <= MAX_LEARNT_CLASSES and header.classes, "the classes are not listed")
    tokens, _ = checked_array(shared, "scale", np.float64, (2,), low=1, high=MAX_PIXELS)
    require(tokens <= 2**16, "the grid is too fine")
    require(checked_array(shared, "zoom", np.float64, (), high=1) > 0, "the zoom is not positive")
    checked_array(shared, "detailed", np.bool_, ())
    checked_array(shared, "iou", np.float64, (count,))
    checked_array(shared, "token_weights", np.float32, (None, count))
    if "pixel_weights" in shared:
        ramps = checked_array(shared, "pixel_ramps", np.float32, (None, None))
        checked_array(shared, "pixel_weights", np.float32, (sum(ramps.shape), count))


def _check_token_topics(facts: HeaderFacts, shared: Mapping[str, np.ndarray]) -> None:
    _require_facts(facts, "max_side", "dimensions", "weights", "topic_model")
    require(facts.features == SEGMENT_FEATURES, "the features are unknown")
    DescriptorSettings(SEGMENT_FEATURES, facts.patch)
    topics = topic_settings(facts.topic_model or {}).topics
    from tmseg.features.backbones.content import COLOURS, CONTRASTS

    width = checked_array(
        shared, "positions", np.float32, (4, None, None), low=-1.01, high=1.01
    ).shape[1]
    bounds = {"low": -1e6, "high": 1e6}
    projection = checked_array(shared, "projection", np.float32, (facts.dimensions, None), **bounds)
    extra, size = len(projection) - 2 * width, projection.shape[1]
    require(extra in (COLOURS, COLOURS + CONTRASTS), "the projection does not fit the features")
    checked_array(shared, "offset", np.float32, (size,), **bounds)
    checked_array(shared, "emissions", np.float32, (size, int(topics)), **bounds)


def check_record(header: Header, shared: Mapping[str, np.ndarray], record: Record) -> None:
    arrays, grid = record.arrays, record.geometry.grid
    require(
        set(arrays) <= RECORD_ARRAYS[header.kind], f"it holds arrays that no {header.kind} have"
    )
    require(record.cells.size == record.geometry.size, "its cells are another image's")
    if "transparent" in arrays:
        checked_array(arrays, "transparent", np.bool_, record.geometry.size)
    if "probabilities" in arrays:
        checked_array(arrays, "probabilities", np.float16, (*record.cells.grid, None), low=0)
    if header.kind == Kind.DESCRIPTORS:
        dtype = np.float16 if arrays["descriptors"].dtype == np.float16 else np.float32
        checked_array(arrays, "descriptors", dtype, (*grid, header.facts.dimensions))
    elif header.kind == Kind.WORDS:
        checked_array(arrays, "words", np.int16, grid, low=0, high=len(shared["centres"]) - 1)
    elif header.kind.has_labels:
        checked_array(arrays, "labels", np.int32, grid, low=VOID, high=2**24 - 1)
        if "objects" in arrays:
            checked_array(arrays, "objects", np.int32, grid, low=0)
        if "unmasked" in arrays:
            before = Geometry.from_json(record.notes["unmasked"])
            checked_array(arrays, "unmasked", np.int32, before.grid, low=VOID)
    elif header.kind == Kind.BOUNDARIES:
        checked_array(arrays, "strength", np.uint16, grid)
    elif header.kind == Kind.HIERARCHY:
        merges = checked_array(arrays, "merges", np.int32, (None, 2), low=0)
        heights = checked_array(arrays, "heights", np.float64, (len(merges),), low=0, high=1)
        checked_array(arrays, "regions", np.int32, grid, low=0, high=len(merges))
        parents = len(merges) + 1 + np.arange(len(merges))
        require((merges < parents[:, None]).all(), "a merge uses a region that is made later")
        require(len(np.unique(merges)) == merges.size, "a region is merged twice")
        require((np.diff(heights) >= 0).all(), "the merges are not in order of height")


def _require_facts(facts: HeaderFacts, *names: str) -> None:
    for name in names:
        require(getattr(facts, name) is not None, f"'{name}' is missing")


def checked_array(
    arrays: Mapping[str, np.ndarray],
    name: str,
    dtype: type,
    shape: tuple[int | None, ...],
    low: float | None = None,
    high: float | None = None,
) -> np.ndarray:
    array = arrays[name]
    require(array.dtype == dtype, f"'{name}' holds {array.dtype}, not {np.dtype(dtype)}")
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape))
    require(fits, f"'{name}' has the wrong shape, {array.shape}")
    require(array.dtype.kind != "f" or np.isfinite(array).all(), f"'{name}' is not finite")
    if array.size:
        in_range = (low is None or array.min() >= low) and (high is None or array.max() <= high)
        require(in_range, f"'{name}' holds values out of range")
    return array
