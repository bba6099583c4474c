"""Photographs to working copies: float RGB in [0, 1], upright, no longer than a given side."""

import io
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from tmseg.errors import BadImageError
from tmseg.io.listing import IMAGE_SUFFIXES, find_files, select
from tmseg.records import Geometry, Header, Record, Source
from tmseg.settings import MAX_PIXELS, MAX_SIDE

# Pillow refuses twice its limit and only warns below that.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.simplefilter("ignore", Image.DecompressionBombWarning)
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF", "JPEG2000")


def decode(data: bytes, name: str) -> Image.Image:
    """The whole picture, or an error that names the file."""
    try:
        picture = Image.open(io.BytesIO(data), formats=_FORMATS)
        # A camera's MPO is a JPEG with previews appended.
        if picture.format != "MPO" and getattr(picture, "n_frames", 1) > 1:
            raise ValueError("it holds several frames; save each as a file of its own")
        picture.load()
    except Image.DecompressionBombError as error:
        raise BadImageError(f"{name}: over the limit of {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise BadImageError(
            f"{name}: damaged, or not in a format that tmseg reads (PNG, JPEG, BMP, TIFF, WebP)"
        ) from error
    except Exception as error:  # Pillow's decoders raise many types on damaged input.
        raise BadImageError(f"{name}: cannot read the image: {error}") from error
    return picture


def working_size(size: tuple[int, int], max_side: int) -> tuple[int, int]:
    if not max_side or max(size) <= max_side:
        return size
    scale = max_side / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def read_image(path: str | Path, max_side: int = MAX_SIDE) -> np.ndarray:
    """An image file as (H, W, 3) float32 RGB in [0, 1]; `max_side` 0 keeps its full size."""
    return image_record("", Path(path).read_bytes(), str(path), max_side).arrays["image"]


def image_record(key: str, data: bytes, name: str, max_side: int) -> Record:
    picture = decode(data, name)
    ImageOps.exif_transpose(picture, in_place=True)
    size = picture.height, picture.width
    work = working_size(size, max_side)
    # One plane at a time keeps a large photograph's memory low.
    planes = [_shrink(plane, work) for plane in _planes(picture, name)]
    image = np.stack(planes * (3 // len(planes)), axis=-1)
    return Record(key, Geometry(size, work), {"image": image})


def _planes(picture: Image.Image, name: str) -> Iterable[np.ndarray]:
    if picture.mode.startswith(("I", "F")):
        # Pillow's own conversion would clip these to 8 bits.
        full = 1 if picture.mode == "F" else 65535
        plane = np.array(picture, np.float32)
        if not (plane.min() >= 0 and plane.max() <= full):
            raise BadImageError(f"{name}: values must lie from 0 to {full}; rescale the image")
        if "transparency" in picture.info:
            plane[plane == picture.info["transparency"]] = full
        yield np.divide(plane, full, out=plane)
        return
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    elif picture.mode != "RGB":
        picture = picture.convert("RGB")
    for channel in "RGB":
        yield np.divide(np.asarray(picture.getchannel(channel)), 255, dtype=np.float32)


def _shrink(plane: np.ndarray, work: tuple[int, int]) -> np.ndarray:
    if plane.shape == work:
        return plane
    import cv2

    # Rounding undoes the resampler's noise, so that a flat area stays exactly flat.
    return np.rint(cv2.resize(plane, work[::-1], interpolation=cv2.INTER_AREA) * 4080) / 4080


def open_images(
    paths: Iterable[Path],
    *,
    recursive: bool = False,
    only: Path | None = None,
    max_side: int = MAX_SIDE,
    skip_bad: bool = False,
) -> Source:
    """Image files and folders as a source of records that hold `image`."""
    paths = list(paths)
    name = str(paths[0]) + (", ..." if len(paths) > 1 else "")
    files = find_files(paths, IMAGE_SUFFIXES, recursive)

    def fetch(key: str) -> Callable[[], Record]:
        try:
            data = files[key].read_bytes()
        except OSError as error:
            raise BadImageError(f"{files[key]}: {error.strerror}") from error
        return partial(image_record, key, data, str(files[key]), max_side)

    header = Header("images", facts={"max_side": max_side})
    keys = select(files, only, name)
    return Source(name, header, keys, fetch, skip_bad=skip_bad, files=files)
