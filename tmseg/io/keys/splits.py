"""Split lists, as `--only` takes them: a name, a path, or an image and its mask on each line."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from tmseg.core.errors import DataError, MissingImagesError, some
from tmseg.io.keys.listing import IMAGE_SUFFIXES, normal, read_text

_EXTENSIONS = IMAGE_SUFFIXES | {".mat", ".seg", ".npy", ".json"}
_AFTER_EXTENSION = re.compile(
    rf"(.+?(?:{'|'.join(map(re.escape, sorted(_EXTENSIONS)))}))(?:[\s,;\"']+|$)", re.IGNORECASE
)
_HEADING = re.compile(
    r"(image|img|mask|label|file|key|name|id|path)s?([ _]?(name|id|path|file))?", re.IGNORECASE
)


def select(keys: Collection[str], only: Path | None, source: object) -> list[str]:
    """The keys that the list `only` names, in the keys' order."""
    if only is None:
        return list(keys)
    finder = _Finder(keys, only)
    lines = [normal(line.strip()) for line in read_text(only).splitlines()]
    lines = [line for line in lines if line.strip(",;\"' \t")]
    named = {line: finder.key_of(line) for line in lines}
    first = next((line for line in lines if not line.startswith("#")), None)
    missing = [
        line
        for line, key in named.items()
        if key is None
        and not line.startswith("#")
        and not (line == first and any(map(_HEADING.fullmatch, _names_in(line))))
    ]
    if missing:
        raise MissingImagesError(f"{only} names images that {source} lacks: {some(missing)}")
    wanted = set(named.values()) - {None}
    if not wanted:
        raise DataError(f"{only}: the list names no image")
    return [key for key in keys if key in wanted]


def _names_in(line: str) -> Iterator[str]:
    """What may be the image's name, likeliest first. Names can hold spaces and commas."""
    paths = [path.strip("\"' ") for path in _AFTER_EXTENSION.findall(line)]
    yield from paths[:1]
    cell = re.split(r"[\t,;]", line)[0].strip("\"' ")
    # In "scan 2" the second word belongs to the name; in "a/scan b/scan" it does not.
    words = cell.split()
    yield words[0] if len(words) == 2 and all("/" in word for word in words) else cell
    yield from paths[1:]
    yield line


class _Finder:
    """Finds the key for a path that may have more folders than the key, or fewer."""

    def __init__(self, keys: Collection[str], only: Path) -> None:
        self.keys, self.only = set(keys), only
        self.by_name: dict[str, list[str]] = defaultdict(list)
        for key in keys:
            self.by_name[key.rpartition("/")[2]].append(key)
        self.paths: dict[tuple[str, str], PurePosixPath] = {}

    def key_of(self, line: str) -> str | None:
        if line in self.keys:
            return line
        if line.startswith("#") and line.rpartition(".")[0] not in self.keys:
            return None
        return next(filter(None, map(self._key_of_path, _names_in(line))), None)

    def _key_of_path(self, name: str) -> str | None:
        path = PurePosixPath(name.replace("\\", "/"))
        # In "scan.2" the ending is part of the name: it must not stand for the image "scan".
        extension = path.suffix.lower() if path.suffix.lower() in _EXTENSIONS else ""
        stem = path.with_suffix("") if extension else path
        endings = ("/".join(stem.parts[start:]) for start in range(len(stem.parts)))
        key = next((ending for ending in endings if ending in self.keys), None)
        if key is None:
            deeper = [k for k in self.by_name.get(stem.name, []) if k.endswith(f"/{stem}")]
            if len(deeper) > 1:
                raise DataError(f"{self.only}: '{name}' could be {some(deeper)}; add its folder")
            return deeper[0] if deeper else None
        if stem.parent.name and (other := self.paths.setdefault((key, extension), path)) != path:
            raise DataError(f"{self.only}: {other} and {path} would both be the image '{key}'")
        return key
