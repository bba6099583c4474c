"""What the user said of a set of label files, and what the command needs of it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from tmseg.core.errors import SettingError
from tmseg.core.header import ClassList, Kind
from tmseg.io.keys.matching import Pairing

FOR_BOTH_SIDES = frozenset({"names", "void", "objects", "class_property", "qupath_regions"})
# Among the words of `--truth-void`: a stack's planes that are all 0 were not drawn.
EMPTY_PLANES = "empty-planes"


@dataclass(frozen=True)
class MapOptions:
    """What tmseg's own files say themselves, for maps from other tools."""

    prefix: ClassVar[str] = "--"  # Of this side's flags for `kind`, `void` and `numbering`.

    kind: str | None = None
    void: Any = ()  # Values, ids, class names, R,G,B or "none"; held as a tuple of texts.
    names: ClassList | None = None
    objects: bool = False
    axes: str | None = None
    class_property: str | None = None
    qupath_regions: str | None = None
    numbering: str | None = None  # Whether an object's number holds for a "stack" or a "plane".
    patch: int = 1
    shared_ids: bool = False
    expected: Kind | None = None  # What thin lines are: a class, or boundaries.
    strokes: bool = False  # Whether the masks teach, and so may be drawn only in part.
    empty_planes_are_void: bool = False
    maybe_objects: bool = False  # Whether to stop at masks that plainly number objects.
    # The options that labels and truth both get, of which one side's use is enough.
    both_sides: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if self.kind not in (None, Kind.LABELS, Kind.BOUNDARIES):
            raise SettingError(f"{self.prefix}kind must be labels or boundaries, not '{self.kind}'")
        if not (isinstance(self.patch, int) and 1 <= self.patch <= 256):
            raise SettingError(f"--patch must be from 1 to 256, not {self.patch}")
        object.__setattr__(self, "void", _words(self.void))

    @property
    def void_flag(self) -> str:
        return f"{self.prefix}void"

    @property
    def no_void(self) -> bool:
        """Whether 255, and a file's no-data value, are labels like any other."""
        return "none" in self.void

    @property
    def skips_empty_planes(self) -> bool:
        """Whether a stack's planes that are all 0 count as not drawn."""
        return (self.strokes or self.empty_planes_are_void) and not self.no_void

    @classmethod
    def of(cls, flags: Mapping[str, Any], **needs: Any) -> Self:
        """From a command's options, with `names` as a class list."""
        given = {f.name: flags[f.name] for f in fields(cls) if flags.get(f.name) is not None}
        both = FOR_BOTH_SIDES - ({"void"} if _words(flags.get("truth_void")) else set())
        return cls(**given | cls._own_side(flags, both) | needs)

    @staticmethod
    def _own_side(flags: Mapping[str, Any], both: frozenset[str]) -> dict[str, Any]:
        if flags.get("truth") is None:
            both = frozenset({"names"} if "map" in flags else ())
            both |= {"objects", "numbering"} if flags.get("within") is not None else set()
        side = {
            "both_sides": both,
            "shared_ids": bool(flags.get("shared_ids") or flags.get("match")),
        }
        # Labels that are to be matched are not yet the listed classes.
        return side | ({} if flags.get("match") in (None, "none") else {"names": None})


@dataclass(frozen=True)
class TruthOptions(MapOptions):
    """The same for truth, with what pairs it to the keys."""

    prefix: ClassVar[str] = "--truth-"

    annotator: str | None = None
    suffix: str | None = None
    truth_suffix: str | None = None

    @property
    def pairing(self) -> Pairing:
        return Pairing(self.suffix, self.truth_suffix)

    @staticmethod
    def _own_side(flags: Mapping[str, Any], both: frozenset[str]) -> dict[str, Any]:
        void = _words(flags.get("void" if "void" in both else "truth_void"))
        return {
            "kind": flags.get("truth_kind"),
            "numbering": flags.get("truth_numbering"),
            "void": [word for word in void if word != EMPTY_PLANES],
            "empty_planes_are_void": EMPTY_PLANES in void,
            "both_sides": both,
            "patch": 1,
            "shared_ids": False,
        }


def _words(void: Any) -> tuple[str, ...]:
    given = void if isinstance(void, list | tuple | set) else [] if void is None else [void]
    words = (",".join(map(str, w)) if isinstance(w, list | tuple) else str(w) for w in given)
    return tuple(dict.fromkeys("none" if w.lower() == "none" else w.strip() for w in words))
