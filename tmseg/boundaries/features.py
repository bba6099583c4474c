"""The evidence that the tagger reads at each pixel, a tile at a time."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from tmseg.boundaries.head import TOKEN_LENGTH, BoundaryHead
from tmseg.boundaries.readout import PATCH, gradient_features, odds_features, read_out
from tmseg.core.errors import DataError, SettingError, suggestion
from tmseg.core.settings.boundaries import MaxentSettings
from tmseg.features.handcrafted import grey_cues, local
from tmseg.features.tiling import Tile, faded_tiles

GROUPS = {
    "slides": ("brightness", "prewitt", "canny", "pattern", "laws"),
    "local": local.GROUPS,
    # The half-discs, texture's among them, add nothing to the read-out.
    "dinov2": ("brightness", "colour", "context", "dinov2", "head"),
}
# The features take about 500 bytes a pixel, so larger images go through in tiles.
WHOLE_PIXELS = 1_500_000
# In tokens, so that no tile splits one.
TILE, OVERLAP = 64, 10


def chosen_groups(settings: MaxentSettings) -> tuple[str, ...]:
    known = GROUPS[settings.features]
    without = {name.strip() for name in settings.without.split(",")} - {""}
    for name in sorted(without - set(known)):
        raise SettingError(f"--without: no group '{name}'; {suggestion(name, known)}")
    groups = tuple(name for name in known if name not in without)
    if not set(groups) - {"context", "pattern"}:
        raise SettingError("--without leaves no feature that measures an edge")
    return groups


def tiles_of(height: int, width: int) -> list[Tile]:
    return faded_tiles((height, width), WHOLE_PIXELS, TILE, OVERLAP, PATCH)


def crop(
    tile: Tile, image: np.ndarray, tokens: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    pixels = tuple(slice(span.start, span.stop) for span in tile)
    cells = tuple(slice(span.start // PATCH, -(-span.stop // PATCH)) for span in tile)
    return np.ascontiguousarray(image[pixels]), None if tokens is None else tokens[cells]


@dataclass(frozen=True)
class FeatureSet:
    """Which evidence the tagger reads. `readout` and `head` turn DINOv2's tokens into log-odds."""

    name: str
    groups: Collection[str]
    readout: np.ndarray | None = None
    head: BoundaryHead | None = None

    def checked(self, tokens: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray | None:
        """The tokens of an image of this shape, if they are needed."""
        if self.head is not None:
            length = TOKEN_LENGTH
        elif self.readout is not None:
            length = len(self.readout) - 1
        else:
            return None
        wanted = -(-shape[0] // PATCH), -(-shape[1] // PATCH), 4, length // 4
        if not isinstance(tokens, np.ndarray) or tokens.shape != wanted or tokens.dtype.kind != "f":
            raise DataError(
                f"this model needs Network.tokens(image, {PATCH}) of the DINOv2 network that it "
                f"was trained on: floats of shape {wanted}"
            )
        if not all(np.isfinite(row).all() for row in tokens):
            raise DataError("tokens must not hold NaN or infinity")
        return tokens

    def compute(
        self, image: np.ndarray, tokens: np.ndarray | None = None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The named (H, W) maps of a tile, and each pixel's pattern."""
        shape = image.shape[:2]
        patterns = np.zeros(shape, np.uint8)
        if self.name == "slides":
            grey = grey_cues.to_grey(image)
            maps = grey_cues.grey_features(grey)
            if "pattern" in self.groups:
                patterns = grey_cues.local_binary_pattern(grey)
        else:
            maps = local.local_features(image, self.groups, discs=self.name == "local")
        if tokens is not None and self.readout is not None:
            maps |= odds_features("dinov2", read_out(tokens, self.readout, shape))
            maps |= gradient_features(tokens, shape)
        if tokens is not None and self.head is not None:
            log_odds = self.head.log_odds(image, tokens)
            maps |= {"head.log_odds": log_odds} | odds_features("head", log_odds)
        return {n: m for n, m in maps.items() if n.split(".")[0] in self.groups}, patterns
