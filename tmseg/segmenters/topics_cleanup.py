"""The steps that clean a topic model's labels: a mask, and then edges or a vote in regions."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from tmseg.boundaries import readout
from tmseg.core.commands.request import Request
from tmseg.core.header import Header, Kind, json_digest
from tmseg.core.records import Record, Source
from tmseg.core.settings.boundaries import CutSettings
from tmseg.core.settings.cleaning import MaskSettings, RefineSettings
from tmseg.core.settings.images import ImageSettings
from tmseg.core.settings.segmenting import PipelineSettings
from tmseg.segmenters.contours import TaggerSettings
from tmseg.stages.cleaning import Masking, Snapping, Upsampling, vote_in_regions, voted_header
from tmseg.stages.contours import BoundaryStep, Cutting, open_tagger
from tmseg.stages.run import Run
from tmseg.stages.words import Describing

# The boundary strength at which the regions for the vote are cut. It is lower for topics of a
# network's tokens, whose patches are larger.
_THRESHOLD, _TOKEN_THRESHOLD = 0.12, 0.06
_TOKEN_TAGGER = "dinov2-linear"


@dataclass(frozen=True)
class CleanupSettings:
    """Which steps clean the topics' labels, and the settings of each."""

    mask: MaskSettings | None
    mask_seed: int
    refine: str  # "regions", "images" or "none".
    snapping: RefineSettings
    regions: TaggerSettings

    @classmethod
    def of(cls, request: Request, of_tokens: bool) -> "CleanupSettings":
        """From `segment`'s options and the config's tables.

        By default, topics of words vote in a tagger's regions. Topics `of_tokens` follow the
        image's edges instead, unless a threshold or a count of regions is given.
        """
        masking, regions = request.stage("mask"), TaggerSettings.of(request)
        has_table = bool(request.tables.get("mask", {}).keys() - {"seed"})
        steps = request.settings(PipelineSettings, mask=has_table)
        refine = steps.refine or ("images" if of_tokens and not regions.cut else "regions")
        if request.flags.get("refine", "regions") != "regions":
            request.refuse(("threshold", "count"), "needs --refine regions")
        elif request.flags.keys() & {"threshold", "count"}:
            refine = "regions"
        mask = masking.settings(MaskSettings) if steps.mask else None
        snapping = request.stage("refine").settings(RefineSettings)
        return cls(mask, masking["seed"], refine, snapping, regions)


@dataclass(frozen=True)
class Cleanup:
    """The steps that clean a topic model's labels. Each is None if it is not used.

    First comes the mask. Then the labels either move onto the image's edges (`snapping`), or vote
    in the regions that a tagger finds (`boundary_step` and `cutting`).
    """

    masking: Masking | None = None
    snapping: Snapping | None = None
    boundary_step: BoundaryStep | None = None
    cutting: Cutting | None = None
    shares_tokens: bool = False  # Whether the descriptors carry the tagger's boundaries.

    @classmethod
    def of(
        cls, settings: CleanupSettings, describing: Describing, run: Run, of_tokens: bool = False
    ) -> "Cleanup":
        """Build the steps. `describing` tells whether the tagger can share the topics' tokens."""
        cleanup = cls(Masking(settings.mask, settings.mask_seed) if settings.mask else None)
        if settings.refine == "images":
            snapping = Upsampling if of_tokens else Snapping
            return replace(cleanup, snapping=snapping(settings.snapping))
        if settings.refine == "none":
            return cleanup
        tagger = _tagger(settings.regions.model, describing)
        boundary_step = BoundaryStep.of(tagger, settings.regions.boundary_step, run)
        threshold = _TOKEN_THRESHOLD if describing.descriptor.network else _THRESHOLD
        cutting = Cutting(settings.regions.cut or CutSettings(threshold), boundary_step.thin)
        network = describing.descriptor.network
        shares = _shares_tokens(tagger, describing) and not (network and network.thinned)
        return replace(cleanup, boundary_step=boundary_step, cutting=cutting, shares_tokens=shares)

    def tables(self) -> dict[str, dict[str, Any]]:
        """The config tables that would give these steps, for a saved model to store."""
        refine = "images" if self.snapping else "regions" if self.cutting else "none"
        steps: dict[str, Any] = {
            "mask": self.masking,
            "refine": self.snapping,
            "regions": self.cutting,
        }
        steps |= {"maxent-predict": self.boundary_step}
        tables = {name: asdict(step.settings) for name, step in steps.items() if step}
        return tables | {"segment": {"refine": refine}}

    def recipe(self, fit: str, reading: ImageSettings, inference: int) -> str:
        """A digest of a whole run, for `--resume`: the `fit`, the reading, and these steps.

        `inference` is the seed of a model of words, or the number of sweeps of a model of tokens.
        """
        return json_digest([fit, reading.max_side, reading.bands, self.tables(), inference])

    def header(self, labels: Header, images: Header) -> Header:
        """The header of the cleaned labels."""
        labels = self.masking.header(labels) if self.masking else labels
        if self.boundary_step and self.cutting:
            return voted_header(labels, self.cutting.header(self.boundary_step.header(images)))
        return self.snapping.header(labels, images) if self.snapping else labels

    def __call__(self, labels: Record, image: Record, described: Record | None = None) -> Record:
        """The cleaned labels. Boundaries that `described` holds are not computed again."""
        labels = self.masking(labels) if self.masking else labels
        if not (self.boundary_step and self.cutting):
            return self.snapping(labels, image) if self.snapping else labels
        if described and "strength" in described.arrays:
            strength = {"strength": described.arrays["strength"]}
            boundaries = Record(image.key, Kind.BOUNDARIES, image.geometry, strength)
        else:
            boundaries = self.boundary_step(image)
        return vote_in_regions(labels, self.cutting(boundaries))


def _tagger(named: str | None, describing: Describing) -> Source:
    """The tagger that the config names, if any.

    Otherwise it is the DINOv2 tagger if that can read the topics' tokens, or else the local one.
    """
    if named:
        return open_tagger(named)
    if describing.descriptor.network and _shares_tokens(
        deep := open_tagger(_TOKEN_TAGGER), describing
    ):
        return deep
    return open_tagger("local")


def _shares_tokens(tagger: Source, describing: Describing) -> bool:
    """Whether the tagger reads the very tokens that the descriptors are made from."""
    network, patch = describing.descriptor.network, describing.descriptor.patch
    same_weights = network is not None and network.digest() == tagger.header.facts.weights
    return same_weights and patch == readout.PATCH
