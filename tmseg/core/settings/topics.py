"""Settings of visual words and their topic models."""

from dataclasses import dataclass
from typing import Literal

from tmseg.core.registry import DESCRIPTORS
from tmseg.core.settings.base import Settings, setting

DEFAULT_WORDS = 200
MAX_WORDS = 10_000
MAX_TOPICS = 255


@dataclass(frozen=True)
class DescriptorSettings(Settings):
    """How an image becomes a grid of patch descriptors."""

    features: str = setting("filterbank", "The descriptor of a patch.", of=" ".join(DESCRIPTORS))
    patch: int | None = setting(
        None, "Side of a patch, in pixels.  [default: 6; 10 for dinov2]", 1, 256
    )


@dataclass(frozen=True)
class CodebookSettings(Settings):
    """How descriptors are clustered into visual words."""

    words: int | None = setting(
        None,
        "Number of visual words.  [default: 200; 400 for dinov2; no more than patches]",
        1,
        MAX_WORDS,
    )
    sample_size: int = setting(60_000, "Patches that k-means sees, at most.", 1, 5_000_000)


@dataclass(frozen=True)
class TopicSettings(Settings):
    """What LDA and Spatial LDA have in common."""

    topics: int | Literal["auto"] = setting(
        5, "Number of topics T, or 'auto' to choose it without truth.", 1, MAX_TOPICS, of="auto"
    )
    alpha: float = setting(0.1, "Dirichlet prior on a document's topics.", 1e-4, 1e6)
    beta: float = setting(0.01, "Dirichlet prior on a topic's words.", 1e-4, 1e6)
    iterations: int = setting(1000, "Gibbs sweeps.", 0, 1_000_000, needs="engine=gibbs")
    init: str = setting(
        "random", "Start at random, or from groups of adjacent words.", of="random adjacency"
    )
    samples: int = setting(
        1, "Label by the mean of this many samples; 1 is one draw.", 1, 10_000, needs="engine=gibbs"
    )
    anchor: float | None = setting(
        None,
        "Weight of the adjacency start as a prior.  [default: 0; 30 for dinov2]",
        0,
        1e6,
        needs="init=adjacency",
    )


@dataclass(frozen=True)
class LdaSettings(TopicSettings):
    """LDA: an image is a document."""

    engine: str = setting("gibbs", "Gibbs sampling or online variational LDA.", of="gibbs gensim")
    passes: int = setting(
        10, "Passes over the images, for the gensim engine.", 1, 10_000, needs="engine=gensim"
    )


@dataclass(frozen=True)
class SpatialLdaSettings(TopicSettings):
    """Spatial LDA: documents are points on a grid over each image."""

    particles: int = setting(20, "Replicas of each patch.", 1, 200)
    sigma: float = setting(30.0, "Reach and spacing of the documents, in pixels.", 0.1, 10_000)


@dataclass(frozen=True)
class InferSettings(Settings):
    """Labelling new images with a saved topic model."""

    iterations: int | None = setting(
        None, "Gibbs sweeps per image.  [default: as in the fit, 100 at most]", 0, 1_000_000
    )
