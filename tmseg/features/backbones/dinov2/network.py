"""Naming a network, and taking the tokens of an image of any size."""

import threading
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np

from tmseg.core.errors import DataError, SettingError, suggestion
from tmseg.core.header import HeaderFacts
from tmseg.core.records import as_image, unchanged
from tmseg.features.backbones.dinov2.compiled import Compiled, compile_weights
from tmseg.features.backbones.dinov2.forward import PROVIDERS, check_device, forward
from tmseg.features.backbones.dinov2.hub import DEFAULT_WEIGHTS, OFFICIAL
from tmseg.features.backbones.protocol import LAYERS, Reduce
from tmseg.features.tiling import Tile, cut_tiles, faded_tiles, join
from tmseg.parallel import spare_cores

PRECISIONS = ("int8", "float32")
# Attention costs the square of the tokens' number, so a grid larger than a square of this side
# goes through in tiles.
WHOLE, TILE, OVERLAP = 64, 48, 12
_loading = threading.Lock()
_compile_once = cache(compile_weights)


@dataclass(frozen=True)
class Network:
    """A `Backbone` that names a DINOv2 model. It is loaded on first use, once per process.

    `weights` is a Hugging Face name or a local folder. With `expected`, weights that have another
    digest are refused. `precision` holds on the CPU; other devices use floats. `threads` share
    each pass and do not change its result; by default there is one, or all of a run's for a lone
    image. A pickle carries a folder's weights with it, so that other machines need no copy.

    If `thinned`, tokens that are much like another skip the later blocks, and change as it does.
    """

    weights: str = DEFAULT_WEIGHTS
    device: str = "cpu"
    expected: str | None = None
    precision: str = "int8"
    threads: int | None = None
    blended: bool = True
    thinned: bool = False
    _carried: Compiled | None = field(default=None, repr=False, compare=False)

    layers: ClassVar[int] = LAYERS
    is_network: ClassVar[bool] = True

    @classmethod
    def opened(cls, weights: str | None, device: str, stored: HeaderFacts | None) -> "Network":
        """The named or the default weights, run as a model's `stored` facts say."""
        network = cls(weights or DEFAULT_WEIGHTS, device)
        return network.as_stored(stored) if stored else network

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", str(self.weights))
        for name, known in (("device", PROVIDERS), ("precision", PRECISIONS)):
            if (value := getattr(self, name)) not in known:
                raise SettingError(f"no {name} '{value}'; {suggestion(str(value), known)}")
        if self.threads is not None:
            _require_counts(threads=self.threads)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"_carried": self._compiled()} if Path(self.weights).is_dir() else {})

    def facts(self) -> HeaderFacts:
        """What an artifact records, so that `as_stored` gives the same tokens again."""
        return HeaderFacts(
            weights=self.digest(),
            network=self.name(),
            precision=self.precision,
            cut_tiles=None if self.blended else True,
            thinned=self.thinned or None,
        )

    def as_stored(self, facts: HeaderFacts) -> "Network":
        """These weights, checked and run as an artifact says."""
        return replace(
            self,
            expected=facts.weights,
            precision=facts.precision or self.precision,
            blended=not facts.cut_tiles,
            thinned=bool(facts.thinned),
        )

    def digest(self) -> str:
        """A hash of the parameters' values, the same wherever they were loaded from."""
        return self._compiled().digest

    def name(self) -> str:
        """For people to read; a folder's place on this machine is left out."""
        if self._carried or Path(self.weights).is_dir():
            return Path(self.weights).resolve().name
        if self.weights in OFFICIAL:
            return f"{self.weights}@{OFFICIAL[self.weights].revision[:7]}"
        return self.weights

    def width(self) -> int:
        """The length of each layer's vector."""
        return self._compiled().width

    def tokens(self, image: np.ndarray, patch: int, reduce: Reduce | None = None) -> np.ndarray:
        """Layer-normed tokens at each quarter of the network's depth.

        `image` is (H, W, 3) RGB in [0, 1]. It is scaled so that a token covers `patch` pixels.
        Returns float16 of shape (ceil(H / patch), ceil(W / patch), 4, width).

        A large grid goes through in overlapping tiles. To save memory, `reduce` can turn each
        tile's tokens into floats of shape (its rows, its columns, ...), which are joined instead.
        """
        _require_counts(patch=patch)
        return self._joined(as_image(image), patch, reduce or unchanged)

    def grid_tokens(
        self, image: np.ndarray, rows: int, columns: int, reduce: Reduce | None = None
    ) -> np.ndarray:
        """As `tokens`, on a grid of this shape that is stretched to cover the image exactly."""
        _require_counts(rows=rows, columns=columns)
        image, patch = as_image(image), self._compiled().patch_side
        height, width = image.shape[:2]
        if rows * columns > WHOLE**2:
            # Each tile is enlarged in its turn, so the whole image need not be.
            patch = min(patch, max(-(-height // rows), -(-width // columns)))
        shrinks = rows * patch < height and columns * patch < width
        method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
        scaled = cv2.resize(image, (columns * patch, rows * patch), interpolation=method)
        return self._joined(scaled, patch, reduce or unchanged)

    def tiles(self, rows: int, columns: int) -> list[Tile]:
        """The parts of a grid that each take one pass."""
        if not self.blended:
            return cut_tiles((rows, columns), WHOLE, OVERLAP)
        return faded_tiles((rows, columns), WHOLE**2, TILE, OVERLAP)

    def _joined(self, image: np.ndarray, patch: int, reduce: Reduce) -> np.ndarray:
        compiled, threads = self._compiled(), self.threads or spare_cores()

        def of_tile(tile: Tile) -> np.ndarray:
            down, across = tile
            rows, columns = len(down.share), len(across.share)
            pixels = image[down.start * patch :, across.start * patch :]
            pixels = pixels[: rows * patch, : columns * patch]
            short = rows * patch - pixels.shape[0], columns * patch - pixels.shape[1]
            pixels = cv2.copyMakeBorder(pixels, 0, short[0], 0, short[1], cv2.BORDER_REPLICATE)
            result = reduce(forward(compiled, self.device, threads, pixels, rows, columns))
            if result.shape[:2] != (rows, columns) or result.dtype.kind != "f":
                raise DataError("reduce must return floats, and keep a tile's rows and columns")
            return result

        height, width = image.shape[:2]
        layout = self.tiles(-(-height // patch), -(-width // patch))
        return join(layout, map(of_tile, layout))

    def _compiled(self) -> Compiled:
        with _loading:
            check_device(self.device)
            eight_bit = self.precision == "int8" and self.device == "cpu"
            compiled = self._carried or _compile_once(self.weights, eight_bit, self.thinned)
        if self.expected not in (None, compiled.digest):
            raise DataError(
                f"{self.weights}: these DINOv2 weights ({compiled.digest}) are not the ones that "
                f"the input was made with ({self.expected}); name those with --weights"
            )
        return compiled


def _require_counts(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise DataError(f"{name} must be a whole number from 1 up, not {count}")
