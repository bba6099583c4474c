import json
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO

import tmseg
from helpers import call, painted, save
from tmseg.core.errors import DataError, SettingError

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

    def export(format, *options, output=None):
        output = f"{tmp_path}/{output or FORMATS.get(format, 'out/')}"
        inputs = "--names", tmp_path / "names.txt", "--images", tmp_path / "images"
        call("export", tmp_path / "masks", *inputs, "--format", format, *options, "-o", output)
        return tmp_path / output

    return SimpleNamespace(folder=tmp_path, masks=masks, export=export)


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_reads_back_as_it_was(job, format):
    exported = job.export(format)
    call("mask", exported, "--iterations", 0, "-o", job.folder / "back.npz")
    back = tmseg.open_artifact(job.folder / "back.npz")
    uncovered = -1 if format in ("voc", "labelme") else 3
    for key, mask in job.masks.items():
        expected = np.where(mask == 255, uncovered, mask.astype(int))
        assert np.array_equal(back.load(key).arrays["labels"], expected)
    names = [each.name for each in back.header.classes][:3]
    assert names == [n.replace(":", "_") if format == "voc" else n for n in NAMES]
    # Unnamed masks meet the export by the ids that they had.
    assert tmseg.evaluate(exported, job.folder / "masks").scores["accuracy"] == 1


def test_coco_by_pycocotools(job):
    coco = COCO(job.export("coco"))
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
    out = job.export("cutouts", "--max-side", 32)
    assert sorted(p.name for p in out.iterdir() if p.is_dir()) == ["___é_ _b_", "no", "sky"]
    cutout, inside = np.asarray(Image.open(out / "no/a.png")), job.masks["a"] == 1
    assert np.array_equal(cutout[..., 3], inside * 255) and not cutout[~inside].any()
    assert np.array_equal(cutout[inside, :3], painted(0)[0][inside])
    plain = job.export("cutouts", "--plain", "--keep", "no", output="plain/")
    assert [p.name for p in plain.iterdir() if p.is_dir()] == ["no"]
    assert np.array_equal(Image.open(plain / "no/a.png"), inside * 255)
    with pytest.raises(SettingError, match="did you mean 'sky'"):
        job.export("cutouts", "--keep", "skye")


@pytest.mark.parametrize(("format", "name"), [("coco", ""), ("labelme", "a.json")])
def test_a_corrected_file_is_never_replaced(job, format, name):
    path = job.export(format) / name
    first = path.read_text()
    assert (job.export(format) / name).read_text() == first
    path.write_text(corrected := first.replace('"sky"', '"no"', 1))
    with pytest.raises(DataError, match="was edited"):
        job.export(format)
    with pytest.raises(DataError, match="holds annotations"):
        call("evaluate", job.folder / "masks", "--truth", job.folder / "masks", "-o", path)
    if name:
        path.with_name("b.json").unlink()
        assert (job.export(format, "--resume") / "b.json").is_file()
    assert path.read_text() == corrected


def test_what_export_refuses(job):
    (job.folder / "out.json").write_text('{"scores": {}}')
    with pytest.raises(DataError, match="did not write this file"):
        job.export("coco")
    job.export("voc")
    with pytest.raises(DataError, match="holds voc annotations"):
        job.export("yolo")
    with pytest.raises(SettingError, match="needs images"):
        call("export", job.folder / "masks", "--format", "labelme", "-o", job.folder / "new")
    save(job.folder / "images/a.png", np.zeros((5, 5), np.uint8))
    with pytest.raises(DataError, match="a is 96x72, but its image is 5x5"):
        job.export("labelme", output="new/")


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
    with pytest.raises(DataError, match=r"other images \(b\)"):
        job.export("coco", output="out/")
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
