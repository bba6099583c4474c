"""Which truth belongs to which image, and which images a split list names."""

import numpy as np
import pytest

import tmseg
from helpers import painted, save
from tmseg.core.errors import MissingImagesError
from tmseg.core.header import Header, Kind
from tmseg.io.keys.splits import select
from tmseg.io.masks.truth import TruthOptions, find_truth
from tmseg.io.output.png_writer import encode_record

PHOTO, MASK = painted(0, (24, 32))


def paired(folder, names, keys, complete=True, **options):
    for name in names.split():
        save(folder / name.lstrip("*"), PHOTO if name[0] == "*" else MASK)
    files = find_truth(folder, keys.split(), TruthOptions(**options), complete).files
    return " ".join(files[k][0].relative_to(folder).as_posix() for k in keys.split() if k in files)


@pytest.mark.parametrize(
    ("names", "keys", "options", "expected"),
    [
        ("a_mask.png b_mask.png", "a b", {}, "a_mask.png b_mask.png"),
        ("a_GT.png b-Label.tif c_L.png", "a b c", {}, "a_GT.png b-Label.tif c_L.png"),
        ("a_cp_masks.png", "a.ome", {}, "a_cp_masks.png"),
        ("a.png a.tif", "a", {"truth_suffix": ".tif"}, "a.tif"),
        ("*a.png a.tif", "a", {}, "a.tif"),
        ("a.png", "a_pred", {}, "a.png"),
        ("a_gt.png", "a_mask", {}, "a_gt.png"),
        ("*a.jpg a.png", "a", {}, "a.png"),
        ("*a.jpg a_mask.png", "a", {}, "a_mask.png"),
        ("*a.png a_mask.png", "a a_mask", {"complete": False}, "a_mask.png"),
        ("a.png a_mask.png", "a a_mask", {}, "a.png a_mask.png"),
        ("a_mask.png a_edge.png", "a", {"truth_suffix": "_mask"}, "a_mask.png"),
        ("a.png a_gt.png", "a", {"truth_suffix": ""}, "a.png"),
        (
            "x/a_f_ids.png x/a_f_color.png",
            "a_left",
            {"suffix": "_left", "truth_suffix": "_f_ids.png"},
            "x/a_f_ids.png",
        ),
    ],
)
def test_endings(tmp_path, names, keys, options, expected):
    assert paired(tmp_path, names, keys, **options) == expected


@pytest.mark.parametrize(
    ("names", "keys", "hint"),
    [
        ("a_mask.png a_gt.png", "a", "truth_suffix='_mask'"),
        ("a_mask.png a.png", "a", "truth_suffix=''"),
        (
            "c/x_1_gtFine_color.png c/x_1_gtFine_labelIds.png",
            "x_1_leftImg8bit",
            "give suffix=_leftImg8bit truth_suffix=_gtFine_labelIds",
        ),
        ("a.png a.tif", "a", "truth_suffix='.tif'"),
        ("img_2.png", "img_1", "give truth_suffix or suffix"),
        ("a.png", "a a_pred", "no truth for a_pred"),
    ],
)
def test_names_that_do_not_pair_name_the_option(tmp_path, names, keys, hint):
    with pytest.raises(tmseg.DataError, match=hint):
        paired(tmp_path, names, keys)


def test_a_single_result_pairs_under_any_name(tmp_path):
    labels = {"labels": MASK.astype(np.int32)}
    record = tmseg.Record("photo", Kind.LABELS, tmseg.Geometry.plain(MASK.shape), labels)
    result = tmp_path / "regions.png"
    result.write_bytes(encode_record(Header(Kind.LABELS), record))
    save(tmp_path / "by_key/photo_mask.png", MASK), save(tmp_path / "by_key/other.png", MASK.T)
    save(tmp_path / "by_name/regions.png", MASK)
    lone = save(tmp_path / "drawn.png", MASK)
    for truth in (tmp_path / "by_key", tmp_path / "by_name", lone):
        assert tmseg.evaluate(result, truth).images["photo"]["ari"] == 1
    assert tmseg.evaluate(lone, result).scores["ari"] == 1


KEYS = ["a", "b", "my scan", "scan", "scan.2", "city/c", "1", "x, y"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("b.JPG\r\n\r\n a \r\n", ["a", "b"]),
        ("/JPEGImages/a.jpg /SegmentationClass/a.png", ["a"]),
        ("images/a.jpg masks/b.png", ["a"]),
        ("images/a masks/a", ["a"]),
        ("C:\\My Data\\my scan.tif\tC:\\My Masks\\my scan.png", ["my scan"]),
        ("in/my scan.jpg out/my scan.png", ["my scan"]),
        ('image,mask\n"in/a.jpg","out/a.png"\n,\n', ["a"]),
        ("# validation\n./a.png;a_gt.png", ["a"]),
        ("data/val/city/c.png", ["city/c"]),
        ("c.png", ["city/c"]),
        ("scan.2\nx, y.png", ["scan.2", "x, y"]),
        ("# val\nmask,image\nm/b_gt.png,i/b.jpg", ["b"]),
        ("b.jpg 1", ["b"]),
        ("My split;\nfold;Name\n1;a\n1;my scan", ["a", "my scan"]),
        ("id,image\n1,b", ["b"]),
    ],
)
def test_split_lists(tmp_path, text, expected):
    (tmp_path / "val.txt").write_text(text, newline="")
    assert select(KEYS, tmp_path / "val.txt", "labels") == expected


def test_a_split_list_names_a_stack_or_its_planes(tmp_path):
    (tmp_path / "val.txt").write_text("in/a.tif\nb@z2")
    keys = ["a@z1", "a@z2", "b@z1", "b@z2"]
    assert select(keys, tmp_path / "val.txt", "labels") == ["a@z1", "a@z2", "b@z2"]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("scan.3", MissingImagesError),
        ("scan 3", MissingImagesError),
        ("z.jpg 1", MissingImagesError),
        ("town/c.png", MissingImagesError),
        ("day/a.png\nnight/a.png", tmseg.DataError),
        ("# nothing", tmseg.DataError),
    ],
)
def test_a_split_list_never_stands_for_other_images(tmp_path, text, error):
    (tmp_path / "val.txt").write_text(text)
    with pytest.raises(error):
        select(KEYS, tmp_path / "val.txt", "labels")
