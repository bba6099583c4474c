"""`--crop` gives what the cut-out image would give, placed in a void of the image's size."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import tmseg
from helpers import painted, refused, run, save
from tmseg.core.errors import SettingError

CROP, INSIDE = (7, 5, 80, 60), np.s_[..., 5:65, 7:87]
QUICK = {"features": "texture", "tokens": 256, "steps": 1}


def with_banner(picture, seed=0):
    """The picture, with loud noise everywhere outside the crop."""
    noisy = np.random.default_rng(seed).integers(0, np.iinfo(picture.dtype).max, picture.shape)
    noisy[5:65, 7:87] = picture[5:65, 7:87]
    return noisy.astype(picture.dtype)


def assert_placed(found, alone):
    assert np.array_equal(found[INSIDE], alone)
    assert (np.asarray(found) == -1).sum() == found.size - alone.size


@pytest.mark.parametrize(
    "options",
    [
        {"method": "gmm", "classes": 3},
        {"method": "contours", "features": "local", "count": 3},
        {"features": "texture", "topics": 3, "iterations": 3, "words": 8, "max_side": 48},
    ],
)
def test_nothing_outside_the_crop_reaches_a_method(options):
    dim = painted(0)[0].astype("u2") * 3 + 500  # So that the banner would set the exposure.
    found = tmseg.segment(with_banner(dim), crop=CROP, **options)
    assert found.shape == (72, 96)
    assert_placed(found, tmseg.segment(dim[5:65, 7:87], **options))


@pytest.mark.parametrize("objects", [False, True])
def test_a_model_learnt_on_a_crop_is_that_of_the_cut_images(objects):
    picture, mask = painted(0)
    options = QUICK | {"objects": objects}
    cropped = tmseg.learn(with_banner(picture), mask, crop=CROP, **options)
    cut = tmseg.learn(picture[5:65, 7:87], mask[INSIDE], **options)
    assert np.array_equal(cropped.predict_proba(picture), cut.predict_proba(picture))
    assert (cropped.predict(picture) >= 0).all()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("crop") / "model.npz"
    tmseg.learn(*painted(0), output=path, **QUICK)
    return path


def test_a_stack_and_its_probabilities(tmp_path, model):
    planes = np.stack([painted(seed)[0] for seed in range(3)])
    stack = np.stack([with_banner(plane) for plane in planes])
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZYXS"})
    shares = f"{tmp_path}/shares/"
    found = tmseg.segment(tmp_path / "a.tif", model=model, crop="7,5,80,60", probabilities=shares)
    assert_placed(found, tmseg.segment(planes[:, 5:65, 7:87], model=model, axes="ZYXC"))
    total = tifffile.imread(tmp_path / "shares/a.tif").sum(axis=0)
    assert np.array_equal(np.isnan(total), np.asarray(found) == -1)


def test_a_part_of_an_image_too_large_for_memory(tmp_path, model):
    picture = painted(0, (256, 256))[0]
    tiles = (picture if number in (0, 58) else None for number in range(57 * 57))
    shape = 57 * 256, 57 * 256, 3
    tifffile.imwrite(
        tmp_path / "a.tif", tiles, shape=shape, dtype="u1", tile=(256, 256), compression="zlib"
    )
    options = "--model", model, "--crop", "263,261,80,60"
    run("segment", "a.tif", *options, "-o", "found/", cwd=tmp_path)
    with tifffile.TiffFile(tmp_path / "found/a.tif") as file:
        page = file.pages.first
        file.filehandle.seek(page.dataoffsets[58])
        tile = page.decode(file.filehandle.read(page.databytecounts[58]), 58)[0][0, ..., 0]
    assert page.shape == shape[:2]
    assert_placed(tile.view("i1"), tmseg.segment(picture[5:65, 7:87], model=model))


def test_resume_sees_another_crop(tmp_path, model):
    save(tmp_path / "photos/a.png", painted(0)[0])
    for crop, seen in ("0,0,50,40", 2000), ("46,32,500,500", 2000), ("0,0,96,30", 2880):
        options = "--model", model, "--crop", crop, "--resume"
        run("segment", "photos", *options, "-o", "found/", cwd=tmp_path)
        assert (np.array(Image.open(tmp_path / "found/a.png")) != 255).sum() == seen


def test_a_crop_that_cannot_be_made(tmp_path, model):
    picture, mask = painted(0)
    save(tmp_path / "a.png", picture)
    options = "--model", model, "--crop", "96,0,5,5", "-o", "b.png"
    assert "outside its 96x72" in refused("segment", "a.png", *options, cwd=tmp_path)
    for crop in "1,2,3", "0,0,0,5", (-1, 0, 5, 5), (0, 0, 2.5, 5), 4:
        with pytest.raises(SettingError, match="X,Y,W,H"):
            tmseg.segment(picture, model=model, crop=crop)
    with pytest.raises(tmseg.TmsegError, match="80x60"):
        tmseg.learn(picture, mask[INSIDE], crop=CROP, **QUICK)
    with pytest.raises(SettingError, match="crop"):
        tmseg.load(model, crop=CROP)
