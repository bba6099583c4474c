"""One image's truth files, read under the meaning that was decided for their set."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.records import Truth, digest
from tmseg.io.masks import berkeley
from tmseg.io.masks.legend import Legend
from tmseg.io.masks.stored_map import MapFile, content_of, name_of, stored_map
from tmseg.io.masks.strengths import StrengthScale


def fetch_truth(
    files: Mapping[str, Sequence[MapFile]],
    meaning: Legend | StrengthScale,
    has_classes: bool,
    key: str,
) -> Callable[[], Truth]:
    contents = [(name_of(file), content_of(file)) for file in files[key]]
    return partial(_decode, contents, meaning, has_classes)


def _decode(
    contents: list[tuple[str, bytes | np.ndarray]],
    meaning: Legend | StrengthScale,
    has_classes: bool,
) -> Truth:
    parts = [_decode_file(name, content, meaning, has_classes) for name, content in contents]
    first = parts[0]
    if len({m.shape for p in parts for m in p.segmentations + (p.boundaries or [])}) > 1:
        raise DataError(f"{first.source}: this image's annotations differ in size")
    if len(parts) == 1:
        return first
    drawn = [part.boundaries for part in parts if part.boundaries is not None]
    regions = [part.segmentations for part in parts if part.segmentations]
    if len(parts) not in (len(drawn), len(regions)):
        raise DataError(f"{first.source}: annotators' files differ in kind")
    return Truth(
        first.source,
        first.shape,
        [m for maps in regions for m in maps] if len(regions) == len(parts) else [],
        [m for maps in drawn for m in maps] if len(drawn) == len(parts) else None,
        stored=[m for part in parts for m in part.stored or part.segmentations],
    )


def _decode_file(
    name: str, content: bytes | np.ndarray, meaning: Legend | StrengthScale, has_classes: bool
) -> Truth:
    if (stored := stored_map(name, content)) is None:
        return berkeley.read_truth(bytes(content), name)
    shape = stored.values.shape
    if isinstance(meaning, StrengthScale):
        return Truth(name, shape, [], [meaning.apply(stored) > 0])
    return Truth(name, shape, [meaning.apply(stored)], None, has_classes, [stored.values])


def digests(truth: Truth) -> tuple[str, str]:
    """Of what the truth means, and of the values that its files hold for that.

    The first survives saving the masks in another form; the second, another numbering.
    """
    meant, drawn = truth.segmentations, truth.boundaries or []
    stored = [np.where(ids < 0, ids, values) for ids, values in zip(meant, truth.stored or meant)]
    return digest(*meant, *drawn), digest(*stored, *drawn)
