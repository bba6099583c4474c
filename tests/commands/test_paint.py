"""`paint`'s server, called as its page calls it."""

import shlex

import numpy as np
import pytest
import shapely
import tifffile
from painting import WHOLE, Page
from PIL import Image

import tmseg
from helpers import painted, refused, run, save
from tmseg.paint.mask import Mask
from tmseg.paint.region import Region


@pytest.fixture
def folder(tmp_path):
    for seed, key in enumerate("ab"):
        image, labels = painted(seed)
        save(tmp_path / f"photos/{key}.png", image)
        save(tmp_path / f"truth/{key}.png", labels + 1)
    return tmp_path


@pytest.fixture
def page(folder):
    page = Page(folder)
    for name in ("sky", "road"):
        page.send("class", name=name)
    return page


def test_only_the_page_gets_in(page, folder):
    own, ask = f"/{page.guard.token}/session", page.client.get
    assert (
        ask(own, headers={"Host": "localhost:9", "Origin": "http://localhost:9"}).status_code == 200
    )
    for path in ("/", "/session", "/main.js", "/wrong/session", "/é/session"):
        assert ask(path).status_code == 403
    for headers in (
        {"Host": "localhost.invalid"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
    ):
        assert ask(own, headers=headers).status_code == 403
    assert [ask(f"/{page.guard.ticket}").status_code for _ in range(2)] == [303, 403]
    for key in ("../truth/a", str(folder / "truth/a"), "a.png", "a@z1"):
        assert page.get("image", key=key).status_code == 404
    assert page.get("../server.py").status_code == 404
    assert page.edit(points=[[1.5, 1.5]] * 300_000).status_code == 413


@pytest.mark.parametrize(
    "fault", [{"label": 2}, {"points": []}, {"points": [[1e30, 0]]}, {"width": -1}, {"tool": "x"}]
)
def test_a_malformed_edit_changes_nothing(page, fault):
    assert page.edit(**fault).status_code == 400
    assert not (page.masks / "a.png").exists()


@pytest.mark.parametrize("name", ["sky", "#1", "a:1,2,3", "void", " ", "1 cent"])
def test_a_name_that_the_list_would_misread_is_refused(page, name):
    answer = page.send("class", name=name)
    assert answer.status_code == 410 and "--" not in answer.text
    assert page.names() == ["sky", "road"]


def test_a_mask_that_changed_outside_is_shown_and_kept(page):
    page.edit()
    assert page.edit(revision="").status_code == 409
    picture = Image.open(page.masks / "a.png")
    picture.putpixel((50, 50), 1)
    edited = save(page.masks / "a.png", picture).read_bytes()
    theirs = save(page.masks / "b.bmp", np.zeros(WHOLE.shape, np.uint8))
    assert [page.edit(key).status_code for key in "ab"] == [422, 422]
    assert (page.masks / "a.png").read_bytes() == edited and not theirs.with_suffix(".png").exists()
    assert page.layer("mask", WHOLE)[50, 50] == 1


def test_no_other_command_replaces_a_painted_mask(page, folder):
    page.edit()
    assert "painted" in refused("mask", folder / "truth/a.png", "-o", page.masks / "a.png")


def test_folders_that_are_not_its_own_are_refused(page, folder):
    command = "paint", folder / "photos", "--masks"
    assert "--truth" in refused(*command, folder / "truth")
    assert "holds the images" in refused(*command, folder / "photos", status=2)
    assert "without --objects" in refused(*command, page.masks, "--objects", status=2)


def test_images_that_are_added_are_listed(tmp_path):
    (tmp_path / "photos").mkdir()
    page = Page(tmp_path)
    for listed in (["a"], ["a", "b"]):
        save(tmp_path / f"photos/{listed[-1]}.png", painted(0)[0])
        assert page.get("session").json["images"] == listed


def test_starting_masks_are_only_read_and_reach_the_model(folder):
    before = [path.read_bytes() for path in sorted(folder.glob("truth/*"))]
    page = Page(folder, truth=folder / "truth")
    assert np.array_equal(page.layer("mask", WHOLE), painted(0)[1] + 1)
    assert (page.layer("prediction", WHOLE) == painted(0)[1] + 1).mean() > 0.9
    page.edit(label=3)
    for label, name in enumerate(["sky", "sea", "sand"], 1):
        assert page.send("class", label=label, name=name).status_code == 200
    state = page.finish("train")
    assert {"sky IoU", "sea IoU", "sand IoU"} <= {row[0] for row in state["scores"]}, state
    labels = tmseg.load(page.masks / "model.npz").predict(folder / "photos/b.png")
    assert (labels == painted(1)[1] + 1).mean() > 0.9
    assert np.array_equal(Image.open(page.masks / "b.png"), painted(1)[1] + 1)
    assert before == [path.read_bytes() for path in sorted(folder.glob("truth/*"))]
    assert not page.get("progress").json["outdated"]
    page.edit(label=2)
    assert page.get("progress").json["outdated"]


def test_an_image_unlike_the_taught_one_is_less_sure(folder):
    save(folder / "photos/c.png", np.full((*WHOLE.shape, 3), 128, np.uint8))
    save(folder / "photos/d.png", painted(0)[0])
    page = Page(folder, truth=folder / "truth")
    unlike, alike, finished = (page.get("confidence", key=key).json["confidence"] for key in "cda")
    assert unlike < alike <= 1 < finished


def test_a_large_image_is_drawn_on_at_full_resolution(tmp_path):
    (tmp_path / "photos").mkdir()
    tiles = (np.full((512, 512), 40 + 160 * (n % 12 > 5), np.uint8) for n in range(120))
    shape = {"shape": (5120, 6144), "dtype": "u1", "tile": (512, 512), "compression": "zlib"}
    tifffile.imwrite(tmp_path / "photos/a.tif", tiles, **shape)
    page = Page(tmp_path)
    for label, x in enumerate((2900.5, 3200.5)):
        page.send("class", name=f"shade{label}")
        assert page.edit(label=label, width=1, points=[[x, 3900], [x, 4200]]).status_code == 200
    saved = tifffile.imread(page.masks / "a.tif")
    assert saved[4000, 3199:3202].tolist() == [255, 1, 255]
    reopened, view = Page(tmp_path), Region(3800, 2800, 4090, 3300)
    assert np.array_equal(reopened.layer("mask", view) % 256, saved[view.window])
    assert (reopened.layer("mask", Region(0, 0, 5120, 6144, 8)) == 1).sum() > 30
    assert reopened.layer("prediction", view)[200, [60, 440]].tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(5))
def test_a_polygon_covers_the_pixels_whose_centres_it_holds(seed):
    corners = np.random.default_rng(seed).uniform(400, 650, (7, 2))
    region = Region(380, 380, 600, 700)
    y, x = np.mgrid[region.window] + 0.5
    drawn = Mask((600, 700)).with_polygon(corners, 1).read(region) == 1
    assert np.array_equal(drawn, shapely.contains_xy(shapely.Polygon(corners), x, y))


@pytest.mark.parametrize("seed", range(8))
def test_a_stroke_covers_the_pixels_whose_centres_are_within_half_its_width(seed):
    random = np.random.default_rng(seed)
    points, width = random.uniform(470, 560, (1 + seed % 4, 2)), random.uniform(1, 30)
    region = Region(440, 440, 550, 590)
    y, x = np.mgrid[region.window] + 0.5
    distances = shapely.distance(shapely.LineString([points[0], *points]), shapely.points(x, y))
    drawn = Mask((550, 600)).with_stroke(points, width, 1).read(region) == 1
    assert np.array_equal(drawn, distances <= width / 2)


@pytest.mark.parametrize("width", range(1, 7))
@pytest.mark.parametrize("place", [20, 20.3, 20.5])
def test_a_straight_stroke_is_as_wide_as_the_brush(width, place):
    line = np.array([[5, place], [35, place]])
    across, down = (Mask((40, 40)).with_stroke(each, width, 1) for each in (line, line[:, ::-1]))
    assert (across.read(across.whole)[:, 20] == 1).sum() == width
    assert (down.read(down.whole)[20] == 1).sum() == width


def square(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side]]


def test_objects_of_two_classes_outlast_a_restart(folder):
    page = Page(folder, objects=True)
    page.send("class", name="debris")
    for label in (1, 2):
        page.edit(tool="polygon", label=label, points=square(20 * label, 10, 10))
    page.edit()
    shown, again = page.layer("mask"), Page(folder, objects=True)
    assert np.unique(shown).tolist() == [-1, 0, 256 + 1, 512 + 2]
    assert np.array_equal(again.layer("mask"), shown)
    assert again.edit(tool="polygon", label=1, points=square(60, 10, 10)).status_code == 200


def test_undo_takes_back_only_the_tabs_own_edits(page):
    page.edit(points=[[5, 5], [40, 5]])
    mine = page.layer("mask")
    page.edit(label=1, points=[[20, 0], [20, 30]], tab="two")
    both = page.layer("mask")
    page.edit(tool="undo")
    assert np.array_equal(page.layer("mask"), np.where(both == 1, 1, -1))
    assert page.edit(tool="undo").status_code == 410
    page.edit(tool="redo")
    assert np.array_equal(page.layer("mask"), both)
    page.edit(tool="undo", tab="two")
    assert np.array_equal(page.layer("mask"), mine)


@pytest.mark.parametrize("into", [None, 1])
def test_a_class_is_deleted_or_merged_in_every_file_and_comes_back(folder, into):
    page, labels = Page(folder, truth=folder / "truth"), [painted(n)[1] + 1 for n in range(2)]
    expected = [np.where(each == 2, into or 255, each) for each in labels]

    def files():
        return [np.asarray(Image.open(page.masks / f"{key}.png")) for key in "ab"]

    assert page.send("delete class", label=2, into=into).status_code == 200
    assert np.array_equal(files(), expected) and page.names() == ["void", "1", "void", "3"]
    assert page.edit(label=2).status_code == 422
    page.edit(tool="undo")
    assert np.array_equal(files(), labels) and page.names()[2] == "2"
    page.edit(tool="redo")
    assert np.array_equal(files(), expected)
    # An original that comes later follows the same rule.
    save(folder / "photos/c.png", painted(0)[0]), save(folder / "truth/c.png", labels[0])
    again = Page(folder, truth=folder / "truth")
    assert np.array_equal(again.layer("mask", key="c") % 256, expected[0])
    assert again.names() == page.names()


def test_the_truths_classes_stay_put_when_a_colour_leaves_and_names_are_swapped(folder):
    colours = np.uint8([(200, 0, 0), (0, 90, 200), (250, 250, 0), (10, 20, 30)])
    save(folder / "truth/a.png", colours[painted(0)[1]])
    save(folder / "truth/b.png", colours[painted(1)[1] + 1])
    page = Page(folder, truth=folder / "truth")
    before = page.layer("mask")
    for label, name in [(1, "road"), (2, "1"), (3, "2")]:
        assert (
            page.send("class", label=label, name=name, colour=f"#00000{label}").status_code == 200
        )
    (folder / "truth/b.png").unlink(), (folder / "photos/b.png").unlink()
    again = Page(folder, truth=folder / "truth")
    assert np.array_equal(again.layer("mask"), before) and again.names() == page.names()


def test_a_corrected_original_replaces_an_unedited_copy_and_is_offered_for_an_edited_one(folder):
    page = Page(folder, truth=folder / "truth")
    page.edit("a", label=3), page.edit("b", label=3), page.edit("b", "undo")
    mine, corrected = page.layer("mask"), (painted(5)[1] + 1)[::-1]
    for key in "ab":
        save(folder / f"truth/{key}.png", corrected)
    page = Page(folder, truth=folder / "truth")
    assert [page.get("image", key=key).json["diverged"] for key in "ab"] == [True, False]
    assert np.array_equal([page.layer("mask", key=key) for key in "ab"], [mine, corrected])
    page.edit(tool="original", take=True)
    assert np.array_equal(Image.open(page.masks / "a.png"), corrected)
    page.edit(tool="undo")
    again = Page(folder, truth=folder / "truth")
    assert np.array_equal(again.layer("mask"), mine)
    assert not again.get("image", key="a").json["diverged"]


def test_an_original_of_the_wrong_size_gets_no_tick(folder):
    save(folder / "truth/b.png", painted(1)[1][1:] + 1)
    session = Page(folder, truth=folder / "truth").get("session").json
    assert session["drawn"] == ["a"] and "96x71" in session["problems"]["b"]


@pytest.mark.parametrize("kept_bytes", [10, 3000])
def test_a_bad_image_stops_nothing_else(folder, kept_bytes, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "truth").rename("masks-labels")
    Page(folder, truth=folder / "masks-labels").edit("b", label=1)
    (folder / "photos/b.png").write_bytes((folder / "photos/b.png").read_bytes()[:kept_bytes])
    bands = np.random.default_rng(0).integers(0, 999, (5, *WHOLE.shape), np.uint16)
    tifffile.imwrite(folder / "photos/c.tif", bands, imagej=True, metadata={"axes": "CYX"})
    page = Page(folder, truth=folder / "masks-labels")
    page.post("prepare", keys=["c", "b"])
    assert (page.layer("prediction") == painted(0)[1] + 1).mean() > 0.9
    assert list(page.get("session").json["problems"]) == ["b"]
    state = page.finish("train")
    assert "b.png" in state["notes"][0]
    words = shlex.split(state["commands"].split("\n\n")[1])
    run(*words[1:])
    assert (folder / words[-1] / "a.png").exists() and "masks-labels-2" in words[-1]


def test_accept_takes_the_prediction_that_was_shown(page):
    page.edit(), page.edit(label=1, points=[[5, 65], [90, 65]])
    name = page.predict()
    shown = page.layer("prediction")
    page.edit("b", label=1, width=60, points=[[0, 0], [96, 30]], tab="two")
    assert not np.array_equal(page.layer("prediction"), shown)
    drawn = page.layer("mask")
    assert page.edit(tool="accept", prediction="unknown").status_code == 410
    page.edit(tool="accept", prediction=name)
    assert np.array_equal(page.layer("mask"), np.where(drawn < 0, shown, drawn))


def test_a_maps_mask_keeps_its_place_and_leaves_no_data_unpainted(tmp_path):
    (tmp_path / "photos").mkdir()
    scene = painted(0)[0].astype(np.uint16) + 1
    scene[:, 70:] = 0
    tags = [(33550, "d", 3, (2, 2, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0))]
    tags += [(34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633)), (42113, "s", 0, "0")]
    tifffile.imwrite(tmp_path / "photos/a.tif", scene, photometric="rgb", extratags=tags)
    page = Page(tmp_path)
    for label in range(2):
        page.send("class", name=f"cover{label}")
        page.edit(label=label, points=[[5, 5 + 60 * label], [60, 5 + 60 * label]])
    page.edit(tool="accept", prediction=page.predict())
    with tifffile.TiffFile(page.masks / "a.tif") as saved:
        assert saved.pages[0].tags[33922].value[3:5] == (5e5, 4e6)
        assert np.array_equal(saved.asarray() == 255, scene[..., 0] == 0)
