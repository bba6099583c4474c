"""Numbered objects, label stacks, large label files, and options that must act or be refused."""

import csv
import json
import pickle

import numpy as np
import pytest
import tifffile
from PIL import Image

import tmseg
from helpers import refused, run, save, scores
from tmseg.core.calibration import Calibration
from tmseg.core.header import Header, HeaderFacts, Kind, LabelClass
from tmseg.core.planes import Plane
from tmseg.core.raster import Raster
from tmseg.io.images.sources import open_images
from tmseg.io.masks.class_lists import class_list
from tmseg.io.masks.maps import open_maps
from tmseg.io.masks.options import MapOptions, TruthOptions
from tmseg.io.masks.truth import find_truth, truth_for
from tmseg.io.output.png_writer import encode_record
from tmseg.io.output.tiff_writer import MapTiff
from tmseg.stages.relabelling import by_map, relabel

IDS = np.tile(np.repeat(np.uint8([0, 1, 2]), 20), (40, 1))
CLASSES = class_list(["background", "seed", "stone"])
TEACHING = {"strokes": True, "expected": Kind.LABELS}


def labels(path, **options):
    return open_maps(path, (Kind.LABELS,), MapOptions(**options))


def numbered(count, dtype=np.uint16):
    """Squares that touch, in rows with gaps between them."""
    numbers = np.arange(1, 20 * 16 + 1).reshape(16, 20)
    return np.kron(np.where(numbers <= count, numbers, 0), [[1] * 3] * 3 + [[0] * 3]).astype(dtype)


def geotiff(path, pixels, east=500.0, no_data=None):
    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633)
    tags = [(33550, "d", 3, (30, 30, 0)), (33922, "d", 6, (0, 0, 0, east, 900, 0))]
    tags += [(34735, "H", len(keys), keys)] + [(42113, "s", 0, no_data)] * (no_data is not None)
    tifffile.imwrite(path, pixels, extratags=tags)
    return path


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.png", numbered(255, np.uint8)),
        ("a.png", numbered(300)),
        ("a.png", numbered(3) * 257),
        ("a.tif", numbered(300, np.int32) * 1000),
        ("a.tif", numbered(300, np.float32)),
    ],
)
def test_every_number_is_an_object(tmp_path, name, pixels):
    path = save(tmp_path / name, pixels)
    source = labels(path, objects=True)
    truth = find_truth(path, ["a"], TruthOptions(objects=True, **TEACHING))
    arrays, drawn = source.load("a").arrays, truth.fetch("a")()
    assert source.header.facts.objects and truth.objects
    for classes, objects in (
        (arrays["labels"], arrays["objects"]),
        (*drawn.segmentations, drawn.objects),
    ):
        assert np.array_equal(objects, pixels) and np.array_equal(classes, pixels > 0)
        assert classes.dtype == objects.dtype == np.int32


def test_objects_with_void_a_name_or_colours(tmp_path):
    pixels = numbered(255, np.uint8)
    source = labels(
        save(tmp_path / "a.png", pixels), objects=True, void=255, names=class_list(["cell"])
    )
    assert [each.name for each in source.header.classes] == ["background", "cell"]
    arrays = source.load("a").arrays
    assert np.array_equal(arrays["labels"] == -1, pixels == 255) and arrays["objects"].max() == 254
    colours = np.dstack([pixels // 16 * 9, pixels % 16 * 9, pixels * 0])
    found = labels(save(tmp_path / "a.png", colours), objects=True).load("a").arrays["objects"]
    assert np.array_equal(found, pixels)


def test_a_mask_of_one_class_is_not_one_object(tmp_path):
    with pytest.raises(tmseg.DataError, match="tmseg objects"):
        labels(save(tmp_path / "a.png", np.uint8(numbered(99) > 0) * 255), objects=True)


@pytest.mark.parametrize("counts", [(300,), (255,), (7, 7), (2, 4, 3)])
def test_numbered_objects_are_never_learnt_as_classes(tmp_path, counts):
    for key, count in enumerate(counts):
        save(tmp_path / f"{key}.png", numbered(count))
    with pytest.raises(tmseg.DataError, match=r"give objects.*with names"):
        find_truth(tmp_path, [str(key) for key in range(len(counts))], TruthOptions(**TEACHING))


def test_classes_and_strokes_are_not_taken_for_objects(tmp_path):
    strokes = np.where(numbered(9) > 0, numbered(9) - 1, 255).astype(np.uint8)
    named = {"names": class_list(list("abcdefghij"))}
    for pixels, options in (IDS, {}), (numbered(300) % 9, {}), (strokes, {}), (numbered(9), named):
        path = save(tmp_path / "a.png", pixels)
        assert find_truth(path, ["a"], TruthOptions(**TEACHING, **options)).classes


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_own_objects_say_so_themselves_and_survive_relabel(tmp_path, name):
    objects = numbered(300, np.int32)
    classes = np.where(objects > 0, 1 + objects % 2, 0).astype(np.int32)
    classes[-1] = -1
    header = Header(Kind.LABELS, [], True, HeaderFacts(objects=True), classes=CLASSES)
    arrays = {"labels": classes, "objects": objects}
    record = tmseg.Record("a", Kind.LABELS, tmseg.Geometry.plain(objects.shape), arrays)
    with open(tmp_path / name, "w+b") as file:
        if name == "a.png":
            file.write(encode_record(header, record))
        else:
            with MapTiff(file, header) as tiff:
                tiff.add(record)
    source = labels(tmp_path / name)
    assert source.header.facts.objects and source.header.classes == CLASSES
    assert all(np.array_equal(source.load("a").arrays[n], arrays[n]) for n in arrays)
    assert np.array_equal(find_truth(tmp_path, ["a"], TruthOptions()).fetch("a")().objects, objects)
    for changed, kept in [
        (relabel(source, by_map("stone=seed", CLASSES, None, True)), objects),
        (
            relabel(source, by_map("stone=background", CLASSES, None, True)),
            objects * (classes == 1),
        ),
        (labels(tmp_path / name, void="stone"), objects * (classes == 1)),
    ]:
        assert np.array_equal(changed.load("a").arrays["objects"], kept)


def test_annotated_objects_that_touch_stay_apart_in_the_truth(tmp_path):
    squares = [[x, 5, x + 9, 5, x + 9, 14, x, 14] for x in (5, 14)]
    shapes = [{"label": "seed", "points": np.reshape(s, (4, 2)).tolist()} for s in squares]
    (tmp_path / "a.json").write_text(
        json.dumps({"shapes": shapes, "imageHeight": 40, "imageWidth": 60})
    )
    truth = find_truth(tmp_path, ["a"], TruthOptions()).fetch("a")()
    assert np.unique(truth.objects).tolist() == [0, 1, 2] and truth.segmentations[0].max() == 1


@pytest.mark.parametrize("axes", ["Z", "TZ", "ZT"])
def test_a_label_stack_comes_back_whole(tmp_path, axes):
    shape, ordered = (2, 3)[-len(axes) :], "".join(sorted(axes))
    calibration = Calibration((0.5, 0.25), "um", 2.0)
    planes = [Plane("cells", ordered, shape, index, axes == "ZT") for index in np.ndindex(shape)]
    header, maps = Header(Kind.LABELS, shared_ids=True, classes=CLASSES), {}
    with open(tmp_path / "result.tif", "w+b") as file, MapTiff(file, header) as tiff:
        for plane in planes:
            maps[plane.key] = np.roll(IDS.astype(np.int32) - 1, plane.number, axis=1)
            notes = {"plane": plane.to_json(), "calibration": calibration.to_json()}
            geometry = tmseg.Geometry.plain(IDS.shape)
            tiff.add(
                tmseg.Record(plane.key, Kind.LABELS, geometry, {"labels": maps[plane.key]}, notes)
            )
    source = labels(tmp_path / "result.tif")
    assert list(source.planes.values()) == planes and source.header.classes == CLASSES
    for key, plane in source.planes.items():
        record = pickle.loads(pickle.dumps(source.fetch(key)))()
        assert np.array_equal(record.arrays["labels"], maps[key]) and record.plane == plane
        assert record.calibration.spacing == (0.5, 0.25) and record.calibration.depth == 2


@pytest.fixture
def movie(tmp_path):
    frames = np.zeros((3, 40, 60), np.uint8)
    tifffile.imwrite(tmp_path / "movie.tif", frames, imagej=True, metadata={"axes": "TYX"})
    return open_images([tmp_path / "movie.tif"])


@pytest.mark.parametrize("form", ["pages", "as colours", "array", "plane files"])
def test_only_the_drawn_planes_teach(tmp_path, movie, form):
    stack, path = np.stack([IDS * 0, IDS, IDS * 0]), tmp_path / "drawn.tif"
    if form == "plane files":
        path = save(tmp_path / "masks/movie@t2.png", IDS).parent
    elif form == "array":
        np.save(path := tmp_path / "drawn.npy", stack)
    else:
        tifffile.imwrite(path, stack, photometric="minisblack" if form == "pages" else "rgb")
    truth = truth_for(movie, path, TruthOptions(**TEACHING), complete=False)
    assert list(truth.files) == ["movie@t2"] and truth.description.startswith("1 label map, 3")
    assert np.array_equal(truth.fetch("movie@t2")().segmentations[0], IDS)
    if form != "plane files":
        assert "nothing is drawn on 2 planes" in truth.warnings[0]
        for options in TruthOptions(), TruthOptions(void="none", **TEACHING):
            assert list(truth_for(movie, path, options).files) == movie.keys


@pytest.mark.parametrize("pixels", [IDS, np.stack([IDS] * 5)])
def test_truth_with_other_planes_is_refused(tmp_path, movie, pixels):
    tifffile.imwrite(tmp_path / "drawn.tif", pixels)
    with pytest.raises(tmseg.DataError, match="but its image has 3"):
        truth_for(movie, tmp_path / "drawn.tif", TruthOptions(**TEACHING), complete=False)


def test_a_blank_stack_teaches_nothing(tmp_path, movie):
    np.save(tmp_path / "drawn.npy", np.stack([IDS * 0] * 3))
    with pytest.raises(tmseg.DataError, match="nothing is drawn on any"):
        truth_for(movie, tmp_path / "drawn.npy", TruthOptions(**TEACHING), complete=False)


def test_one_stack_can_be_relabelled(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([IDS] * 5))
    run("relabel", "a.tif", "--map", "2=1", "-o", "b.tif", cwd=tmp_path)
    assert np.array_equal(tifffile.imread(tmp_path / "b.tif"), np.stack([IDS > 0] * 5))


def test_sparse_labels_on_a_map(tmp_path):
    scene = open_images([geotiff(tmp_path / "scene.tif", IDS)])
    path = geotiff(tmp_path / "fields.tif", IDS, no_data="0")
    for options, meant in ({}, np.where(IDS, IDS.astype(int), -1)), ({"void": "none"}, IDS):
        truth = truth_for(scene, path, TruthOptions(**TEACHING, **options))
        assert np.array_equal(truth.fetch("scene")().segmentations[0], meant)
    source = labels(path)
    assert source.in_tiff == {"fields"} and source.load("fields").calibration.epsg == 32633
    with pytest.raises(tmseg.DataError, match="elsewhere on the map"):
        truth_for(scene, geotiff(path, IDS, east=530.0), TruthOptions())


def test_a_large_file_is_counted_and_read_by_window(tmp_path, monkeypatch):
    monkeypatch.setattr("tmseg.io.images.image.MAX_PIXELS", 2000)
    monkeypatch.setattr("tmseg.io.masks.map_planes._COUNTED_SIDE", 32)
    pixels = np.uint8([0, 128, 255])[IDS]
    tifffile.imwrite(tmp_path / "a.tif", pixels, tile=(16, 16), compression="zlib")
    source, window = labels(tmp_path / "a.tif", shared_ids=True), np.s_[3:30, 10:55]
    truth = find_truth(tmp_path, ["a"], TruthOptions(**TEACHING)).fetch("a")()
    merged = relabel(source, by_map("2=1", source.header.classes, None, True))
    for raster, expected in [
        (source.load("a").arrays["labels"], IDS),
        (truth.segmentations[0], IDS),
        (merged.load("a").arrays["labels"], IDS > 0),
        (labels(tmp_path / "a.tif", objects=True).load("a").arrays["objects"], pixels),
    ]:
        assert isinstance(raster, Raster)
        assert np.array_equal(pickle.loads(pickle.dumps(raster))[window], expected[window])


@pytest.fixture
def own(tmp_path):
    """Named results as a folder and as an artifact, and the masks that they came from."""
    save(tmp_path / "masks/a.png", IDS)
    for output in "own/", "own.npz":
        run("relabel", "masks", "--map", "0=sky,1=grass,2=road", "-o", output, cwd=tmp_path)
    (tmp_path / "names.txt").write_text("sky\ngrass\nroad\n")
    (tmp_path / "other.txt").write_text("p\nq\nr\n")
    save(tmp_path / "edges/a.png", np.uint8(np.eye(40, 60) * 255))
    return tmp_path


def fractions(*arguments, cwd):
    rows = csv.DictReader(run("measure", *arguments, cwd=cwd).decode().splitlines())
    return {row["name"]: round(float(row["fraction"]), 2) for row in rows}


@pytest.mark.parametrize("source", ["own", "own/a.png", "own.npz"])
def test_void_acts_on_own_results(own, source):
    assert fractions(source, "--void", "sky", cwd=own) == {"grass": 0.5, "road": 0.5}
    assert fractions(source, "--void", "0", "--void", "road", cwd=own) == {"grass": 1}
    assert len(fractions(source, "--names", "names.txt", cwd=own)) == 3


def test_every_truth_void_counts(own):
    save(own / "found/a.png", IDS * 0 + 1)
    voids = "--truth-void", "sky", "--truth-void", "road"
    found = scores("found", "--truth", "masks", "--names", "names.txt", *voids, cwd=own)
    assert found["scores"]["accuracy"] == 1


def test_a_list_names_own_classes_that_have_no_names(own):
    run("relabel", "masks", "--map", "2=1", "-o", "unnamed/", cwd=own)
    assert fractions("unnamed", "--names", "other.txt", cwd=own) == {"p": 0.33, "q": 0.67}


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("measure own --void skye", "did you mean 'sky'"),
        ("measure masks --void 7", "no such class"),
        ("measure own.npz --names other.txt", "does not fit"),
        ("measure own --kind boundaries", "holds labels"),
        ("measure own.npz --patch 4", "--patch"),
        ("relabel own --map 0=a --objects", "tmseg objects"),
        ("measure masks --class-property kind", "GeoJSON"),
        ("evaluate masks --truth masks --objects --names names.txt", "does not fit"),
        ("evaluate own --truth own --void skye", "no such class"),
        ("evaluate own --truth masks --truth-void sky", "no names"),
        ("evaluate edges --truth edges --void 3", "for label maps"),
        ("evaluate edges --truth edges --patch 2", "for label maps"),
        ("evaluate own --truth masks/a.png --annotator kim", "subfolder"),
        ("evaluate own --truth masks --suffix _left", "no key ends so"),
    ],
)
def test_an_option_that_cannot_act_is_refused(own, command, reason):
    assert reason in refused(*command.split(), status=2, cwd=own)


def test_an_option_for_both_sides_may_serve_one(own):
    assert scores("own", "--truth", "masks", "--void", "sky", cwd=own)["scores"]["accuracy"] < 1


def test_a_list_in_the_folder_names_its_masks(tmp_path):
    record = tmseg.Record("a", Kind.LABELS, tmseg.Geometry.plain(IDS.shape), {"labels": IDS})
    (tmp_path / "a.png").write_bytes(encode_record(Header(Kind.LABELS, shared_ids=True), record))
    (tmp_path / "labelmap.txt").write_text("x:1,2,3::\ny:4,5,6::\nz:7,8,9::\nunused:9,9,9::")
    truth = find_truth(tmp_path, ["a"], TruthOptions(**TEACHING))
    assert truth.classes == labels(tmp_path).header.classes
    assert truth.classes[3] == LabelClass(3, "unused", (9, 9, 9))
    assert np.array_equal(truth.fetch("a")().segmentations[0], IDS)


def test_python_maps_are_read_as_their_files_would_be(tmp_path):
    picture = Image.fromarray(IDS)
    picture.putpalette([9, 200, 9, 200, 9, 9, 9, 9, 200])
    line = np.int64(np.eye(40, 60) * 255)
    holed = np.ma.masked_equal(IDS, 1)
    for given, saved, options in [
        (picture, picture, {}),
        (Image.open(save(tmp_path / "b.png", picture)), picture, {}),
        (holed, np.uint8(holed.filled(255)), {}),
        (line, np.uint8(line), {"kind": "labels"}),
    ]:
        as_file = tmseg.evaluate(np.roll(IDS, 5), save(tmp_path / "a.png", saved), **options)
        assert tmseg.evaluate(np.roll(IDS, 5), given, **options).scores == as_file.scores


def test_a_json_class_list_may_hold_rare_characters(tmp_path):
    path, names = tmp_path / "classes.json", ["background", "\U0001f331 seedling"]
    for indent in None, "\t":
        path.write_text(json.dumps(names, indent=indent))
        assert [each.name for each in class_list(path)] == names
    path.write_text(json.dumps(["half \ud83c"]))
    with pytest.raises(tmseg.DataError, match="half of a character"):
        class_list(path)
