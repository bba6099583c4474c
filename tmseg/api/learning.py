"""`learn`."""

from typing import Any

import numpy as np

from tmseg.api import inputs, outputs
from tmseg.api.given import Given, call
from tmseg.api.given_images import Picture, Pictures, listed
from tmseg.api.given_maps import Maps
from tmseg.core.header import Kind
from tmseg.core.settings.learning import LearnSettings
from tmseg.segmenters import learning
from tmseg.segmenters.classes import ClassSegmenter
from tmseg.stages.writing import write


def learn(images: Picture | Pictures, truth: Maps, **options: Any) -> ClassSegmenter:
    """Learn classes from masks or strokes, as `tmseg learn` does.

    Each side is an array, a file, a folder, or a list or mapping of arrays or files. In a mask,
    -1 means not labelled, as does 255 among small ids. The model has `predict`, `save`, and each
    class's cross-validated IoU in `ious`.
    """
    if listed(images, options.get("axes")) is not images and isinstance(truth, np.ndarray):
        truth = list(truth)
    return call("learn", options, images=images, truth=truth)


def run_learn(given: Given) -> ClassSegmenter:
    settings, output = given.settings(LearnSettings), outputs.wanted(given, maps=False)
    given.refuse_network(settings.features == "dinov2")
    images = inputs.images(given)
    truth = inputs.truth_for(given, images, complete=False, expected=Kind.LABELS, strokes=True)
    if output:
        output.check_for(Kind.CLASSES)
    model = learning.learn(images, truth, settings, given["max_side"], given.run)
    if output:
        write(model.artifact(), output, given.run)
    return model
