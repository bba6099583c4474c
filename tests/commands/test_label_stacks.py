"""Label stacks as other tools leave them: numbered plane by plane, or drawn only in part."""

import csv

import numpy as np
import pytest
import tifffile

from helpers import call, refused, run, save, scores
from tmseg.core.errors import DataError
from tmseg.core.header import Kind
from tmseg.io.images.sources import open_images
from tmseg.io.masks.maps import open_maps
from tmseg.io.masks.options import MapOptions, TruthOptions
from tmseg.io.masks.truth import truth_for

# Four cells. The last is the second in some planes and the first in others.
BODIES = np.zeros((6, 30, 40), np.uint16)
BODIES[:2, 2:7, 2:7], BODIES[2:4, 10:15, 20:25], BODIES[5:, 2:7, 30:35] = 1, 2, 3
BODIES[1:, 22:27, 2:7] = 4
AFRESH = np.uint16([np.unique(plane, return_inverse=True)[1].reshape(30, 40) for plane in BODIES])


def stack(path, values, axes="ZYX"):
    tifffile.imwrite(path, values, imagej=True, metadata={"axes": axes})
    return path


def objects_in(path, numbering=None, **options):
    reading = MapOptions(objects=True, numbering=numbering)
    source = open_maps(path, (Kind.LABELS,), reading, **options)
    return np.array([record.arrays["objects"] for record in source])


def is_renaming(first, second):
    pairs = np.unique([first.ravel(), second.ravel()], axis=1)
    return pairs.shape[1] == len(np.unique(first)) == len(np.unique(second))


@pytest.mark.parametrize("step", [1, 3])
def test_numbers_that_start_afresh_become_bodies(tmp_path, step):
    path = stack(tmp_path / "a.tif", AFRESH * step)
    assert is_renaming(objects_in(path, "plane"), BODIES)
    assert np.array_equal(objects_in(path, "stack"), AFRESH * step)
    command = "measure", path, "--objects", "--per", "region"
    assert "--numbering plane" in refused(*command)
    table = run(*command, "--numbering", "plane").decode().splitlines()
    assert sorted(int(row["pixels"]) for row in csv.DictReader(table)) == [25, 50, 50, 125]


@pytest.mark.parametrize("form", ["a.tif", "planes", "coco.json"])
def test_truth_that_starts_afresh_becomes_bodies(tmp_path, form):
    images = open_images([stack(tmp_path / "a.tif", AFRESH)])
    for key, plane in zip(images.keys, AFRESH):
        save(tmp_path / f"planes/{key}.png", plane)
    if form == "coco.json":
        bodies = stack(tmp_path / "planes/a.tif", BODIES)
        call("export", bodies, "--objects", "--format", "coco", "-o", tmp_path / form)
    else:  # COCO has no numbers that hold across planes, so only masks leave it open.
        with pytest.raises(DataError, match="truth_numbering plane"):
            truth_for(images, tmp_path / form, TruthOptions(objects=True))
    told = None if form == "coco.json" else "plane"
    truth = truth_for(images, tmp_path / form, TruthOptions(objects=True, numbering=told))
    assert is_renaming(np.array([truth.fetch(key)().objects for key in images.keys]), BODIES)


def test_nothing_is_linked_across_planes_that_were_left_out(tmp_path):
    (tmp_path / "only.txt").write_text("a@z2\na@z3\na@z6\n")
    found = objects_in(stack(tmp_path / "a.tif", AFRESH), "plane", only=tmp_path / "only.txt")
    assert found[0, 22, 2] == found[1, 22, 2] != found[2, 22, 2] and found.max() == 5


def test_bodies_and_tracks_keep_their_numbers(tmp_path):
    bodies = BODIES * 7
    bodies[3], bodies[4, 10:15, 20:25] = 0, 14  # One plane is not drawn.
    assert np.array_equal(objects_in(stack(tmp_path / "a.tif", bodies)), bodies)
    assert np.array_equal(objects_in(stack(tmp_path / "a.tif", AFRESH, "TYX")), AFRESH)


@pytest.mark.parametrize("objects", [False, True])
def test_a_plane_of_255_is_not_drawn(tmp_path, objects):
    values = np.uint8(BODIES if objects else BODIES > 0)
    values[1:5] = 255
    path = stack(tmp_path / "a.tif", values)
    truth = truth_for(open_images([path]), path, TruthOptions(objects=objects, strokes=True))
    assert list(truth.files) == ["a@z1", "a@z6"] and len(truth.classes) == 2
    assert np.array_equal(truth.fetch("a@z6")().segmentations[0], BODIES[5] > 0)


@pytest.mark.parametrize("flags", [["--objects"], ["--shared-ids"]])
@pytest.mark.parametrize("axes", ["ZYX", "TYX"])
def test_lone_drawn_planes_are_asked_about(tmp_path, flags, axes):
    drawn = BODIES * np.uint16([0, 1, 0, 1, 0, 0])[:, None, None]
    paths = stack(tmp_path / "a.tif", BODIES, axes), stack(tmp_path / "drawn.tif", drawn, axes)
    arguments = paths[0], "--truth", paths[1], *flags
    assert "--truth-void empty-planes" in refused("evaluate", *arguments)
    partial, whole = (scores(*arguments, "--truth-void", word) for word in ("empty-planes", "none"))
    assert partial["scores"]["miou"] == 1 and partial["coverage"]["scored"] == 2
    assert whole["scores"]["miou"] < 0.8 and whole["coverage"]["scored"] == 6


def test_a_plane_of_255_among_255_objects_is_asked_about(tmp_path):
    values = np.uint8([np.arange(256).reshape(16, 16), np.full((16, 16), 255)])
    assert "--void 255" in refused("measure", stack(tmp_path / "a.tif", values), "--objects")
