"""What every segmenter offers."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from tmseg.core.errors import SettingError
from tmseg.core.header import Facts, Header
from tmseg.core.records import Record, Source
from tmseg.core.runtime import one_thread
from tmseg.core.settings.images import ImageSettings
from tmseg.io.images.sources import Images, PathName, as_array, given_images
from tmseg.io.keys.listing import key_of
from tmseg.io.output.destination import Destination, encoded
from tmseg.parallel import Workers
from tmseg.segmenters.plan import Plan
from tmseg.stages.reading import reading_of
from tmseg.stages.run import Run


class Fitted(NamedTuple):
    """A fit's model, and the labels of the images that it was fitted on."""

    model: "Segmenter"
    labels: Source
    # What `--save-model` stores, where that is more than the model's own artifact.
    saved: Source | None = None


@dataclass(frozen=True)
class Segmenter(ABC):
    """A model that labels one image at a time. It can be pickled, so any worker can apply it."""

    reading: ImageSettings

    # The options of `segment` that it takes, beside the common ones.
    options: ClassVar[frozenset[str]] = frozenset()
    # The config table that says which images are read, and how.
    first_stage: ClassVar[str] = "segment"

    @classmethod
    @abstractmethod
    def fit(cls, images: Images, plan: Plan) -> Fitted:
        """A model for these images."""

    @classmethod
    def fit_recipe(cls, images: Images, plan: Plan) -> str | None:
        """If `fit` learns from the images: the `recipe` that its model will have."""
        return None

    @classmethod
    @abstractmethod
    def from_artifact(cls, saved: Source, plan: Plan) -> "Segmenter":
        """A saved model, applied as the plan says."""

    @abstractmethod
    def artifact(self) -> Source:
        """What `save` writes."""

    @abstractmethod
    def header(self, images: Header) -> Header:
        """The header of its labels."""

    @abstractmethod
    def label(self, image: Record) -> Record:
        """The labels of an image that was read with `reading`."""

    @property
    def recipe(self) -> str | None:
        """A digest of its settings, if its header's stages are not enough to tell them."""
        return None

    def apply(self, images: Images) -> Source:
        """The images' labels, each computed in one task when it is read."""
        images = images.read_with(self.reading)
        return images.derive(self.header(images.header), self.label)

    @one_thread()
    def predict(self, image: np.ndarray | PathName, *, key: str | None = None) -> np.ndarray:
        """The (H, W) int32 labels of an array or a file, with -1 where it is transparent.

        `key` names the image's random stream: by default a file's stem, or "0".
        """
        labels = self.apply(one_image(image, key, self.reading))
        return next(encoded(full_labels, labels, Run(workers=Workers(1)), "predict"))[1]

    def save(self, path: PathName) -> None:
        """Write the artifact that `tmseg.load` and `segment --model` read."""
        Destination(os.fspath(path), maps=False).write(self.artifact(), Run())


def one_image(image: np.ndarray | PathName, key: str | None, settings: ImageSettings) -> Images:
    if not isinstance(image, str | os.PathLike):
        image = as_array(image)
    elif Path(image).is_dir():
        raise SettingError(f"{image} is a folder; label it with tmseg.segment(folder, model=model)")
    if not isinstance(key, str | None):
        raise SettingError(f"key must be text, not {key!r}")
    if key is None:
        key = "0" if isinstance(image, np.ndarray) else key_of(Path(Path(image).name))
    return given_images({key: image}, settings)


def full_labels(record: Record) -> tuple[str, np.ndarray]:
    return record.key, record.geometry.expand(record.arrays["labels"])


def planned_reading(plan: Plan, table: str, model: Facts, full: bool = False) -> ImageSettings:
    """How the model's own images were read, under what the plan says."""
    given = {name: plan.get(name, table) for name in ("max_side", "bands")}
    return replace(reading_of(model, **given), full=full)
