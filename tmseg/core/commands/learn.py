"""`learn`."""

from tmseg.core.commands import Command, shared
from tmseg.core.settings.learning import LearnSettings

LEARN = Command(
    "api.learning:run_learn",
    """Learn your own classes from masks or strokes on some of IMAGES.

    It prints each class's IoU on what it held out. Apply the model with segment --model.

    Example:
      tmseg learn labelled/ --truth masks/ --names classes.txt -o model.npz
      tmseg learn cells/ --truth outlines/ --objects -o model.npz
      tmseg learn photo.jpg --truth strokes.png --truth-void 0 -o model.npz
    """,
    shared.IMAGES,
    shared.max_side(None, "full size, or for a large image the least that keeps every class"),
    shared.CROP,
    shared.truth(),
    shared.NAMES,
    shared.CLASS_PROPERTY,
    shared.VOID,
    LearnSettings.options(),
    shared.NETWORK,
    shared.ARTIFACT_OUTPUT,
    shared.CLUSTER,
    shared.COMMON,
)
