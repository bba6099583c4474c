"""The stages of mixtures and of boundaries."""

from pathlib import Path

from tmseg.core.commands import Command, shared
from tmseg.core.settings.boundaries import CutSettings, MaxentSettings, PredictSettings
from tmseg.core.settings.mixtures import MixtureSettings
from tmseg.core.settings.option import Option

SUPERPIXEL_GMM = Command(
    "api.regions:superpixel_gmm",
    """Fit a Gaussian mixture to a sample of each image, and vote in its superpixels.

    Example:
      tmseg superpixel-gmm photos/ --classes 4-7 --sample 0.1 -o labels/
    """,
    shared.IMAGES,
    MixtureSettings.options(),
    Option("regions", "Your own superpixels, as labels, instead of SLIC's.", Path),
    shared.MAP_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
    rivals=[({"regions"}, {"superpixels"})],
)
MAXENT_TRAIN = Command(
    "api.regions:maxent_train",
    """Train the maximum-entropy boundary tagger on IMAGES and their truth.

    With --annotator, only the images that this person segmented are used.

    Example:
      tmseg maxent-train images/train --truth groundTruth/train -o model.npz
    """,
    shared.IMAGES,
    shared.truth(),
    shared.NAMES,
    shared.VOID,
    MaxentSettings.options(),
    shared.NETWORK,
    shared.ARTIFACT_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
)
MAXENT_PREDICT = Command(
    "api.regions:maxent_predict",
    """Give each pixel of IMAGES the probability that a person would draw a boundary there.

    Example:
      tmseg maxent-predict photo.jpg | tmseg regions --count 12 -o regions.png
    """,
    shared.IMAGES,
    Option(
        "model",
        "A model from maxent-train, or one that ships with tmseg.",
        default="local",
        metavar="FILE|local|dinov2",
    ),
    PredictSettings.options(),
    shared.NETWORK,
    shared.MAP_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
)
REGIONS = Command(
    "api.regions:regions",
    """Turn boundaries into a hierarchy of closed regions, or cut one into labels.

    INPUT is boundaries, as an artifact or PNGs from any detector, or a hierarchy.

    Example:
      tmseg regions boundaries.npz --count 12 -o labels/
    """,
    shared.ARTIFACT,
    shared.KIND,
    CutSettings.options(),
    shared.MAP_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
    rivals=[({"threshold"}, {"count"})],
)
