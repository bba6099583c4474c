"""A stack is read and labelled plane by plane, and each plane is a record."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Plane:
    """Where a record lies in its stack."""

    stack: str  # The key of the whole stack.
    axes: str  # "Z", "T" or "TZ".
    shape: tuple[int, ...]  # The stack's length along each of them.
    index: tuple[int, ...]  # From 0.
    z_first: bool = False  # Whether the file has Z before T, as its result then does.

    @property
    def key(self) -> str:
        """Such as `cells@t02z11`. People count planes from 1, as ImageJ shows them."""
        steps = zip(self.axes.lower(), self.index, self.shape)
        return f"{self.stack}@" + "".join(f"{a}{i + 1:0{len(str(n))}}" for a, i, n in steps)

    @property
    def number(self) -> int:
        """Its place among all the stack's planes, from 0."""
        return int(np.ravel_multi_index(self.index, self.shape))

    @classmethod
    def from_json(cls, entry: Any) -> "Plane":
        return cls(**entry | {"shape": tuple(entry["shape"]), "index": tuple(entry["index"])})

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"shape": list(self.shape), "index": list(self.index)}


def has_z(plane: Plane | None) -> bool:
    """Whether it is a plane of a stack in Z. Its place in Z is then the last of its `index`."""
    return bool(plane and "Z" in plane.axes)


def has_t(plane: Plane | None) -> bool:
    """Whether it is a plane of a series in T."""
    return bool(plane and "T" in plane.axes)


def frame_of(plane: Plane | None) -> int:
    """The plane's time point, from 0. It is 0 for whatever is no part of a series in T."""
    return plane.index[0] if plane and "T" in plane.axes else 0
