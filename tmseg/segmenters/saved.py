"""Opening a saved model, with the names and merges that `relabel` gave its labels."""

from dataclasses import dataclass, replace

import numpy as np

from tmseg.core.commands.request import Request
from tmseg.core.header import Header, Kind, json_digest
from tmseg.core.raster import Stretch
from tmseg.core.records import Record, Source
from tmseg.core.registry import MODELS, resolve
from tmseg.io.artifacts.archive import expect, open_artifact
from tmseg.io.images.image import Image
from tmseg.io.images.sources import PathName
from tmseg.parallel import Workers
from tmseg.segmenters.base import Segmenter
from tmseg.stages.relabelling import Relabelling
from tmseg.stages.shipped import model_path


def open_model(path: PathName) -> Source:
    """A saved model, or a shipped one by its name."""
    return expect(open_artifact(model_path(path)), *map(Kind, MODELS))


def load_model(saved: Source, request: Request, workers: Workers) -> Segmenter:
    """`request` is one of `segment`. What it leaves open is as when the model was saved."""
    kind = resolve(MODELS[saved.header.kind])
    model = kind.from_artifact(saved, kind.setup(request.over(saved.header.facts.tables), workers))
    change = Relabelling.kept_in(saved.header)
    return RelabelledSegmenter(model.reading, model, change) if change else model


@dataclass(frozen=True)
class RelabelledSegmenter(Segmenter):
    inner: Segmenter
    change: Relabelling

    @property
    def by_window(self) -> bool:
        return self.inner.by_window

    def stretches(self, length: int) -> list[Stretch]:
        return self.inner.stretches(length)

    def for_image(self, image: Image) -> Segmenter:
        inner = self.inner.for_image(image)
        return replace(self, reading=inner.reading, inner=inner)

    def artifact(self) -> Source:
        return self.inner.artifact()

    @property
    def recipe(self) -> str | None:
        inner = self.inner.recipe
        return inner and json_digest([inner, self.change.table, self.change.classes])

    def header(self, images: Header) -> Header:
        return self.change.header(self.inner.header(images))

    def label(self, image: Record) -> Record:
        return self.change(self.inner.label(image))

    def with_probabilities(self, image: Record) -> Record:
        """Those of merged classes are added, and those of dropped ones left out."""
        record = self.inner.with_probabilities(image)
        old = self.inner.header(Header(Kind.IMAGES)).classes or ()
        new = [self.change.table.get(each.id) for each in old]
        merging = np.array([[id_ == each.id for each in self.change.classes] for id_ in new], "f4")
        changed = self.change(record)
        shares = {"probabilities": record.arrays["probabilities"] @ merging}
        return replace(changed, arrays=changed.arrays | shares)
