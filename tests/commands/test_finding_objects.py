"""`segment --objects` with no labels, and `learn --objects` from that network."""

import csv
import json
import logging
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from scipy import ndimage

import tmseg
from helpers import refused, run, save
from tmseg.metrics.objects import plain_object_scores
from tmseg.segmenters import applying, classes, objects
from tmseg.supervised.magnification import WindowReader
from tmseg.supervised.object_finding import is_untaught, look_for_size, untaught
from tmseg.supervised.object_task import ObjectTask
from tmseg.supervised.object_teaching import ObjectTeacher


def beads(seed=0, shape=(120, 150), radius=9, step=1):
    """Bright balls or discs, one in each cell of a grid, and their numbers."""
    random, cell = np.random.default_rng(seed), round(3.3 * radius)
    sides = np.array([step, 1, 1][-len(shape) :])
    places = np.moveaxis(np.indices(shape), 0, -1) * sides
    counts = np.array(shape) * sides // cell
    cells = np.ravel_multi_index(np.moveaxis(places // cell, -1, 0), counts, "clip")
    corners = np.argwhere(np.ones(counts)) * cell
    centres = corners + cell / 2 + random.uniform(-0.3, 0.3, corners.shape) * radius
    numbers = (cells + 1) * (np.linalg.norm(places - centres[cells], axis=-1) < radius)
    light = np.r_[0, random.uniform(900, 1800, len(centres))][numbers]
    image = 300 + ndimage.gaussian_filter(light, 1 / sides) + random.normal(0, 30, shape)
    return image.astype(np.uint16), numbers.astype(np.uint16)


def f1(found, true):
    return plain_object_scores([(np.asarray(found), true.astype(np.int32))])["object_f1"]


def calibrated(path, values, axes, **more):
    metadata = {"axes": axes, "unit": "um"} | more
    tifffile.imwrite(path, values, imagej=True, resolution=(2, 2), metadata=metadata)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "tmseg")


@pytest.mark.parametrize("radius", [4, 9, 60])
def test_objects_of_any_size_are_counted_with_no_labels(radius):
    image, true = beads(shape=(10 * radius, 14 * radius), radius=radius)
    found = tmseg.segment(image, objects=True)
    assert f1(found, true) == 1
    assert np.count_nonzero(found) == pytest.approx(np.count_nonzero(true), rel=0.2)


def test_large_grainy_objects_are_sized_from_small_parts_of_a_huge_image():
    y, x = np.indices((192, 192)) % 24 - 11.5
    discs = (np.hypot(y, x) < 10.8) * 0.75 + np.random.default_rng(0).random(y.shape) / 4
    tile, shapes = cv2.resize(np.float32(discs), (2048, 2048), interpolation=cv2.INTER_CUBIC), []

    def read(window):
        rows, columns = (np.arange(span.start, span.stop) % len(tile) for span in window)
        shapes.append((len(rows), len(columns)))
        return tile[np.ix_(rows, columns)][..., None]

    model = untaught(ObjectTask(), bands=1)
    scale, _ = look_for_size(model, [WindowReader((30_000, 30_000), read)], model.scale)
    assert model.task.size_at(scale) == pytest.approx(230, rel=0.3)
    assert np.max(shapes) < 3000


def test_large_objects_get_no_larger_windows(monkeypatch):
    monkeypatch.setattr(applying, "_ALWAYS_WHOLE", 1)
    monkeypatch.setattr(objects, "_WINDOW", 700)
    shapes, labelled = [], objects.ObjectSegmenter._labelled

    def noting(self, image, probabilities):
        shapes.append(image.arrays["bands"].shape)
        return labelled(self, image, probabilities)

    monkeypatch.setattr(objects.ObjectSegmenter, "_labelled", noting)
    image, true = beads(shape=(1000, 1400), radius=40)
    assert f1(tmseg.segment(image, objects=True), true) == 1
    assert np.max(shapes) <= 700


@pytest.mark.parametrize("radius", [4, 8, 20])
@pytest.mark.parametrize("ink", [0, 255])
def test_rows_of_plain_discs_are_not_taken_for_print(radius, ink):
    y, x = np.indices((9 * radius, 12 * radius)) % (3 * radius) - 3 * radius // 2
    image = np.where(np.hypot(y, x) < radius, ink, 255 - ink).astype(np.uint8)
    assert tmseg.segment(image, objects=True).max() == 12


def test_exposure_a_slope_and_a_banner_change_no_count():
    image, true = beads()
    assert np.array_equal(*(tmseg.segment(each, objects=True) for each in (image, image * 20 + 99)))
    assert f1(tmseg.segment(image + np.arange(150, dtype="u2") * 6, objects=True), true) == 1
    bannered = np.pad(image, [(0, 30), (0, 0)])
    bannered[130:136, 60:140] = 4000
    assert tmseg.segment(bannered, objects=True).max() == true.max()
    cropped = tmseg.segment(bannered, objects=True, crop="0,0,150,120")
    assert np.array_equal(cropped[:120], tmseg.segment(image, objects=True))
    assert not cropped[120:].any()


@pytest.mark.parametrize(("noise", "vignetting"), [(0, 0), (22, 0), (22, 50), (22, 100)])
def test_an_empty_field_has_no_object(noise, vignetting, caplog):
    darkening = vignetting * np.square(np.indices((512, 512)) / 256 - 1).mean(axis=0)
    empty = np.random.default_rng(0).normal(500 - darkening, noise).astype(np.uint16)
    assert not tmseg.segment(empty, objects=True).any()
    assert "1 of 1 images have no object" in caplog.text


def test_each_object_has_a_confidence_in_tables_and_exports(tmp_path):
    image, true = beads()
    calibrated("a.tif", image, "YX")
    run(
        "segment",
        "a.tif",
        "--objects",
        "--diameter",
        "9um",
        "--least-sure",
        "l.csv",
        "-o",
        "found/",
    )
    rows = list(csv.DictReader(run("measure", "found", "--per", "region").decode().splitlines()))
    assert len(rows) == true.max() and all(0.5 < float(row["confidence"]) <= 1 for row in rows)
    run("export", "found", "--format", "coco", "-o", "c.json")
    shapes = json.loads((tmp_path / "c.json").read_text())["annotations"]
    assert [each["score"] for each in shapes] == [float(row["confidence"]) for row in rows]


def test_channels_need_a_choice_and_options_that_cannot_act_are_refused():
    image, true = beads()
    calibrated("two.tif", np.stack([image[::-1] // 50, image]), "CYX")
    assert "--bands 1" in refused("segment", "two.tif", "--objects", "-o", "o.png")
    assert f1(tmseg.segment("two.tif", objects=True, bands=2), true) == 1
    save(Path("a.png"), image)
    for flags in ["--topics", 3], ["--method", "gmm"], ["--scale", 2], ["--diameter", "5um"]:
        assert flags[0] in refused("segment", "a.png", "--objects", *flags, "-o", "o.png", status=2)
    assert "--diameter" in refused("segment", "a.png", "--diameter", 9, "-o", "o.png", status=2)


def test_doubt_about_an_image_is_said(caplog, monkeypatch):
    tmseg.segment(beads()[0], objects=True)
    assert "tmseg paint" not in caplog.text
    monkeypatch.setattr(objects, "_UNSURE", 0.9999)
    tmseg.segment(beads()[0], objects=True)
    assert "1 of 1 images" in caplog.text and "tmseg paint" in caplog.text


def test_windows_give_the_objects_of_the_whole(monkeypatch):
    image, true = beads(shape=(60, 2400))
    monkeypatch.setattr(applying, "_ALWAYS_WHOLE", 1000)
    monkeypatch.setattr(classes, "_WINDOW_FLOATS", 1000)
    found = tmseg.segment(image, objects=True)
    assert f1(found, true) == 1 and len(found.confidences) == true.max()


def test_bodies_are_found_in_3d_whole_or_by_blocks(caplog, monkeypatch):
    image, true = beads(shape=(24, 48, 96), radius=7, step=2)
    calibrated("stack.tif", image, "ZYX", spacing=1)
    assert f1(tmseg.segment("stack.tif", objects=True), true) == 1
    assert "found in 3-D" in caplog.text
    monkeypatch.setattr(objects, "_BLOCK_VOXELS", 220_000)
    run("segment", "stack.tif", "--objects", "--probabilities", "p/", "-o", "found.tif")
    assert f1(found := tifffile.imread("found.tif").astype(int), true) == 1
    assert np.array_equal(tifffile.imread("p/stack.tif")[1] > 0.5, found > 0)
    assert tmseg.segment(image[5:8], objects=True, axes="ZYX").max() == true.max() // 2
    assert "the step in Z is unknown" in caplog.text


def test_a_few_outlines_teach_with_no_background_and_no_backbone(caplog):
    image, true = beads(shape=(120, 180))
    outlines = np.where(np.isin(true, [2, 9, 10, 15]), true.astype(int), -1)
    model = tmseg.learn(image, outlines, objects=True, steps=12)
    assert model.made.facts.parts.get("embedder") is None and "no tokens" in caplog.text
    model.save("model.npz")
    new, true = beads(1, radius=15)
    assert f1(tmseg.segment(new // 4, model="model.npz"), true) == 1


def test_corrections_of_small_objects_do_not_set_the_size(monkeypatch):
    image, _ = beads(shape=(200, 260), radius=14)
    small, numbers = beads(shape=(200, 20), radius=6)
    drawn = np.hstack([np.full(image.shape, tmseg.VOID), np.where(numbers, numbers, np.int32(-1))])
    sizes, teach = [], ObjectTeacher.teach

    def noting(self, lessons, *more):
        sizes.extend(each.size for each in lessons)
        return teach(self, lessons, *more)

    monkeypatch.setattr(ObjectTeacher, "teach", noting)
    tmseg.learn([np.hstack([image, small])], [drawn], objects=True, steps=2)
    assert min(sizes) > 15  # The drawn ones are 12 pixels wide, and the others 28.


@pytest.mark.parametrize(("close_f1", "is_kept"), [(0.73, True), (0.5, False)])
def test_closer_outlines_outweigh_one_object_less(monkeypatch, close_f1, is_kept):
    def scores(self, model, *_):
        pair = (0.821, 0.57) if is_untaught(model) else (0.818, close_f1)
        return dict(zip(("object_f1", "object_f1_75"), pair))

    monkeypatch.setattr(ObjectTeacher, "_scores", scores)
    image, true = beads()
    learnt = tmseg.learn([image], [true], objects=True, steps=2, features="texture")
    assert is_untaught(learnt.model) != is_kept


def test_teaching_tells_kinds_apart_with_the_same_bytes_for_any_jobs(tmp_path, caplog):
    image, true = beads(shape=(120, 180))
    colour = np.dstack([image * (true % 2), image, image * (1 - true % 2)]) // 9
    save(Path("a.png"), colour.astype(np.uint8))
    boxes = [
        {"label": ["blue", "red"][number % 2], "shape_type": "circle"}
        | {"points": [[x, y], [x + 9, y]]}
        for number, (y, x) in enumerate(ndimage.center_of_mass(true, true, range(1, 25)), 1)
    ]
    drawn = {"shapes": boxes, "imagePath": "a.png", "imageHeight": 120, "imageWidth": 180}
    (tmp_path / "a.json").write_text(json.dumps(drawn))
    for jobs in (1, 2):
        flags = "--objects", "--steps", 16, "--features", "texture", "--jobs", jobs
        run("learn", "a.png", "--truth", "a.json", *flags, "-o", f"{jobs}.npz")
    assert (tmp_path / "1.npz").read_bytes() == (tmp_path / "2.npz").read_bytes()
    run("segment", "a.png", "--model", "1.npz", "-o", "found.npz")
    assert tmseg.evaluate("found.npz", "a.json", objects=True).scores["object_f1"] > 0.9


def test_teaching_from_a_stack_scores_bodies(caplog):
    image, true = beads(shape=(12, 70, 96), radius=7, step=2)
    calibrated("stack.tif", image, "ZYX", spacing=1)
    calibrated("truth.tif", true, "ZYX", spacing=1)
    model = tmseg.learn("stack.tif", "truth.tif", objects=True, steps=4)
    assert "held-out bodies: object F1 1.000" in caplog.text and model.scores["count_error"] == 0
    assert f1(model.predict("stack.tif"), true) == 1
