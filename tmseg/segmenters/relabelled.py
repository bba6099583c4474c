"""A saved model whose labels `relabel` has named, merged or dropped."""

from dataclasses import dataclass

from tmseg.core.errors import SettingError
from tmseg.core.header import Header, json_digest
from tmseg.core.records import Record, Source
from tmseg.core.registry import MODELS, resolve
from tmseg.io.images.sources import Images
from tmseg.segmenters.base import Fitted, Segmenter
from tmseg.segmenters.plan import Plan
from tmseg.stages.relabelling import MODEL_KINDS, Relabelling
from tmseg.stages.run import Run


@dataclass(frozen=True)
class RelabelledSegmenter(Segmenter):
    inner: Segmenter
    change: Relabelling

    @classmethod
    def fit(cls, images: Images, plan: Plan) -> Fitted:
        raise SettingError("only a saved model can be relabelled; use tmseg relabel")

    @classmethod
    def from_artifact(cls, saved: Source, plan: Plan) -> Segmenter:
        """Any saved model, with the change that it keeps, if any."""
        model = resolve(MODELS[saved.header.kind]).from_artifact(saved, plan)
        change = Relabelling.kept_in(saved.header)
        return cls(model.reading, model, change) if change else model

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


def labels_to_vote(source: Source, images: Images | None, run: Run) -> Source:
    """What `relabel --truth` lays its masks over: a model's labels of `images`, or its own."""
    if images and source.header.kind in MODEL_KINDS:
        flags = {"seed": run.seed, "weights": run.weights, "device": run.device}
        return RelabelledSegmenter.from_artifact(source, Plan(flags, {}, run.workers)).apply(images)
    if not source.keys:
        raise SettingError(f"{source.name} holds no labels; give the photographs with --images")
    return source
