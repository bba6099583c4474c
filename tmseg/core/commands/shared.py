"""Options that several commands share."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tmseg.core.settings.images import MAX_SIDE, parse_bands, parse_crop
from tmseg.core.settings.option import Data, Option, Output

# The options that are fields of `ImageSettings`.
READING = "max_side", "bands", "axes"

COMMON = (
    Option("seed", "Seed of every random choice.", int, 0),
    Option(
        "jobs", "Cores to work on.", int, None, 1, 1024,
        short="-j", shown_default="the cores available",
    ),
    Option(
        "config",
        "TOML file with one table of defaults per command; "
        "or topic-masks, superpixel-gmm or maxent.",
        Path,
    ),
    Option("quiet", "No progress bars or notes.", bool, False, short="-q", shell_only=True),
)  # fmt: skip
CLUSTER = Option("scheduler", "Run on this Dask cluster.", metavar="ADDRESS")
NETWORK = (
    Option(
        "weights", "DINOv2 model: a Hugging Face name or a folder.",
        metavar="NAME", shown_default="facebook/dinov2-small",
    ),
    Option("device", "Where DINOv2 runs.", default="cpu", words=("cpu", "cuda", "mps")),
)  # fmt: skip
LISTING = (
    Option("only", "Keep the images named in this file, one a line.", Path),
    Option("recursive", "Read subfolders too.", bool, False),
)

BANDS = (
    Option("bands", "The bands to use, counted from 1.", parse_bands, metavar="N,N,..."),
    Option("axes", "The axes of a TIFF or array that does not state them.", metavar="ZCYX"),
)
CROP = Option(
    "crop", "Only this part of each image counts; the rest is void.", parse_crop, metavar="X,Y,W,H"
)


def max_side(default: int | None = MAX_SIDE, shown: str | None = None) -> Option:
    """The --max-side option, with a command's own default."""
    help = "Work on a copy no longer than this; 0 for full size."
    return Option("max_side", help, int, default, low=0, shown_default=shown)


IMAGES = (
    Option("images", type=Data, many=True, required=True, positional=True),
    *LISTING,
    Option("skip_bad", "Leave out unreadable images, and say which.", bool, False),
    max_side(),
    *BANDS,
)
# The images that go with labels.
PHOTOGRAPHS = (
    Option("images", "The images: a folder or file.", Data, many=True),
    replace(max_side(), needs="images"),
    replace(BANDS[0], needs="images"),
    BANDS[1],
)

ARTIFACT = (
    Option("source", type=Data, default=Path("-"), positional=True, metavar="[INPUT]"),
    *LISTING,
)
KIND = Option(
    "kind", "What a grey PNG holds, where it could be either.", words=("labels", "boundaries")
)
NAMES = Option(
    "names", "Class list: a name a line, a table, a labelmap.txt or a YOLO data.yaml.", Data
)
_VOID = "ID|NAME|R,G,B|none"
VOID = Option(
    "void", "What means 'no label' in label files. It may be repeated.",
    many=True, metavar=_VOID, shown_default="255 among small ids",
)  # fmt: skip
OBJECTS = Option("objects", "Other tools' masks number objects.", bool, False)
CLASS_PROPERTY = Option(
    "class_property", "The GeoJSON or ROI property that holds the class.", metavar="NAME"
)
QUPATH_REGIONS = Option(
    "qupath_regions", "Whether annotations that may enclose objects count.", words=("keep", "drop")
)
NUMBERING = Option(
    "numbering", "Whether objects' numbers in Z hold for a stack or a plane.",
    words=("stack", "plane"),
)  # fmt: skip
LABEL_FILES = (
    NAMES,
    CLASS_PROPERTY,
    QUPATH_REGIONS,
    NUMBERING,
    BANDS[1],
    Option("patch", "Cell side in another tool's label PNGs, in pixels.", int, 1, 1, 256),
    VOID,
    Option("shared_ids", "An id means the same in every label PNG.", bool, False),
)
LABELS = (*ARTIFACT, *LABEL_FILES)
MAPS = (*ARTIFACT, KIND, *LABEL_FILES)


def truth(required: bool = True) -> tuple[Option, ...]:
    """--truth, and the options that say how it is read."""
    help = "Folder of masks or annotations, paired by key; a COCO file; or one mask."
    details = (
        Option(
            "truth_kind", "What truth PNGs hold.",
            words=KIND.words, shown_default="decided for the whole set",
        ),
        Option(
            "truth_void", "What means 'no label' in the truth. It may be repeated.",
            many=True, metavar=f"{_VOID}|empty-planes", shown_default="--void",
        ),
        replace(NUMBERING, name="truth_numbering", help="What a number in the truth holds for."),
        Option("truth_suffix", "What follows the key in truth files.", metavar="END"),
        Option("suffix", "An ending of the keys that the truth lacks.", metavar="END"),
        Option("annotator", "Keep only this annotator's subfolder.", metavar="NAME"),
    )  # fmt: skip
    needing = (replace(option, needs="truth") for option in details)
    return Option("truth", help, Data, required=required), *needing, QUPATH_REGIONS, CLASS_PROPERTY


def output(help: str, **more: Any) -> Option:
    """The -o option, with a command's own help."""
    return Option("output", help, Output, short="-o", **more)


ARTIFACT_OUTPUT = output("FILE.npz.", shown_default="standard output")
FOLDER_RULES = (
    Option("clean", "Remove the folder's other results.", bool, False),
    Option("resume", "Do only the images that are new or have changed.", bool, False),
)
MAP_OUTPUT = (
    output("FILE.npz, FILE.png, FILE.tif or FOLDER/.", shown_default="standard output"),
    *FOLDER_RULES,
)
