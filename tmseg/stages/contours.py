"""The stages `maxent-predict` and `regions`: from images to boundaries to closed regions."""

import os
from dataclasses import asdict, dataclass, fields, replace

import numpy as np

from tmseg.boundaries import readout
from tmseg.boundaries.features import FeatureSet
from tmseg.boundaries.head import BoundaryHead
from tmseg.boundaries.hierarchy import build_hierarchy
from tmseg.boundaries.maxent import LogLinear
from tmseg.boundaries.tagger import Tagger
from tmseg.core.errors import DataError
from tmseg.core.header import Header, HeaderFacts, Kind
from tmseg.core.records import FULL_STRENGTH, Hierarchy, Record, Source, to_strength
from tmseg.core.settings.boundaries import CutSettings, PredictSettings
from tmseg.features.backbones.dinov2 import Network
from tmseg.io.artifacts.archive import expect, open_artifact
from tmseg.io.images.sources import Images
from tmseg.maps.cuts import cut
from tmseg.maps.suppression import suppress
from tmseg.stages.run import Run
from tmseg.stages.shipped import model_path


def open_tagger(model: str | os.PathLike[str]) -> Source:
    """The artifact of a boundary tagger, from its file or a shipped model's name."""
    return expect(open_artifact(model_path(model)), Kind.MAXENT)


def load_tagger(model: str | os.PathLike[str] = "local") -> Tagger:
    """A file from `maxent-train`, or one of the shipped models, 'local' and 'dinov2'."""
    return tagger_of(open_tagger(model))


def tagger_of(model: Source) -> Tagger:
    """The tagger that an opened artifact holds."""
    facts, arrays = model.header.facts, model.shared
    try:
        head = BoundaryHead.among(arrays)
    except DataError as error:
        raise DataError(f"{model.name}: {error.message}") from error
    features = FeatureSet(str(facts.features), facts.groups or (), arrays.get("readout"), head)
    weights = {each.name: arrays[each.name] for each in fields(LogLinear) if each.name in arrays}
    return Tagger(features, arrays["names"].tolist(), LogLinear(**weights))


@dataclass(frozen=True)
class BoundaryStep:
    """The step that gives each pixel of an image its probability of being a boundary."""

    tagger: Tagger
    model: Header
    network: Network | None
    settings: PredictSettings

    @classmethod
    def of(cls, model: Source, settings: PredictSettings, run: Run) -> "BoundaryStep":
        """The step for a tagger's artifact, with the network that it was trained on, if any."""
        facts = model.header.facts
        network = run.network().as_stored(facts) if facts.weights else None
        return cls(tagger_of(model), model.header, network, settings)

    @property
    def thin(self) -> bool:
        """Whether the boundaries are thinned to lines. A threshold implies that."""
        return self.settings.thin or self.settings.threshold is not None

    def header(self, images: Header) -> Header:
        """The header of the boundaries. Its history starts with the tagger's training."""
        made = self.model.facts
        facts = HeaderFacts(
            features=made.features, model=made.model, weights=made.weights, thin=self.thin
        )
        resolved = (
            asdict(self.settings) | HeaderFacts(images.facts.max_side, images.facts.bands).to_json()
        )
        return replace(images, stages=self.model.stages).after(
            "maxent-predict", resolved, Kind.BOUNDARIES, facts
        )

    def __call__(self, image: Record, tokens: np.ndarray | None = None) -> Record:
        """The image's boundaries. Pass DINOv2's `tokens` if they have been computed already."""
        pixels, threshold = image.arrays["image"], self.settings.threshold
        if self.network and tokens is None:
            tokens = self.network.tokens(pixels, readout.PATCH)
        strength = to_strength(self.tagger.predict(pixels, tokens))
        del tokens  # They take more memory than all that follows.
        if self.thin:
            thinned = suppress(strength / FULL_STRENGTH)
            if threshold is not None:
                thinned = (thinned >= threshold) & (thinned > 0)
            strength = to_strength(thinned.astype(float))
        return Record(image.key, Kind.BOUNDARIES, image.geometry, {"strength": strength})


def maxent_predict(images: Images, model: Source, settings: PredictSettings, run: Run) -> Source:
    """Each image's boundary map, by the tagger `model`."""
    step = BoundaryStep.of(model, settings, run)
    return images.derive(step.header(images.header), step)


@dataclass(frozen=True)
class Cutting:
    """The step that cuts a boundary map or a hierarchy into regions.

    With neither a threshold nor a count, it gives the whole hierarchy instead.
    """

    settings: CutSettings
    thin: bool | None

    @property
    def kind(self) -> Kind:
        """What it gives: labels, or a hierarchy."""
        return Kind.HIERARCHY if self.settings == CutSettings() else Kind.LABELS

    def header(self, before: Header) -> Header:
        """The header of the result. A region's id means nothing in another image."""
        return before.after("regions", asdict(self.settings), self.kind, shared_ids=False)

    def __call__(self, record: Record) -> Record:
        if record.kind == Kind.HIERARCHY:
            hierarchy = Hierarchy.of(record)
        else:
            strength = record.arrays["strength"] / np.float32(FULL_STRENGTH)
            hierarchy = build_hierarchy(strength, self.thin)
        if self.kind == Kind.HIERARCHY:
            return Record(record.key, self.kind, record.geometry, hierarchy._asdict())
        labels = cut(hierarchy, self.settings.threshold, self.settings.count)
        notes = {"regions": int(labels.max()) + 1}
        return Record(record.key, self.kind, record.geometry, {"labels": labels}, notes)


def regions(source: Source, settings: CutSettings) -> Source:
    """The regions, or the hierarchy of regions, of each boundary map or hierarchy."""
    if source.header.facts.of_hierarchy:
        raise DataError(
            f"{source.name} only pictures a hierarchy, and would give other regions than it; "
            "store the hierarchy with -o FILE.npz, and cut that"
        )
    step = Cutting(settings, source.header.facts.thin)
    return source.derive(step.header(source.header), step)
