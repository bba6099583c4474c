"""`learn`."""

from functools import partial
from typing import Any

import numpy as np

from tmseg.api import inputs, outputs
from tmseg.api.given_images import Picture, Pictures, listed
from tmseg.api.given_maps import Maps
from tmseg.api.invocation import Invocation, perform, request_of
from tmseg.core.header import Kind
from tmseg.core.registry import BACKBONES, resolve
from tmseg.core.settings.learning import LearnSettings
from tmseg.segmenters import learning
from tmseg.segmenters.classes import ClassSegmenter
from tmseg.stages.writing import write


def learn(
    images: Picture | Pictures,
    truth: Maps,
    *,
    progress: learning.Progress | None = None,
    **options: Any,
) -> ClassSegmenter:
    """Learn classes from masks or strokes, as `tmseg learn` does.

    Each side is an array, a file, a folder, or a list or mapping of arrays or files. In a mask,
    -1 means not labelled, as does 255 among small ids. The model has `predict`, `predict_proba`,
    `save`, and each class's held-out IoU in `ious`. `progress` is told the share of the training
    that is done, and may raise to cancel.

    Example:
        >>> import skimage.data, tmseg
        >>> photo = skimage.data.coins()[:90, :160]
        >>> mask = (photo > 150).astype(int)
        >>> model = tmseg.learn(photo, mask, features="texture", steps=10)
        >>> model.predict(photo).shape
        (90, 160)
    """
    if listed(images, options.get("axes")) is not images and isinstance(truth, np.ndarray):
        truth = list(truth)
    request = request_of("learn", options, images=images, truth=truth)
    return perform(request, job=partial(run_learn, progress=progress))


def run_learn(given: Invocation, progress: learning.Progress | None = None) -> ClassSegmenter:
    """The job of `learn`: open the images and their truth, learn a model, and write it."""
    settings, output = given.settings(LearnSettings), outputs.wanted(given, maps=False)
    if settings.objects:
        given.refuse(["max_side"], "does not apply to --objects, whose size sets the working size")
    given.refuse_network(resolve(BACKBONES[settings.features]).is_network)
    images = inputs.images(given)
    truth = inputs.truth_for(given, images, complete=False, expected=Kind.LABELS, strokes=True)
    if output:
        output.check_for(Kind.CLASSES)
    model = learning.learn(images, truth, settings, given["max_side"], given.run, progress)
    if output:
        write(model.artifact(), output, given.run)
    return model
