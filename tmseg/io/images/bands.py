"""Images of many bands: a range for each, and the three-band view that a network sees."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tmseg.core.errors import BadImageError, DataError
from tmseg.core.settings.images import MAX_BANDS, BandView, ImageSettings
from tmseg.io.images.exposure import occupied_range
from tmseg.io.images.image import Bands, Image
from tmseg.io.images.pixels import Pixels

_SAMPLED_PAIRS = 4096  # From each part of an image.
_TAIL = 0.005  # The share of pixels that the view may clip at each end.
# Brightness and two opposed pairs of colours, in red, green and blue.
_COLOURS = np.array([[1, 1, 1], [1, 0, -1], [-0.5, 1, -0.5]])


class BandSample(NamedTuple):
    """What a fit needs of one part of an image."""

    ranges: np.ndarray  # (bands, 2)
    pairs: np.ndarray  # (n, 2, bands): a pixel and its neighbour


def _names(image: Image, bands: Bands) -> tuple[str, ...] | None:
    return image.names and tuple(image.names[band - 1] for band in image.chosen(bands))


def _is_picture(image: Image, bands: Bands) -> bool:
    count = len(image.chosen(bands))
    return count == 1 or (count == 3 and image.is_colour)


def plain_view(images: Iterable[Image], bands: Bands) -> tuple[BandView, bool]:
    """The bands that all the images have, and whether each band needs a range of its own."""
    # Colour pictures come first, since grey ones may lie among them.
    first, *others = sorted(images, key=lambda image: -len(image.chosen(bands)))
    count = len(first.chosen(bands))
    if count > MAX_BANDS:
        raise DataError(
            f"{first.name}: {count} bands, over the limit of {MAX_BANDS}; choose some with --bands"
        )
    names = next(filter(None, (_names(image, bands) for image in (first, *others))), None)
    view = BandView(count, names if names and len(names) == count else None)
    apart = count > 3 or not (_is_picture(first, bands) or first.dtype == np.uint8)
    for image in others:
        _check(image, bands, view, apart, f"{first.name} has")
    return view, apart


def check_view(image: Image, settings: ImageSettings) -> None:
    """Refuse an image whose bands do not suit the method, or are not those of its model."""
    chosen = image.chosen(settings.bands)
    is_picture = _is_picture(image, settings.bands) or len(settings.bands or ()) == 3
    if settings.pictures_only and not is_picture:
        raise BadImageError(
            f"{image.name}: {_listed(len(chosen), _names(image, settings.bands))}, and no colour "
            "picture; choose the one that shows the objects, as in --bands 1"
        )
    if view := settings.view:
        other = "the model was fitted on"
        _check(image, settings.bands, view, bool(view.ranges), other, settings.vouched)


def _check(
    image: Image, bands: Bands, view: BandView, apart: bool, other: str, vouched: bool = False
) -> None:
    count, names = len(image.chosen(bands)), _names(image, bands)
    differing = {a for a, b in zip(names or (), view.names or ()) if a and b and a != b}
    if count != view.bands and (apart or view.bands == 2 or not _is_picture(image, bands)):
        hint = f"; choose {view.bands} with --bands" * (len(image.chosen(None)) >= view.bands)
    elif count == view.bands and differing & set(view.names or ()):
        hint = "; give that order with --bands"
    elif count == view.bands and differing and not vouched:
        hint = "; if they match, give their order with --bands"
    else:
        return
    raise BadImageError(
        f"{image.name}: {'--bands takes' if vouched else 'it has'} {_listed(count, names)}, "
        f"but {other} {_listed(view.bands, view.names)}{hint}"
    )


def _listed(count: int, names: Sequence[str] | None) -> str:
    named = [name or "unnamed" for name in names or ()]
    return f"{count} band{'s' * (count > 1)}" + (f" ({', '.join(named)})" if named else "")


def band_sample(pixels: Pixels) -> BandSample | None:
    """Each band's range, and random pairs of neighbouring pixels. None if no pixel is visible."""
    samples = pixels.samples
    seen = np.ones(samples.shape[:2], bool) if pixels.opacity is None else pixels.opacity > 0
    if not seen.any():
        return None
    each = (pixels._replace(samples=samples[..., band, None]) for band in range(samples.shape[2]))
    ranges = np.array([found[:2] for found in map(occupied_range, each) if found])
    places, rng = np.flatnonzero(seen), np.random.default_rng(0)
    places = rng.choice(places, min(len(places), _SAMPLED_PAIRS), replace=False)
    rows, columns = np.unravel_index(places, seen.shape)
    beside = np.minimum(columns + 1, seen.shape[1] - 1)
    beside = np.where(seen[rows, beside], beside, columns)
    return BandSample(ranges, np.stack([samples[rows, columns], samples[rows, beside]], axis=1))


def fitted_view(view: BandView, samples: Iterable[BandSample]) -> BandView:
    """The view with a range for each band that suits all the samples, and a mix into three."""
    low, high = np.full(view.bands, np.inf), np.full(view.bands, -np.inf)
    kept: list[np.ndarray] = []
    for number, sample in enumerate(samples):
        low, high = np.minimum(low, sample.ranges[:, 0]), np.maximum(high, sample.ranges[:, 1])
        # Later samples are thinned, so that memory grows only with the logarithm of their number.
        kept.append(sample.pairs[:: 1 + number // 32].copy())
    if not kept:
        raise DataError("every pixel of the images is transparent or has no data")
    high = np.where(high > low, high, low + 1)
    pairs = ((np.concatenate(kept) - low) / (high - low)).clip(0, 1)
    mix = _mix(pairs) if view.bands > 3 else np.eye(view.bands + 1)[[0, 1, view.bands - 1]]
    # Rounding keeps the last bits of the linear algebra out of the stored model.
    rounded = tuple(map(tuple, mix.round(6).tolist()))
    return view._replace(ranges=tuple(zip(low.tolist(), high.tolist())), mix=rounded)


def _mix(pairs: np.ndarray) -> np.ndarray:
    """The three main components, as brightness and two colour contrasts.

    They are those of the covariance between neighbouring pixels, to which noise adds nothing.
    """
    mean = pairs[:, 0].mean(axis=0)
    shared = (pairs[:, 0] - mean).T @ (pairs[:, 1] - mean)
    components = np.linalg.eigh(shared + shared.T).eigenvectors[:, :-4:-1]
    components *= np.where(components.sum(axis=0) < 0, -1, 1)
    weights = components @ _COLOURS
    low, high = np.quantile((pairs[:, 0] - mean) @ weights, [_TAIL, 1 - _TAIL])
    weights /= max(high - low, 1e-3)
    return np.column_stack([weights.T, -low / max(high - low, 1e-3) - mean @ weights])
