"""The models that ship with tmseg."""

import os
from pathlib import Path

# The last is the DINOv2 tagger of release 0.1.0, whose topic models vote in its regions.
SHIPPED_MODELS = ("local", "dinov2", "dinov2-linear")


def model_path(model: str | os.PathLike[str]) -> Path:
    """The file of a shipped model's name, or else the given path."""
    if model in SHIPPED_MODELS:
        return Path(__file__).parent.parent / "models" / f"{model}.npz"
    return Path(model)
