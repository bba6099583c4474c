"""The base class of all segmenters, and what they are fitted with."""

import os
from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from tmseg.core.commands.request import Request
from tmseg.core.commands.shared import READING
from tmseg.core.errors import SettingError
from tmseg.core.header import HeaderFacts
from tmseg.core.label_array import stacked
from tmseg.core.raster import in_memory
from tmseg.core.records import Source, unchanged
from tmseg.core.runtime import one_thread
from tmseg.core.settings.images import ImageSettings
from tmseg.core.settings.option import is_path
from tmseg.io.images.sources import Images, PathName, given_images
from tmseg.io.keys.listing import key_of
from tmseg.io.output.destination import Destination
from tmseg.parallel import Workers
from tmseg.segmenters.applying import labelled
from tmseg.segmenters.labeller import Labeller
from tmseg.stages.reading import reading_of
from tmseg.stages.run import Run
from tmseg.stages.writing import label_arrays, write

Own = TypeVar("Own")


@dataclass(frozen=True)
class Setup(Generic[Own]):
    """What a segmenter is fitted or loaded with. All of it is known before any image is read."""

    settings: Own  # What the segmenter's `settings_of` gave.
    reading: dict[str, Any]  # The fields of `ImageSettings` that the user chose.
    run: Run

    def reading_of(self, model: HeaderFacts, full: bool = False) -> ImageSettings:
        """How to read images: as the model's own were read, unless the user chose otherwise.

        With `full`, each record also holds the image at full size.
        """
        return replace(reading_of(model, **self.reading), full=full)


class ModelAndLabels(NamedTuple):
    """A fit's model, and the labels of the images that it was fitted on."""

    model: "Segmenter"
    labels: Source
    # What `--save-model` stores, where that is more than the model's own artifact.
    saved: Source | None = None


@dataclass(frozen=True)
class Segmenter(Labeller):
    """A model that labels images, and that can be fitted, saved and loaded.

    `predict` labels an array or a file, and `save` writes the model to a file.
    """

    # The options of `segment` that it takes, beside the common ones.
    options: ClassVar[frozenset[str]] = frozenset()
    # The config table that says which images are read, and how.
    first_stage: ClassVar[str] = "segment"

    @classmethod
    def chosen_by(cls, request: Request) -> type["Segmenter"]:
        """The class to fit. A method with several kinds of model picks one by the request."""
        return cls

    @classmethod
    def settings_of(cls, request: Request) -> Any:
        """The segmenter's own settings, from `segment`'s options and the config's tables."""
        return None

    @classmethod
    def setup(cls, request: Request, workers: Workers) -> Setup[Any]:
        """Gather from the request all that `fit` and `from_artifact` need."""
        first = request.stage(cls.first_stage, *READING)
        reading = {name: first.chosen.get(name) for name in READING}
        return Setup(cls.settings_of(request), reading, Run.of(first, workers))

    @classmethod
    def fit(cls, images: Images, setup: Setup[Any]) -> ModelAndLabels:
        """Fit a model to these images. Each class in `registry.METHODS` implements this."""
        raise NotImplementedError

    @classmethod
    def fit_recipe(cls, images: Images, setup: Setup[Any]) -> str | None:
        """The `recipe` that `fit` would give its model, or None if it learns nothing from images.

        `--resume` compares it with the output folder's, to tell whether the fit can be skipped.
        """
        return None

    @classmethod
    def from_artifact(cls, saved: Source, setup: Setup[Any]) -> "Segmenter":
        """Load a saved model. Each class in `registry.MODELS` implements this."""
        raise NotImplementedError

    @abstractmethod
    def artifact(self) -> Source:
        """The model as an artifact, which `save` writes and `from_artifact` reads."""

    @property
    def recipe(self) -> str | None:
        """A digest of the settings that shape its labels, by which `--resume` knows them.

        None means that the stages in the labels' header say it all.
        """
        return None

    def apply(self, images: Images, run: Run | None = None, probabilities: bool = False) -> Source:
        """The images' labels, each computed when it is read."""
        return labelled(self, images, run or Run(), probabilities)

    @one_thread()
    def predict(self, image: Any, *, key: str | None = None, axes: str | None = None) -> np.ndarray:
        """The int32 labels of an array or a file, with -1 where it is transparent.

        They are (H, W), after a stack's own axes. `key` names the image's random stream: by
        default a file's stem, or "0".
        """
        labels = self.apply(self._opened(image, key, axes))
        return next(iter(label_arrays(labels, Run()).values()))

    @one_thread()
    def predict_proba(self, image: Any, *, axes: str | None = None) -> np.ndarray:
        """The float32 probability of each class: as `predict`, with one more axis at the end."""
        labels = self.apply(self._opened(image, None, axes), None, True)
        records = list(Run().each(unchanged, labels, "predict"))
        return stacked([in_memory(r.arrays)["probabilities"] for r in records], records[0].plane)

    def _opened(self, image: Any, key: str | None, axes: str | None) -> Images:
        return given_images(
            with_key(image, key), replace(self.reading, axes=axes or self.reading.axes)
        )

    def save(self, path: PathName) -> None:
        """Write the artifact that `tmseg.load` and `segment --model` read."""
        write(self.artifact(), Destination(os.fspath(path), maps=False), Run())


def with_key(image: Any, key: str | None) -> dict[str, Any]:
    """A mapping that holds one array or file: under `key`, the file's stem, or else "0"."""
    if is_path(image) and Path(image).is_dir():
        raise SettingError(f"{image} is a folder; label it with tmseg.segment(folder, model=model)")
    if not isinstance(key, str | None):
        raise SettingError(f"key must be text, not {key!r}")
    if key is None:
        key = key_of(Path(Path(image).name)) if is_path(image) else "0"
    return {key: image}
