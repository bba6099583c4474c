"""Finding each image's truth by key, and reading it."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from tmseg.errors import DataError, some, suggestion
from tmseg.io import berkeley, png
from tmseg.io.folder_index import listed_files
from tmseg.io.listing import READABLE_SUFFIXES, key_of, walk
from tmseg.io.map_kind import evident_kind
from tmseg.io.png_mark import mark_of
from tmseg.records import VOID, Truth

MSRC_CLASSES = {
    "building": 0x800000, "grass": 0x008000, "tree": 0x808000, "cow": 0x000080,
    "sheep": 0x008080, "sky": 0x808080, "aeroplane": 0xC00000, "water": 0x408000,
    "face": 0xC08000, "car": 0x400080, "bicycle": 0xC00080, "flower": 0x408080,
    "sign": 0xC08080, "bird": 0x004000, "book": 0x804000, "chair": 0x00C000,
    "road": 0x804080, "cat": 0x00C080, "dog": 0x80C080, "body": 0x404000, "boat": 0xC04000,
}  # fmt: skip
_MSRC_VOID = (0x000000, 0x800080, 0x400000)  # Unlabelled, horse and mountain.
_SUFFIXES = READABLE_SUFFIXES | {".mat", ".seg"}
_RARE_COLOUR_PIXELS = 10


@dataclass(frozen=True)
class TruthOptions:
    """How to read truth PNGs, and which annotator to keep."""

    kind: str | None = None
    void: int | None = None
    annotator: str | None = None


@dataclass(frozen=True)
class TruthSet:
    """The truth files of each key in a folder."""

    files: dict[str, list[Path]]
    options: TruthOptions

    def fetch(self, key: str) -> Callable[[], Truth]:
        """Like `Source.fetch`."""
        contents = [(str(path), path.read_bytes()) for path in self.files[key]]
        return partial(_decode, contents, self.options)


def find_truth(
    path: Path, keys: Collection[str], options: TruthOptions, complete: bool = True
) -> TruthSet:
    """Truth for the keys in a folder or its annotators' subfolders; all of them if `complete`."""
    if not path.exists():
        raise DataError(f"{path}: no such truth file or folder")
    if not path.is_dir():
        # One file named for one image is that image's truth, whatever it is called.
        files = {next(iter(keys)) if len(keys) == 1 else _key(Path(path.name), keys): [path]}
    else:
        files = _index(path, set(keys), options.annotator)
    missing = [key for key in keys if key not in files]
    if missing and (complete or len(missing) == len(keys)):
        raise DataError(
            f"{path}: no truth for {some(missing)} (sought KEY_GT.bmp, KEY.mat, KEY.png, KEY.seg)"
        )
    return TruthSet(files, options)


def _key(relative: Path, keys: Collection[str]) -> str:
    key = key_of(relative)
    return key if key in keys else key.removesuffix("_GT")


def _index(folder: Path, keys: set[str], annotator: str | None) -> dict[str, list[Path]]:
    direct = _by_key(folder, keys, recursive=any("/" in key for key in keys))
    if not keys.isdisjoint(direct):
        if annotator:
            raise DataError(f"{folder}: --annotator needs truth in one subfolder per annotator")
        return {key: [path] for key, path in direct.items()}
    subfolders = {p.name: p for p in sorted(folder.iterdir()) if p.is_dir() and p.name[0] != "."}
    if {"color", "gray"} & set(subfolders) and any(folder.glob("*/*/*.seg")):
        raise DataError(f"{folder}: colour and grey are separate sets; name {folder / 'color'}")
    if annotator and annotator not in subfolders:
        raise DataError(
            f"{folder}: no annotator '{annotator}'; {suggestion(annotator, subfolders)}"
        )
    files = defaultdict(list)
    for subfolder in [subfolders[annotator]] if annotator else subfolders.values():
        for key, path in _by_key(subfolder, keys, recursive=True).items():
            files[key].append(path)
    return dict(files)


def _by_key(folder: Path, keys: set[str], recursive: bool) -> dict[str, Path]:
    candidates = defaultdict(list)
    for path in (listed_files(folder) or {}).values() or walk(folder, _SUFFIXES, recursive):
        candidates[_key(path.relative_to(folder), keys)].append(path)
    chosen = {}
    for key, paths in candidates.items():
        best = [path for path in paths if _rank(path) == min(map(_rank, paths))]
        if len(best) > 1 and key in keys:
            raise DataError(f"{best[0]} and {best[1]} are both truth for '{key}'; remove one")
        chosen[key] = best[0]
    return chosen


def _rank(path: Path) -> int:
    """A photograph may lie beside its truth, under the same key."""
    if path.stem.endswith("_GT") or path.suffix.lower() in (".mat", ".seg"):
        return 0
    return 1 if path.suffix.lower() == ".png" else 2


def _decode(contents: list[tuple[str, bytes]], options: TruthOptions) -> Truth:
    parts = [_decode_file(name, data, options) for name, data in contents]
    first = parts[0]
    if len({m.shape for p in parts for m in p.segmentations + (p.boundaries or [])}) > 1:
        raise DataError(f"{first.source}: this image's annotations differ in size")
    if len(parts) == 1:
        return first
    drawn = [part for part in parts if part.boundaries is not None]
    others = [m for part in parts if part.boundaries is None for m in part.segmentations]
    # A blank map is one region, and just as well no boundary.
    if drawn and any(m.min() != m.max() for m in others):
        raise DataError(f"{first.source}: annotators' files differ in kind; try --truth-kind")
    boundaries = [m for part in drawn for m in part.boundaries or []]
    return Truth(
        first.source,
        first.shape,
        [m for p in parts for m in p.segmentations] if all(p.segmentations for p in parts) else [],
        boundaries + [np.zeros(first.shape, bool) for _ in others] if drawn else None,
        warnings=tuple(warning for part in parts for warning in part.warnings),
    )


def _decode_file(name: str, data: bytes, options: TruthOptions) -> Truth:
    path = Path(name)
    if path.suffix.lower() == ".mat":
        segmentations, boundaries = berkeley.read_mat_truth(data, name)
        return Truth(name, segmentations[0].shape, segmentations, boundaries)
    if path.suffix.lower() == ".seg":
        labels = berkeley.read_seg(data, name)
        return Truth(name, labels.shape, [labels])
    picture = png.decode_map(data, name)
    shape = picture.height, picture.width
    kind = options.kind or evident_kind(picture, name)
    in_colour = picture.mode in ("RGB", "RGBA") and png.grey_values(picture) is None
    if (
        kind != "boundaries"
        and path.stem.endswith("_GT")
        and (in_colour or picture.format == "BMP")
    ):
        return _msrc_truth(picture, name)
    if kind == "boundaries":
        return Truth(name, shape, [], [png.strength_of(picture, name) > 0])
    labels = png.labels_of(picture, name, options.void)
    mark = mark_of(picture, name)
    warnings: tuple[str, ...] = ()
    if in_colour and not mark:
        codes, counts = np.unique(labels[labels != VOID], return_counts=True)
        rare = counts < min(_RARE_COLOUR_PIXELS, labels.size // 100)
        if rare.any():
            warnings = (
                f"{name}: stray colours, each a label: {_tally(codes[rare], counts[rare])}",
            )
    return Truth(name, shape, [labels], has_classes=mark.get("shared_ids", True), warnings=warnings)


def _msrc_truth(picture: Image.Image, name: str) -> Truth:
    colours = png.colour_codes(picture)
    codes, counts = np.unique(colours, return_counts=True)
    ids = {code: index for index, code in enumerate(MSRC_CLASSES.values())}
    labels = np.array([ids.get(code, VOID) for code in codes], np.int32)[
        codes.searchsorted(colours)
    ]
    stray = ~np.isin(codes, [*ids, *_MSRC_VOID])
    report = f"{name}: colours outside MSRC's legend: {_tally(codes[stray], counts[stray])}"
    if counts[stray].sum() > 0.1 * colours.size:
        raise DataError(f"{report}; for colours of your own, name the file KEY.png")
    return Truth(
        name,
        labels.shape,
        [labels],
        has_classes=True,
        class_names=tuple(MSRC_CLASSES),
        warnings=(f"{report}; they count as void",) if stray.any() else (),
    )


def _tally(codes: np.ndarray, counts: np.ndarray) -> str:
    order = np.argsort(-counts, kind="stable")
    return some(f"{tuple(int(codes[i]).to_bytes(3))} on {counts[i]} pixels" for i in order)


def check_size(truth: Truth, size: tuple[int, int], key: str) -> None:
    if truth.shape != size:
        hint = "; it is transposed, so one of them was rotated" if truth.shape == size[::-1] else ""
        raise DataError(
            f"{truth.source}: the truth is {truth.shape[1]}x{truth.shape[0]}, "
            f"but {key} is {size[1]}x{size[0]}{hint}"
        )
