"""`paint`."""

from dataclasses import replace

from tmseg.core.commands import Command, shared
from tmseg.core.settings.learning import LearnSettings
from tmseg.core.settings.measuring import RegionSettings
from tmseg.core.settings.option import Option, Output

DEFAULT_PORT = 8642
_TRUTH, *_TRUTH_DETAILS = shared.truth(required=False)

PAINT = Command(
    "paint.start:run_paint",
    """Draw or correct masks on IMAGES in a browser, train a model, and measure.

    The first line printed is the page's address. Each stroke is saved at once, as ordinary masks
    and a class list that learn --truth reads. Stop it with Ctrl-C.

    Example:
      tmseg paint photos/ --masks masks/ -o model.npz
      tmseg paint cells/ --objects --masks masks/ --pixel-size 0.65um
      tmseg paint cells/ --masks outlines/ --objects --truth cellpose/
    """,
    shared.IMAGES[0],
    Option("masks", "The folder that holds the masks.", Output, required=True, metavar="DIR"),
    shared.output("The model: FILE.npz.", shown_default="model.npz in the folder of masks"),
    replace(shared.OBJECTS, help="Correct the objects that the network finds, to count them."),
    replace(shared.NAMES, help="The classes to start with: a class list."),
    replace(_TRUTH, help="Masks or annotations to start from. They are only read."),
    _TRUTH_DETAILS,
    replace(shared.CLASS_PROPERTY, needs="truth"),
    shared.LISTING,
    shared.BANDS,
    (option for option in LearnSettings.options() if option.name in ("features", "steps")),
    (option for option in RegionSettings.options() if option.name == "pixel_size"),
    shared.NETWORK,
    Option(
        "port", "The port on 127.0.0.1; 0 for any free one.", int, None, 0, 65535,
        shown_default=f"{DEFAULT_PORT}, or another if that is in use",
    ),
    Option("no_browser", "Only print the address.", bool, False),
    shared.COMMON,
)  # fmt: skip
