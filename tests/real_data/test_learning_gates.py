"""A gate for `learn` on each set of users' own kinds of data. They skip unless TMSEG_DATA is set.

The runs are short, so their scores are below those in docs/learn.md. Each floor lies about .04
under what seed 0 scored when it was set, which leaves room for another processor's rounding.
"""

import pytest
import tifffile

import tmseg

STEPS, MOST_TAUGHT, MOST_CHECKED = 60, 13, 4
MIOU_FLOORS = {
    "cells": 0.88,
    "cracks": 0.68,
    "vessels": 0.75,
    "defects": 0.39,
    "micrographs": 0.85,
    "street": 0.53,
    "aerial": 0.57,
    "objects": 0.22,
}
OBJECT_F1_FLOORS = {
    "nuclei": 0.74,
    "particles": 0.85,
    "tissue": 0.73,
    "worms": 0.59,
    "axons": 0.69,
    "powder": 0.67,
}
EMBRYO_F1_FLOOR = 0.66  # It has only 28 bodies, so its room is that of two.


def own_set(data, name):
    if not (folder := data / "own" / name).exists():
        pytest.skip(f"TMSEG_DATA has no own/{name}")
    return folder


def scores_after_learning(folder, names=None, objects=False):
    teach, check = (sorted((folder / part / "images").iterdir()) for part in ("teach", "check"))
    options = {"names": names, "objects": objects}
    model = tmseg.learn(teach[:MOST_TAUGHT], folder / "teach/masks", steps=STEPS, **options)
    labels = tmseg.segment(check[:: len(check) // MOST_CHECKED][:MOST_CHECKED], model=model)
    match = {} if objects else {"match": "none"}
    return tmseg.evaluate(labels, folder / "check/masks", **options, **match).scores


@pytest.mark.parametrize("name", MIOU_FLOORS)
def test_learning_classes_passes_its_gate(data, needs_network, name):
    folder = own_set(data, name)
    scores = scores_after_learning(folder, names=next(folder.glob("*.txt")))
    assert scores["miou"] >= MIOU_FLOORS[name]


@pytest.mark.parametrize("name", OBJECT_F1_FLOORS)
def test_learning_objects_passes_its_gate(data, needs_network, name):
    scores = scores_after_learning(own_set(data, name), objects=True)
    assert scores["object_f1"] >= OBJECT_F1_FLOORS[name]


def test_learning_bodies_in_a_stack_passes_its_gate(data, needs_network):
    def last_stack(part):
        """Sixteen planes from its middle, since all 51 would take most of the gates' time."""
        folder = own_set(data, "embryos") / part
        return [tifffile.imread(max((folder / n).iterdir()))[18:34] for n in ("images", "masks")]

    (taught, drawn), (stack, truth) = last_stack("teach"), last_stack("check")
    options = {"objects": True, "axes": "ZYX"}
    model = tmseg.learn({"a": taught}, {"a": drawn}, steps=STEPS, **options)
    labels = tmseg.segment({"a": stack}, model=model, axes="ZYX")
    scores = tmseg.evaluate(labels, {"a": truth}, objects=True).scores
    assert scores["object_f1"] >= EMBRYO_F1_FLOOR
