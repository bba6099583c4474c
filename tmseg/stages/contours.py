"""`maxent-predict` and `regions`."""

from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path

import numpy as np

from tmseg.boundaries import readout
from tmseg.boundaries.hierarchy import build_hierarchy
from tmseg.boundaries.maxent import LogLinear
from tmseg.boundaries.tagger import FeatureSet, Tagger
from tmseg.features.dinov2 import Network
from tmseg.io.artifact import expect, open_artifact
from tmseg.maps.cuts import cut
from tmseg.maps.suppression import suppress
from tmseg.records import FULL_STRENGTH, Batch, Header, Hierarchy, Record, Source, to_strength
from tmseg.settings import CutSettings, PredictSettings
from tmseg.stages.run import Run

SHIPPED_MODELS = ("local", "dinov2")


def model_path(model: str | Path) -> Path:
    if model in SHIPPED_MODELS:
        return Path(__file__).parent.parent / "models" / f"{model}.npz"
    return Path(model)


def load_tagger(model: str | Path = "local") -> Tagger:
    """A file from `maxent-train`, or one of the shipped models, 'local' and 'dinov2'."""
    return tagger_of(expect(open_artifact(model_path(model)), "maxent"))


def tagger_of(model: Source) -> Tagger:
    facts, arrays = model.header.facts, model.shared
    features = FeatureSet(facts["features"], facts["groups"], arrays.get("readout"))
    weights = {each.name: arrays[each.name] for each in fields(LogLinear) if each.name in arrays}
    return Tagger(features, arrays["names"].tolist(), LogLinear(**weights))


def maxent_predict(images: Source, model: Source, settings: PredictSettings, run: Run) -> Batch:
    network = None
    if "readout" in model.shared:
        network = run.network(model.header.facts["weights"])
    function = partial(_predict, tagger_of(model), network, settings)
    return Batch(
        predicted_header(images, model, settings), run.each(function, images, "boundaries")
    )


def predicted_header(images: Source, model: Source, settings: PredictSettings) -> Header:
    facts = {n: v for n, v in model.header.facts.items() if n in ("features", "model", "weights")}
    return replace(images.header, stages=model.header.stages).after(
        "maxent-predict",
        asdict(settings) | images.header.facts,
        "boundaries",
        thin=settings.thin or settings.threshold is not None,
        **facts,
    )


def _predict(
    tagger: Tagger, network: Network | None, settings: PredictSettings, image: Record
) -> Record:
    tokens = network.tokens(image.arrays["image"], readout.PATCH) if network else None
    return boundary_record(image, tagger.predict(image.arrays["image"], tokens), settings)


def boundary_record(image: Record, probability: np.ndarray, settings: PredictSettings) -> Record:
    strength = to_strength(probability) / FULL_STRENGTH
    if settings.thin or settings.threshold is not None:
        strength = suppress(strength)
    if settings.threshold is not None:
        strength = (strength >= settings.threshold) & (strength > 0)
    return Record(image.key, image.geometry, {"strength": to_strength(strength.astype(float))})


def regions(source: Source, settings: CutSettings, run: Run) -> Batch:
    whole = settings.threshold is None and settings.count is None
    header = source.header.after(
        "regions", asdict(settings), "hierarchy" if whole else "labels", False
    )
    function = partial(_regions, None if whole else settings, source.header.facts.get("thin"))
    return Batch(header, run.each(function, source, "regions"))


def _regions(settings: CutSettings | None, thin: bool | None, record: Record) -> Record:
    if "merges" in record.arrays:
        hierarchy = Hierarchy.of(record)
    else:
        hierarchy = build_hierarchy(record.arrays["strength"] / FULL_STRENGTH, thin)
    if settings is None:
        return Record(record.key, record.geometry, hierarchy._asdict())
    labels = cut(hierarchy, settings.threshold, settings.count)
    return Record(
        record.key, record.geometry, {"labels": labels}, {"regions": int(labels.max()) + 1}
    )
