"""Opening a saved model, with the names and merges that `relabel` gave its labels."""

from dataclasses import dataclass

from tmseg.core.commands.request import Request
from tmseg.core.header import Header, Kind, json_digest
from tmseg.core.records import Record, Source
from tmseg.core.registry import MODELS, resolve
from tmseg.io.artifacts.archive import expect, open_artifact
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
