"""Reading annotation tools' files."""

import base64
import io
import json
import pickle

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

import tmseg
from helpers import blobs, call, refused, save
from tmseg.core.errors import DataError
from tmseg.core.raster import Raster, windows
from tmseg.io.annotations import checks, drawing, open_annotations, run_lengths
from tmseg.io.images.sources import open_images
from tmseg.io.masks.class_lists import class_list

SIZE = 40, 60


def square(left, top, side):
    return [left, top, left + side, top, left + side, top + side, left, top + side]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def coco_file(folder, annotations, names=("./data/val/a.jpg", "data\\val\\b.v2.png"), **changes):
    images = [{"id": n, "file_name": f, "height": 40, "width": 60} for n, f in enumerate(names)]
    categories = [{"id": 0, "name": "pool"}, {"id": 7, "name": "crack"}]
    annotations = [
        {"id": n, "image_id": 0, "category_id": 0} | a for n, a in enumerate(annotations)
    ]
    document = {"images": images, "categories": categories, "annotations": annotations}
    return write(folder / "coco.json", document | changes)


def labelme_file(path, *shapes, **changes):
    shapes = [dict(zip(("label", "shape_type", "points", "mask"), shape)) for shape in shapes]
    document = {"shapes": shapes, "imagePath": "a.png", "imageHeight": 40, "imageWidth": 60}
    return write(path, document | changes)


def drawn(annotations, key="a", name="labels"):
    return pickle.loads(pickle.dumps(annotations.source("").fetch(key)))().arrays[name]


def named(annotations, key="a"):
    """The map with each pixel's class name, after the journey to a worker."""
    names = {each.id: each.name for each in annotations.numbering.classes} | {-1: "void"}
    return np.vectorize(names.get)(drawn(annotations, key))


def png_text(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def test_run_lengths_agree_with_pycocotools():
    rng = np.random.default_rng(0)
    for _ in range(30):
        labels = blobs(rng, tuple(rng.integers(1, 90, 2)), rng.integers(1, 6))
        parts = [(window, labels[window]) for window in windows(labels.shape, 32)]
        for label, fields in run_lengths.masks(parts, labels.shape):
            expected = coco.encode(np.asfortranarray(labels == label, np.uint8))
            assert fields["segmentation"]["counts"] == expected["counts"].decode()
            assert fields["area"] == (labels == label).sum()
            pixels = np.zeros(labels.shape, int)
            runs = run_lengths.of_segmentation(fields["segmentation"], labels.shape)
            for window, _ in parts:
                run_lengths.paint(pixels[window], window, len(labels), runs, 1)
            assert np.array_equal(pixels, labels == label)


def test_coco_in_every_spelling(tmp_path):
    dot = np.zeros(SIZE, np.uint8, order="F")
    dot[30:33, 40:44] = 1
    packed = {"size": SIZE, "counts": coco.encode(dot)["counts"].decode()}
    path = coco_file(
        tmp_path,
        [
            {"category_id": 7, "segmentation": [square(15, 15, 5), square(50, 0, 4)]},
            {"segmentation": [square(10, 10, 20)]},
            {"category_id": 7, "segmentation": packed},
            {"iscrowd": 1, "segmentation": {"size": SIZE, "counts": [0, 80, 2320]}},
            {"segmentation": [], "bbox": [25, 25, 10, 10]},
        ],
    )
    expected = np.full(SIZE, "background")
    expected[25:35, 25:35] = "void"
    expected[10:30, 10:30] = expected[:, :2] = "pool"
    expected[15:20, 15:20] = expected[:4, 50:54] = expected[30:33, 40:44] = "crack"
    annotations = open_annotations(path)
    assert [each[:2] for each in annotations.numbering.classes] == [
        (0, "pool"),
        (7, "crack"),
        (8, "background"),
    ]
    assert annotations.keys == ["a", "b.v2"]
    assert np.array_equal(named(annotations), expected)
    assert (named(annotations, "b.v2") == "background").all()


def test_coco_names_pair_with_keys_by_their_endings(tmp_path):
    save(tmp_path / "images/a.png", np.zeros(SIZE, np.uint8))
    images = open_images([tmp_path / "images"])
    path = coco_file(tmp_path, [], ["../../x/a.jpg", "/y/b.jpg"])
    assert open_annotations(path).keys == ["x/a", "y/b"]
    assert open_annotations(path, images=images).keys == ["a", "y/b"]
    with pytest.raises(DataError, match="both x/a and y/a could be"):
        open_annotations(coco_file(tmp_path, [], ["x/a.jpg", "y/a.jpg"]), images=images)


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ({"bbox": [0, 0, 5, 5]}, "only boxes"),
        ({"category_id": 9}, r"annotations\[0\] \(id 0\): no category has the id 9"),
        ({"image_id": 9, "segmentation": [square(0, 0, 5)]}, "no image has the id 9"),
        ({"segmentation": [[0, 0, 1e9, 0, 5, 5]]}, "far outside"),
        ({"segmentation": [[0, 0, 9, 0, 5]]}, "pairs of numbers"),
        ({"segmentation": {"size": SIZE, "counts": [5, 5]}}, "do not add up"),
        ({"segmentation": {"size": SIZE, "counts": "~é"}}, "not COCO's"),
        ({"segmentation": {"size": SIZE[::-1], "counts": [2400]}}, "has the size"),
        ({"segmentation": {"size": SIZE}}, "lacks 'counts'"),
        ({"segmentation": 3}, "malformed"),
    ],
)
def test_a_faulty_coco_entry_is_named(tmp_path, annotation, message):
    with pytest.raises(DataError, match=f"coco.json: .*{message}"):
        drawn(open_annotations(coco_file(tmp_path, [annotation])))


def test_limits(tmp_path, monkeypatch):
    huge = [{"id": 0, "file_name": "a.jpg", "height": 10**5, "width": 10**5}]
    with pytest.raises(DataError, match=r"images\[0\]: over the limit"):
        open_annotations(coco_file(tmp_path, [], images=huge))
    monkeypatch.setattr(checks, "MAX_FILE_BYTES", 10)
    with pytest.raises(DataError, match="over the limit of 0 MB"):
        open_annotations(coco_file(tmp_path, []))


def test_labelme_shapes_are_painted_in_order(tmp_path):
    labelme_file(
        tmp_path / "a.json",
        ("hidden", "rectangle", [[4, 4], [6, 6]]),
        ("box", "rectangle", [[12, 12], [2, 2]]),
        ("__ignore__", "polygon", [[9, 9], [14, 9], [14, 14], [9, 14]]),
        ("disc", "circle", [[30, 8], [33, 12]]),
        ("_background_", "rectangle", [[30, 8], [30, 8]]),
        ("stroke", "linestrip", [[0, 30], [20, 30], [40, 30]]),
        ("dot", "point", [[50, 8]]),
        ("piece", "mask", [[58, 36], [60, 38]], png_text(np.eye(3, dtype=np.uint8))),
    )
    save(tmp_path / "a.png", np.zeros(SIZE, np.uint8))
    found = named(open_annotations(tmp_path))
    counts = dict(zip(*np.unique(found, return_counts=True)))
    assert "hidden" not in counts
    assert [counts[n] for n in ("box", "void", "stroke", "piece")] == [121 - 16, 36, 410, 2]
    assert found[8, [24, 25, 30, 35, 50]].tolist() == [
        "background",
        "disc",
        "background",
        "disc",
        "dot",
    ]
    assert found[37, 59] == "piece"


def test_labelme_ids_follow_a_list_and_old_files_need_no_size(tmp_path, caplog):
    box = "rectangle", [[0, 0], [5, 5]]
    old = {"imageHeight": None, "imageData": png_text(np.zeros((7, 9), np.uint8))}
    path = labelme_file(tmp_path / "a.json", ("road", *box), ("raod", *box), **old)
    assert [c.name for c in open_annotations(path).numbering.classes] == [
        "background",
        "raod",
        "road",
    ]
    listed = open_annotations(path, class_list(["sky", "road"]))
    assert [c.name for c in listed.numbering.classes] == ["sky", "road", "raod", "background"]
    assert "the list lacks: raod" in caplog.text and drawn(listed).shape == (7, 9)


def test_a_faulty_labelme_file_is_named(tmp_path):
    labelme_file(tmp_path / "a.json", ("cat", "circle", [[1, 1]]))
    with pytest.raises(DataError, match=r"a.json: shapes\[0\] \(cat\): a circle has 2 points"):
        drawn(open_annotations(tmp_path))
    for text in '{"shapes": [', "":
        write(tmp_path / "b.json", text)
        with pytest.raises(DataError, match=r"b\.json: not valid JSON"):
            open_annotations(tmp_path)


@pytest.mark.parametrize("labels", ["labels/train", "train/labels"])
def test_yolo_layouts(tmp_path, labels):
    write(tmp_path / "data.yaml", "names: [no, '007']")
    write(tmp_path / labels / "a.txt", "1 .2 .2 .3 .2 .3 .3 .2 .3\n\n0 0 0 .5 0 .5 .5 0 .5 0.93\n")
    for key in "ab":
        save(tmp_path / labels.replace("labels", "images") / f"{key}.png", np.zeros(SIZE, np.uint8))
    expected = np.full(SIZE, "background")
    expected[:21, :31], expected[8:13, 12:19] = "no", "007"
    for path in tmp_path / "data.yaml", tmp_path, tmp_path / labels, (tmp_path / labels).parent:
        annotations = open_annotations(path)
        assert np.array_equal(named(annotations), expected)
        assert (named(annotations, "b") == "background").all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 .5 .5 .2 .2", "only boxes"),
        ("0 .5 .5 .2 .2 .9", "only boxes"),
        ("0 0 0 1 0 1 1\n5 0 0 1 0 1 1", "a.txt: line 2: the class list has no id 5"),
        ("0 0 0 30 0 30 20", "line 1: x and y must be shares"),
        ("0 0 0 1 0 1 one", "line 1: could not convert"),
        ("0 0 0 1 0 1 1", "do not hold the image's size"),
    ],
)
def test_a_faulty_yolo_line_is_named(tmp_path, text, message):
    write(tmp_path / "data.yaml", "names: [cat]")
    write(tmp_path / "labels/a.txt", text)
    with pytest.raises(DataError, match=message):
        drawn(open_annotations(tmp_path))


def test_masks_with_other_files_beside_them_stay_masks(tmp_path):
    save(tmp_path / "a.png", np.zeros(SIZE, np.uint8))
    write(tmp_path / "notes.json", {"made": "today"})
    write(tmp_path / "train.txt", "1\n2\n3\n4\n5\n6\n")
    assert open_annotations(tmp_path) is None


def test_truth_with_and_without_the_background(tmp_path):
    labels = np.zeros(SIZE, np.uint8)
    labels[:, 30:] = 1
    save(tmp_path / "labels/a_pred.png", labels)
    write(tmp_path / "yolo/a.txt", "0 0 0 .49 0 .49 1 0 1\n1 .5 0 .74 0 .74 1 .5 1")
    options = {"names": ["sky", "road"]}
    whole = tmseg.evaluate(tmp_path / "labels", tmp_path / "yolo", **options)
    assert whole.scores["accuracy"] == 0.75 and whole.classes["road"]["iou"] == 0.5
    options["truth_void"] = "background"
    assert tmseg.evaluate(tmp_path / "labels", tmp_path / "yolo", **options).scores["miou"] == 1


def test_cvats_masks_are_read_by_their_labelmap(tmp_path):
    colours = np.zeros((*SIZE, 3), np.uint8)
    colours[:10] = 250, 50, 83
    for folder in "SegmentationClass", "SegmentationObject":
        save(tmp_path / folder / "a.png", colours)
    write(tmp_path / "labelmap.txt", "# label\nbackground:0,0,0::\ncat:9,9,99::\ndog:250,50,83::\n")
    for path in tmp_path, tmp_path / "SegmentationClass":
        call("measure", path, "-o", tmp_path / "areas.csv")
        assert "a,2,dog,600,0.25,1" in (tmp_path / "areas.csv").read_text()


def test_labelmes_own_conversion(data):
    formats = data / "own/formats"
    if not formats.exists():
        pytest.skip("TMSEG_DATA has no own/formats")
    converted = formats / "labelme-as-voc"
    annotations = open_annotations(formats / "labelme", class_list(converted / "class_names.txt"))
    for key in annotations.keys:
        expected = np.asarray(Image.open(converted / f"{key}.png"))
        assert (drawn(annotations, key).astype(np.uint8) == expected).mean() > 0.995


SQUARE = "0 0.1 0.1 0.5 0.1 0.5 0.5 0.1 0.5"


def yolo_set(root, *names):
    for name in names:
        save(root / f"images/{name}.png", np.zeros(SIZE, np.uint8))
        write(root / f"labels/{name}.txt", SQUARE)


@pytest.mark.parametrize(
    ("description", "keys"),
    [
        ("path: sets/new\ntrain: images/train\nval: images/val", ["train/a", "train/c", "val/b"]),
        ("path: sets/new\ntrain: [images/val]\nval: images/val", ["b"]),
        ("train: ../sets/new/images/val\nval: gone", ["b"]),
        ("path: sets/new\ntrain: some.txt", ["a"]),
        ("train: images\nval: images", ["z"]),
    ],
)
def test_yolo_reads_what_its_description_names(tmp_path, description, keys):
    yolo_set(tmp_path, "z"), yolo_set(tmp_path / "sets/new", "train/a", "train/c", "val/b")
    write(tmp_path / "sets/new/some.txt", "./images/train/a.png\n")
    annotations = open_annotations(write(tmp_path / "cells.yaml", f"{description}\nnc: 2"))
    assert annotations.keys == keys
    assert [each.name for each in annotations.numbering.classes] == ["0", "1", "background"]


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("path: elsewhere\ntrain: images/train", "elsewhere, is not there"),
        ("train: other/images", "no YOLO text files for other/images"),
        ("train: images\nkpt_shape: [2, 2]", "does not read key points"),
    ],
)
def test_yolo_never_reads_another_set_or_a_pose(tmp_path, description, message):
    yolo_set(tmp_path, "train/a")
    with pytest.raises(DataError, match=message):
        open_annotations(write(tmp_path / "data.yaml", f"{description}\nnames: [cat]"))


def test_yolo_folders_with_no_text_file_are_background(tmp_path):
    yolo_set(tmp_path, "train/dogs/1")
    save(tmp_path / "images/train/empty/1.png", np.zeros(SIZE, np.uint8))
    for path in tmp_path, write(tmp_path / "data.yaml", "train: images/train\nnames: [dog]"):
        assert (named(open_annotations(path), "empty/1") == "background").all()


@pytest.mark.parametrize("extras", ["", " 0.91", " 7", " 1", " 0.91 7", " 0.91 1"])
def test_yolo_predictions_end_with_confidences_and_tracks(tmp_path, extras):
    yolo_set(tmp_path / "truth", "val/a", "val/b", "train/c")
    truth = open_annotations(tmp_path / "truth")
    empty = f"0{extras}\n0 .8 .8 .9 .9{extras}\n" * (extras != " 0.91 1")
    write(tmp_path / "run/labels/a.txt", f"{empty}{SQUARE}{extras}\n")
    found = open_annotations(tmp_path / "run/labels", truth=lambda: truth.source(""))
    assert found.keys == ["val/a", "val/b"]
    assert np.array_equal(named(found, "val/a"), named(truth, "val/a"))
    assert (named(found, "val/b") == "background").all()


def test_roboflows_download(tmp_path):
    categories = [
        {"id": 0, "name": "fish", "supercategory": "none"},
        {"id": 1, "name": "fish", "supercategory": "fish"},
    ]
    for split in "train", "valid":
        shapes = [{"category_id": 1, "segmentation": [square(0, 0, 10)]}]
        path = coco_file(tmp_path / split, shapes, ["a.png"], categories=categories)
        assert [c[:2] for c in open_annotations(path).numbering.classes] == [
            (0, "background"),
            (1, "fish"),
        ]
        path.rename(path.with_name("_annotations.coco.json"))
        save(tmp_path / split / "a.png", np.zeros(SIZE, np.uint8))
    assert open_annotations(tmp_path).keys == ["train/a", "valid/a"]
    assert drawn(open_annotations(tmp_path / "valid")).sum() == 100


def test_lines_and_points_alone_are_strokes(tmp_path):
    labelme_file(
        tmp_path / "a.json", ("sky", "line", [[0, 9], [20, 9]]), ("sea", "point", [[40, 30]])
    )
    annotations = open_annotations(tmp_path)
    assert [each.name for each in annotations.numbering.classes] == ["sea", "sky"]
    assert named(annotations)[[9, 30, 39], [9, 40, 0]].tolist() == ["sky", "sea", "void"]


def test_a_group_is_one_object_and_a_crowd_is_none(tmp_path):
    corners = [np.reshape(square(left, 0, 9), (4, 2)).tolist() for left in (0, 10, 30)]
    shapes = [{"label": "a", "points": p, "group_id": g} for p, g in zip(corners, [5, None, 5])]
    path = write(tmp_path / "a.json", {"shapes": shapes, "imageHeight": 40, "imageWidth": 60})
    assert drawn(open_annotations(path), name="objects")[5, 5:40:10].tolist() == [1, 2, 0, 1]
    shapes = [{"segmentation": [square(10 * n, 0, 10)], "iscrowd": n // 2} for n in range(3)]
    objects = drawn(open_annotations(coco_file(tmp_path, shapes)), name="objects")
    assert objects[5, 5:40:10].tolist() == [1, 2, 0, 0]


@pytest.mark.parametrize("format", ["coco", "labelme", "yolo"])
def test_shapes_on_a_huge_image_are_drawn_by_window(tmp_path, monkeypatch, format):
    rings = np.random.default_rng(0).random((8, 5, 2)) * 0.4 + np.linspace(0, 0.6, 8)[:, None, None]
    if format == "coco":
        path = coco_file(
            tmp_path, [{"segmentation": [r.ravel().tolist()]} for r in rings * (60, 40)]
        )
    elif format == "labelme":
        shapes = [("a", "polygon", ring.tolist()) for ring in rings * (60, 40)]
        path = labelme_file(tmp_path / "a.json", *shapes, ("b", "circle", [[30, 8], [33, 12]]))
    else:
        yolo_set(path := tmp_path, "a")
        write(path / "labels/a.txt", "\n".join(" ".join(map(str, [0, *r.flat])) for r in rings))
    whole = drawn(open_annotations(path), name="objects")
    monkeypatch.setattr(drawing, "MAX_PIXELS", 100)
    raster = drawn(open_annotations(path), name="objects")
    assert isinstance(raster, Raster) and len(np.unique(whole)) > 6
    # A library clips an edge to the window before it rounds it.
    assert sum((raster[w] != whole[w]).sum() for w in windows(SIZE, 25)) <= 0.02 * whole.size


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cvat.xml", "<annotations/>"),
        ("fields.gpkg", "SQLite format 3"),
        ("studio.json", [{"data": {}, "annotations": []}]),
        ("results.json", [{"image_id": 1, "score": 0.5}]),
    ],
)
def test_a_sound_file_in_another_format_is_not_called_damaged(tmp_path, name, content):
    assert "tmseg does not read" in refused("measure", write(tmp_path / name, content))
