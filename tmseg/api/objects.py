"""`objects`."""

from typing import Any

from tmseg.api import inputs, outputs
from tmseg.api.given_maps import Maps
from tmseg.api.invocation import Invocation, call
from tmseg.core.header import Kind
from tmseg.core.settings.objects import ObjectSettings
from tmseg.stages.objects import find_objects


def objects(labels: Maps, **options: Any) -> Any:
    """Number the objects in class labels as `tmseg objects` does: from 1, with 0 around them.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> tmseg.objects(labels).tolist()
        [[1, 1, 0, 2], [1, 1, 0, 2]]
    """
    return outputs.like(labels, call("objects", options, source=labels))


def run_objects(given: Invocation) -> dict[str, Any] | None:
    """The job behind the command and the call: open the labels, and deliver their objects."""
    settings, output = given.settings(ObjectSettings), outputs.wanted(given)
    found = find_objects(inputs.source(given, Kind.LABELS), settings, given.run)
    return outputs.deliver(found, output, given)
