"""How the values of a set of boundary maps become strengths."""

from dataclasses import dataclass

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.records import FULL_STRENGTH, to_strength
from tmseg.io.masks.class_lists import counted
from tmseg.io.masks.stored_map import WHITE, Form, StoredMap, Tally
from tmseg.io.masks.value_counts import ValueCounts

# Sigmoids and resampling overshoot a little.
_SLACK = 1e-3


@dataclass(frozen=True)
class StrengthScale:
    """The value of full strength in 8-bit and in deeper files, and whether edges are dark."""

    full: int = 255
    deep_full: int = FULL_STRENGTH
    dark: bool = False

    @classmethod
    def of(cls, counts: ValueCounts) -> "StrengthScale":
        """The scale of a counted set. One of only 0 and 1 is binary, whatever its files' depth."""
        shown = Tally.of((counts.entries.values & 0xFFFFFF) // WHITE, counts.entries.counts)
        highest = counts.grey.joined(shown).values.max(initial=0)
        deep_highest = counts.deep_grey.values.max(initial=0)
        deep_full = 1 if deep_highest <= 1 else 255 if deep_highest <= 255 else FULL_STRENGTH
        return cls(1 if highest == 1 else 255, deep_full, _edges_are_dark(counts))

    def described(self, count: int, has_classes: bool) -> str:
        """Such as '40 boundary maps'."""
        return counted(count, "boundary map") + ", dark on white" * self.dark

    def apply(self, stored: StoredMap) -> dict[str, np.ndarray]:
        """A record's arrays for this map: `strength`, as uint16."""
        grey = stored.grey()
        if grey is None or (stored.form is not Form.FRACTIONS and grey.max() > FULL_STRENGTH):
            raise DataError(
                f"{stored.name}: a boundary map must be 8- or 16-bit grey; this looks like labels"
            )
        low, high = (-_SLACK, 1 + _SLACK) if stored.form is Form.FRACTIONS else (-1, FULL_STRENGTH)
        if not (grey.min() >= low and grey.max() <= high):
            raise DataError(
                f"{stored.name}: strengths must lie from 0 to 1, but these run from "
                f"{grey.min():g} to {grey.max():g}; rescale them, or if they are logits, "
                "apply the sigmoid"
            )
        scale = StrengthScale() if stored.mark else self
        if stored.form is Form.FRACTIONS:
            strength = to_strength(grey.clip(0, 1))
        else:
            step = FULL_STRENGTH // (scale.deep_full if stored.is_deep else scale.full)
            strength = (grey.clip(0) * step).astype(np.uint16)
        return {"strength": np.where(grey == -1, 0, ~strength) if scale.dark else strength}


def _edges_are_dark(counts: ValueCounts) -> bool:
    """Whether the set has dark edges on white. A set that mixes both ways is refused.

    A tenth of the maps may be so crowded with edges that they seem the other way round.
    """
    bright = {each.name: each.bright for each in counts.maps if each.bright is not None}
    on_white = [name for name, is_bright in bright.items() if is_bright]
    on_black = [name for name, is_bright in bright.items() if not is_bright]
    if min(len(on_white), len(on_black)) > len(bright) / 10:
        raise DataError(
            f"{on_white[0]} has dark edges on white, but {on_black[0]} has bright ones on black; "
            "save all the maps one way"
        )
    return len(on_white) > len(on_black)
