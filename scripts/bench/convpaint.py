"""Convpaint with its DINOv2 defaults, on the network's copy at the Hugging Face hub.

It imports napari and so needs a Qt binding, though it opens no window here.
"""

import os
import sys
import warnings
from contextlib import chdir, redirect_stdout
from importlib.machinery import ModuleSpec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import MagicMock

from studies import WORKERS

# isort: split
import numpy as np
import torch
from transformers import AutoModel

import tmseg

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
# It imports timm for another network, and timm would need a torchvision that fits this torch.
sys.modules.setdefault("timm", MagicMock(__spec__=ModuleSpec("timm", None)))
# ruff: noqa: E402
from napari_convpaint import ConvpaintModel
from napari_convpaint.feature_extractors.dino import Dinov2Features

NETWORK = "facebook/dinov2-with-registers-small"


class _Backbone(torch.nn.Module):
    """transformers' network, with the one call that Convpaint makes of the original."""

    def __init__(self) -> None:
        super().__init__()
        self.network = AutoModel.from_pretrained(NETWORK).eval()

    def forward_features(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        first = 1 + self.network.config.num_register_tokens
        return {"x_norm_patchtokens": self.network(images).last_hidden_state[:, first:]}


class _FromHub(Dinov2Features):
    @staticmethod
    def create_model(model_name: str) -> Any:
        return _Backbone()


def _pixels(path: Path) -> np.ndarray:
    return np.moveaxis(np.rint(tmseg.read_image(path, max_side=0) * 255).astype(np.uint8), 2, 0)


def convpaint(folder: Path, masks: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    torch.set_num_threads(WORKERS.threads)
    teach, check = (
        sorted((folder.resolve() / part / "images").iterdir()) for part in ("teach", "check")
    )
    marks = [(masks[path.stem] + 1).astype(np.uint8) for path in teach]
    # CatBoost prints each step, and leaves a folder of logs where it runs.
    quiet = redirect_stdout(sys.stderr)
    with warnings.catch_warnings(action="ignore"), quiet, TemporaryDirectory() as logs, chdir(logs):
        ConvpaintModel._init_fe_models_dict()
        ConvpaintModel.FE_MODELS_TYPES_DICT["dinov2_small-reg"] = _FromHub
        model = ConvpaintModel(fe_name="dinov2_small-reg", channel_mode="rgb")
        model.train(list(map(_pixels, teach)), marks)
        return {path.stem: model.segment(_pixels(path)).astype(np.int32) - 1 for path in check}
