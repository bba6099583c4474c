"""`relabel`."""

from tmseg.core.commands import Command, shared
from tmseg.core.settings.option import Data, Option

RELABEL = Command(
    "api.relabelling:run_relabel",
    """Name, merge and drop the labels in INPUT: labels, or a model of topics or classes.

    Give --map, or --truth to turn each label into the class that covers most of it in a few
    masks. --colours sets the classes' colours, with either or alone. A model keeps the change,
    so later batches get the same ids, names and colours.

    Example:
      tmseg relabel labels/ --map 0=sky,3=sky,2=void -o named/
      tmseg relabel topics.npz --truth masks/ --names classes.txt -o named.npz
      tmseg relabel cover.tif --colours water=blue,forest=#1b7837 -o coloured.tif
    """,
    shared.LABELS,
    shared.OBJECTS,
    Option(
        "map", "OLD is an id or a name; NEW may also be void.", many=True, metavar="OLD=NEW,..."
    ),
    Option(
        "colours",
        "CLASS is a new name or id; COLOUR is like teal, #008080 or 0,128,128.",
        many=True,
        metavar="CLASS=COLOUR,...",
    ),
    shared.truth(required=False),
    Option("images", "With a model: the images that --truth masks.", Data, many=True),
    shared.NETWORK,
    shared.MAP_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
    rivals=[({"map"}, {option.name for option in shared.truth()[:-1]} | {"images"})],
)
