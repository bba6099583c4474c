"""Dropping the parts of a model that do harm on held-out truth.

With dozens of classes, for example, a short training cannot improve on the read-out.

The best of several models scores too well on the truth that chose it. So the held-out truth is cut
into two folds, and each fold is scored by the model that the other fold alone would have chosen.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tmseg.core.records import VOID
from tmseg.maps.iou import iou
from tmseg.parallel import Workers
from tmseg.supervised.embedding import Embedded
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
    models, maps = [model], [workers.gather(lambda each: model.correct(each.copy()), plain)]
    if not may_drop:
        return model, [HeldOut(e, own, labels) for (e, labels), own in zip(held, maps[0])]
    if "corrections" in may_drop:
        models.append(model.uncorrected())
        maps.append(plain)
    if "head" in may_drop:
        models.append(Model(ClassTask(model.task.classes, by_colour=True), model.readout))
        maps.append(maps_of(models[-1]))

    # By model and fold, the `class_counts`.
    counts = np.zeros((len(models), 2, 3, model.task.classes))
    folds = _two_folds([labels for _, labels in held])
    for each, own_maps, own_counts in zip(models, maps, counts):
        for (example, labels), own, fold in zip(held, own_maps, folds):
            found = _working_labels(each, own, example.embedded)
            for number in 0, 1:
                known = (labels != VOID) & (fold == number)
                own_counts[number] += class_counts(labels[known], found[known], each.task.classes)
    best = _best(counts.sum(axis=1), len(held))
    by_first, by_second = (_best(counts[:, number], len(held) / 2) for number in (0, 1))
    results = []
    for n, ((example, labels), fold) in enumerate(zip(held, folds)):
        fair = np.where(fold[..., None] == 0, maps[by_second][n], maps[by_first][n])
        results.append(HeldOut(example, maps[best][n], labels, fair))
    return models[best], results


def _two_folds(truths: list[np.ndarray]) -> list[np.ndarray]:
    """For each image, (rows, 1) the fold of each row: 0 or 1.

    Images go to the folds in turn. A lone one is cut across, with half of its truth on each side.
    """
    if len(truths) > 1:
        return [np.full((len(truth), 1), number % 2) for number, truth in enumerate(truths)]
    labelled = np.count_nonzero(truths[0] != VOID, axis=1).cumsum()
    return [(2 * labelled > labelled[-1]).astype(int)[:, None]]


def _working_labels(model: Model, maps: np.ndarray, embedded: Embedded) -> np.ndarray:
    """The maps decoded at the size of the working copy, which is that of the targets."""
    scale = Scale(embedded.scale.patch, embedded.scale.patch)
    working = replace(embedded, size=embedded.bands.shape[:2], scale=scale, image=embedded.bands)
    return model.task.decode(maps, working)["labels"]


def _best(counts: np.ndarray, images: float) -> int:
    """The index of the model with the best mean IoU. The first, the full one, gets a margin."""
    present = counts[0, 1] > 0
    if not present.any():
        return 0
    scores = [iou(*each[:, present]).mean() for each in counts]
    scores[0] += _CLEAR_GAIN / images**0.5
    return int(np.argmax(scores))
