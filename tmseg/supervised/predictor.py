"""All that `learn` makes, from an image's bands to its maps, and as it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from tmseg.features.backbones.protocol import LAYERS, Backbone
from tmseg.supervised import unet
from tmseg.supervised.embedding import Embedded, Embedder
from tmseg.supervised.head import Head
from tmseg.supervised.magnification import Field, Gauge
from tmseg.supervised.model import Model
from tmseg.supervised.readout import FINER
from tmseg.supervised.scale import Scale
from tmseg.supervised.task import ClassTask, Task

if TYPE_CHECKING:  # Its libraries take longer to load than a small image of classes takes to label.
    from tmseg.supervised.objects import ObjectTask

_SAMPLE_TOKENS, _MOST_SIDE = 48, 4096


@dataclass(frozen=True)
class Predictor:
    embedder: Embedder
    scale: Scale  # At the taught magnification.
    gauge: Gauge
    model: Model

    @property
    def objects(self) -> "ObjectTask | None":
        task = self.model.task
        return None if isinstance(task, ClassTask) else cast("ObjectTask", task)

    def predict(self, image: np.ndarray, scale: Scale) -> tuple[np.ndarray, Embedded]:
        embedded = self.embedder.embed(image, scale, self.model.reduce)
        return self.model.predict_maps(embedded, reduced=True), embedded

    def predict_unscaled(
        self, image: np.ndarray, magnification: float
    ) -> tuple[np.ndarray, Embedded]:
        """As `predict`. Objects are looked at again if their size calls for another scale."""
        if not self.objects:
            return self.predict(image, self.scale.magnified(magnification))
        embed = partial(self.embedder.embed, image, reduce=self.model.reduce)
        return self.objects.look(self.model, embed, magnification)

    def scale_of(self, field: Field, magnification: float) -> Scale:
        """One scale for all the parts of an image."""
        scale = self.scale.magnified(magnification)
        if not self.objects:
            return scale
        middle = field.around((0.5, 0.5), [_SAMPLE_TOKENS * scale.cell] * 2)
        return self.predict_unscaled(middle, magnification)[1].scale

    def arrays(self) -> dict[str, np.ndarray]:
        model, gauge = self.model, self.gauge
        arrays = {
            "colours": self.embedder.colours,
            "token_sides": np.array([self.scale.cell, self.scale.patch]),
            "taught_size": np.array([gauge.area, gauge.metres or 0], float),
            "readout": model.readout,
            "sharpness": np.array(model.sharpness),
        }
        if gauge.weights is not None:
            arrays["gauge"] = gauge.weights
        own = {"class_shifts": model.shifts, "speck_sizes": model.specks, "lags": model.bridges}
        arrays |= {name: array for name, array in own.items() if array is not None}
        if model.head:
            arrays["head_levels"] = model.head.levels
            arrays |= {f"head_{n}": matrix for n, matrix in enumerate(model.head.weights)}
        return arrays | (self.objects.arrays() if self.objects else {})

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], backbone: Backbone, classes: int, bands: int
    ) -> "Predictor":
        """Raises KeyError or ValueError if they are damaged."""

        def checked(
            name: str, *shape: int, low: float = -1e30, high: float = 1e30, kind: str = "f4"
        ) -> np.ndarray:
            array = arrays[name]
            if array.shape != shape or array.dtype != kind:
                raise ValueError(f"'{name}' does not fit the model's features")
            if not ((array >= low) & (array <= high)).all():
                raise ValueError(f"'{name}' holds values out of range")
            return array

        scale = Scale(*checked("token_sides", 2, low=1, high=_MOST_SIDE, kind="i8").tolist())
        task: Task = ClassTask(classes, by_colour="head_levels" not in arrays)
        if "object_size" in arrays:
            from tmseg.supervised.objects import ObjectTask

            background = checked("background", low=-1, high=classes - 1, kind="i8").item()
            size = checked("object_size", low=0.1, kind="f8").item()
            task = ObjectTask(classes, background, size, scale)
        channels, width, head = len(task.gains), backbone.width(), None
        if "head_levels" in arrays:
            shapes = enumerate(unet.shapes(8 * bands + channels, channels))
            weights = [checked(f"head_{number}", *shape) for number, shape in shapes]
            head = Head(checked("head_levels", 3, bands), weights)
        readout = checked("readout", LAYERS * width + 1, FINER**2 * channels)
        area, metres = checked("taught_size", 2, low=0, kind="f8").tolist()
        measuring = checked("gauge", 2 * width + 1, 1) if "gauge" in arrays else None
        sharpness = checked("sharpness", low=0, kind="f8").item()
        shifts = checked("class_shifts", classes) if "class_shifts" in arrays else None
        specks = checked("speck_sizes", channels, kind="i8") if "speck_sizes" in arrays else None
        bridges = checked("lags", channels) if "lags" in arrays else None
        return cls(
            Embedder(backbone, checked("colours", bands + 1, 3)),
            scale,
            Gauge(max(area, 1), metres or None, measuring),
            Model(task, readout, head, sharpness, shifts, specks, bridges),
        )
