"""The targets, loss, scale and decoding of objects, with no network."""

from types import SimpleNamespace

import numpy as np
import pytest

from helpers import blobs
from tmseg.core.records import VOID
from tmseg.metrics.objects import plain_object_scores
from tmseg.supervised.objects import ObjectTask, typical_size
from tmseg.supervised.scale import Scale
from tmseg.supervised.task import Prediction


def grains(seed, side=120):
    """Objects that all touch, with large numbers, and their classes 1 and 2."""
    cells = blobs(np.random.default_rng(seed), (side, side), 14)
    return cells * 100_000, np.where(cells, cells % 2 + 1, 0)


def task_for(objects, usual):
    size = typical_size(objects)
    return ObjectTask(3, 0, size, ObjectTask.scale_of([size], usual))


def perfect(task, objects, labels, scale):
    """The maps of a model that has learnt its targets, and their image."""
    places, extra = task.targets(labels, objects, scale)
    maps = np.dstack([places[..., None] == np.arange(task.classes), extra]) * task.gains
    return maps.astype(np.float32), SimpleNamespace(scale=scale, size=objects.shape)


@pytest.mark.parametrize("cell", [5, 20])
def test_the_targets_decode_to_their_objects_and_classes(cell):
    objects, labels = grains(cell)
    task = task_for(objects, Scale(cell, cell))
    found = task.decode(*perfect(task, objects, labels, task.scale))
    assert plain_object_scores([(found["objects"], objects)])["object_f1_75"] == 1
    assert (found["labels"] == labels).mean() > 0.95


def test_void_and_crowds_teach_nothing():
    objects, labels = grains(0)
    labels[objects == 100_000], objects[objects <= 200_000] = VOID, 0
    task = ObjectTask(3, 0, 30, Scale(8, 8))
    places, extra = task.targets(labels, objects, task.scale)
    assert np.array_equal(places == VOID, (objects == 0) & (labels != 0))
    outputs = np.random.default_rng(0).normal(size=(1, *places.shape, 5)).astype(np.float32)
    gradient = task.gradient(outputs, places[None], extra[None])[0]
    assert np.array_equal(gradient.any(axis=2), places != VOID)


@pytest.mark.parametrize(("side", "again"), [(120, False), (40, True), (400, True)])
def test_a_second_look_follows_the_size_of_the_objects(side, again):
    task = task_for(grains(0)[0], Scale(20, 20))
    objects, labels = grains(0, side)
    seen = []

    def predict(scale):
        seen.append(scale)
        return Prediction(*perfect(task, objects, labels, scale))

    scale = task.look(predict, task.scale, 1).embedded.scale
    assert (len(seen) > 1) == again
    # Half an octave of the difference is kept, a fifth is not worth a look, and cells are whole.
    assert abs(np.log2(scale.cell / task.scale.cell * 120 / side)) < 0.75
