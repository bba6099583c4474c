"""The stage `superpixel-gmm`: a Gaussian mixture for each image, and a vote in superpixels."""

from dataclasses import asdict, dataclass

from tmseg.core.header import Header, Kind
from tmseg.core.records import Record, Source
from tmseg.core.settings.mixtures import MixtureSettings
from tmseg.io.images.sources import Images
from tmseg.mixtures import segmentation
from tmseg.stages.enlarging import at_full_size
from tmseg.stages.run import Run, check_same_size


@dataclass(frozen=True)
class MixtureStep:
    """The step that fits a mixture to one image and labels it. Superpixels may be given."""

    settings: MixtureSettings
    seed: int

    def header(self, images: Header, regions: Header | None = None) -> Header:
        """The header of the labels, from those of the images and of any given superpixels."""
        resolved = asdict(self.settings) | images.facts.to_json() | {"seed": self.seed}
        resolved |= {"regions": regions.stages} if regions else {}
        return images.after("superpixel-gmm", resolved, Kind.LABELS, shared_ids=False)

    def __call__(self, image: Record, regions: Record | None = None) -> Record:
        superpixels = None
        if regions:
            check_same_size(image, regions, "map of superpixels")
            superpixels = regions.geometry.expand(regions.arrays["labels"], image.geometry.work)
        result = segmentation.superpixel_gmm(
            image.arrays["image"], self.settings, superpixels, seed=self.seed, key=image.key
        )
        notes = {"classes": len(result.mixture.weights), "bic": result.bic}
        record = Record(image.key, Kind.LABELS, image.geometry, {"labels": result.labels}, notes)
        return at_full_size(record, image) if self.settings.vote else record


def superpixel_gmm(
    images: Images, settings: MixtureSettings, run: Run, regions: Source | None = None
) -> Source:
    """Each image's labels by a mixture of its own. `regions` replace the computed superpixels."""
    images = images.in_full()
    step, others = MixtureStep(settings, run.seed), [regions] if regions else []
    return images.derive(step.header(images.header, *(o.header for o in others)), step, *others)
