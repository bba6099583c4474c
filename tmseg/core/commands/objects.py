"""`objects`."""

from tmseg.core.commands import Command, shared
from tmseg.core.settings.objects import ObjectSettings

OBJECTS = Command(
    "api.objects:run_objects",
    """Turn class labels into numbered objects, and split those that touch by their shape.

    Example:
      tmseg objects labels/ --keep nucleus --min-area 20 -o objects/
    """,
    shared.LABELS,
    ObjectSettings.options(),
    shared.MAP_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
)
