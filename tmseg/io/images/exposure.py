"""Which samples of a deep image count as black and as white."""

from collections.abc import Iterable, Sequence

import numpy as np

from tmseg.core.settings.images import ValueRange
from tmseg.io.images.pixels import Pixels

# Clusters of faulty pixels up to this share of the image are ignored, as lone ones always are.
_OUTLIER_SHARE = 5e-4
_MARGIN = 0.25
# A fill covers at least this share, and lies this many times the data's span away from it.
_FILL_SHARE, _FILL_GAP = 0.005, 3
_CLIPPED_SHARE = 0.02
_MOST_SAMPLES = 1_000_000


def as_8_bit(pixels: Pixels) -> Pixels | None:
    """The image with uint8 samples, if it has 8 bits or fewer or is an exact copy of such a one."""
    samples, scale = pixels.samples, pixels.scale
    if samples.dtype == np.uint8 and scale == 255:
        return pixels
    if samples.dtype == np.uint8:
        return Pixels(np.rint(samples * (255 / scale)).astype(np.uint8), 255, pixels.opacity)
    steps = {65535.0: (257, 256), 1.0: (1 / 255,)}.get(scale, ())
    tolerance = 0.07 if samples.dtype == np.float16 else 1e-4
    # One row settles it for nearly every deep image.
    for step in (s for s in steps if _levels(samples[len(samples) // 2], s, tolerance) is not None):
        if (levels := _levels(samples, step, tolerance)) is not None:
            # Very small floats all round to one level, and are no copy of it.
            is_copy = levels.min() < levels.max() or samples.min() == samples.max()
            return Pixels(levels, 255, pixels.opacity) if is_copy else None
    return None


def _levels(samples: np.ndarray, step: float, tolerance: float) -> np.ndarray | None:
    with np.errstate(all="ignore"):
        scaled = np.divide(samples, step, dtype=np.float32)
        levels = scaled.round().clip(0, 255)
        return levels.astype(np.uint8) if np.abs(scaled - levels).max() <= tolerance else None


def occupied_range(pixels: Pixels) -> ValueRange | None:
    """The range of the visible samples, less hot and dead pixels; None if none is visible."""
    import cv2

    seen = None if pixels.opacity is None else pixels.opacity > 0
    ends = []
    for band in np.moveaxis(pixels.samples, 2, 0):
        fill = _fill(band if seen is None else band[seen])
        measured = seen if fill is None else (band != fill) & (True if seen is None else seen)
        visible = slice(None) if measured is None else measured
        values = band[visible].ravel()
        if not values.size:
            return None
        stride = values.size // _MOST_SAMPLES + 1
        # Offsets keep float32 exact on a narrow band of large values.
        centre = float(np.median(values[::stride]))
        offsets = np.subtract(band, centre, dtype=np.float64).astype(np.float32)
        if measured is not None:
            offsets[~measured] = 0
        smooth = cv2.medianBlur(offsets, 3)[visible].ravel()[::stride]
        low, high = np.quantile(smooth, [_OUTLIER_SHARE, 1 - _OUTLIER_SHARE]).astype(float) + centre
        # The median also shaved off fine detail, which lies just outside that range.
        margin = _MARGIN * (high - low) or np.inf
        kept = values[(values >= low - margin) & (values <= high + margin)]
        ends += [float(kept.min()), float(kept.max())] if kept.size else [low, high]
        if fill is not None:  # It stays apart from the data, but takes little of the range.
            ends.append(float(np.clip(fill, low - margin, high + margin)))
    return ValueRange(min(ends), max(ends), pixels.scale)


def _fill(values: np.ndarray) -> float | None:
    """A common value far outside all the others, as around a registered or clipped image."""
    sample = values.ravel()[:: values.size // _MOST_SAMPLES + 1]
    for end in (sample.min(), sample.max()) if sample.size else ():
        rest = sample[sample != end]
        if _FILL_SHARE * sample.size < sample.size - rest.size and rest.size:
            low, high = np.quantile(rest.astype(float), [0.005, 0.995])
            if 0 < _FILL_GAP * (high - low) < max(low - float(end), float(end) - high):
                return end.item()
    return None


def exposure(parts: Sequence[Pixels], fitted: ValueRange | None, fixed: bool = False) -> ValueRange:
    """The one range for these parts of an image or stack, given the range of a model, if any."""
    if (copied := _copied_range(parts)) is not None:
        return copied
    if fitted is None or fitted.scale != parts[0].scale:
        return shown_range(filter(None, map(occupied_range, parts))) or ValueRange(0, 1, 1)
    if fixed or np.mean([_clipped_share(part, fitted) for part in parts]) <= _CLIPPED_SHARE:
        return fitted
    # The model's range moves and widens just enough that the image is not clipped flat.
    if not (own := [each for each in map(occupied_range, parts) if each]):
        return fitted
    own_low, own_high = min(each.low for each in own), max(each.high for each in own)
    span = max(fitted.high - fitted.low, own_high - own_low)
    low = min(max(fitted.low, own_high - span), own_low)
    return ValueRange(low, low + span, fitted.scale)


def _copied_range(parts: Sequence[Pixels]) -> ValueRange | None:
    """The range of 8-bit values, if every part is a copy of such."""
    scale = parts[0].scale
    if not all(map(as_8_bit, parts)):
        return None
    by_256 = scale == 65535 and not any((part.samples % 256).any() for part in parts)
    return ValueRange(0, 255 * 256 if by_256 else scale, scale)


def _clipped_share(pixels: Pixels, shown: ValueRange) -> float:
    step = int((pixels.samples.size / _MOST_SAMPLES) ** 0.5) + 1
    sample = pixels.samples[::step, ::step]
    return float(np.mean((sample < shown.low) | (sample > shown.high)))


def shown_range(occupied: Iterable[ValueRange]) -> ValueRange | None:
    """One range for images that occupy these. Images of the most common type decide it."""
    ranges = list(occupied)
    if not ranges:
        return None
    scales = [each.scale for each in ranges]
    scale = max(sorted(set(scales)), key=scales.count)
    low = min(each.low for each in ranges if each.scale == scale)
    high = max(each.high for each in ranges if each.scale == scale)
    # 8-bit values are often kept in a wider type as they are.
    for full in (scale, 255.0):
        if low >= 0 and high <= full and high - low >= full / 2:
            return ValueRange(0.0, full, scale)
    if high == low:
        return ValueRange(min(low, 0.0), max(high, scale), scale)
    return ValueRange(low, high, scale)
