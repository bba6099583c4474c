"""Which truth files belong to which image."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from pathlib import Path

from tmseg.core.errors import DataError, some, suggestion
from tmseg.io.keys.listing import READABLE_SUFFIXES, key_of, walk
from tmseg.io.output.folder_index import listed_files

_EXTENSIONS = READABLE_SUFFIXES | {".mat", ".seg", ".npy"}
# Where a name exists in several formats, the others are likely to be photographs or copies.
_PREFERRED = (".mat", ".seg", ".png", ".npy", ".tif", ".tiff", ".bmp", ".gif")
_USUAL_ENDING = re.compile(
    r"[_\-. ](gt|(ground_?)?truth|masks?|labels?|lab|l|seg(m|mentation)?|ann(o|otation)?|target"
    r"|class(es)?|edges?|pred(iction|icted)?)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Pairing:
    """How names are matched: the endings that the user gave, and the annotator to keep."""

    suffix: str | None = None
    truth_suffix: str | None = None
    annotator: str | None = None

    def stems(self, key: str) -> list[str]:
        """What a key's truth may be named after, likeliest first."""
        if self.suffix:
            return [key.removesuffix(_without_extension(self.suffix))]
        return list(dict.fromkeys([key, _USUAL_ENDING.sub("", key)]))


def pair_files(
    folder: Path, keys: Collection[str], pairing: Pairing, is_photograph: Callable[[Path], bool]
) -> dict[str, list[Path]]:
    """Each key's files, one per annotator, and by their own names the rest of the same set."""
    direct = _pair(folder, keys, pairing, is_photograph, any("/" in key for key in keys))
    if not direct.keys().isdisjoint(keys):
        if pairing.annotator:
            raise DataError(f"{folder}: --annotator needs truth in one subfolder per annotator")
        return {key: [path] for key, path in direct.items()}
    subfolders = {p.name: p for p in sorted(folder.iterdir()) if p.is_dir() and p.name[0] != "."}
    if {"color", "gray"} & set(subfolders) and any(folder.glob("*/*/*.seg")):
        raise DataError(f"{folder}: colour and grey are separate sets; name {folder / 'color'}")
    annotator = pairing.annotator
    if annotator and annotator not in subfolders:
        hint = suggestion(annotator, subfolders)
        raise DataError(f"{folder}: no annotator '{annotator}'; {hint}")
    files = defaultdict(list)
    for subfolder in [subfolders[annotator]] if annotator else subfolders.values():
        for key, path in _pair(subfolder, keys, pairing, is_photograph, True).items():
            files[key].append(path)
    return dict(files)


def pair_lone_file(path: Path, keys: Collection[str], pairing: Pairing) -> dict[str, list[Path]]:
    """One file named for one image is that image's truth, whatever either is called."""
    name = key_of(Path(path.name))
    ending = pairing.truth_suffix
    stems = name, name.removesuffix(ending) if ending else _USUAL_ENDING.sub("", name)
    named = (key for stem in stems for key in keys if stem in pairing.stems(key))
    return {next(iter(keys)) if len(keys) == 1 else next(named, name): [path]}


def _listing(folder: Path, recursive: bool) -> Iterable[Path]:
    return (listed_files(folder) or {}).values() or walk(folder, _EXTENSIONS, recursive)


def _pair(
    folder: Path,
    keys: Collection[str],
    pairing: Pairing,
    is_photograph: Callable[[Path], bool],
    recursive: bool,
) -> dict[str, Path]:
    # A file is listed under its whole name, and again under its name less an ending.
    named: dict[str, list[tuple[str, Path]]] = defaultdict(list)
    for path in _listing(folder, recursive):
        name = key_of(path.relative_to(folder))
        if pairing.truth_suffix is None:
            named[name].append(("", path))
            if found := _USUAL_ENDING.search(name):
                named[name[: found.start()]].append((found[0], path))
        elif name.endswith(given := _without_extension(pairing.truth_suffix)):
            named[name.removesuffix(given)].append((given, path))
    chosen: dict[str, tuple[str, Path]] = {}
    owners: dict[Path, str] = {}
    chooser = _Chooser(set(keys), is_photograph)
    # Sorted, so that "a" claims "a_mask.png" before a key "a_mask" can.
    for key in sorted(keys):
        stem = next((stem for stem in pairing.stems(key) if stem in named), None)
        if stem is not None:
            ending, path = chooser.choose(key, stem, named[stem])
            if owners.setdefault(path, key) == key:
                chosen[key] = ending, path
    styles = {(ending, path.suffix) for ending, path in chosen.values()}
    rest = {
        stem: path
        for stem, options in named.items()
        for ending, path in options
        if stem not in chooser.keys
        and path not in owners
        and (not chosen or (ending, path.suffix) in styles)
        and not _USUAL_ENDING.search(stem)
    }
    return rest | {key: path for key, (_, path) in chosen.items()}


class _Chooser:
    """Picks a key's truth among the files named after it."""

    def __init__(self, keys: set[str], is_photograph: Callable[[Path], bool]) -> None:
        self.keys, self.is_photograph = keys, is_photograph
        self.beside_photographs: bool | None = None

    def choose(self, key: str, stem: str, options: list[tuple[str, Path]]) -> tuple[str, Path]:
        plain = [option for option in options if not option[0]]
        ended = [option for option in options if option[0]]
        if plain and ended:
            if self.beside_photographs is None:
                self.beside_photographs = self.is_photograph(min(plain, key=_preference)[1])
            if self.beside_photographs or any(ending == "_GT" for ending, _ in ended):
                options = ended
            elif all(stem + ending in self.keys for ending, _ in ended):
                options = plain
        best = min(options, key=_preference)
        for other in options:
            if other[0] != best[0]:
                raise DataError(
                    f"{best[1]} and {other[1]} could both be truth for '{key}'; choose with "
                    f"--truth-suffix='{best[0]}' or --truth-suffix='{other[0]}'"
                )
            if other is not best and _preference(other) == _preference(best):
                raise DataError(f"{best[1]} and {other[1]} are both truth for '{key}'; remove one")
        return best


def _preference(option: tuple[str, Path]) -> int:
    extension = option[1].suffix.lower()
    return _PREFERRED.index(extension) if extension in _PREFERRED else len(_PREFERRED)


def _without_extension(ending: str) -> str:
    stem, dot, extension = ending.rpartition(".")
    return stem if (dot + extension).lower() in _EXTENSIONS else ending


def no_truth(path: Path, missing: list[str]) -> DataError:
    """The error for keys without truth. It proposes the endings that would pair the first."""
    hint = "for names that end otherwise, give --truth-suffix or --suffix"
    key = missing[0].rpartition("/")[2]
    names = [file.stem for file in _listing(path, True)] if path.is_dir() else []
    shared = {name: len(list(takewhile(bool, map(eq, key, name)))) for name in names}
    # Of Cityscapes' several files for one image, the class ids are the truth.
    nearest = max(shared, key=lambda name: (shared[name], "label" in name.lower()), default="")
    cut = shared.get(nearest, 0)
    while cut and not all(_is_break(name, cut) for name in (key, nearest)):
        cut -= 1
    endings = {"--suffix": key[cut:], "--truth-suffix": nearest[cut:]}
    if cut and any(endings.values()) and not any(e[1:].isdecimal() for e in endings.values()):
        flags = " ".join(f"{flag}={ending}" for flag, ending in endings.items() if ending)
        hint = f"if {nearest} is the truth for {key}, give {flags}"
    return DataError(f"{path}: no truth for {some(missing)}; {hint}")


def _is_break(name: str, position: int) -> bool:
    return position == len(name) or name[position] in "_-. "
