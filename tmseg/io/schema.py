"""What each kind of artifact must hold. Compiled loops trust whatever passes here."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tmseg.records import VOID, Geometry, Header, Record
from tmseg.settings import (
    MAX_PIXELS,
    MAX_TOPICS,
    MAX_WORDS,
    DescriptorSettings,
    LdaSettings,
    SpatialLdaSettings,
    TopicSettings,
)

MADE_BY = {
    "descriptors": "describe",
    "codebook": "codebook",
    "words": "quantize",
    "topics": "fit-lda or fit-slda",
    "labels": "segment, fit-lda, fit-slda, superpixel-gmm or regions --count",
    "maxent": "maxent-train",
    "boundaries": "maxent-predict",
    "hierarchy": "regions",
}
# All that a record may hold. DINOv2's descriptors can carry boundaries from the same pass.
RECORD_ARRAYS = {
    "descriptors": {"descriptors", "strength"},
    "words": {"words"},
    "topics": {"labels", "probabilities"},
    "labels": {"labels", "probabilities", "unmasked"},
    "boundaries": {"strength"},
    "hierarchy": {"regions", "merges", "heights"},
}


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def parse_geometry(entry: Mapping[str, Any]) -> Geometry:
    (height, width), (rows, columns), patch = entry["size"], entry["work"], entry["patch"]
    numbers = height, width, rows, columns, patch
    require(all(type(n) is int and 0 < n <= MAX_PIXELS for n in numbers), "a size is not valid")
    require(rows <= height and columns <= width, "a working copy is larger than its image")
    require(height * width <= MAX_PIXELS, f"an image is over the limit of {MAX_PIXELS:,} pixels")
    return Geometry((height, width), (rows, columns), patch)


def parse_header(manifest: Mapping[str, Any]) -> Header:
    header = Header(**{name: manifest[name] for name in Header.__dataclass_fields__})
    require(header.kind in MADE_BY, f"the kind {header.kind!r} is unknown")
    require(isinstance(header.facts, dict), "the facts are not a table")
    require(isinstance(header.skipped, dict), "the skipped images are not a table")
    require(isinstance(header.shared_ids, bool), "shared_ids is not true or false")
    require(isinstance(header.stages, list), "the stages are not a list")
    for stage in header.stages:
        require(
            isinstance(stage["stage"], str) and isinstance(stage["settings"], dict),
            "a stage has no name or settings",
        )
    return header


def topic_settings(stored: Mapping[str, Any]) -> TopicSettings:
    return (SpatialLdaSettings if "sigma" in stored else LdaSettings)(**stored)


def check_shared(header: Header, shared: Mapping[str, np.ndarray]) -> None:
    """The facts and arrays that belong to the whole batch."""
    facts = header.facts
    if header.kind in ("descriptors", "codebook", "words", "topics"):
        require(type(facts["patch"]) is int, "the patch size is not an integer")
        DescriptorSettings(facts["features"], facts["patch"])
        require(type(facts["max_side"]) is int and facts["max_side"] >= 0, "max_side is not valid")
        require(type(facts["dimensions"]) is int, "the descriptor length is not an integer")
        if facts["features"] == "dinov2":
            require(isinstance(facts["weights"], str), "the DINOv2 weights are not recorded")
    if header.kind in ("codebook", "words", "topics"):
        require(isinstance(facts["codebook"], str), "the codebook's digest is missing")
        words, width = _array(shared, "centres", np.float32, (None, None)).shape
        require(1 <= words <= MAX_WORDS, f"the number of words is not from 1 to {MAX_WORDS:,}")
        require(width == facts["dimensions"], "the centres have the wrong length")
        _array(shared, "mean", np.float32, (width,))
        require(
            (_array(shared, "scale", np.float32, (width,)) > 0).all(), "a scale is not positive"
        )
    if header.kind == "topics":
        counts = _array(shared, "topic_word", np.float64, (None, words), low=0)
        require(1 <= len(counts) <= MAX_TOPICS, f"the topics are not from 1 to {MAX_TOPICS}")
        _array(shared, "trace", np.float64, (None, 2))
        topic_settings(facts["topic_model"])
    if header.kind == "maxent":
        names = shared["names"]
        require(names.dtype.kind == "U" and names.ndim == 1, "the feature names are not text")
        for name in ("mean", "scale", "weights"):
            _array(shared, name, np.float32, names.shape)
        require((shared["scale"] > 0).all(), "a scale is not positive")
        _array(shared, "bias", np.float32, ())
        require(facts["features"] in ("slides", "local", "dinov2"), "the features are unknown")
        require(all(isinstance(group, str) for group in facts["groups"]), "the groups are not text")
        for name, shape in (("pattern_weights", (256,)), ("pair_weights", 2 * names.shape)):
            if name in shared:
                _array(shared, name, np.float32, shape)
        if "readout" in shared:
            require(isinstance(facts["weights"], str), "the DINOv2 weights are not recorded")
            _array(shared, "readout", np.float16, (None, 7, 7))


def check_record(header: Header, shared: Mapping[str, np.ndarray], record: Record) -> None:
    arrays, grid = record.arrays, record.geometry.grid
    require(
        set(arrays) <= RECORD_ARRAYS[header.kind], f"it holds arrays that no {header.kind} have"
    )
    if header.kind == "descriptors":
        dtype = np.float16 if header.facts["features"] == "dinov2" else np.float32
        _array(arrays, "descriptors", dtype, (*grid, header.facts["dimensions"]))
    elif header.kind == "words":
        _array(arrays, "words", np.int16, grid, low=0, high=len(shared["centres"]) - 1)
    elif header.kind in ("labels", "topics"):
        _array(arrays, "labels", np.int32, grid, low=VOID, high=2**24 - 1)
        if "unmasked" in arrays:
            before = parse_geometry(record.notes["unmasked"])
            _array(arrays, "unmasked", np.int32, before.grid, low=VOID)
    elif header.kind == "boundaries":
        _array(arrays, "strength", np.uint16, grid)
    elif header.kind == "hierarchy":
        merges = _array(arrays, "merges", np.int32, (None, 2), low=0)
        heights = _array(arrays, "heights", np.float64, (len(merges),), low=0, high=1)
        _array(arrays, "regions", np.int32, grid, low=0, high=len(merges))
        parents = len(merges) + 1 + np.arange(len(merges))
        require((merges < parents[:, None]).all(), "a merge uses a region that is made later")
        require(len(np.unique(merges)) == merges.size, "a region is merged twice")
        require((np.diff(heights) >= 0).all(), "the merges are not in order of height")


def _array(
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
