"""Which of an array's or a TIFF's axes are rows, columns, bands and planes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tmseg.core.settings.images import MAX_PLANES


@dataclass(frozen=True)
class Layout:
    """A letter and a length for each axis, as stored. C and S are both bands."""

    letters: str
    shape: tuple[int, ...]

    @classmethod
    def given(cls, axes: str, shape: tuple[int, ...], may_be_colour: bool = True) -> "Layout":
        """Without axes of length one. Three bands that come last are colours, by any letter."""
        if may_be_colour and axes[-1] == "C" and shape[-1] == 3 and "S" not in axes:
            axes = axes[:-1] + "S"
        kept = [(letter, n) for letter, n in zip(axes, shape) if n > 1 or letter in "YX"]
        return cls("".join(letter for letter, _ in kept), tuple(n for _, n in kept))

    def length(self, letters: str) -> int:
        return math.prod(n for letter, n in zip(self.letters, self.shape) if letter in letters)

    @property
    def size(self) -> tuple[int, int]:
        return self.length("Y"), self.length("X")

    @property
    def plane_axes(self) -> str:
        return "".join(letter for letter in "TZ" if self.length(letter) > 1)

    def stack_fields(self) -> dict[str, Any]:
        """What an `Image` says of its planes."""
        if self.length("TZ") > MAX_PLANES:
            raise ValueError(f"over the limit of {MAX_PLANES:,} planes")
        axes = self.plane_axes
        z_first = axes == "TZ" and self.letters.index("Z") < self.letters.index("T")
        return {"axes": axes, "stack": tuple(map(self.length, axes)), "z_first": z_first}

    def arranged(self, array: np.ndarray) -> np.ndarray:
        """The array as (planes..., H, W, bands)."""
        order = [self.letters.index(letter) for letter in "TZYXCS" if letter in self.letters]
        stack = map(self.length, self.plane_axes)
        return array.reshape(self.shape).transpose(order).reshape(*stack, *self.size, -1)


def unclear(shape: tuple[int, ...]) -> str:
    """The message for axes that are not stated, with the readings that are likely."""
    likely = {3: "ZYX for planes, CYX or YXC for bands", 4: "ZCYX or ZYXC"}.get(len(shape), "TZCYX")
    return f"it does not say what its axes {shape} are; give --axes, such as {likely}"
