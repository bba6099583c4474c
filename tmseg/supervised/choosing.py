"""Dropping the parts of a model that do harm on held-out truth.

With dozens of classes, a short training cannot improve on the read-out.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmseg.core.records import VOID
from tmseg.parallel import Workers
from tmseg.supervised.holdout import HeldOut
from tmseg.supervised.model import Model
from tmseg.supervised.scale import Scale
from tmseg.supervised.task import ClassTask, Example

# The mean IoU that a simpler model must gain on one image. On more, chance can do less.
_CLEAR_GAIN = 0.04
_MOST_IMAGES = 20


def simplest_best(
    model: Model, held: Sequence[tuple[Example, np.ndarray]], workers: Workers
) -> tuple[Model, list[HeldOut]]:
    """The model or a simpler one, and its maps of the examples whose labels were `held` out."""

    def tested(each: Model) -> list[HeldOut]:
        maps = workers.gather(lambda pair: each.predict_maps(pair[0].embedded), list(held))
        return [HeldOut(example, own, labels) for (example, labels), own in zip(held, maps)]

    held, rivals = held[:_MOST_IMAGES], []
    if model.head and isinstance(model.task, ClassTask):
        rivals.append(Model(model.task, model.readout, model.head))
        if held[0][0].embedded.bands.shape[2] == 3:  # Otherwise only the head sees every band.
            rivals.append(Model(replace(model.task, by_colour=True), model.readout))
    results = tested(model)
    best = _mean_iou(model, results) + _CLEAR_GAIN / len(held) ** 0.5 if rivals else 0
    for rival in rivals:
        own = tested(rival)
        if (score := _mean_iou(rival, own)) > best:
            model, results, best = rival, own, score
    return model, results


def _mean_iou(model: Model, results: list[HeldOut]) -> float:
    """On the working copies."""
    classes = model.task.classes
    table = np.zeros(classes**2)
    for example, maps, labels in results:
        seen, patch = example.embedded, example.embedded.scale.patch
        copy = replace(seen, size=labels.shape, scale=Scale(patch, patch), image=seen.bands)
        given = model.decode(maps, copy)["labels"][labels != VOID]
        table += np.bincount(labels[labels != VOID].astype(int) * classes + given, None, classes**2)
    square = table.reshape(classes, classes)
    true, right = square.sum(axis=1), square.diagonal()
    return float(np.mean(right[true > 0] / (true + square.sum(axis=0) - right)[true > 0]))
