"""The one place where a name in a folder, an annotation file or a list is matched to a key."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tmseg.core.errors import DataError
from tmseg.io.keys.listing import IMAGE_SUFFIXES, check_key

EXTENSIONS = IMAGE_SUFFIXES | {".mat", ".seg", ".npy"}
_USUAL_ENDING = re.compile(
    r"([_\-. ](gt|(ground_?)?truth|(cp_)?masks?|labels?|lab|l|seg(m|mentation)?|ann(o|otation)?"
    r"|target|class(es)?|edges?|pred(iction|icted)?|rois?|roiset))?(\.ome)?$",
    re.IGNORECASE,
)


class Name(NamedTuple):
    """A file's path, in two parts."""

    stem: str
    extension: str = ""

    @classmethod
    def of(cls, path: str) -> "Name":
        """In "scan.2" the ending is part of the name, so only known extensions are split off."""
        stem, dot, extension = path.rpartition(".")
        return cls(stem, dot + extension) if (dot + extension).lower() in EXTENSIONS else cls(path)


@dataclass(frozen=True)
class Pairing:
    """The endings that the user gave, for the keys and for the names of the truth."""

    suffix: str | None = None
    truth_suffix: str | None = None

    def stems(self, key: str) -> list[str]:
        """What a key's truth may be named after, likeliest first."""
        return [key.removesuffix(Name.of(self.suffix).stem)] if self.suffix else _usual_stems(key)

    def truth_stems(self, name: Name) -> list[str]:
        """What a truth file may be named after."""
        if self.truth_suffix is None:
            return _usual_stems(name.stem)
        ending, extension = Name.of(self.truth_suffix)
        fits = name.stem.endswith(ending) and extension.lower() in ("", name.extension.lower())
        return [name.stem.removesuffix(ending)] if fits else []


def _usual_stems(name: str) -> list[str]:
    return list(dict.fromkeys([name, _USUAL_ENDING.sub("", name, count=1)]))


class PathIndex:
    """Finds paths by one that may have more leading folders than they have, or fewer."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_name: dict[str, set[str]] = defaultdict(set)
        for path in paths:
            self._by_name[posixpath.basename(path)].add(path)

    def fitting(self, path: str) -> list[str]:
        parts = path.split("/")
        alike = self._by_name.get(parts[-1], set())
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        shorter = [tail for tail in tails if tail in alike]
        return shorter[:1] or sorted(each for each in alike if each.endswith(f"/{path}"))


def match_names(
    names: Iterable[Name],
    keys: Collection[str],
    pairing: Pairing,
    source: object,
    any_folder: bool = False,
    is_photograph: Callable[[Name], bool] = lambda name: False,
) -> dict[str, Name]:
    """The name that belongs to each key that has one. `any_folder` lets leading folders differ."""
    by_stem: dict[str, list[Name]] = defaultdict(list)
    for name in names:
        for stem in pairing.truth_stems(name):
            by_stem[stem].append(name)
    index, known, owners = PathIndex(by_stem), set(keys), dict[Name, str]()
    photographs: dict[tuple[str, str], bool] = {}

    def is_mask(stem: str, name: Name) -> bool:
        """One file stands for all that end as it does, since telling means decoding it."""
        if (ending := (name.stem[len(stem) :], name.extension)) not in photographs:
            photographs[ending] = is_photograph(name)
        return not photographs[ending]

    # Sorted, so that "a" claims "a_mask.png" before a key "a_mask" can.
    for key in sorted(keys):
        fitting = (
            index.fitting(stem) if any_folder else [stem] * (stem in by_stem)
            for stem in pairing.stems(key)
        )
        found = [(stem, name) for stem in next(filter(None, fitting), []) for name in by_stem[stem]]
        if len(found) > 1:
            found = [(stem, name) for stem, name in found if is_mask(stem, name)] or found[:1]
        if len(found) > 1:
            found = [(s, name) for s, name in found if name.stem == s or name.stem not in known]
        if len(found) > 1:
            raise _several(source, key, found)
        if found and owners.setdefault(name := found[0][1], key) != key and any_folder:
            raise DataError(f"{source}: {name.stem} could be the image '{owners[name]}' or '{key}'")
    return {key: name for name, key in owners.items()}


def _several(source: object, key: str, found: list[tuple[str, Name]]) -> DataError:
    (stem, one), (other_stem, other) = found[:2]
    hint = "name their parent folder with --recursive, or keep only one"
    if stem == other_stem:
        paths = ("".join(name) if one.stem == other.stem else name.stem for name in (one, other))
        hint = "choose with " + " or ".join(f"--truth-suffix='{p[len(stem) :]}'" for p in paths)
    return DataError(
        f"{source}: both {''.join(one)} and {''.join(other)} could be the image '{key}'; {hint}"
    )


def unmatched(
    names: Collection[Name], matched: dict[str, Name], keys: Collection[str], pairing: Pairing
) -> dict[str, Name]:
    """The rest of the same set, by the keys that they would have: names that end alike."""

    def style(name: Name) -> tuple[str, str]:
        return name.stem.removeprefix(pairing.truth_stems(name)[-1]), name.extension

    styles, taken, known = set(map(style, matched.values())), set(matched.values()), set(keys)
    rest = (name for name in names if pairing.truth_stems(name) and name not in taken)
    by_key = {pairing.truth_stems(n)[-1]: n for n in rest if not styles or style(n) in styles}
    return {key: name for key, name in by_key.items() if key not in known}


def keys_by_path(
    paths: Iterable[str], keys: Collection[str], pairing: Pairing, source: object
) -> dict[str, str]:
    """The key of each extensionless path in an annotation file: its image's, or else its own."""
    paths, known = list(paths), set(keys)
    common = posixpath.commonpath([posixpath.dirname(path) for path in paths])
    own = {path: path.removeprefix(f"{common}/") for path in paths}
    rest = [Name(path) for path in paths if own[path] not in known]
    matched = match_names(rest, known - set(own.values()), pairing, source, any_folder=True)
    found = own | {name.stem: key for key, name in matched.items()}
    return {path: check_key(key, source) for path, key in found.items()}
