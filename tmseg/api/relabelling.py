"""`relabel`."""

from typing import Any

from tmseg.api import inputs, outputs
from tmseg.api.given_maps import Maps
from tmseg.api.invocation import Invocation, call
from tmseg.core.commands.request import Request
from tmseg.core.errors import SettingError
from tmseg.core.header import Kind
from tmseg.core.records import Source
from tmseg.io.artifacts.archive import expect
from tmseg.segmenters.base import Segmenter
from tmseg.segmenters.saved import load_model
from tmseg.stages import relabelling


def relabel(labels: Maps | Segmenter, **options: Any) -> Any:
    """Name, merge and drop labels as `tmseg relabel` does, by `map={0: "sky"}` or by `truth`.

    Labels give arrays in the form that they came in, and a model gives a model.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> tmseg.relabel(labels, map={0: "ground", 1: "ground"}).tolist()
        [[0, 0, 0, 0], [0, 0, 0, 0]]
    """
    return outputs.like(labels, call("relabel", options, source=labels))


def run_relabel(given: Invocation) -> Any:
    """The job of `relabel`: work out the change, and make it to the labels or the model."""
    if not any(map(given.has, ("map", "truth", "colours", "names"))):
        raise SettingError("give --map, --truth, --colours or --names")
    if isinstance(given["source"], Segmenter):
        source = expect(given["source"].artifact(), *relabelling.MODEL_KINDS)
    else:
        source = inputs.source(given, Kind.LABELS, *relabelling.MODEL_KINDS)
    is_model = source.header.kind in relabelling.MODEL_KINDS
    if not is_model:
        given.refuse(["images"], f"is for a model, and {source.name} holds labels")
    given.refuse_network(given.has("images"))
    output = outputs.wanted(given, maps=bool(source.keys))
    known = relabelling.known_classes(source, given.run)
    if given["map"]:
        change = relabelling.by_map(",".join(given["map"]), known, given.names, is_model)
    elif given.has("truth"):
        labels = _labels_to_vote(given, source, is_model)
        truth = inputs.truth_for(given, labels, False, expected=Kind.LABELS, strokes=True)
        change = relabelling.by_majority(labels, known, truth, given.run)
    else:
        given.refuse(["images"], "is for --truth")
        change = relabelling.keeping_ids(known, given.names)
    if given["colours"]:
        change = relabelling.with_colours(change, ",".join(given["colours"]))
    changed = relabelling.relabel(source, change)
    if is_model and output is None:
        return _model(given, changed)
    return outputs.deliver(changed, output, given)


def _labels_to_vote(given: Invocation, source: Source, is_model: bool) -> Source:
    """The labels to compare with `--truth`: a model's labels of `--images`, or those it stores."""
    if is_model and given.has("images"):
        return _model(given, source).apply(inputs.all_images(given))
    if not source.keys:
        raise SettingError(f"{source.name} holds no labels; give the photographs with --images")
    return source


def _model(given: Invocation, saved: Source) -> Segmenter:
    """The saved model, ready to apply with the options that `segment` would give it."""
    segment = Request("segment", given.stage("segment").flags, {})
    return load_model(saved, segment, given.run.workers)
