"""Dropping the parts of a model that do harm on held-out truth.

With dozens of classes, for example, a short training cannot improve on the read-out.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmseg.core.records import VOID
from tmseg.maps.iou import iou
from tmseg.parallel import Workers
from tmseg.supervised.holdout import HeldOut, class_counts
from tmseg.supervised.model import Model
from tmseg.supervised.scale import Scale
from tmseg.supervised.task import ClassTask, Example

# The mean IoU that a simpler model must gain on one image, so that chance does not choose it.
# Chance falls with the square root of the number of images, and so does this margin.
_CLEAR_GAIN = 0.04
# The maps of this many images are held in memory for each model that is compared.
_MOST_IMAGES = 20


def choose_parts(
    model: Model,
    may_drop: Sequence[str],
    held: Sequence[tuple[Example, np.ndarray]],
    workers: Workers,
) -> tuple[Model, list[HeldOut]]:
    """The model, or a simpler one if that is clearly better, and the maps to score it by.

    `held` pairs examples with those of their labels that the model has not seen. `may_drop` can
    name "corrections", and "head", which takes the corrections with it.
    """
    held = held[:_MOST_IMAGES]

    def maps_of(each: Model) -> list[np.ndarray]:
        return workers.gather(lambda pair: each.predict_maps(pair[0].embedded), list(held))

    # The head is the costly part, so it runs once, and the corrections work on copies of its maps.
    plain = maps_of(model.uncorrected())
    candidates = [(model, workers.gather(lambda maps: model.correct(maps.copy()), plain))]
    if "corrections" in may_drop:
        candidates.append((model.uncorrected(), plain))
    if "head" in may_drop:
        headless = Model(ClassTask(model.task.classes, by_colour=True), model.readout)
        candidates.append((headless, maps_of(headless)))
    results = [[HeldOut(e, m, labels) for (e, labels), m in zip(held, ms)] for _, ms in candidates]
    if not may_drop:
        return model, results[0]
    scores = [_mean_iou(each, own) for (each, _), own in zip(candidates, results)]
    scores[0] += _CLEAR_GAIN / len(held) ** 0.5
    best = int(np.argmax(scores))
    return candidates[best][0], results[best]


def _mean_iou(model: Model, results: list[HeldOut]) -> float:
    counts = np.zeros((3, model.task.classes))
    for example, maps, labels in results:
        seen, patch = example.embedded, example.embedded.scale.patch
        copy = replace(seen, size=labels.shape, scale=Scale(patch, patch), image=seen.bands)
        given = model.task.decode(maps, copy)["labels"][labels != VOID]
        counts += class_counts(labels[labels != VOID], given, model.task.classes)
    return float(np.mean(iou(*counts[:, counts[1] > 0])))
