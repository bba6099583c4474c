"""`superpixel-gmm`."""

from dataclasses import asdict
from functools import partial

from tmseg.mixtures import segmentation
from tmseg.records import Batch, Record, Source
from tmseg.settings import MixtureSettings
from tmseg.stages.run import Run, check_same_size, paired


def superpixel_gmm(
    images: Source, settings: MixtureSettings, run: Run, regions: Source | None = None
) -> Batch:
    resolved = asdict(settings) | images.header.facts | {"seed": run.seed}
    if regions:
        resolved["regions"] = regions.header.stages
    header = images.header.after("superpixel-gmm", resolved, "labels", shared_ids=False)
    others = [paired(images, regions)] if regions else []
    return Batch(
        header, run.each(partial(_segment, settings, run.seed), images, "mixtures", *others)
    )


def _segment(
    settings: MixtureSettings, seed: int, image: Record, regions: Record | None = None
) -> Record:
    superpixels = None
    if regions:
        check_same_size(image, regions, "map of superpixels")
        superpixels = regions.geometry.expand(regions.arrays["labels"], image.geometry.work)
    result = segmentation.superpixel_gmm(
        image.arrays["image"], settings, superpixels, seed=seed, key=image.key
    )
    notes = {"classes": len(result.mixture.weights), "bic": result.bic}
    return Record(image.key, image.geometry, {"labels": result.labels}, notes)
