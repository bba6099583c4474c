"""Image files and arrays as a source of working copies, with a record for each plane."""

import copy
import logging
import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from tmseg.core.errors import BadImageError, DataError, SettingError, some
from tmseg.core.header import Header, HeaderFacts, Kind, json_digest
from tmseg.core.planes import Plane
from tmseg.core.records import Source, none_readable
from tmseg.core.settings.images import MAX_PIXELS, MAX_SIDE, ImageSettings
from tmseg.io.images.bands import check_view
from tmseg.io.images.image import Image
from tmseg.io.images.opening import open_image
from tmseg.io.images.pixels import reading
from tmseg.io.images.storage import ImageFile
from tmseg.io.images.view import image_record, whole_exposure
from tmseg.io.keys.listing import IMAGE_SUFFIXES, find_files
from tmseg.io.keys.splits import select
from tmseg.io.output.folder_index import ResultFinder

log = logging.getLogger(__name__)
PathName = str | os.PathLike[str]
_FIRST_THREE = "%s: only the first three bands are used; --bands chooses them"


@dataclass(frozen=True)
class Images(Source):
    """A source of working copies, which can be read again with other settings."""

    settings: ImageSettings = field(default_factory=ImageSettings)
    # By key: the header of the file or array that holds it, and which of its planes it is.
    opened: Mapping[str, tuple[Image, Plane | None]] = field(default_factory=dict)
    # One plane, not yet decoded, with the exposure of the whole that it belongs to.
    image: Callable[[str], Image] = open_image
    _said: set[str] = field(default_factory=set)  # Shared by the copies, so each is said once.

    def read_with(self, settings: ImageSettings) -> "Images":
        """The same opened images, giving working copies by other settings."""

        @lru_cache(2)  # Open files and decoded samples last only while a file's turn does.
        def in_use(identity: int) -> Image:
            whole = replace(wholes[identity], storage=copy.copy(wholes[identity].storage))
            return replace(whole, exposure=cache(partial(whole_exposure, whole, settings)))

        def image(key: str) -> Image:
            whole, plane = self.opened[key]
            return in_use(id(whole)).at(plane.index) if plane else in_use(id(whole))

        @cache
        def many_bands() -> list[str]:
            return [each.name for each in self.headers() if len(settings.bands or each.bands) > 3]

        def read(key: str) -> Image:
            found = image(key)
            # The first image is read before any worker is forked, so this is said only once.
            if not (settings.view or self._said) and many_bands():
                self._said.update(many_bands())
                log.warning(_FIRST_THREE, some(many_bands(), 3))
            # A worker can measure the exposure of an image that it gets whole.
            alone = not (found.plane or found.is_large)
            return (replace(found, exposure=None) if alone else found).portable()

        wholes = {id(whole): whole for whole, _ in self.opened.values()}
        facts = HeaderFacts(settings.max_side, settings.bands, settings.value_range, settings.view)
        return replace(
            self,
            settings=settings,
            header=replace(self.header, facts=facts),
            image=image,
            read=read,
            decode=partial(image_record, settings=settings),
        )

    def in_full(self) -> "Images":
        """The images with a full-size copy in each record, for labels that follow its edges."""
        return self.read_with(replace(self.settings, full=True))

    def renamed(self, own: Mapping[str, str]) -> "Images":
        """The images under other keys. `own` maps each new key to an old one."""
        opened = {key: self.opened[each] for key, each in own.items()}
        return replace(super().renamed(own), opened=opened).read_with(self.settings)

    def uncut(self) -> "Images":
        """The whole images, without `--crop`."""
        wholes = {id(image): image.uncut() for image in self.headers()}
        opened = {k: (wholes.get(id(i), i), plane) for k, (i, plane) in self.opened.items()}
        return replace(self, opened=opened).read_with(self.settings)

    def headers(self) -> list[Image]:
        """Each file or array once, however many planes it has."""
        wholes = (self.opened[key][0] for key in self.keys if key in self.opened)
        return list({id(whole): whole for whole in wholes}.values())

    def stored(self, key: str) -> Image:
        """A plane for a worker that needs its values, and no view of them."""
        return replace(self.image(key), exposure=None).portable()


def read_image(
    path: PathName, max_side: int = MAX_SIDE, bands: Any = None, axes: str | None = None
) -> np.ndarray:
    """An image as (H, W, 3) float32 RGB in [0, 1]; `max_side` 0 keeps its full size.

    A stack's planes come first, as in (Z, H, W, 3).
    """
    images = given_images({"image": path}, ImageSettings(max_side, bands, axes=axes))
    planes = [record.arrays["image"] for record in images]
    return np.reshape(planes, (*images.headers()[0].stack, *planes[0].shape))


def open_images(
    paths: Iterable[Path],
    settings: ImageSettings = ImageSettings(),  # noqa: B008 - frozen
    *,
    recursive: bool = False,
    only: Path | None = None,
    skip_bad: bool = False,
    wanted: Collection[str] | None = None,
) -> Images:
    """Image files and folders. Every header is checked, or only those that hold `wanted` keys."""
    paths = list(paths)
    name = str(paths[0]) + (", ..." if len(paths) > 1 else "")
    header = Header(Kind.IMAGES)
    unnamed = header.skipped if skip_bad else None
    files = find_files(paths, IMAGE_SUFFIXES, recursive, ResultFinder(paths).is_result, unnamed)
    file_of = cache(partial(_file, paths))
    keys = needed = select(files, only, name)
    if wanted is not None:
        needed = [*{key if key in files else key.rpartition("@")[0] for key in wanted} & {*keys}]
        # A lone result may be saved under any name, so its image may be any of the files.
        keys = sorted(needed) or keys
    wholes: dict[str, Image] = {}
    joined: set[Path] = set()
    reasons = header.skipped if skip_bad else {}
    for key in keys:
        if joined and files[key].resolve() in joined:
            continue  # It is part of an OME-TIFF that is listed already.
        try:
            wholes[key] = _opened(key, file_of(files[key]), str(files[key]), settings)
            joined.update(wholes[key].other_files)
        except BadImageError as error:
            if needed and not skip_bad:
                raise
            reasons[key] = error.message.removeprefix(f"{files[key]}: ")
    if not wholes:
        raise none_readable(name, reasons, files)
    images = _images(name, header, wholes, files, settings)
    stamp = cache(lambda key: _stamp(file_of(files[key]), wholes[key], settings))
    return replace(images, skip_bad=skip_bad, stamp=lambda key: stamp(images.file_key(key)))


def _file(named: list[Path], path: Path) -> ImageFile:
    """An ordinary file by its path, for a worker to read, or the content of a `named` pipe."""
    with reading(str(path)):
        if not path.exists() or path.is_file():
            return ImageFile(path)
        if path not in named:
            raise ValueError("it is not an ordinary file")
        return ImageFile(None, path.read_bytes())  # A pipe can be read only once.


def _stamp(file: ImageFile, image: Image, settings: ImageSettings) -> str | None:
    """A digest of the image's files, and of the settings that decide what they hold."""
    try:
        own = file.digest()
        others = [ImageFile(other).digest() for other in image.other_files]
    except OSError:
        return None
    others += [str(settings.crop)] if settings.crop else []
    return json_digest([own, others, settings.axes]) if others or settings.axes else own


def given_images(
    items: Mapping[str, Any], settings: ImageSettings, skip_bad: bool = False
) -> Images:
    """Arrays, Pillow images and files under the caller's own keys. Only files are ever skipped."""
    files = {key: Path(item) for key, item in items.items() if isinstance(item, str | os.PathLike)}
    header, wholes = Header(Kind.IMAGES), {}
    for key, item in items.items():
        name = str(files.get(key) or (f"images[{key}]" if len(items) > 1 else "the image"))
        try:
            wholes[key] = _opened(key, item, name, settings)
        except BadImageError as error:
            if not (skip_bad and key in files):
                raise
            header.skipped[key] = error.message.removeprefix(f"{name}: ")
    if not wholes:
        raise none_readable("the images", header.skipped, files)
    return replace(_images("the images", header, wholes, files, settings), skip_bad=skip_bad)


def _opened(key: str, given: Any, name: str, settings: ImageSettings) -> Image:
    image = open_image(given, name, settings.axes, pages_are_bands=bool(settings.bands))
    image.chosen(settings.bands)
    check_view(image, settings)
    return replace(image.cut_to(*settings.crop) if settings.crop else image, key=key)


def _images(
    name: str,
    header: Header,
    wholes: Mapping[str, Image],
    files: Mapping[str, Path],
    settings: ImageSettings,
) -> Images:
    opened: dict[str, tuple[Image, Plane | None]] = {}
    for whole in wholes.values():
        for each in whole.planes():
            if each.key in opened:
                other = opened[each.key][0].name
                raise DataError(f"{other} and {whole.name} both hold '{each.key}'; rename one")
            opened[each.key] = whole, each.plane
    if settings.axes and not any(_has_axes(each, settings.axes) for each in wholes.values()):
        raise SettingError(f"--axes {settings.axes} fits none of the images")
    # A stack's file is listed under its own key and under each plane's.
    files = {**files} | {key: files[w.key] for key, (w, _) in opened.items() if w.key in files}
    # Results have the size of the whole image, also under --crop.
    uncut = {key: whole.uncut() for key, (whole, _) in opened.items()}
    return Images(
        name,
        header,
        list(opened),
        files=files,
        planes={key: plane for key, (_, plane) in opened.items() if plane},
        in_tiff=frozenset(k for k, w in uncut.items() if w.calibration.place or w.is_large),
        too_large=frozenset(k for k, w in uncut.items() if math.prod(w.size) > MAX_PIXELS),
        opened=opened,
    ).read_with(replace(settings, crop=None))  # It has acted, and must not pass into a model.


def _has_axes(image: Image, axes: str) -> bool:
    return bool(image.axes) == bool({*axes} & {*"TZ"}) or (image.stored_bands > 1 and "C" in axes)
