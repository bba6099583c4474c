"""Each command's options, stated once for its flags, its config table and its Python call.

Nothing here imports NumPy, so help and wrong usage cost no time.
"""

from collections.abc import Collection, Iterable
from pkgutil import resolve_name

from tmseg.core.settings.option import Option

# A command is declared in the module named here, under its own name in capitals. The summaries
# live here so that listing the commands imports none of them.
GROUPS = {
    "Everyday jobs": {
        "segment": ("segment", "Segment images, without labels or by a saved model."),
        "paint": ("paint", "Draw masks in a browser, see the prediction follow, and train."),
        "learn": ("learn", "Learn your own classes or objects from a few masks or strokes."),
        "relabel": ("relabel", "Name, merge and drop labels, in label maps or a model."),
        "objects": ("objects", "Turn class labels into numbered objects, split where they touch."),
        "render": ("render", "Draw overlays, a contact sheet or an HTML report."),
        "export": ("export", "Write labels for an annotation tool, a trainer or a map."),
        "measure": ("measure", "Write areas, counts, shapes and intensities as CSV."),
        "sample": ("sample", "Draw random images, points or windows to check by hand."),
        "evaluate": ("scores", "Score labels, objects, boundaries or a hierarchy against truth."),
        "compare": ("scores", "Put score files side by side, with intervals and a plot."),
        "info": ("info", "Say what an artifact holds and how it was made."),
    },
    "Stages: topics": {
        "describe": ("topics", "Store patch descriptors for codebook and quantize to share."),
        "codebook": ("topics", "Cluster patch descriptors into visual words."),
        "quantize": ("topics", "Turn images into grids of visual words."),
        "fit-lda": ("topics", "Find topics with LDA."),
        "fit-slda": ("topics", "Find topics with Spatial LDA."),
        "infer": ("topics", "Label new images with a saved topic model."),
        "mask": ("cleaning", "Clean labels with the frequency or connection mask."),
        "refine": ("cleaning", "Move labels onto image edges, or vote inside regions."),
        "sweep": ("cleaning", "Score a grid of mask settings."),
    },
    "Stages: mixtures and boundaries": {
        "superpixel-gmm": ("regions", "Segment by Gaussian mixtures on samples in superpixels."),
        "maxent-train": ("regions", "Train the maximum-entropy boundary tagger."),
        "maxent-predict": ("regions", "Give each pixel its probability of being a boundary."),
        "regions": ("regions", "Turn boundaries into closed regions."),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}
Rivals = Iterable[tuple[Collection[str], Collection[str]]]


class Command:
    """`job` names the function that does the work.

    `rivals` are pairs of groups of options that exclude each other. A flag from one group cancels
    what the config file says of the other.
    """

    def __init__(
        self, job: str, help: str, *options: Option | Iterable[Option], rivals: Rivals = ()
    ) -> None:
        self.job, self.help = job, help
        groups = ([each] if isinstance(each, Option) else each for each in options)
        self.options = {option.name: option for group in groups for option in group}
        self.rivals = [way for pair in rivals for way in (pair, pair[::-1])]


def command_named(name: str) -> Command:
    """The declaration of a command. Only its own module is imported."""
    return resolve_name(f"{__name__}.{COMMANDS[name][0]}:{name.upper().replace('-', '_')}")
