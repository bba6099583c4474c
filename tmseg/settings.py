"""Every stage's settings, each with its default, range and help text, stated once.

The commands build their options from these classes, so this module imports no NumPy.
"""

from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

from tmseg.errors import SettingError, suggestion
from tmseg.registry import ANNOTATION_FORMATS, DESCRIPTORS

MAX_SIDE = 512
MAX_PIXELS = 200_000_000
DEFAULT_WORDS = 200
MAX_WORDS = 10_000
MAX_TOPICS = 255
MAX_CLASSES = 64
MAX_LEARNT_CLASSES = 255
# Where `segment` departs from the stages' own defaults, which are the paper's.
SEGMENT_SAMPLER: dict[str, Any] = {
    "init": "adjacency",
    "iterations": 100,
    "samples": 10,
    "particles": 1,
}
# `segment`'s features, and where its topics of their tokens depart from the stages' defaults.
SEGMENT_FEATURES = "dinov2"
TOKEN_SAMPLER: dict[str, Any] = {"iterations": 0}
TOKEN_SAMPLE_SIZE = 24_000


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def setting(default: Any, help: str, low: Any = None, high: Any = None, of: str = "") -> Any:
    """A field that is a number from `low` to `high`, or one of the words in `of`, or either."""
    return field(
        default=default, metadata={"help": help, "low": low, "high": high, "words": of.split()}
    )


@dataclass(frozen=True)
class Settings:
    """Checks each field against its range."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value, rules = getattr(self, each.name), each.metadata
            flag = flag_of(each.name)
            low, high, words = rules["low"], rules["high"], rules["words"]
            if (isinstance(value, str) and value in words) or (value is each.default is None):
                continue
            if each.type is bool and not (isinstance(value, Integral) and value in (0, 1)):
                raise SettingError(f"{flag} must be true or false, not {value!r}")
            number = Real if each.type in (float, float | None) else Integral
            if low is not None and not (isinstance(value, number) and low <= value <= high):
                choices = "".join(f"'{word}' or " for word in words)
                raise SettingError(f"{flag} must be {choices}from {low} to {high}, not {value}")
            if low is None and words:
                raise SettingError(f"{flag} cannot be '{value}'; {suggestion(str(value), words)}")
            if low is not None:  # NumPy's numbers could not be written to a manifest.
                object.__setattr__(self, each.name, (float if number is Real else int)(value))


class ValueRange(NamedTuple):
    """The samples that count as black and white, in files whose full scale is `scale`."""

    low: float
    high: float
    scale: float


@dataclass(frozen=True)
class ImageSettings:
    """How an image becomes a working copy.

    Without a `value_range`, each deep image is stretched by itself. `full` also keeps an 8-bit
    copy at full size, where the working copy is smaller.
    """

    max_side: int = MAX_SIDE
    bands: tuple[int, ...] | None = None
    value_range: ValueRange | None = None
    full: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.max_side, Integral) and self.max_side >= 0):
            raise SettingError(f"--max-side must be 0 or more pixels, not {self.max_side!r}")
        object.__setattr__(self, "max_side", int(self.max_side))
        if self.bands is not None:
            object.__setattr__(self, "bands", parse_bands(self.bands))


def parse_bands(bands: Any) -> tuple[int, ...]:
    """From text like "3,2,1", a number, or several."""
    if isinstance(bands, str):
        bands = bands.split(",")
    texts = [str(band).strip() for band in (bands if hasattr(bands, "__len__") else [bands])]
    if not (1 <= len(texts) <= 3 and all(text.isdecimal() and int(text) for text in texts)):
        raise SettingError("--bands takes one to three band numbers, counted from 1, like 3,2,1")
    return tuple(map(int, texts))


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
    iterations: int = setting(1000, "Gibbs sweeps.", 0, 1_000_000)
    init: str = setting(
        "random", "Start at random, or from groups of adjacent words.", of="random adjacency"
    )
    samples: int = setting(1, "Label by the mean of this many samples; 1 is one draw.", 1, 10_000)
    anchor: float | None = setting(
        None, "Weight of the adjacency start as a prior.  [default: 0; 30 for dinov2]", 0, 1e6
    )


@dataclass(frozen=True)
class LdaSettings(TopicSettings):
    """LDA: an image is a document."""

    engine: str = setting("gibbs", "Gibbs sampling or online variational LDA.", of="gibbs gensim")
    passes: int = setting(10, "Passes over the images, for the gensim engine.", 1, 10_000)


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


@dataclass(frozen=True)
class MaskSettings(Settings):
    """The frequency and connection masks."""

    method: str = setting("connection", "The F-mask or the C-mask.", of="frequency connection")
    size: int | None = setting(
        None, "Window side S in cells, odd.  [default: 11; 3 for frequency]", 3, 63
    )
    proportion: float = setting(0.3, "Connected share P of the window that keeps a label.", 0, 1)
    iterations: int | None = setting(
        None, "Number of passes I.  [default: 50; 1 for frequency]", 0, 10_000
    )
    auto: bool = setting(False, "Choose S, P and I for each image, without truth.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window % 2 == 0:
            raise SettingError(
                f"--size must be odd, so that a window has a centre, not {self.size}"
            )

    @property
    def window(self) -> int:
        return self.size or (11 if self.method == "connection" else 3)

    @property
    def passes(self) -> int:
        if self.iterations is not None:
            return self.iterations
        return 50 if self.method == "connection" else 1


@dataclass(frozen=True)
class RefineSettings(Settings):
    """Moving labels onto an image's edges."""

    radius: int = setting(8, "How far an edge may move, in pixels, with --images.", 1, 100)


@dataclass(frozen=True)
class MixtureSettings(Settings):
    """Gaussian mixtures on sparse samples in superpixels."""

    classes: str = setting("4-7", "Number of classes K, or a range LOW-HIGH to choose from.")
    sample: float = setting(0.1, "Share of each superpixel's pixels to fit on.", 1e-6, 1)
    penalty: float = setting(7.0, "Weight of the BIC's complexity term.", 0, 1e6)
    mixture: str = setting(
        "em", "Choose K by BIC, or let a variational mixture prune it.", of="em variational"
    )
    features: str = setting(
        "texture", "The source's 11 features, or colour and texture.", of="source texture"
    )
    superpixels: int = setting(600, "Roughly how many SLIC superpixels.", 1, 1_000_000)
    bic_size: int = setting(
        5000, "Score BIC as if the sample had this many pixels; 0 for its real size.", 0, 10**9
    )
    vote: bool = setting(
        True, "Vote in superpixels; --no-vote gives each pixel's own class, as it is."
    )
    connected: bool = setting(True, "Split classes into connected regions.")
    merge: float = setting(
        0.35, "Merge regions across borders up to this contrast; 0 for none.", 0, 1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.candidates:
            raise SettingError(
                f"--classes must be K or LOW-HIGH, from 1 to {MAX_CLASSES}, not {self.classes}"
            )

    @property
    def candidates(self) -> range:
        ends = [end.strip() for end in str(self.classes).split("-")]
        if len(ends) > 2 or not all(e.isdecimal() and 1 <= int(e) <= MAX_CLASSES for e in ends):
            return range(0)
        return range(int(ends[0]), int(ends[-1]) + 1)


@dataclass(frozen=True)
class LearnSettings(Settings):
    """What `learn` does not choose by itself."""

    features: str = setting(
        "dinov2", "What describes the image; texture needs no download.", of="dinov2 texture"
    )
    tokens: int | None = setting(
        None,
        "Tokens in an image: more are slower and finer.  [default: cross-validated]",
        16,
        30_000,
    )


@dataclass(frozen=True)
class MaxentSettings(Settings):
    """Training the maximum-entropy boundary tagger."""

    features: str = setting("local", "The evidence at each pixel.", of="slides local dinov2")
    without: str = setting("", "Feature groups to leave out, separated by commas.")
    sample_size: int = setting(600_000, "Training pixels over all images, at most.", 10, 5_000_000)
    regularization: float = setting(3e-4, "Strength of the Gaussian prior; 0 for none.", 0, 1e6)


@dataclass(frozen=True)
class PredictSettings(Settings):
    """What the tagger writes."""

    threshold: float | None = setting(
        None, "Tag a pixel as an edge from this probability on.", 0, 1
    )
    thin: bool = setting(False, "Suppress non-maxima, as other benchmark tools expect.")


@dataclass(frozen=True)
class CutSettings(Settings):
    """Where a hierarchy of regions is cut; with neither, it is kept whole."""

    threshold: float | None = setting(None, "Merge across boundaries up to this strength.", 0, 1)
    count: int | None = setting(None, "Cut into this many regions.", 1, 10**9)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None and self.count is not None:
            raise SettingError("give --threshold or --count, not both")


@dataclass(frozen=True)
class ExportSettings(Settings):
    """Writing labels for other tools."""

    format: str = setting("coco", "The format to write.", of=" ".join(ANNOTATION_FORMATS))
    tolerance: float = setting(1.0, "How far a polygon may stray, in pixels.", 0, 100)
    min_area: int = setting(
        4, "In polygons, regions of fewer pixels join their surroundings.", 1, MAX_PIXELS
    )
    keep: str = setting("", "The classes to cut out, separated by commas.  [default: all]")
    plain: bool = setting(False, "Cut out masks of 0 and 255 instead of RGBA pictures.")


@dataclass(frozen=True)
class MeasureSettings(Settings):
    """Measuring labels."""

    per: str = setting(
        "image", "A row for each class of an image, or for each region.", of="image region"
    )
    pixel_size: float | None = setting(
        None, "Side of a pixel, in the unit that lengths are to have.", 1e-12, 1e12
    )


@dataclass(frozen=True)
class RenderSettings(Settings):
    """What a contact sheet or a report shows."""

    limit: int = setting(200, "Images on a sheet or in a report, at most.", 1, 1000)
    columns: int | None = setting(None, "Images across a sheet.  [default: a square sheet]", 1, 50)
    order: str | None = setting(
        None,
        "Which images come first.  [default: in a report, the worst or the least sure]",
        of="name worst confidence",
    )


@dataclass(frozen=True)
class ScoreSettings(Settings):
    """How labels meet classes, and the rules of the Berkeley benchmark."""

    match: str | None = setting(
        None,
        "How labels meet classes.  [default: none; one-to-one for unnamed topics]",
        of="none one-to-one many-to-one",
    )
    thresholds: int = setting(99, "Evenly spaced thresholds between 0 and 1.", 1, 9999)
    tolerance: float = setting(0.0075, "Match distance, as a share of the diagonal.", 0, 0.1)
    nms: bool = setting(False, "Suppress non-maxima first, as edge detection papers do.")
    nms_radius: int = setting(1, "Reach of --nms, in pixels; 4 for NYUD.", 1, 50)
    boundary_scores: str = setting(
        "auto", "Whether to match boundaries; 'auto' does not for named classes.", of="auto yes no"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nms_radius != ScoreSettings.nms_radius and not self.nms:
            raise SettingError("--nms-radius needs --nms")


@dataclass(frozen=True)
class PipelineSettings(Settings):
    """The steps of `segment --method topics`."""

    sampler: str = setting("slda", "The topic model, for --method topics.", of="lda slda")
    mask: bool = setting(False, "Mask the topic labels; a [mask] table in --config turns it on.")
    refine: str | None = setting(
        None,
        "Vote topic labels inside contour regions, or move them onto the images' edges.  "
        "[default: images; regions without dinov2, or with --threshold or --count]",
        of="regions images none",
    )
