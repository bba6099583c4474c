"""A gate for `learn` on each set of users' own kinds of data. They skip unless TMSEG_DATA is set.

The runs are short, so their scores are below those in docs/learn.md. Each floor lies about .04
under what seed 0 scored when it was set, which leaves room for another processor's rounding.
"""

import pytest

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
# After teaching, and with no labels.
OBJECT_F1_FLOORS = {
    "nuclei": (0.78, 0.85),
    "particles": (0.89, 0.88),
    "tissue": (0.76, 0.69),
    "worms": (0.77, 0.69),
    "axons": (0.72, 0.74),
    "powder": (0.8, 0.75),
}
EMBRYO_F1_FLOOR = 0.78


def own_set(data, name):
    if not (folder := data / "own" / name).exists():
        pytest.skip(f"TMSEG_DATA has no own/{name}")
    return folder


def scores_after_learning(folder, names=None, objects=False):
    teach, check = (sorted((folder / part / "images").iterdir()) for part in ("teach", "check"))
    options = {"names": names, "objects": objects}
    # The network starts out knowing objects, and so short a run would try costly tokens in vain.
    quick = {"steps": STEPS // 2, "features": "texture"} if objects else {"steps": STEPS}
    model = tmseg.learn(teach[:MOST_TAUGHT], folder / "teach/masks", **quick, **options)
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
    assert scores["object_f1"] >= OBJECT_F1_FLOORS[name][0]


@pytest.mark.parametrize("name", OBJECT_F1_FLOORS)
def test_finding_objects_with_no_labels_passes_its_gate(data, name):
    check = own_set(data, name) / "check"
    labels = tmseg.segment(sorted(check.glob("images/*"))[:MOST_CHECKED], objects=True)
    scores = tmseg.evaluate(labels, check / "masks", objects=True).scores
    assert scores["object_f1"] >= OBJECT_F1_FLOORS[name][1]


def test_learning_bodies_in_a_stack_passes_its_gate(data):
    teach, check = (own_set(data, "embryos") / part for part in ("teach", "check"))
    model = tmseg.learn(
        max(teach.glob("images/*")), teach / "masks", objects=True, steps=STEPS // 2
    )
    labels = tmseg.segment([max(check.glob("images/*"))], model=model)
    assert (
        tmseg.evaluate(labels, check / "masks", objects=True).scores["object_f1"] >= EMBRYO_F1_FLOOR
    )
