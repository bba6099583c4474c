"""One pass over a set of maps, which gathers what is needed to decide their meaning."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.raster import Window
from tmseg.io.masks import appearance
from tmseg.io.masks.appearance import Look
from tmseg.io.masks.map_planes import MapPlane
from tmseg.io.masks.stored_map import FOR_IMAGES, Form, StoredMap, Tally
from tmseg.parallel import Workers

_PHOTOGRAPH = f"this looks like a photograph, not a label or boundary map. {FOR_IMAGES}"


class MapCount(NamedTuple):
    """What one map, or one window of a large one, holds."""

    name: str
    values: int  # How many there are, apart from 0 and void.
    highest: int
    zero_share: float
    void_share: float
    has_1_and_255: bool
    is_signed: bool
    pieces: int = 0  # The separate pieces of those values.
    whole: int = 0  # The values that are in one piece.
    look: Look | None = None
    bright: bool | None = None  # None where the ground is not evident.


@dataclass
class ValueCounts:
    """What some maps hold. It grows with their distinct values, not with their pixels."""

    maps: list[MapCount] = field(default_factory=list)
    grey: Tally = field(default_factory=Tally)
    deep_grey: Tally = field(default_factory=Tally)  # From files of more than 8 bits.
    colours: Tally = field(default_factory=Tally)
    entries: Tally = field(default_factory=Tally)  # Of palettes, as index << 24 | colour.
    palettes: set[int] = field(default_factory=set)  # Their checksums.
    own_ids: Tally = field(default_factory=Tally)  # From the files that tmseg wrote.
    mark: dict[str, Any] = field(default_factory=dict)  # The first of those files' mark.
    fractions: str | None = None  # A file that holds fractions.
    smoothed: str | None = None  # A file whose edges blend the values on either side.
    has_grey_area: bool = False  # Whether such a file holds more than black and white.

    @property
    def has_void(self) -> bool:
        return any(each.void_share for each in self.maps)

    def drawn(self, void: tuple[int, ...]) -> set[str]:
        """The maps that are neither all 0 nor all void. In tmseg's own, 0 is never a blank."""
        with_labels = {each.name for each in self.maps if each.values > (each.highest in void)}
        with_zero = (each for each in self.maps if each.zero_share)
        return with_labels | {each.name for each in with_zero if each.zero_share < 1 or self.mark}

    def add(self, other: "ValueCounts") -> None:
        for name in ("grey", "deep_grey", "colours", "entries", "own_ids"):
            if (tally := getattr(other, name)).values.size:
                setattr(self, name, getattr(self, name).joined(tally))
        for name in ("mark", "fractions", "smoothed", "has_grey_area"):
            setattr(self, name, getattr(self, name) or getattr(other, name))
        self.maps += other.maps
        self.palettes |= other.palettes


class Wanted(NamedTuple):
    """The costly parts of a count."""

    looks: bool
    ground: bool
    pieces: bool
    objects: bool = False  # Whether the user said that the values number objects.


def count_values(
    maps: Sequence[MapPlane], others: Iterable[MapPlane], wanted: Wanted, workers: Workers
) -> ValueCounts:
    """Scan `maps`, and `others` of their set, so that a part reads as the whole does."""
    needed = [(each, window) for each in maps for window in each.windows()]
    spare = [each for each in others if not each.is_large]

    def sent(plane: MapPlane) -> MapPlane:
        # A worker on this machine reads a picture's file itself.
        return plane.fetched() if plane.image or workers.scheduler else plane

    def fetched() -> Iterator[tuple[MapPlane, Window | None, bool]]:
        yield from ((sent(each), window, True) for each, window in needed)
        for each in spare:
            with suppress(DataError, OSError):
                yield sent(each), None, False

    whole = ValueCounts()
    for part in workers.map(partial(_scan, wanted), fetched(), len(needed) + len(spare), "scan"):
        whole.add(part)
    return whole


def _scan(wanted: Wanted, item: tuple[MapPlane, Window | None, bool]) -> ValueCounts:
    plane, window, is_needed = item
    if is_needed:
        return _count(stored, wanted) if (stored := plane.read(window)) else ValueCounts()
    # A file that is not asked for may add values to the set, but must not get it refused.
    with suppress(DataError, OSError):
        if (stored := plane.read()) and not appearance.is_photograph(stored.values):
            found = _count(stored, wanted)
            return ValueCounts() if found.smoothed or found.fractions else found
    return ValueCounts()


def _count(stored: StoredMap, wanted: Wanted) -> ValueCounts:
    name, values, is_foreign = stored.name, stored.values, not stored.mark
    found = ValueCounts(mark=stored.mark, fractions=name if stored.form is Form.FRACTIONS else None)
    tally = Tally() if found.fractions else Tally.of_map(values)
    if stored.mark:
        found.own_ids = tally = tally.where(tally.values != stored.mark.get("void"))
    elif stored.palette is not None:
        found.entries = Tally(tally.values << 24 | stored.palette[tally.values], tally.counts)
        found.palettes = {zlib.crc32(stored.palette.tobytes())}
    elif stored.form is Form.COLOUR:
        if len(tally.values) > 256 and appearance.is_photograph(values):
            raise DataError(f"{name}: {_PHOTOGRAPH}")
        found.colours = tally
    else:
        setattr(found, "deep_grey" if stored.is_deep else "grey", tally)
    # A soft boundary map is noisy too, and so may be the numbers of tiny objects.
    is_in_doubt = is_foreign and len(tally.values) > 16 and not (wanted.ground or wanted.objects)
    if is_in_doubt and appearance.is_grey_photograph(values):
        raise DataError(f"{name}: {_PHOTOGRAPH}")
    if is_foreign and len(tally.values) >= 5 and appearance.is_smoothed(stored):
        found.smoothed, found.has_grey_area = name, appearance.has_grey_area(stored)
    ground = tally.values == 0
    if stored.palette is not None and is_foreign:
        ground |= stored.palette[tally.values] == 0
    with_pieces = wanted.pieces and is_foreign and not ground.all()
    pieces = appearance.piece_counts(values) if with_pieces else np.empty(0, int)
    found.maps = [
        MapCount(
            name,
            values=int((~ground).sum()),
            highest=int(tally.values.max(initial=0)),
            zero_share=tally.counts[ground].sum() / values.size,
            void_share=1 - tally.counts.sum() / values.size,
            has_1_and_255=bool(np.isin([1, 255], tally.values).all()),
            is_signed=stored.is_signed,
            pieces=int(pieces.sum()),
            whole=int((pieces == 1).sum()),
            look=appearance.look_of(stored) if wanted.looks and is_foreign else None,
            bright=appearance.is_mostly_bright(stored) if wanted.ground and is_foreign else None,
        )
    ]
    return found
