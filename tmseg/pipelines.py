"""What `segment` composes. Each pipeline gives what the same stages give in a pipe."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, TypeVar

from tmseg.boundaries import readout
from tmseg.boundaries.tagger import Tagger
from tmseg.features.descriptors import token_descriptors
from tmseg.features.dinov2 import Network
from tmseg.io.artifact import open_artifact, spool
from tmseg.records import Batch, Record, Source
from tmseg.settings import (
    CodebookSettings,
    CutSettings,
    DescriptorSettings,
    InferSettings,
    LdaSettings,
    MaskSettings,
    MixtureSettings,
    PredictSettings,
    RefineSettings,
    SegmentSettings,
    Settings,
    SpatialLdaSettings,
)
from tmseg.stages import cleaning, contours, mixtures, topics, words
from tmseg.stages.run import Run

AnySettings = TypeVar("AnySettings", bound=Settings)
Tables = Mapping[str, Mapping[str, Any]]

# Where `segment` departs from the stages' own defaults, which are the paper's.
_SAMPLER = {"init": "adjacency", "iterations": 100, "samples": 10, "particles": 1}
TOPIC_DEFAULTS: dict[str, Tables] = {
    "texture": {"fit": _SAMPLER, "regions": {"threshold": 0.12}},
    "dinov2": {"fit": _SAMPLER, "regions": {"threshold": 0.06}},
}
CONTOUR_THRESHOLDS = {"local": 0.16, "dinov2": 0.2}


@dataclass(frozen=True)
class Plan:
    """Each stage's settings, by command: `segment`'s flags over the config file's tables."""

    segment: SegmentSettings
    tables: Tables
    run: Run

    def settings(
        self, kind: type[AnySettings], command: str, defaults: Mapping[str, Any] | None = None
    ) -> AnySettings:
        values = {**(defaults or {}), **self.tables.get(command, {})}
        return kind(
            **{each.name: values[each.name] for each in fields(kind) if each.name in values}
        )

    def run_of(self, command: str) -> Run:
        table = self.tables.get(command, {})
        return replace(
            self.run, **{n: table[n] for n in ("seed", "weights", "device") if n in table}
        )

    def cut(self, threshold: float) -> CutSettings:
        wanted = self.settings(CutSettings, "regions")
        return CutSettings(threshold) if wanted == CutSettings() else wanted


def segment_gmm(images: Source, superpixels: Source | None, plan: Plan) -> Batch:
    settings = plan.settings(MixtureSettings, "superpixel-gmm")
    return mixtures.superpixel_gmm(images, settings, plan.run_of("superpixel-gmm"), superpixels)


def segment_contours(images: Source, tagger: Source, plan: Plan) -> Batch:
    cut = plan.cut(
        CONTOUR_THRESHOLDS.get(tagger.header.facts["features"], CONTOUR_THRESHOLDS["local"])
    )
    settings = plan.settings(PredictSettings, "maxent-predict")
    boundaries = contours.maxent_predict(images, tagger, settings, plan.run_of("maxent-predict"))
    return contours.regions(spool(boundaries), cut, plan.run)


def segment_topics(
    images: Source,
    plan: Plan,
    saved: Source | None = None,
    tagger: Source | None = None,
    save: Callable[[Batch], None] | None = None,
) -> Batch:
    """Fit topics, or apply the `saved` ones, and clean the labels. `save` is given the fit."""
    if saved:
        descriptors = words.descriptor_settings(saved)
    else:
        descriptors = plan.settings(DescriptorSettings, "codebook", {"features": "texture"})
    defaults = TOPIC_DEFAULTS.get(descriptors.features, TOPIC_DEFAULTS["texture"])
    # Every stage's settings are checked before the first one runs.
    clustering = plan.settings(CodebookSettings, "codebook")
    fit = f"fit-{plan.segment.sampler}"
    kind = SpatialLdaSettings if plan.segment.sampler == "slda" else LdaSettings
    sampler, inference = (
        plan.settings(kind, fit, defaults["fit"]),
        plan.settings(InferSettings, "infer"),
    )
    masking, snapping = plan.settings(MaskSettings, "mask"), plan.settings(RefineSettings, "refine")
    cut = plan.cut(defaults["regions"]["threshold"])

    predict = plan.settings(PredictSettings, "maxent-predict")

    run = plan.run_of("codebook")
    weights = saved.header.facts.get("weights") if saved else None
    if plan.segment.refine == "regions":
        described, boundaries = describe_with_boundaries(
            images, descriptors, predict, run, tagger, weights
        )
    else:
        described = spool(words.describe(images, descriptors, run, weights), images.name)
    book = saved or spool(words.codebook(described, descriptors, clustering, run))
    quantized = spool(words.quantize(described, book, plan.run))
    if saved:
        labels = spool(topics.infer(quantized, saved, inference, plan.run_of("infer")))
    else:
        labels = spool(topics.fit(quantized, sampler, plan.run_of(fit)))
        if save:
            save(labels.batch())
    if plan.segment.mask:
        labels = spool(cleaning.mask(labels, masking, plan.run_of("mask")))
    if plan.segment.refine == "images":
        return cleaning.refine_by_images(labels, images, snapping, plan.run)
    if plan.segment.refine == "regions":
        regions = spool(contours.regions(boundaries(), cut, plan.run))
        return cleaning.refine_by_regions(labels, regions, plan.run)
    return labels.batch()


def describe_with_boundaries(
    images: Source,
    settings: DescriptorSettings,
    predict: PredictSettings,
    run: Run,
    tagger: Source | None = None,
    weights: str | None = None,
) -> tuple[Source, Callable[[], Source]]:
    """The descriptors, and a call that gives the boundaries. DINOv2 runs once for both."""
    batch = words.describe(images, settings, run, weights)
    model = tagger or _shipped_tagger(batch.header.facts)
    if not _shares_tokens(model, batch.header.facts):
        return spool(batch, images.name), lambda: spool(
            contours.maxent_predict(images, model, predict, run)
        )
    both = partial(_with_boundaries, contours.tagger_of(model), run.network(), predict)
    described = spool(replace(batch, records=run.each(both, images, "describe")), images.name)
    header = contours.predicted_header(images, model, predict)
    return described, lambda: replace(
        described, header=header, fetch=lambda key: partial(_edges, described.load(key))
    )


def _shipped_tagger(facts: Mapping[str, Any]) -> Source:
    """The DINOv2 tagger if it can read the same tokens as the topics, and else the local one."""
    deep = open_artifact(contours.model_path("dinov2"))
    return deep if _shares_tokens(deep, facts) else open_artifact(contours.model_path("local"))


def _shares_tokens(tagger: Source, facts: Mapping[str, Any]) -> bool:
    same_weights = "weights" in facts and facts["weights"] == tagger.header.facts.get("weights")
    return same_weights and facts["patch"] == readout.PATCH


def _with_boundaries(
    tagger: Tagger, network: Network, settings: PredictSettings, image: Record
) -> Record:
    """One pass of the network serves both the topics and the boundaries."""
    tokens = network.tokens(image.arrays["image"], readout.PATCH)
    described = words.descriptor_record(image, token_descriptors(tokens), readout.PATCH)
    edges = contours.boundary_record(image, tagger.predict(image.arrays["image"], tokens), settings)
    return replace(described, arrays=described.arrays | edges.arrays)


def _edges(record: Record) -> Record:
    geometry = replace(record.geometry, patch=1)
    return Record(record.key, geometry, {"strength": record.arrays["strength"]})
