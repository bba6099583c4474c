"""The boundary tagger: its features, its training pixels and its prediction."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from tmseg.boundaries.maxent import LogLinear, fit_log_linear, sigmoid
from tmseg.boundaries.readout import token_features
from tmseg.errors import DataError, SettingError, suggestion
from tmseg.features import grey_cues, local
from tmseg.features.filterbank import gaussian
from tmseg.maps.thinning import thin
from tmseg.parallel import Workers
from tmseg.records import as_image
from tmseg.settings import MaxentSettings

GROUPS = {
    "slides": ("brightness", "prewitt", "canny", "pattern", "laws"),
    "local": local.GROUPS,
    # The half-discs, texture's among them, add nothing to the read-out.
    "dinov2": ("brightness", "colour", "context", "dinov2"),
}
# Added to a pixel's target to give its chance of being sampled.
_BACKGROUND_CHANCE = 0.12
_FLAT_WINDOW = np.ones((15, 15), np.uint8)


def chosen_groups(settings: MaxentSettings) -> tuple[str, ...]:
    known = GROUPS[settings.features]
    without = {name.strip() for name in settings.without.split(",")} - {""}
    for name in sorted(without - set(known)):
        raise SettingError(f"--without: no group '{name}'; {suggestion(name, known)}")
    groups = tuple(name for name in known if name not in without)
    if not set(groups) - {"context", "pattern"}:
        raise SettingError("--without leaves no feature that measures an edge")
    return groups


class Pixels(NamedTuple):
    """Training pixels."""

    names: list[str]
    features: np.ndarray  # (F, N)
    patterns: np.ndarray  # (N,) local binary patterns; 0 where they are not used
    targets: np.ndarray  # The share of annotators with a boundary within one pixel.
    importance: np.ndarray  # How many pixels each stands for.


@dataclass(frozen=True)
class FeatureSet:
    """Which evidence the tagger reads. `readout` holds the DINOv2 read-out's weights."""

    name: str
    groups: Collection[str]
    readout: np.ndarray | None = None

    def compute(
        self, image: np.ndarray, tokens: np.ndarray | None = None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The named (H, W) maps, and each pixel's pattern."""
        patterns = np.zeros(image.shape[:2], np.uint8)
        if self.name == "slides":
            grey = grey_cues.to_grey(image)
            maps = grey_cues.grey_features(grey)
            patterns = (
                grey_cues.local_binary_pattern(grey) if "pattern" in self.groups else patterns
            )
        else:
            maps = local.local_features(image, self.groups, discs=self.name == "local")
        if self.readout is not None:
            if tokens is None or tokens[0, 0].size + 1 != len(self.readout):
                raise DataError(
                    "this model needs the tokens of the DINOv2 network it was trained on"
                )
            maps |= token_features(tokens, self.readout, image.shape[:2])
        return {n: m for n, m in maps.items() if n.split(".")[0] in self.groups}, patterns

    def sample(
        self,
        image: np.ndarray,
        target: np.ndarray,
        count: int,
        rng: np.random.Generator,
        tokens: np.ndarray | None = None,
    ) -> Pixels:
        """Draw pixels, boundaries more often; importance undoes that. NaN targets are void."""
        maps, patterns = self.compute(image, tokens)
        chances = np.nan_to_num(target.ravel().astype(np.float64) + _BACKGROUND_CHANCE)
        total = chances.sum()
        drawn = rng.choice(len(chances), count, p=chances / total) if total else np.zeros(0, int)
        at = np.unravel_index(drawn, target.shape)
        features = np.array([values[at] for values in maps.values()], np.float32)
        return Pixels(
            list(maps), features, patterns[at], target[at], total / count / chances[drawn]
        )


@dataclass(frozen=True)
class Tagger:
    """A trained model."""

    features: FeatureSet
    names: Sequence[str]
    model: LogLinear

    def predict(self, image: np.ndarray, tokens: np.ndarray | None = None) -> np.ndarray:
        """Each pixel's probability, (H, W) float32, that a person draws a boundary within 1 pixel.

        The map is not thinned. A DINOv2 model also needs `Network.tokens(image, 10)`.
        """
        image = as_image(image)
        maps, patterns = self.features.compute(image, tokens)
        if list(maps) != list(self.names):
            raise DataError("the model names other features than this tmseg computes")
        stacked = np.stack(list(maps.values())).reshape(len(maps), -1)
        log_odds = self.model.log_odds(stacked, patterns.ravel()).reshape(patterns.shape)
        probability = np.clip(gaussian(sigmoid(log_odds), 1), 0, 1)
        # Where nothing changes there is no boundary, whatever the prior says.
        varies = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _FLAT_WINDOW).any(axis=-1)
        return probability * varies


def training_target(
    boundaries: Sequence[np.ndarray], ignored: np.ndarray | None, shape: tuple[int, ...]
) -> np.ndarray:
    """The share of annotators with a boundary within a pixel, on a copy of size `shape`."""

    def shrunk(mask: np.ndarray) -> np.ndarray:
        return cv2.resize(mask.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA) > 0

    near = [cv2.dilate(thin(shrunk(drawn)).view(np.uint8), np.ones((3, 3))) for drawn in boundaries]
    target = np.array(near, np.float32).mean(axis=0)
    return target if ignored is None else np.where(shrunk(ignored), np.float32("nan"), target)


def fit_tagger(
    features: FeatureSet,
    samples: Sequence[Pixels],
    regularization: float = MaxentSettings.regularization,
    workers: Workers | None = None,
) -> Tagger:
    """The slides' features enter singly; the other sets also as products of two."""
    values, patterns, targets, importance = (
        np.concatenate(part, axis=-1) for part in zip(*(sample[1:] for sample in samples))
    )
    if not targets.any():
        raise DataError("the truth has no boundary pixels to learn from")
    is_slides = features.name == "slides"
    model = fit_log_linear(
        values,
        targets,
        importance,
        patterns=patterns if is_slides else None,
        pairs=not is_slides,
        regularization=regularization,
        workers=workers,
    )
    return Tagger(features, samples[0].names, model)
