"""Which truth files in a folder belong to which image."""

from collections import defaultdict
from collections.abc import Callable, Collection
from itertools import takewhile
from operator import eq
from pathlib import Path

from tmseg.core.errors import DataError, some, suggestion
from tmseg.io.keys.listing import READABLE_SUFFIXES, key_of, walk
from tmseg.io.keys.matching import Name, Pairing, match_names, unmatched
from tmseg.io.output.folder_index import listed_files

_SUFFIXES = READABLE_SUFFIXES | {".mat", ".seg", ".npy"}


def pair_files(
    folder: Path,
    keys: Collection[str],
    pairing: Pairing,
    annotator: str | None,
    is_photograph: Callable[[Path], bool],
) -> dict[str, list[Path]]:
    """Each key's files, one per annotator, and by their own names the rest of the same set."""

    def paired(root: Path, recursive: bool) -> dict[str, Path]:
        files = _listing(root, recursive)
        found = match_names(files, keys, pairing, root, False, lambda n: is_photograph(files[n]))
        return {k: files[n] for k, n in (unmatched(files, found, keys, pairing) | found).items()}

    direct = paired(folder, any("/" in key for key in keys))
    if not direct.keys().isdisjoint(keys):
        if annotator:
            raise DataError(f"{folder}: --annotator needs truth in one subfolder per annotator")
        return {key: [path] for key, path in direct.items()}
    subfolders = {p.name: p for p in sorted(folder.iterdir()) if p.is_dir() and p.name[0] != "."}
    if {"color", "gray"} & set(subfolders) and any(folder.glob("*/*/*.seg")):
        raise DataError(f"{folder}: colour and grey are separate sets; name {folder / 'color'}")
    if annotator and annotator not in subfolders:
        hint = suggestion(annotator, subfolders)
        raise DataError(f"{folder}: no annotator '{annotator}'; {hint}")
    by_key = defaultdict(list)
    for subfolder in [subfolders[annotator]] if annotator else subfolders.values():
        for key, path in paired(subfolder, True).items():
            by_key[key].append(path)
    return dict(by_key)


def _listing(folder: Path, recursive: bool) -> dict[Name, Path]:
    paths = (listed_files(folder) or {}).values() or walk(folder, _SUFFIXES, recursive)
    return {Name(key_of(path.relative_to(folder)), path.suffix): path for path in paths}


def no_truth(path: Path, missing: list[str]) -> DataError:
    """The error for keys without truth. It proposes the endings that would pair the first."""
    hint = "for names that end otherwise, give --truth-suffix or --suffix; for a sample, --only"
    key = missing[0].rpartition("/")[2]
    names = [file.stem for file in _listing(path, True).values()] if path.is_dir() else []
    shared = {name: len(list(takewhile(bool, map(eq, key, name)))) for name in names}
    # Of Cityscapes' several files for one image, the class ids are the truth.
    nearest = max(shared, key=lambda name: (shared[name], "label" in name.lower()), default="")
    cut = shared.get(nearest, 0)
    while cut and not all(name[cut : cut + 1] in "_-. " for name in (key, nearest)):
        cut -= 1
    endings = {"--suffix": key[cut:], "--truth-suffix": nearest[cut:]}
    if cut and any(endings.values()) and not any(e[1:].isdecimal() for e in endings.values()):
        flags = " ".join(f"{flag}={ending}" for flag, ending in endings.items() if ending)
        hint = f"if {nearest} is the truth for {key}, give {flags}"
    return DataError(f"{path}: no truth for {some(missing)}; {hint}")
