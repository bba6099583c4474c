"""Opening a saved model, with the names and merges that `relabel` gave its labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from tmseg.core.commands.request import Request
from tmseg.core.header import Header, Kind, json_digest
from tmseg.core.raster import WindowSpan
from tmseg.core.records import Record, Source
from tmseg.core.registry import MODELS, OBJECTS, VERSION_2_CLASSES, resolve
from tmseg.io.artifacts.archive import expect, open_artifact
from tmseg.io.artifacts.schema import VERSION_2_TASK
from tmseg.io.images.image import Image
from tmseg.io.images.sources import PathName
from tmseg.parallel import Workers
from tmseg.segmenters.base import Segmenter
from tmseg.stages.relabelling import Relabelling
from tmseg.stages.shipped import model_path


def open_model(path: PathName) -> Source:
    """Open the artifact of a saved model, or of a shipped one by its name."""
    return expect(open_artifact(model_path(path)), *map(Kind, MODELS))


def segmenter_for(saved: Header) -> type[Segmenter]:
    """The class that applies a saved model with this header."""
    by_task = {VERSION_2_TASK: VERSION_2_CLASSES, "objects": OBJECTS}
    return resolve(by_task.get(saved.facts.task or "", MODELS[saved.kind]))


def load_model(saved: Source, request: Request, workers: Workers) -> Segmenter:
    """The segmenter that applies a saved model, under the options of a `segment` request.

    Options that the request leaves open are as they were when the model was saved.
    """
    kind = segmenter_for(saved.header)
    model = kind.from_artifact(saved, kind.setup(request.over(saved.header.facts.tables), workers))
    change = Relabelling.kept_in(saved.header)
    return RelabelledSegmenter(model.reading, model, change) if change else model


@dataclass(frozen=True)
class RelabelledSegmenter(Segmenter):
    """Another segmenter, whose labels are renamed, merged or dropped as `relabel` recorded."""

    inner: Segmenter
    change: Relabelling

    @property
    def by_window(self) -> bool:
        """As for the inner model."""
        return self.inner.by_window

    def window_spans(self, length: int) -> list[WindowSpan]:
        """As for the inner model."""
        return self.inner.window_spans(length)

    def for_image(self, image: Image) -> "RelabelledSegmenter":
        """The same relabelling, of the inner model as it is fixed for this image."""
        inner = self.inner.for_image(image)
        return replace(self, reading=inner.reading, inner=inner)

    @property
    def by_volume(self) -> bool:
        """As for the inner model."""
        return self.inner.by_volume

    def label_volume(self, planes: Iterable[Record], probabilities: bool) -> Iterable[Record]:
        """The inner model's labels of a volume, under their new ids."""
        return map(self._changed, self.inner.label_volume(planes, probabilities))

    def has_learnt_from(self, image: Image) -> bool:
        """As for the inner model."""
        return self.inner.has_learnt_from(image)

    def artifact(self) -> Source:
        """The inner model's artifact, whose header already holds the relabelling."""
        return self.inner.artifact()

    @property
    def recipe(self) -> str | None:
        """A digest of the inner model's recipe and the relabelling."""
        inner = self.inner.recipe
        return inner and json_digest([inner, self.change.table, self.change.classes])

    def header(self, images: Header) -> Header:
        """The header of the labels, with the new classes."""
        return self.change.header(self.inner.header(images))

    def label(self, image: Record) -> Record:
        """The inner model's labels, under their new ids."""
        return self.change(self.inner.label(image))

    def with_probabilities(self, image: Record) -> Record:
        """As `label`, with probabilities."""
        return self._changed(self.inner.with_probabilities(image))

    def _changed(self, record: Record) -> Record:
        """The record under the new ids. The probabilities of merged classes are added up."""
        if "probabilities" not in record.arrays:
            return self.change(record)
        old = self.inner.header(Header(Kind.IMAGES)).classes or ()
        new = [self.change.table.get(each.id) for each in old]
        merging = np.array([[id_ == each.id for each in self.change.classes] for id_ in new], "f4")
        changed = self.change(record)
        shares = {"probabilities": record.arrays["probabilities"] @ merging}
        return replace(changed, arrays=changed.arrays | shares)
