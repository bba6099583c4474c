"""Patch tokens of a frozen DINOv2 network. Only this module imports torch, and only when called."""

import hashlib
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from tmseg.errors import DataError, TmsegError
from tmseg.records import as_image

DEFAULT_WEIGHTS = "facebook/dinov2-small"
DEFAULT_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
# Attention costs the square of the token count, so larger grids go through in tiles.
TILE = 64
TILE_MARGIN = 6
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)
_loading = threading.Lock()


@dataclass(frozen=True)
class Network:
    """Names a DINOv2 model. It is loaded on first use, once per process.

    `weights` is a Hugging Face name or a local folder. With `expected`, weights that have
    another digest are refused.
    """

    weights: str = DEFAULT_WEIGHTS
    device: str = "cpu"
    expected: str | None = None

    def digest(self) -> str:
        """A hash of the parameters' values, the same wherever they were loaded from."""
        return self._loaded()[1]

    def name(self) -> str:
        """For people to read; a folder's place on this machine is left out."""
        if self.weights == DEFAULT_WEIGHTS:
            return f"{DEFAULT_WEIGHTS}@{DEFAULT_REVISION[:7]}"
        return Path(self.weights).resolve().name if Path(self.weights).is_dir() else self.weights

    def width(self) -> int:
        return self._loaded()[0].config.hidden_size

    def tokens(self, image: np.ndarray, patch: int) -> np.ndarray:
        """Layer-normed tokens at each quarter of the network's depth.

        `image` is (H, W, 3) RGB in [0, 1]. It is scaled so that a token covers `patch` pixels.
        Returns float16 of shape (ceil(H / patch), ceil(W / patch), 4, width).
        """
        model, image = self._loaded()[0], as_image(image)
        padded = np.pad(
            image, [(0, -image.shape[0] % patch), (0, -image.shape[1] % patch), (0, 0)], "edge"
        )
        rows, columns = padded.shape[0] // patch, padded.shape[1] // patch
        tokens = np.empty((rows, columns, 4, model.config.hidden_size), np.float16)
        for top, bottom, kept_top in _tiles(rows):
            for left, right, kept_left in _tiles(columns):
                pixels = padded[top * patch : bottom * patch, left * patch : right * patch]
                tile = _forward(model, pixels, bottom - top, right - left)
                tokens[kept_top:bottom, kept_left:right] = tile[
                    kept_top - top :, kept_left - left :
                ]
        return tokens

    def _loaded(self) -> tuple[Any, str]:
        with _loading:
            model, digest = _load(self.weights, self.device)
        if self.expected not in (None, digest):
            raise DataError(
                f"{self.weights}: these DINOv2 weights ({digest}) are not the ones that the input "
                f"was made with ({self.expected}); name those with --weights"
            )
        return model, digest


def _tiles(length: int) -> list[tuple[int, int, int]]:
    """Start, stop and first kept token of overlapping tiles; each overwrites the last one's rim."""
    if length <= TILE:
        return [(0, length, 0)]
    starts = [*range(0, length - TILE, TILE - 2 * TILE_MARGIN), length - TILE]
    return [(start, start + TILE, start + TILE_MARGIN if start else 0) for start in starts]


def _forward(model: Any, pixels: np.ndarray, rows: int, columns: int) -> np.ndarray:
    import torch

    # Images run side by side instead, which is faster and keeps results independent of --jobs.
    torch.set_num_threads(1)
    side = model.config.patch_size
    scaled = cv2.resize(pixels, (columns * side, rows * side), interpolation=cv2.INTER_CUBIC)
    batch = torch.from_numpy((scaled - _IMAGENET_MEAN) / _IMAGENET_STD).permute(2, 0, 1)[None]
    with torch.inference_mode():
        states = model(pixel_values=batch.to(model.device), output_hidden_states=True).hidden_states
        depth = len(states) - 1
        # The class token and any registers come first.
        layers = [states[depth * quarter // 4][0, -rows * columns :] for quarter in (1, 2, 3, 4)]
        normed = model.layernorm(torch.stack(layers, dim=1))
    return normed.half().cpu().numpy().reshape(rows, columns, 4, -1)


@cache
def _load(weights: str, device: str) -> tuple[Any, str]:
    try:
        import torch
        import transformers
    except ImportError as error:
        raise TmsegError(
            "DINOv2 needs the extra 'deep': in tmseg's source folder, run pip install \".[deep]\""
        ) from error
    if not getattr(torch, device).is_available():
        raise TmsegError(f"--device {device}: torch finds no such device here; use --device cpu")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    revision = DEFAULT_REVISION if weights == DEFAULT_WEIGHTS else "main"
    try:
        config = transformers.AutoConfig.from_pretrained(
            weights, revision=revision, trust_remote_code=False
        )
        if not config.model_type.startswith("dinov2"):
            raise ValueError(f"it is a '{config.model_type}' model")
        model = transformers.AutoModel.from_pretrained(
            weights, revision=revision, use_safetensors=True, dtype=torch.float32
        )
    except (OSError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise DataError(f"{weights}: cannot load DINOv2 weights: {reason}") from error
    # Sorted, because parameter names and their order change between transformers releases.
    parts = sorted(
        hashlib.sha256(p.detach().numpy().tobytes()).digest() for p in model.parameters()
    )
    return model.eval().to(device), hashlib.sha256(b"".join(parts)).hexdigest()[:16]
