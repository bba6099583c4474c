"""`segment`."""

from functools import partial
from typing import Any

from tmseg.core.commands import Command, shared
from tmseg.core.registry import DESCRIPTORS, METHODS
from tmseg.core.settings.boundaries import CutSettings
from tmseg.core.settings.mixtures import MixtureSettings
from tmseg.core.settings.option import Option, Output
from tmseg.core.settings.segmenting import SEGMENT_SAMPLER, PipelineSettings
from tmseg.core.settings.topics import CodebookSettings, DescriptorSettings, SpatialLdaSettings
from tmseg.core.sizes import parse_size

# What only a fit can change.
FIXED_BY_A_MODEL = frozenset(
    {"features", "words", "patch", "topics", "topics_of", "iterations", "sampler"}
    | {"classes", "sample"}
)


def _model(value: Any) -> Any:
    """A shipped tagger's name differs from a path to a file of that name, so text stays text."""
    return value


# The options that only some methods or models take.
_OF_A_METHOD = (
    Option(
        "features",
        "topics: dinov2, texture, filterbank; gmm: texture, source; contours: dinov2, local.",
        words=(*DESCRIPTORS, "source", "local"),
        shown_default="dinov2; texture for gmm",
    ),
    *SpatialLdaSettings.options("topics"),
    Option(
        "iterations",
        "Sweeps of a topic model of words.",
        int,
        shown_default=str(SEGMENT_SAMPLER["iterations"]),
    ),
    *PipelineSettings.options(),
    *CodebookSettings.options("words"),
    *DescriptorSettings.options("patch"),
    *MixtureSettings.options("classes", "sample"),
    *CutSettings.options(),
    Option(
        "scale",
        "These images are so many times as magnified as those that the model learnt from.",
        float,
        low=1 / 64,
        high=64,
        shown_default="by the files' pixel sizes, or measured",
    ),
    Option(
        "diameter",
        "The objects' usual size, in pixels or with a unit such as 12um.",
        partial(parse_size, "--diameter", (1,)),
        metavar="D",
        shown_default="measured on each image",
    ),
    Option("probabilities", "Also write each class's probability, as FOLDER/KEY.tif.", Output),
    Option("least_sure", "Also list the images from least to most sure, in FILE.csv.", Output),
    *shared.NETWORK,
)
METHOD_OPTIONS = frozenset(option.name for option in _OF_A_METHOD)

SEGMENT = Command(
    "api.segmenting:run_segment",
    """Find objects in IMAGES, or segment them by topics, mixtures, contours or a saved model.

    Other settings come from the tables of the stages that it runs, in --config.

    Example:
      tmseg segment cells/ --objects -o found/
      tmseg segment photos/ --topics 8 -o labels/
      tmseg segment stack.tif --model model.npz -o labels.tif
      tmseg segment photo.jpg --method contours --count 12 -o regions.png
    """,
    shared.IMAGES,
    shared.CROP,
    Option(
        "objects", "Find objects to count, with the shipped network and no labels.", bool, False
    ),
    Option("method", "The pipeline.", default=next(iter(METHODS)), words=tuple(METHODS)),
    Option("model", "Apply a saved model: learnt, topics or a tagger.", _model, metavar="FILE"),
    Option("save_model", "Keep the model in FILE.npz.", Output),
    _OF_A_METHOD,
    shared.MAP_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
    rivals=[({"model"}, FIXED_BY_A_MODEL), ({"threshold"}, {"count"}), ({"scale"}, {"diameter"})],
)
