"""`objects`."""

from tmseg.core.commands import Command, shared
from tmseg.core.settings.objects import ObjectSettings

OBJECTS = Command(
    "api.objects:run_objects",
    """Turn class labels into numbered objects, and split those that touch by their shape.

    In a stack, a body has one number in all its planes, and so has a track through time. To find
    objects in the images themselves, use tmseg segment --objects.

    Example:
      tmseg objects labels/ --keep nucleus --min-area 20 -o objects/
      tmseg objects nuclei/ --grow 3um -o cells/
    """,
    shared.LABELS,
    shared.OBJECTS,
    ObjectSettings.options(),
    shared.MAP_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
)
