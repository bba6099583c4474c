"""The models that ship with tmseg."""

import os
from pathlib import Path

SHIPPED_MODELS = ("local", "dinov2")


def model_path(model: str | os.PathLike[str]) -> Path:
    if model in SHIPPED_MODELS:
        return Path(__file__).parent.parent / "models" / f"{model}.npz"
    return Path(model)
