"""Brightness, colour and texture evidence for a boundary at each pixel, at several scales."""

from collections.abc import Collection
from functools import reduce

import cv2
import numpy as np

from tmseg.core.compiler import vector_kernel
from tmseg.features.clustering import kmeans, nearest
from tmseg.features.handcrafted.filterbank import gaussian, to_lab
from tmseg.features.handcrafted.halfdisc import ORIENTATIONS, halfdisc_gradients

GROUPS = ("brightness", "colour", "texture", "context")
_SLOPES = (0, 1), (1, 0)
_STEPS = (1, 2, 4, 8)
_BINS = 12
_TEXTONS = 24
_TEXTON_SAMPLE = 4000


def textons(lightness: np.ndarray) -> np.ndarray:
    """Each pixel's cluster among this image's own filter responses."""
    orders = (*_SLOPES, (0, 2), (2, 0), (1, 1))
    responses = np.stack(
        [gaussian(lightness, s, *order) * s ** sum(order) for s in (0.8, 1.6) for order in orders]
    ).reshape(10, -1)
    length = np.sqrt(np.einsum("fn,fn->n", responses, responses)) + 1e-6
    # Weber's law: contrast counts by its logarithm.
    points = (responses * (np.log1p(length / 1.5) / length)).T
    # A fixed stream keeps the features a function of the image alone.
    rng = np.random.default_rng(0)
    centres = kmeans(points[rng.integers(len(points), size=_TEXTON_SAMPLE)], _TEXTONS, rng, steps=8)
    return nearest(points, centres).reshape(lightness.shape).astype(np.float32)


def enlarge(values: np.ndarray, step: int, shape: tuple[int, ...]) -> np.ndarray:
    """Values on a grid of `step`-pixel cells, interpolated to each pixel."""
    if step > 1:
        values = cv2.resize(values, None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)
    return values[: shape[0], : shape[1]]


def wide_blur(values: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian of many pixels, taken on a smaller copy."""
    height, width = values.shape
    step = max(1, int(sigma / 2))
    size = -(-width // step), -(-height // step)
    small = gaussian(cv2.resize(values, size, interpolation=cv2.INTER_AREA), sigma / step)
    return cv2.resize(small, (width, height), interpolation=cv2.INTER_LINEAR)


def local_features(
    image: np.ndarray, groups: Collection[str] = GROUPS, discs: bool = True
) -> dict[str, np.ndarray]:
    """(H, W) maps of an (H, W, 3) RGB image, named `group.measure`.

    `discs` adds the half-disc histogram differences, which take most of the time.
    """
    lightness, a, b = cv2.split(to_lab(image))
    channels = {"brightness": {"l": lightness}, "colour": {"a": a, "b": b}}
    features = _disc_features(lightness, a, b, groups) if discs else {}
    for group, planes in channels.items():
        if group not in groups:
            continue
        for sigma in (0.8, 1.6, 3.2):
            slopes = (gaussian(p, sigma, *order) for p in planes.values() for order in _SLOPES)
            length = np.sqrt(sum(slope**2 for slope in slopes))
            features[f"{group}.gradient{sigma}"] = np.log1p(length * sigma)
        features |= _surroundings(group, features[f"{group}.gradient0.8"])
        features |= {f"context.{name}": gaussian(plane, 2) for name, plane in planes.items()}
    return {name: values for name, values in features.items() if name.split(".")[0] in groups}


def _surroundings(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """How much of the same there is nearby and overall: an edge counts for less amid clutter."""
    nearby = {f"context.{name}{sigma}": wide_blur(values, sigma) for sigma in (2, 6, 16)}
    return nearby | {f"context.{name}_overall": np.full_like(values, values.mean())}


def lab_cues(
    lightness: np.ndarray, a: np.ndarray, b: np.ndarray
) -> dict[str, tuple[np.ndarray, int]]:
    """Each channel as positions among histogram bins, with the number of bins."""
    return {
        "brightness.disc": (np.clip(lightness / 100, 0, 1) * (_BINS - 1), _BINS),
        "colour.a_disc": ((np.tanh(a / 30) + 1) / 2 * (_BINS - 1), _BINS),
        "colour.b_disc": ((np.tanh(b / 40) + 1) / 2 * (_BINS - 1), _BINS),
    }


def _disc_features(
    lightness: np.ndarray, a: np.ndarray, b: np.ndarray, groups: Collection[str]
) -> dict[str, np.ndarray]:
    """Every cue is read at the one orientation that all of them favour together."""
    shape, features = lightness.shape, {}
    oriented: dict[str, tuple[np.ndarray, int]] = {}
    cues = {
        name: cue for name, cue in lab_cues(lightness, a, b).items() if name.split(".")[0] in groups
    }
    if "texture" in groups:
        cues["texture.disc"] = textons(lightness), _TEXTONS
    if not cues:
        return {}
    consensus = np.zeros((ORIENTATIONS, *shape), np.float32)
    for step in _STEPS:
        at_scale = {
            f"{name}{4 * step}": np.sqrt(halfdisc_gradients(positions, bins, step))
            for name, (positions, bins) in cues.items()
        }
        oriented |= {name: (coarse, step) for name, coarse in at_scale.items()}
        summed = reduce(np.add, at_scale.values())
        for o in range(ORIENTATIONS):
            consensus[o] += enlarge(summed[o], step, shape)
        features[f"context.strongest{4 * step}"] = enlarge(summed.max(axis=0), step, shape)
        features[f"context.weakest{4 * step}"] = enlarge(summed.min(axis=0), step, shape)
    direction = consensus.argmax(axis=0).astype(np.uint8)
    features |= {name: _along(coarse, step, direction) for name, (coarse, step) in oriented.items()}
    return features | _surroundings("discs", consensus.max(axis=0))


@vector_kernel
def _along(coarse: np.ndarray, step: int, direction: np.ndarray) -> np.ndarray:
    """Each pixel's value at its own orientation, interpolated from the coarse grid."""
    height, width = direction.shape
    rows, columns = coarse.shape[1:]
    across = np.clip((np.arange(width) + 0.5) / step - 0.5, 0, columns - 1)
    lefts = across.astype(np.uint32)
    rights = np.minimum(lefts + 1, columns - 1).astype(np.uint32)
    shares = (across - lefts).astype(np.float32)
    result = np.empty((height, width), np.float32)
    for y in range(height):
        down = min(max((y + 0.5) / step - 0.5, 0), rows - 1)
        top, bottom, share = (
            np.uint32(down),
            np.uint32(min(down + 1, rows - 1)),
            np.float32(down % 1),
        )
        for x in range(width):
            o, left, right = direction[y, x], lefts[x], rights[x]
            upper = coarse[o, top, left] + shares[x] * (
                coarse[o, top, right] - coarse[o, top, left]
            )
            lower = coarse[o, bottom, left]
            lower += shares[x] * (coarse[o, bottom, right] - lower)
            result[y, x] = upper + share * (lower - upper)
    return result
