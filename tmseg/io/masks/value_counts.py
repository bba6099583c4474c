"""One pass over a set of maps, which gathers what is needed to decide their meaning."""

import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.records import VOID
from tmseg.io.masks.map_kind import Look, is_mostly_bright, look_of
from tmseg.io.masks.stored_map import Form, MapFile, StoredMap, fetch_map
from tmseg.parallel import Workers

# A few images of a large set are read with this many of the rest, not with all of them.
MOST_OTHER_FILES = 500
# How far JPEG moves black and white, in grey levels.
_RINGING = 64


class Tally(NamedTuple):
    """Distinct values in rising order, and the pixels of each."""

    values: np.ndarray = np.empty(0, np.int64)
    counts: np.ndarray = np.empty(0, np.int64)

    @classmethod
    def of(cls, values: np.ndarray, counts: np.ndarray) -> "Tally":
        distinct, positions = np.unique(values.astype(np.int64), return_inverse=True)
        return cls(distinct, np.bincount(positions, counts, len(distinct)).astype(np.int64))

    @classmethod
    def of_map(cls, pixels: np.ndarray) -> "Tally":
        """Counts runs of equal pixels, of which a mask has few. Void is left out."""
        flat = pixels.ravel()
        starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
        known = flat[starts] != VOID
        return cls.of(flat[starts][known], np.diff(starts, append=flat.size)[known])

    def where(self, kept: np.ndarray) -> "Tally":
        return Tally(self.values[kept], self.counts[kept])

    def joined(self, *others: "Tally") -> "Tally":
        return Tally.of(*map(np.concatenate, zip(self, *others)))


@dataclass
class Survey:
    """What some files hold. It grows with their distinct values, not with their pixels."""

    files: int = 0
    grey: Tally = field(default_factory=Tally)
    deep_grey: Tally = field(default_factory=Tally)  # From files of more than 8 bits.
    colours: Tally = field(default_factory=Tally)
    entries: Tally = field(default_factory=Tally)  # Of palettes, as index << 24 | colour.
    palettes: set[int] = field(default_factory=set)  # Their checksums.
    own_ids: Tally = field(default_factory=Tally)  # From the files that tmseg wrote.
    mark: dict[str, Any] = field(default_factory=dict)  # The first of those files' text chunk.
    looks: dict[str, Look] = field(default_factory=dict)
    bright: dict[str, bool] = field(default_factory=dict)  # For files with an evident ground.
    fractions: str | None = None  # A file that holds fractions.
    smoothed: str | None = None  # A file whose edges blend the values on either side.
    blends: Tally = field(default_factory=Tally)  # The grey values that lie on such edges.
    has_void: bool = False
    least_zero_share: float = 1.0
    has_id_beside_255: bool = False  # Whether any one file holds both 1 and 255.

    @property
    def mixes_binary_scales(self) -> bool:
        """Whether the one foreground is 1 in some files and 255 in the others."""
        return self.grey.values.tolist() == [0, 1, 255] and not self.has_id_beside_255

    def add(self, other: "Survey") -> None:
        for name in ("grey", "deep_grey", "colours", "entries", "own_ids", "blends"):
            if (tally := getattr(other, name)).values.size:
                setattr(self, name, getattr(self, name).joined(tally))
        for name in ("mark", "fractions", "smoothed", "has_void", "has_id_beside_255"):
            setattr(self, name, getattr(self, name) or getattr(other, name))
        self.files += other.files
        self.palettes |= other.palettes
        self.looks |= other.looks
        self.bright |= other.bright
        self.least_zero_share = min(self.least_zero_share, other.least_zero_share)


def survey_files(
    files: Sequence[MapFile], others: Sequence[MapFile], workers: Workers, with_looks: bool
) -> Survey:
    """Scan `files`, and some `others` of their set, so that a part reads as the whole does."""
    others = others[:: -(-len(others) // MOST_OTHER_FILES) or 1]
    others = [
        f for f in others if not isinstance(f, Path) or (f.is_file() and os.access(f, os.R_OK))
    ]

    def loaders() -> Iterable[tuple[Callable[[], StoredMap | None], bool]]:
        yield from ((fetch_map(file), True) for file in files)
        yield from ((fetch_map(file), False) for file in others)

    whole = Survey()
    for part in workers.map(
        partial(_scan, with_looks), loaders(), len(files) + len(others), "scan"
    ):
        whole.add(part)
    return whole


def _scan(with_looks: bool, item: tuple[Callable[[], StoredMap | None], bool]) -> Survey:
    load, is_needed = item
    try:
        stored = load()
        found = _survey_of(stored, with_looks) if stored else Survey()
    except DataError:
        if is_needed:
            raise
        return Survey()
    # A file that is not asked for may add values to the set, but must not get it refused.
    is_odd = found.smoothed or found.fractions or (stored and is_photograph(stored))
    return Survey() if not is_needed and is_odd else found


def _survey_of(stored: StoredMap, with_looks: bool) -> Survey:
    name, values = stored.name, stored.values
    found = Survey(files=1, mark=stored.mark)
    if with_looks:
        found.looks[name] = look_of(stored)
    if not stored.mark and (bright := is_mostly_bright(stored)) is not None:
        found.bright[name] = bright
    if stored.form is Form.FRACTIONS:
        found.fractions = name
        return found
    tally = Tally.of_map(values)
    found.has_void = bool(tally.counts.sum() < values.size)
    ground = tally.values == 0
    if stored.palette is not None:
        ground |= stored.palette[tally.values] == 0
    found.least_zero_share = tally.counts[ground].sum() / values.size
    if stored.mark:
        found.own_ids = tally.where(tally.values != stored.mark.get("void"))
        found.has_void = len(found.own_ids.values) < len(tally.values)
    elif stored.palette is not None:
        found.entries = Tally(tally.values << 24 | stored.palette[tally.values], tally.counts)
        found.palettes = {zlib.crc32(stored.palette.tobytes())}
    elif stored.form is Form.COLOUR:
        if len(tally.values) > 256 and is_photograph(stored):
            raise DataError(f"{name}: this looks like a photograph, not a label or boundary map")
        found.colours = tally
    elif stored.is_deep:
        found.deep_grey = tally
    else:
        found.grey, found.has_id_beside_255 = tally, bool(np.isin([1, 255], tally.values).all())
    if not stored.mark and (blends := _blends(stored)).values.size:
        found.smoothed, found.blends = name, blends
    return found


def is_photograph(stored: StoredMap) -> bool:
    """Whether the picture has many values and few runs of them."""
    values = stored.values
    changes = int(np.count_nonzero(values[:, 1:] != values[:, :-1]))
    return changes > values.size / 2 and len(np.unique(values[:: len(values) // 64 or 1])) > 32


def _has_ringing(stored: StoredMap, grey: np.ndarray) -> bool:
    """A mask that was once a JPEG has specks just below white. No ids look like that."""
    nearly_white = (grey >= 250) & (grey < 255)
    specks = grey[:, 1:][nearly_white[:, 1:] & (grey[:, 1:] != grey[:, :-1])]
    are_specks = len(np.unique(specks)) >= 3 and len(specks) > nearly_white.sum() / 2
    return bool(are_specks and (grey == 255).sum() > len(specks) and not is_photograph(stored))


def _blends(stored: StoredMap) -> Tally:
    """The values that anti-aliasing added, which mostly lie between their neighbours."""
    grey = stored.grey()
    shown = stored.colours() if grey is None else grey
    tally = Tally.of_map(shown)
    if len(tally.values) < 5 or (stored.is_deep and tally.values[-1] not in (255, 65535)):
        return Tally()
    between = np.zeros(shown.shape, bool)
    for pixels, marks in ((shown, between), (shown.T, between.T)):
        rises, falls = pixels[1:] > pixels[:-1], pixels[1:] < pixels[:-1]
        marks[1:-1] |= rises[1:] & rises[:-1] | falls[1:] & falls[:-1]
    on_slopes = np.bincount(
        tally.values.searchsorted(shown[between & (shown != VOID)]), minlength=len(tally.values)
    )
    blends = tally.where(on_slopes > tally.counts / 2)
    if grey is not None and tally.values[-1] == 255 and _has_ringing(stored, grey):
        near_an_end = (tally.values < _RINGING) | (tally.values > 255 - _RINGING)
        return tally.where(near_an_end | (on_slopes > tally.counts / 2))
    many = len(blends.values) >= max(3, len(tally.values) / 3) and np.ptp(blends.values) >= 32
    return blends if many and blends.counts.sum() < shown.size / 2 else Tally()
