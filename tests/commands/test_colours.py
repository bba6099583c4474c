"""The classes' colours, set with `relabel`, in each file that shows them."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import tmseg
from helpers import call, refused, save
from tmseg.core.header import LabelClass

IDS = np.tile(np.uint8([0, 1, 2]).repeat(20), (40, 1))
COLOURS = [[0, 0, 255], [27, 120, 55], [90, 90, 90]]


@pytest.fixture
def named(tmp_path):
    path = tmp_path / "named.png"
    tmseg.relabel(IDS, map={0: "water", 1: "forest", 2: "urban"}, output=path)
    return path


@pytest.mark.parametrize("by", ["--colours", "--names"])
def test_colours_show_in_pngs_tiffs_and_pictures(tmp_path, named, by):
    listed = tmp_path / "classes.csv"
    listed.write_text("name,colour\nurban,#5a5a5a\nwater,#0000ff\nforest,#1b7837\n")
    colours = listed if by == "--names" else "water=blue, forest=#1b7837,2=90,90,90"
    for name in "a.png", "a.tif":
        call("relabel", named, by, colours, "-o", tmp_path / name)
    picture = Image.open(tmp_path / "a.png")
    assert np.array_equal(picture, IDS) and picture.getpalette()[:9] == np.ravel(COLOURS).tolist()
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert (file.pages.first.colormap.T[:3] // 257).tolist() == COLOURS
    photo = save(tmp_path / "photo.png", np.zeros_like(IDS))
    options = "--images", photo, "--opacity", 1, "-o", f"{tmp_path}/shown/"
    call("render", tmp_path / "a.tif", *options)
    (shown,) = tmp_path.glob("shown/*.png")
    assert np.asarray(Image.open(shown).convert("RGB"))[20, [10, 30, 50]].tolist() == COLOURS


def test_colours_go_by_the_new_names():
    found = tmseg.relabel(IDS, map={1: "land", 2: "land"}, colours={"land": (1, 2, 3), 0: "red"})
    assert found.header.classes == (
        LabelClass(0, "0", (255, 0, 0)),
        LabelClass(1, "land", (1, 2, 3)),
    )


@pytest.mark.parametrize(
    ("colours", "reason"),
    [
        ("watr=blue", "did you mean 'water'"),
        ("7=blue", "no class 7"),
        ("water=bleu", "is not like"),
        ("water=0,0,300", "is not like"),
        ("water", "is not like"),
        ("water=red,urban=#f00", "same colour"),
    ],
)
def test_a_faulty_colour_is_named(named, colours, reason):
    assert reason in refused("relabel", named, "--colours", colours, status=2)
