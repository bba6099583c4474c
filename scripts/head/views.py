"""Mirrored, turned and scaled copies of the training images, with their tokens and targets."""

from itertools import chain
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from tmseg.boundaries.head import SCORE_LIMIT, likeness
from tmseg.boundaries.readout import PATCH
from tmseg.core.random_streams import generator
from tmseg.features.backbones.dinov2 import Network
from tmseg.io.masks.berkeley import read_truth
from tmseg.parallel import Workers

VIEWS = 6
# Standardised tokens are kept as 8-bit multiples of this.
STEP = SCORE_LIMIT / 127
_WINDOW = 300, 400


class View(NamedTuple):
    image: np.ndarray  # (H, W, 3) uint8, padded to whole tokens as the network pads it
    target: np.ndarray  # (H, W) float16; NaN outside the photograph
    tokens: np.ndarray  # (rows, columns, 4 * width) int8
    likeness: np.ndarray  # (rows, columns, 16) float32


class Spread(NamedTuple):
    """Of each of a token's values, over some training images."""

    mean: np.ndarray
    deviation: np.ndarray


def stored_views(
    paths: list[Path], truth: Path, folder: Path, workers: Workers
) -> tuple[list[View], Spread]:
    """The views, read from `folder`. Those that it lacks are made first; all take 3 GB."""
    network, spread_file = Network(), folder / "spread.npy"
    folder.mkdir(parents=True, exist_ok=True)
    if not spread_file.exists():
        _save(spread_file, np.array(_spread_of(paths[::10], network)))
    spread = Spread(*np.load(spread_file))

    def of_image(path: Path) -> list[View]:
        files = [[folder / f"{path.stem}-{i}-{n}.npy" for n in View._fields] for i in range(VIEWS)]
        for index, view in enumerate(files):
            if not view[-1].exists():
                made = _view(path, truth / f"{path.stem}.mat", index, network, spread)
                for file, array in zip(view, made):
                    _save(file, array)
        return [View(*(np.load(file) for file in view)) for view in files]

    return list(chain(*workers.map(of_image, paths, len(paths), "views"))), spread


def _save(path: Path, array: np.ndarray) -> None:
    partial = path.with_name(f"partial-{path.name}")
    np.save(partial, array)
    partial.replace(path)


def _spread_of(paths: list[Path], network: Network) -> Spread:
    tokens = [network.tokens(_read(path) / np.float32(255), PATCH) for path in paths]
    flat = np.concatenate([each.reshape(-1, each[0, 0].size) for each in tokens], dtype=np.float32)
    return Spread(flat.mean(axis=0), flat.std(axis=0))


def _view(path: Path, truth: Path, index: int, network: Network, spread: Spread) -> View:
    image, rng = _read(path), generator(0, "views", path.stem)
    matrix, (height, width) = [_placement(i, image.shape[:2], rng) for i in range(VIEWS)][index]
    moved = cv2.warpAffine(
        image, matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    inside = cv2.warpAffine(np.ones(image.shape[:2], np.float32), matrix, (width, height))
    boundaries = read_truth(truth.read_bytes(), truth.name).boundaries or []
    drawn = [np.argwhere(each)[:, ::-1] @ matrix[:, :2].T + matrix[:, 2] for each in boundaries]
    shares = np.mean([_near(points, inside.shape) for points in drawn], axis=0)
    target = np.where(inside > 0.5, shares, np.nan).astype(np.float16)
    tokens = network.tokens(moved / np.float32(255), PATCH).astype(np.float32)
    scores = (tokens.reshape(*tokens.shape[:2], -1) - spread.mean) / (spread.deviation * STEP)
    levels = scores.round().clip(-127, 127)
    rims = (0, -height % PATCH), (0, -width % PATCH)
    return View(
        np.pad(moved, (*rims, (0, 0)), "edge"),
        np.pad(target, rims, constant_values=np.nan),
        levels.astype(np.int8),
        likeness(levels),
    )


def _read(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGB"))


def _placement(
    index: int, shape: tuple[int, ...], rng: np.random.Generator
) -> tuple[np.ndarray, tuple[int, ...]]:
    """A map from the photograph to a view, and the view's size.

    The first and the last end in part of a token. Without them, the head would take the padding
    for an object, and draw a line along the image's rim.
    """
    if index == 0:
        return np.eye(2, 3), shape
    if index == 1:
        return np.array([[-1.0, 0, shape[1] - 1], [0, 1, 0]]), tuple(
            n // PATCH * PATCH for n in shape
        )
    if index == VIEWS - 1:
        scale, mirrored = rng.uniform(0.7, 0.95), rng.integers(2)
        height, width = (int(n * scale) for n in shape)
        across = [-scale, 0, width - 1] if mirrored else [scale, 0, 0]
        return np.array([across, [0, scale, 0]]), (height, width)
    scale = (rng.uniform(0.65, 0.85), rng.uniform(0.7, 1), rng.uniform(0.95, 1.3))[index - 2]
    turns = int(rng.choice([1, 3])) if index == 3 else 0
    turn = cv2.getRotationMatrix2D((0, 0), 90 * turns + rng.uniform(-15, 15), scale)[:, :2]
    linear = turn * [rng.choice([-1, 1]), 1]
    extent = np.array(shape[:: -1 if turns else 1]) * scale
    window = np.minimum(_WINDOW[:: 1 if extent[0] < extent[1] else -1], extent) // PATCH * PATCH
    centre = window / 2 + rng.uniform(-0.5, 0.5, 2) * (extent - window)
    shift = centre[::-1] - linear @ (np.array(shape[::-1]) / 2)
    return np.column_stack([linear, shift]), tuple(window.astype(int).tolist())


def _near(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels within one of these (x, y) points."""
    x, y = points.round().astype(int).T
    kept = (x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0])
    marked = np.zeros(shape, np.uint8)
    marked[y[kept], x[kept]] = 1
    return cv2.dilate(marked, np.ones((3, 3)))
