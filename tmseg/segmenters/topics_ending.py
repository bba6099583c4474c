"""The steps that clean a topic model's labels: a mask, and then edges or a vote in regions."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from tmseg.boundaries import readout
from tmseg.core.header import Header, Kind, json_digest
from tmseg.core.records import Record, Source
from tmseg.core.settings.boundaries import PredictSettings
from tmseg.core.settings.cleaning import MaskSettings, RefineSettings
from tmseg.core.settings.images import ImageSettings
from tmseg.core.settings.segmenting import PipelineSettings
from tmseg.segmenters.plan import Plan
from tmseg.stages.cleaning import Masking, Snapping, Upsampling, vote_in_regions, voted_header
from tmseg.stages.contours import Cutting, Predicting, open_tagger
from tmseg.stages.words import Describing

# Where the regions are cut: lower for a network's topics, whose patches are larger.
_THRESHOLD, _TOKEN_THRESHOLD = 0.12, 0.06
_TOKEN_TAGGER = "dinov2-linear"


@dataclass(frozen=True)
class Ending:
    masking: Masking | None = None
    snapping: Snapping | None = None
    predicting: Predicting | None = None
    cutting: Cutting | None = None
    shares_tokens: bool = False  # Whether the descriptors carry the tagger's boundaries.

    @classmethod
    def of(cls, plan: Plan, describing: Describing, of_tokens: bool = False) -> "Ending":
        """Topics `of_tokens` follow the image's edges, unless the plan asks for regions."""
        plan.check_table("mask", MaskSettings)
        plan.check_table("refine", RefineSettings)
        plan.check_table("maxent-predict", PredictSettings)
        has_table = bool(plan.tables.get("mask", {}).keys() - {"seed"})
        steps = plan.settings(PipelineSettings, "", "mask", "refine", mask=has_table)
        masking = Masking(plan.settings(MaskSettings, "mask"), plan.run("mask").seed)
        ending = cls(masking if steps.mask else None)
        refine = steps.refine or ("images" if of_tokens else "regions")
        if of_tokens and _asks_for_regions(plan):
            refine = "regions"
        if refine == "images":
            snapping = Snapping(plan.settings(RefineSettings, "refine"))
            return replace(
                ending, snapping=Upsampling(snapping.settings) if of_tokens else snapping
            )
        if refine == "none":
            return ending
        tagger = _tagger(plan, describing)
        settings = plan.settings(PredictSettings, "maxent-predict")
        predicting = Predicting.of(tagger, settings, plan.run("codebook"))
        cut = plan.cut(_TOKEN_THRESHOLD if describing.descriptor.network else _THRESHOLD)
        cutting, shares = Cutting(cut, predicting.thin), _shares_tokens(tagger, describing)
        return replace(ending, predicting=predicting, cutting=cutting, shares_tokens=shares)

    def tables(self) -> dict[str, dict[str, Any]]:
        """The config that gives this ending."""
        refine = "images" if self.snapping else "regions" if self.cutting else "none"
        steps: dict[str, Any] = {
            "mask": self.masking,
            "refine": self.snapping,
            "regions": self.cutting,
        }
        steps |= {"maxent-predict": self.predicting}
        tables = {name: asdict(step.settings) for name, step in steps.items() if step}
        return tables | {"segment": {"refine": refine}}

    def recipe(self, fit: str, reading: ImageSettings, inference: int) -> str:
        """A digest of a run that ends so. `inference` is the model's seed, or its sweeps."""
        return json_digest([fit, reading.max_side, reading.bands, self.tables(), inference])

    def header(self, labels: Header, images: Header) -> Header:
        labels = self.masking.header(labels) if self.masking else labels
        if self.predicting and self.cutting:
            return voted_header(labels, self.cutting.header(self.predicting.header(images)))
        return self.snapping.header(labels, images) if self.snapping else labels

    def __call__(self, labels: Record, image: Record, described: Record | None = None) -> Record:
        labels = self.masking(labels) if self.masking else labels
        if not (self.predicting and self.cutting):
            return self.snapping(labels, image) if self.snapping else labels
        if described and "strength" in described.arrays:
            strength = {"strength": described.arrays["strength"]}
            boundaries = Record(image.key, Kind.BOUNDARIES, image.geometry, strength)
        else:
            boundaries = self.predicting(image)
        return vote_in_regions(labels, self.cutting(boundaries))


def _asks_for_regions(plan: Plan) -> bool:
    """Whether it says where to cut regions, and no `refine` of the same rank says otherwise."""
    ranks = plan.flags, plan.options | dict(plan.tables.get("regions", {}))
    for given in ranks:
        if "refine" in given:
            return False
        if given.keys() & {"threshold", "count"}:
            return True
    return False


def _tagger(plan: Plan, describing: Describing) -> Source:
    """The config's; or the DINOv2 tagger if it can read the topics' tokens; or the local one."""
    if named := plan.tables.get("maxent-predict", {}).get("model"):
        return open_tagger(named)
    if describing.descriptor.network and _shares_tokens(
        deep := open_tagger(_TOKEN_TAGGER), describing
    ):
        return deep
    return open_tagger("local")


def _shares_tokens(tagger: Source, describing: Describing) -> bool:
    network, patch = describing.descriptor.network, describing.descriptor.patch
    same_weights = network is not None and network.digest() == tagger.header.facts.weights
    return same_weights and patch == readout.PATCH
