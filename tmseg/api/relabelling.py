"""`relabel`."""

from typing import Any

from tmseg.api import inputs, outputs
from tmseg.api.given import Given, call
from tmseg.api.given_maps import Maps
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
    """
    return outputs.like(labels, call("relabel", options, source=labels))


def run_relabel(given: Given) -> Any:
    if given.has("map") == given.has("truth"):
        raise SettingError("give either --map or --truth")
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
    else:
        labels = _labels_to_vote(given, source, is_model)
        truth = inputs.truth_for(given, labels, False, expected=Kind.LABELS, strokes=True)
        change = relabelling.by_majority(labels, known, truth, given.run)
    changed = relabelling.relabel(source, change)
    if is_model and output is None:
        return _model(given, changed)
    return outputs.deliver(changed, output, given)


def _labels_to_vote(given: Given, source: Source, is_model: bool) -> Source:
    """What `--truth` lays its masks over: a model's labels of `--images`, or its own."""
    if is_model and given.has("images"):
        return _model(given, source).apply(inputs.all_images(given))
    if not source.keys:
        raise SettingError(f"{source.name} holds no labels; give the photographs with --images")
    return source


def _model(given: Given, saved: Source) -> Segmenter:
    segment = Request("segment", given.stage("segment").flags, {})
    return load_model(saved, segment, given.run.workers)
