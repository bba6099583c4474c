"""The stages from images to topics."""

from pathlib import Path

from tmseg.core.commands import Command, shared
from tmseg.core.settings.option import Option
from tmseg.core.settings.topics import (
    CodebookSettings,
    DescriptorSettings,
    InferSettings,
    LdaSettings,
    SpatialLdaSettings,
)

DESCRIBE = Command(
    "api.topics:describe",
    """Compute the patch descriptors of IMAGES, for codebook and quantize to share.

    Example:
      tmseg describe photos/ --features dinov2 -o descriptors.npz
    """,
    shared.IMAGES,
    DescriptorSettings.options(),
    shared.NETWORK,
    shared.ARTIFACT_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
)
CODEBOOK = Command(
    "api.topics:codebook",
    """Cluster the patches of IMAGES, or stored descriptors, into visual words.

    Example:
      tmseg codebook photos/ --words 200 -o codebook.npz
    """,
    shared.IMAGES,
    CodebookSettings.options(),
    DescriptorSettings.options(),
    shared.NETWORK,
    shared.ARTIFACT_OUTPUT,
    shared.COMMON,
)
QUANTIZE = Command(
    "api.topics:quantize",
    """Give each patch of IMAGES, or of stored descriptors, its nearest visual word.

    The features and the patch size are the codebook's.

    Example:
      tmseg codebook photos/ | tmseg quantize photos/ --codebook - -o words.npz
    """,
    shared.IMAGES,
    shared.max_side(None, "the codebook's"),
    Option(
        "codebook",
        "A codebook, or topics, which hold theirs; - for standard input.",
        Path,
        required=True,
    ),
    shared.NETWORK,
    shared.ARTIFACT_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
)
FIT_LDA = Command(
    "api.topics:fit_lda",
    """Fit LDA to words, with each image as a document, and label each patch.

    Example:
      tmseg fit-lda words.npz --topics 5 -o topics.npz
    """,
    shared.ARTIFACT,
    LdaSettings.options(),
    shared.MAP_OUTPUT,
    shared.COMMON,
)
FIT_SLDA = Command(
    "api.topics:fit_slda",
    """Fit Spatial LDA to words, with documents on a grid, and label each patch.

    Example:
      tmseg fit-slda words.npz --topics 5 -o topics.npz
    """,
    shared.ARTIFACT,
    SpatialLdaSettings.options(),
    shared.MAP_OUTPUT,
    shared.COMMON,
)
INFER = Command(
    "api.topics:infer",
    """Label the words of new images with a saved topic model.

    Example:
      tmseg quantize new/ --codebook topics.npz | tmseg infer --model topics.npz -o labels/
    """,
    shared.ARTIFACT,
    Option("model", "Topics from fit-lda or fit-slda.", Path, required=True),
    InferSettings.options(),
    shared.MAP_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
)
