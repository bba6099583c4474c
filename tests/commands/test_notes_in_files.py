"""What label files keep of each object and image, and which file a result gets."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image
from roifile import ImagejRoi

import tmseg
from helpers import call, refused, save
from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, HeaderFacts, Kind, LabelClass
from tmseg.core.label_array import LabelArray
from tmseg.core.planes import Plane
from tmseg.core.records import Record
from tmseg.io.images import image
from tmseg.io.images.tiff_metadata import MARK_TAG
from tmseg.io.masks import opening
from tmseg.io.masks.maps import open_maps
from tmseg.io.output.map_codes import map_mark
from tmseg.io.output.png_mark import encode

CLASSES = LabelClass(0, "background"), LabelClass(1, "cell")
HEADER = Header(Kind.LABELS, shared_ids=True, facts=HeaderFacts(objects=True), classes=CLASSES)
CELLS = np.zeros((20, 30), np.int32)
CELLS[2:6, 2:6], CELLS[8:18, 10:20], CELLS[2:8, 22:28] = 1, 2, 5
SURE = {1: 0.25, 2: 1.0, 5: 0.0}


def found(objects=CELLS, confidences=SURE, plane=None, **notes):
    arrays = {"labels": np.int32(objects > 0), "objects": objects}
    notes |= {"plane": plane.to_json()} if plane else {}
    key = plane.key if plane else "a"
    record = Record(key, Kind.LABELS, Geometry.plain(objects.shape), arrays, notes)
    return record.with_confidences(confidences)


def write(records, output):
    return tmseg.relabel(LabelArray.of(HEADER, records), map={1: "nucleus"}, output=output)


def read(path):
    return list(open_maps(path, (Kind.LABELS,)))


@pytest.mark.parametrize("name", ["a.npz", "a.png", "a.tif", "folder/"])
def test_an_image_keeps_its_notes(tmp_path, name):
    write([found(taught=True)], f"{tmp_path}/{name}")
    (record,) = read(tmp_path / name)
    assert record.confidences == SURE and record.notes["taught"] is True


def test_a_map_that_is_read_by_window_keeps_its_notes(tmp_path, monkeypatch):
    write([found(taught=True)], tmp_path / "a.tif")
    monkeypatch.setattr(image, "MAX_PIXELS", 100)
    call("relabel", tmp_path / "a.tif", "--map", "1=spot", "-o", tmp_path / "b.tif", "--jobs", 1)
    (record,) = read(tmp_path / "b.tif")
    assert not isinstance(record.arrays["objects"], np.ndarray)
    assert record.confidences == SURE and record.notes["taught"] is True


@pytest.mark.parametrize("z_first", [False, True])
@pytest.mark.parametrize("name", ["a.npz", "a.tif", "folder/"])
def test_each_plane_keeps_its_own_notes(tmp_path, name, z_first):
    planes = [Plane("a", "TZ", (2, 3), index, z_first) for index in np.ndindex(2, 3)]
    records = [found(CELLS, {2: n / 10} if n else {}, plane) for n, plane in enumerate(planes)]
    records[4] = replace(records[4], notes=records[4].notes | {"mothers": {"5": 3}, "taught": True})
    write(records, f"{tmp_path}/{name}")
    for before, after in zip(records, read(tmp_path / name), strict=True):
        assert after.key == before.key and after.confidences == before.confidences
        assert all(after.notes.get(n) == before.notes.get(n) for n in ("mothers", "taught"))


@pytest.mark.parametrize(("count", "file"), [(65_534, "a.png"), (100_000, "a.tif")])
def test_a_folder_takes_any_number_of_objects(tmp_path, count, file):
    objects = np.arange(1, count + 1, dtype=np.int32).reshape(2, -1)
    confidences = {number: number % 1000 / 1000 for number in range(1, count + 1)}
    write([found(objects, confidences)], f"{tmp_path}/out/")
    assert [path.name for path in tmp_path.glob("out/a.*")] == [file]
    (record,) = read(tmp_path / "out")
    assert np.array_equal(record.arrays["objects"], objects) and record.confidences == confidences


def test_an_array_has_the_confidences_of_its_objects():
    array = write([found()], None)
    assert array.confidences == SURE and array[:7, :8].confidences == {1: 0.25}
    planes = [found(CELLS, {2: n / 2}, Plane("a", "Z", (2,), (n,))) for n in range(2)]
    assert write(planes, None).confidences == {2: 0.25}
    assert LabelArray.of(HEADER, [found(confidences={})]).confidences == {}


@pytest.mark.parametrize("form", ["coco", "geojson"])
def test_exports_carry_confidences_both_ways(tmp_path, form):
    photo, path = save(tmp_path / "a.png", np.uint8(CELLS)), tmp_path / "a.json"
    tmseg.export(LabelArray.of(HEADER, [found()]), path, format=form)
    document = json.loads(path.read_text())
    if form == "coco":
        listed, name = document["annotations"], "score"
    else:
        listed, name = [each["properties"] for each in document["features"]], "confidence"
    assert [each[name] for each in listed] == [0.25, 1.0, 0.0]
    listed[1][name] = "high"  # Another tool's meaning of the word is passed over.
    path.write_text(json.dumps(document))
    call("export", path, "--images", photo, "--format", "tiff", "-o", tmp_path / "back.tif")
    (record,) = read(tmp_path / "back.tif")
    numbers = record.arrays["objects"][[2, 8, 2], [2, 10, 22]].tolist()
    assert list(map(record.confidences.get, numbers)) == [0.25, None, 0.0]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_ground_that_was_stored_as_other_is_the_background(tmp_path, name):
    mark = map_mark(HEADER, found(), None) | {"version": 3, "void": 65535}
    mark["classes"].append({"id": 2, "name": "other", "colour": None})
    mark["objects"] = {"ground": 2, "class": 1, "others": {}}
    tifffile.imwrite(
        tmp_path / "a.tif",
        np.uint16(CELLS),
        extratags=[(MARK_TAG, "s", 0, json.dumps({"version": 3} | mark), True)],
    )
    (tmp_path / "a.png").write_bytes(encode(Image.fromarray(np.uint16(CELLS)), mark))
    source = open_maps(tmp_path / name, (Kind.LABELS,))
    assert source.header.classes == CLASSES
    assert np.array_equal(source.load("a").arrays["labels"], CELLS > 0)


@pytest.mark.parametrize("name", ["b.png", "b.npz"])
def test_a_map_that_only_a_tiff_holds_is_refused_before_the_work(tmp_path, monkeypatch, name):
    write([found()], tmp_path / "a.tif")
    monkeypatch.setattr(opening, "MAX_PIXELS", 100)
    monkeypatch.setattr(opening, "read_record", None)
    assert "-o FILE.tif" in refused("objects", tmp_path / "a.tif", "-o", tmp_path / name)


@pytest.mark.parametrize("options", [[], ["--clean"], ["--resume", "--clean"]])
def test_an_input_under_another_suffix_is_not_deleted(tmp_path, options):
    write([found()], f"{tmp_path}/pngs/")
    call("export", tmp_path / "pngs", "--format", "tiff", "-o", f"{tmp_path}/tiffs/")
    for folder, command in ("tiffs", ["objects"]), ("pngs", ["export", "--format", "tiff"]):
        before = {path: path.read_bytes() for path in (tmp_path / folder).iterdir()}
        assert "an input" in refused(*command, folder, "-o", f"{folder}/", *options, cwd=tmp_path)
        assert {path: path.read_bytes() for path in (tmp_path / folder).iterdir()} == before


def test_a_stack_keeps_the_time_of_each_frame(tmp_path):
    times = [0.0, 1.5, 4.0]
    planes = [Plane("a", "T", (3,), (frame,)) for frame in range(3)]
    write(
        [found(plane=p, calibration={"time": t}) for p, t in zip(planes, times)], tmp_path / "a.tif"
    )
    assert [record.calibration.time for record in read(tmp_path / "a.tif")] == times


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_labels_remember_their_images_orientation_for_rois(tmp_path, name):
    write([found(orientation=4)], tmp_path / name)
    call("export", tmp_path / name, "--format", "imagej", "-o", tmp_path / "a.zip")
    roi = ImagejRoi.fromfile(tmp_path / "a.zip")[0]
    assert (roi.left, roi.top, roi.right, roi.bottom) == (2, 14, 6, 18)


@pytest.mark.parametrize(("sound", "damaged"), [(b'"labels"', b'"lapels"'), (b'"kind"', b'"kine"')])
def test_a_damaged_mark_is_named(tmp_path, sound, damaged):
    write([found()], path := tmp_path / "a.tif")
    path.write_bytes(path.read_bytes().replace(sound, damaged))
    assert "a.tif: " in refused("measure", path)
