import base64
import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools import mask as mask_utils
from pycocotools.coco import COCO
from skimage.measure import label, regionprops

import tmseg
from helpers import call, painted, refused, save
from tmseg.core.errors import DataError
from tmseg.io.annotations import open_annotations
from tmseg.io.images.sources import open_images

NAMES = ["sky", "no", "../é: <b>"]
FORMATS = {"coco": "out.json", "labelme": "out/", "yolo": "out/", "voc": "out/"}


@pytest.fixture
def job(tmp_path):
    """Two images in three classes, with an island in a ring, and a void patch."""
    masks = {}
    for seed, key in enumerate(["a", "b"]):
        image, masks[key] = painted(seed)
        masks[key][4:26, 4:26], masks[key][10:20, 10:20] = 2, seed
        masks[key][60:66, 60:70] = 255
        save(tmp_path / f"images/{key}.png", image)
        save(tmp_path / f"masks/{key}.png", masks[key])
    (tmp_path / "names.txt").write_text("\n".join(NAMES))

    def export(format, *options, output=None, status=0):
        """The output's path, or with a `status` the line with which the command fails."""
        output = f"{tmp_path}/{output or FORMATS.get(format, 'out/')}"
        inputs = "--names", tmp_path / "names.txt", "--images", tmp_path / "images"
        command = "export", tmp_path / "masks", *inputs, "--format", format, *options, "-o", output
        if status:
            return refused(*command, status=status)
        call(*command)
        return tmp_path / output

    return SimpleNamespace(folder=tmp_path, masks=masks, export=export)


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_reads_back_as_it_was(job, format):
    exported = job.export(format)
    call("mask", exported, "--iterations", 0, "-o", job.folder / "back.npz")
    back = tmseg.open_artifact(job.folder / "back.npz")
    uncovered = 3 if format == "yolo" else -1
    for key, mask in job.masks.items():
        expected = np.where(mask == 255, uncovered, mask.astype(int))
        assert np.array_equal(back.load(key).arrays["labels"], expected)
    names = [each.name for each in back.header.classes][:3]
    assert names == [n.replace(":", "_") if format == "voc" else n for n in NAMES]
    # Unnamed masks meet the export by the ids that they had.
    assert tmseg.evaluate(exported, job.folder / "masks").scores["accuracy"] == 1


def test_coco_by_pycocotools(job):
    coco = COCO(job.export("coco", "--per", "class"))
    assert {c["id"]: c["name"] for c in coco.cats.values()} == dict(enumerate(NAMES, 1))
    assert len(coco.anns) == 6
    for annotation in coco.anns.values():
        mask = job.masks[coco.imgs[annotation["image_id"]]["file_name"].removesuffix(".png")]
        assert np.array_equal(coco.annToMask(annotation), mask == annotation["category_id"] - 1)


def test_the_layouts_are_those_that_the_tools_expect(job):
    voc, yolo, labelme = (job.export(f, output=f"{f}/") for f in ("voc", "yolo", "labelme"))
    assert np.array_equal(Image.open(voc / "SegmentationClass/a.png"), job.masks["a"])
    assert (voc / "ImageSets/Segmentation/default.txt").read_text() == "a\nb\n"
    assert (voc / "labelmap.txt").read_text().endswith("::\nvoid:224,224,192::\n")
    data = yaml.safe_load((yolo / "data.yaml").read_text())
    assert data["names"] == dict(enumerate(NAMES)) and (yolo / data["val"] / "a.png").is_file()
    document = json.loads((labelme / "a.json").read_text())
    assert (labelme / document["imagePath"]).read_bytes() == (voc / "JPEGImages/a.png").read_bytes()
    assert (labelme / "labels.txt").read_text().startswith("__ignore__\n_background_\nsky\n")


def test_the_background_is_left_uncovered(job):
    (job.folder / "names.txt").write_text("background\ncat\ndog")
    assert [c["id"] for c in COCO(job.export("coco")).cats.values()] == [1, 2]
    yolo = job.export("yolo")
    assert yaml.safe_load((yolo / "data.yaml").read_text())["names"] == {0: "cat", 1: "dog"}
    assert tmseg.evaluate(yolo, job.folder / "masks").scores["miou"] == 1


def test_cutouts(job):
    out = job.export("cutouts")
    assert sorted(p.name for p in out.iterdir() if p.is_dir()) == ["___é_ _b_", "no", "sky"]
    cutout, inside = np.asarray(Image.open(out / "no/a.png")), job.masks["a"] == 1
    assert np.array_equal(cutout[..., 3], inside * 255) and not cutout[~inside].any()
    assert np.array_equal(cutout[inside, :3], painted(0)[0][inside])
    plain = job.export("cutouts", "--plain", "--keep", "no", output="plain/")
    assert [p.name for p in plain.iterdir() if p.is_dir()] == ["no"]
    assert np.array_equal(Image.open(plain / "no/a.png"), inside * 255)
    assert "did you mean 'sky'" in job.export("cutouts", "--keep", "skye", status=2)


@pytest.mark.parametrize(("format", "name"), [("coco", ""), ("labelme", "a.json")])
def test_a_corrected_file_is_never_replaced(job, format, name):
    path = job.export(format) / name
    first = path.read_text()
    assert (job.export(format) / name).read_text() == first
    path.write_text(corrected := first.replace('"sky"', '"no"', 1))
    assert "was edited" in job.export(format, status=1)
    refused("evaluate", job.folder / "masks", "--truth", job.folder / "masks", "-o", path)
    if name:
        path.with_name("b.json").unlink()
        assert (job.export(format, "--resume") / "b.json").is_file()
    assert path.read_text() == corrected


def test_what_export_refuses(job):
    (job.folder / "out.json").write_text('{"scores": {}}')
    assert "did not write this file" in job.export("coco", status=1)
    job.export("voc")
    assert "holds voc annotations" in job.export("yolo", status=1)
    command = "export", job.folder / "masks", "--format", "labelme", "-o", job.folder / "new"
    assert "needs --images" in refused(*command, status=2)
    save(job.folder / "images/a.png", np.zeros((5, 5), np.uint8))
    assert "a is 96x72, but its image is 5x5" in job.export("labelme", output="new/", status=1)


def test_labelme_files_can_go_beside_the_images_themselves(job):
    for _ in range(2):
        images = job.export("labelme", "--clean", output="images/")
    assert tmseg.evaluate(images, job.folder / "masks").scores["miou"] == 1
    assert "a.png" not in (images / "tmseg-index.json").read_text() and (images / "a.png").exists()


def test_coco_in_a_folder_has_cvats_layout(job):
    folder = job.export("coco", output="cvat/")
    assert (folder / "annotations/instances_default.json").is_file()
    assert tmseg.evaluate(folder, job.folder / "masks").scores["accuracy"] == 1


def test_coco_in_a_folder_drops_images_only_when_asked(job):
    job.export("coco", output="out/")
    (job.folder / "masks/b.png").unlink()
    assert "other images (b)" in job.export("coco", output="out/", status=1)
    job.export("coco", "--clean", output="out/")


def test_names_without_ids_never_meet_ids_without_names(job):
    folder = job.folder / "drawn"
    folder.mkdir()
    shapes = [{"label": name, "points": [[0, 0], [9, 0], [9, 9]]} for name in ("sky", "no")]
    document = {"shapes": shapes, "imagePath": "a.png", "imageHeight": 72, "imageWidth": 96}
    (folder / "a.json").write_text(json.dumps(document))
    with pytest.raises(DataError, match="which id is which"):
        tmseg.evaluate(folder, job.folder / "masks")
    assert "miou" in tmseg.evaluate(folder, job.folder / "masks", names=NAMES).scores


def seeds():
    """Three objects that touch, and a fourth in two parts with a hole."""
    objects = np.zeros((72, 96), np.int32)
    objects[5:25, 5:65] = np.repeat([1, 2, 3], 20)
    objects[40:60, 10:30] = objects[40:50, 50:60] = 4
    objects[45:50, 15:20] = 0
    return objects


@pytest.fixture
def annotated(tmp_path):
    """`seeds` as a COCO file, and their image."""
    masks = [mask_utils.encode(np.asfortranarray(seeds() == n, np.uint8)) for n in range(1, 5)]
    annotations = [
        {"image_id": 1, "category_id": 1, "segmentation": m | {"counts": m["counts"].decode()}}
        for m in masks
    ]
    document = {"images": [{"id": 1, "file_name": "a.png", "height": 72, "width": 96}]}
    document |= {"categories": [{"id": 1, "name": "seed"}], "annotations": annotations}
    (tmp_path / "seeds.json").write_text(json.dumps(document))
    return tmp_path / "seeds.json", save(tmp_path / "images/a.png", painted(0)[0]).parent


@pytest.mark.parametrize("format", ["coco", "labelme", "yolo", "geojson", "imagej"])
def test_objects_that_were_annotated_apart_stay_apart(annotated, tmp_path, format):
    path, images = annotated
    call("export", path, "--images", images, "--format", format, "-o", f"{tmp_path}/out/")
    back = open_annotations(tmp_path / "out", images=open_images([images])).source("")
    objects = back.load("a").arrays["objects"]
    assert back.header.facts.objects and len(np.unique(objects)) == 5
    pairs = np.unique([objects[seeds() > 0], seeds()[seeds() > 0]], axis=1)
    assert pairs.shape[1] == 4 and pairs.all()
    # YOLO has one path for an object, which must cross the gap between its parts.
    assert np.count_nonzero(objects[seeds() == 0]) == (20 if format == "yolo" else 0)


def test_coco_has_a_box_for_each_piece_and_old_files_have_no_objects(job):
    coco = COCO(job.export("coco"))
    for key, mask in job.masks.items():
        own = [a for a in coco.anns.values() if coco.imgs[a["image_id"]]["file_name"][0] == key]
        pieces = regionprops(label(mask, background=255))
        boxes = [[p.bbox[1], p.bbox[0], *p.image.shape[::-1]] for p in pieces]
        assert [a["bbox"] for a in own] == boxes
        assert [coco.annToMask(a).sum() for a in own] == [p.area for p in pieces]
    assert open_annotations(job.export("coco")).has_objects
    assert not open_annotations(job.export("coco", "--per", "class")).has_objects


def test_coco_names_the_real_image_of_a_single_result(job):
    photo = save(job.folder / "photo.jpg", painted(0)[0])
    call("export", job.folder / "masks/a.png", "--images", photo, "-o", job.folder / "a.json")
    assert COCO(job.folder / "a.json").imgs[1]["file_name"] == "photo.jpg"


def test_yolo_drops_specks_and_holds_images_out(job):
    before = (job.export("yolo", output="before/") / "labels/train/a.txt").read_text()
    job.masks["a"][30:33, 80:83] = 0
    save(job.folder / "masks/a.png", job.masks["a"])
    out = job.export("yolo", "--val-share", 0.3)
    assert yaml.safe_load((out / "data.yaml").read_text())["val"] == "images/val"
    for split in "train", "val":
        (text,), (image,) = (out / "labels" / split).iterdir(), (out / "images" / split).iterdir()
        assert text.stem == image.stem
    assert next(out.glob("labels/*/a.txt")).read_text() == before
    kept = job.export("yolo", "--min-area", 1, output="all/") / "labels/train/a.txt"
    assert kept.read_text().count("\n") == before.count("\n") + 1


@pytest.mark.parametrize("mode", ["I;16", "CMYK"])
def test_labelme_gets_a_picture_that_it_can_open(job, mode):
    (job.folder / "images/a.png").unlink()
    deep = Image.fromarray(painted(0)[0][..., 0].astype(np.uint16) * 200)
    picture = deep if mode == "I;16" else Image.fromarray(painted(0)[0]).convert(mode)
    name = "a.png" if mode == "I;16" else "a.jpg"
    original = save(job.folder / "images" / name, picture).read_bytes()
    out = job.export("labelme")
    copy = Image.open(out / json.loads((out / "a.json").read_text())["imagePath"])
    assert copy.mode == "RGB" and np.ptp(copy) > 100
    beside = json.loads((job.export("labelme", output="images/") / "a.json").read_text())
    assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(beside["imageData"]))), copy)
    assert beside["imagePath"] == name and (job.folder / "images" / name).read_bytes() == original


@pytest.mark.parametrize(("format", "name"), [("cutouts", "no/a.png"), ("voc", "JPEGImages/a.png")])
def test_resume_notices_a_new_photograph(job, format, name):
    before = (job.export(format) / name).read_bytes()
    save(job.folder / "images/a.png", painted(5)[0])
    assert (job.export(format, "--resume") / name).read_bytes() != before


@pytest.mark.parametrize(
    "options",
    [
        "coco --tolerance 0",
        "voc --min-area 9",
        "voc --keep sky",
        "yolo --plain",
        "yolo --per class",
        "coco --val-share .2",
        "coco --resume",
        "cutouts --max-side 32",
        "geojson --bands 1",
        "coco --min-area 2 --per class",
    ],
)
def test_an_option_that_would_do_nothing_is_refused(job, options):
    assert options.split()[1] in job.export(*options.split(), status=2)


def test_voc_and_cutouts_keep_objects_apart(annotated, tmp_path):
    path, images = annotated
    notes = call("export", path, "--format", "voc", "-o", tmp_path / "voc")
    assert "CVAT task needs these labels too: background" in notes
    numbered = Image.open(tmp_path / "voc/SegmentationObject/a.png")
    assert np.array_equal(numbered, seeds())
    assert numbered.getpalette()[3:12] == [128, 0, 0, 0, 128, 0, 128, 128, 0]
    options = "--images", images, "--format", "cutouts", "--per", "region"
    call("export", path, *options, "-o", tmp_path / "cut")
    assert len(list((tmp_path / "cut").glob("*/*.png"))) == 4
    cutout = np.asarray(Image.open(tmp_path / "cut/seed/a-2.png"))
    assert np.array_equal(cutout[..., :3], painted(0)[0][5:25, 25:45])
