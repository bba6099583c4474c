"""What a learnt model stores and knows: its plan, its parts, and the images that taught it."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import tifffile

import tmseg
from helpers import ROOT, painted, save
from tmseg.core.settings.learning import LearnSettings
from tmseg.supervised.embedding import LONGEST_WINDOW, window_spans
from tmseg.supervised.plan import SetSummary, plan
from tmseg.supervised.scale import Scale
from tmseg.supervised.storage import to_stored
from tmseg.supervised.truth_summary import TruthSummary

QUICK = {"features": "texture", "tokens": 100, "steps": 1, "jobs": 1}
TOY_BACKBONE = """
import cv2, numpy as np
from tmseg.core.header import HeaderFacts

class Colours:
    layers, is_network = 1, False
    opened = classmethod(lambda cls, weights, device, stored: cls())
    width, facts = lambda self: 4, lambda self: HeaderFacts()

    def grid_tokens(self, image, rows, columns, reduce=None):
        means = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
        return np.dstack([means, np.ones((rows, columns), "f4")])[:, :, None]
"""
TOY_PROGRAM = """
import tmseg.features.backbones
from tmseg.core.registry import BACKBONES

tmseg.features.backbones.__path__.append(".")
BACKBONES["toy"] = "features.backbones.toy:Colours"
tmseg.learn("a.png", "mask.png", features="toy", steps=1, jobs=1, output="model.npz")
tmseg.segment("a.png", model="model.npz", jobs=1, output="labels.npz")
"""


@pytest.fixture(scope="module")
def model():
    return tmseg.learn(*painted(0), **QUICK)


def taught_keys(images, model, tmp_path, **options):
    tmseg.segment(images, model=model, output=tmp_path / "labels.npz", jobs=1, **options)
    return [r.key for r in tmseg.open_artifact(tmp_path / "labels.npz") if r.notes.get("taught")]


def test_a_taught_image_is_known_under_any_name_and_format(model, tmp_path):
    image, changed = painted(0)[0], painted(0)[0].copy()
    changed[-1, -1, 0] ^= 1
    save(tmp_path / "new/renamed.png", image), save(tmp_path / "new/changed.png", changed)
    tifffile.imwrite(tmp_path / "new/converted.tif", image)
    model.save(tmp_path / "model.npz")
    found = taught_keys(tmp_path / "new", tmp_path / "model.npz", tmp_path)
    assert found == ["converted", "renamed"]
    tmseg.relabel(tmp_path / "model.npz", map="0=sky", output=tmp_path / "named.npz")
    assert taught_keys(tmp_path / "new", tmp_path / "named.npz", tmp_path) == found


def test_only_the_labelled_planes_of_a_stack_are_taught(tmp_path):
    stack, truth = (np.stack(each) for each in zip(*map(painted, range(3))))
    truth = np.where([[[0]], [[1]], [[0]]], truth.astype(int), tmseg.VOID)
    model = tmseg.learn({"a": stack}, {"a": truth}, axes="ZYXC", **QUICK)
    (plane,) = taught_keys({"b": stack}, model, tmp_path, axes="ZYXC")
    assert plane == tmseg.open_artifact(tmp_path / "labels.npz").keys[1]


def test_an_image_that_is_labelled_by_window_is_taught_too(monkeypatch, tmp_path):
    image, truth = (np.concatenate([each] * 8, axis=1) for each in painted(0))
    model = tmseg.learn(image, truth, **QUICK | {"tokens": 6000})
    monkeypatch.setattr("tmseg.segmenters.applying._ALWAYS_WHOLE", 1)
    monkeypatch.setattr("tmseg.segmenters.classes._WINDOW_FLOATS", 1)
    assert len(model.window_spans(image.shape[1])) > 1
    assert taught_keys({"a": image, "b": image[::-1]}, model, tmp_path, scale=1) == ["a"]


def test_an_image_that_taught_through_a_crop_is_known_with_it_and_without(tmp_path):
    image, truth = painted(0)
    model = tmseg.learn(image, truth, crop="4,4,80,64", **QUICK)
    assert taught_keys({"a": image}, model, tmp_path) == ["a"]
    assert taught_keys({"a": image}, model, tmp_path, crop="4,4,80,64") == ["a"]


@pytest.mark.parametrize("cell", [3, 32, 64, 96, 200, 750])
@pytest.mark.parametrize("length", [5000, 9001, 17_000, 100_003])
def test_windows_tile_a_side_on_whole_tokens_and_do_not_grow_with_them(cell, length):
    parts = window_spans(length, Scale(cell, min(cell, 32)), 1)
    assert (parts[0].given.start, parts[-1].given.stop) == (0, length)
    assert all(one.given.stop == other.given.start for one, other in pairwise(parts))
    for given, seen in parts:
        assert seen.start <= given.start < given.stop <= seen.stop <= seen.start + LONGEST_WINDOW
        assert seen.start % cell == 0


def test_tokens_too_wide_for_a_window_are_refused_by_the_scale():
    with pytest.raises(tmseg.DataError, match="lower scale"):
        window_spans(20_000, Scale(1000, 32), 1)


def test_objects_on_missing_pixels_are_no_objects():
    mask = np.zeros((64, 64), np.uint8)
    mask[8:24, 8:24], mask[40:56, 30:46] = 1, 2
    image = np.where(mask, np.nan, np.random.default_rng(0).random((64, 64))).astype("f4")
    with pytest.raises(tmseg.DataError, match=r"no object.*missing"):
        tmseg.learn(image, mask, objects=True, **QUICK)


def test_the_plan_follows_the_truth_and_is_stored(model):
    sample, losses = np.zeros((1, 1, 3)), {0: np.zeros((3, 2))}
    masks, strokes = (TruthSummary(sample, {0: 9}, losses, n, 1 - n) for n in (1, 0))
    summary, settings = SetSummary(masks, ((400, 300),) * 5, network_tokens=True), LearnSettings()
    route = plan(summary, settings)
    assert (route.scale.cell, route.steps, route.mirrored) == (10, 200, True)
    assert not plan(summary._replace(sizes=((400, 300),) * 13), settings).mirrored
    summary = summary._replace(truth=strokes)
    assert plan(summary, settings).completes_strokes and not plan(summary, settings).steps
    assert not plan(summary._replace(magnifications=(1, 1, 1, 1, 0.25)), settings).completes_strokes
    assert model.made.stages[-1]["settings"]["plan"]["steps"] == 1


@pytest.mark.parametrize(
    ("path", "task", "corrections"),
    [
        ("v2/classes-texture", "classes-version-2", None),
        ("v3/objects", "objects-by-depth", ("class_shifts",)),
    ],
)
def test_older_models_get_their_parts_named(path, task, corrections):
    facts = tmseg.open_artifact(ROOT / f"tests/artifacts/{path}.npz").header.facts
    assert (facts.task, facts.corrections) == (task, corrections)


def test_a_model_with_only_a_head_is_stored_and_applied_with_no_backbone(monkeypatch, tmp_path):
    old = tmseg.load(ROOT / "tests/artifacts/v3/objects.npz")
    bare = replace(old.model, readout=None, embedder=None, regressor=None)
    facts, arrays = to_stored(bare)
    arrays |= {name: old.arrays[name] for name in ("ids", "iou")}
    made = replace(old.made, facts=old.made.facts | facts)
    segmenter = replace(old, made=made, arrays=arrays, model=bare)
    segmenter.save(tmp_path / "bare.npz")
    monkeypatch.delattr("tmseg.stages.run.Run.backbone")
    image = ROOT / "tests/artifacts/v3/tiny.png"
    chances = tmseg.load(tmp_path / "bare.npz").predict_proba(image)
    assert facts.parts == {"head": "small-unet"} and chances[..., 0].std() > 0
    assert np.array_equal(chances, segmenter.predict_proba(image))


def test_an_unknown_part_is_refused_by_name(model, tmp_path):
    facts = replace(model.made.facts, corrections=("sharpen",))
    replace(model, made=replace(model.made, facts=facts)).save(tmp_path / "later.npz")
    with pytest.raises(tmseg.DataError, match=r"later\.npz.*'sharpen'"):
        tmseg.load(tmp_path / "later.npz")


def test_a_backbone_takes_one_module_and_one_line(tmp_path):
    image, truth = painted(0)
    save(tmp_path / "a.png", image), save(tmp_path / "mask.png", truth)
    (tmp_path / "toy.py").write_text(TOY_BACKBONE)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", TOY_PROGRAM], cwd=tmp_path, env=environment, check=True)
    (labels,) = tmseg.open_artifact(tmp_path / "labels.npz")
    assert (labels.arrays["labels"] == truth).mean() > 0.9
