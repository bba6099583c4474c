"""`paint`'s server, called as its page calls it."""

import io
import time

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from werkzeug.test import Client

import tmseg
from helpers import painted, refused, save
from tmseg.api.given import Given, request_of
from tmseg.paint.mask import Mask
from tmseg.paint.region import Region
from tmseg.paint.start import guarded_application


class Page:
    def __init__(self, folder, **options):
        self.masks = folder / "masks"
        options = {"masks": self.masks, "features": "texture"} | options
        self.guard = guarded_application(
            Given(request_of("paint", options, images=folder / "photos"))
        )
        self.client = Client(self.guard)

    def get(self, route, **query):
        return self.client.get(f"/{self.guard.token}/{route}", query_string=query)

    def post(self, route, **content):
        return self.client.post(f"/{self.guard.token}/{route}", json=content)

    def name(self, *names):
        before = self.get("session").json["classes"]
        listed = [old | {"name": name} for old, name in zip([*before, *[{}] * 9], names)]
        return self.post("classes", before=before, classes=listed)

    def edit(self, key="a", tool="brush", **more):
        revision = self.get("image", key=key).json["revision"]
        stroke = {"label": 0, "width": 4, "points": [[5, 5], [20, 5]], "revision": revision}
        return self.post("edit", key=key, tool=tool, **stroke | more)

    def layer(self, route, region, key="a", **more):
        answer = self.get(route, key=key, **region._asdict(), **more)
        assert answer.status_code == 200, answer.text
        return np.asarray(Image.open(io.BytesIO(answer.data)))

    def train(self):
        self.post("training")
        while (state := self.get("training").json)["running"]:
            time.sleep(0.05)
        return state


WHOLE = Region(0, 0, 72, 96)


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
    page.name("sky", "road")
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
    assert page.name("sky", "road", name).status_code == 422
    assert [each["name"] for each in page.get("session").json["classes"]] == ["sky", "road"]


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


def test_an_empty_folder_is_looked_at_again(tmp_path):
    (tmp_path / "photos").mkdir()
    page = Page(tmp_path)
    assert "no images" in page.get("session").json["advice"]
    save(tmp_path / "photos/a.png", painted(0)[0])
    assert page.get("session").json["images"] == ["a"]


def test_starting_masks_are_only_read_and_reach_the_model(folder):
    before = [path.read_bytes() for path in sorted(folder.glob("truth/*"))]
    page = Page(folder, truth=folder / "truth")
    assert np.array_equal(page.layer("mask", WHOLE), painted(0)[1] + 1)
    assert (page.layer("prediction", WHOLE, style="solid") == painted(0)[1] + 1).mean() > 0.9
    page.edit(label=3)
    assert page.name("void", "sky", "sea", "sand").status_code == 200
    state = page.train()
    assert {"sky IoU", "sea IoU", "sand IoU"} <= {row[0] for row in state["scores"]}, state
    assert state["command"].startswith("tmseg segment")
    labels = tmseg.load(page.masks / "model.npz").predict(folder / "photos/b.png")
    assert (labels == painted(1)[1] + 1).mean() > 0.9
    assert np.array_equal(Image.open(page.masks / "b.png"), painted(1)[1] + 1)
    assert before == [path.read_bytes() for path in sorted(folder.glob("truth/*"))]


def test_objects_in_a_stack_are_predicted_accepted_and_learnt(tmp_path):
    y, x = np.indices(WHOLE.shape)
    discs = np.hypot(y % 24 - 12, x % 24 - 12) < 8
    (tmp_path / "photos/day").mkdir(parents=True)
    stack = np.stack([discs * np.uint16(900)] * 2) + 100
    tifffile.imwrite(tmp_path / "photos/day/a.tif", stack, metadata=None)
    page, key = Page(tmp_path, objects=True, recursive=True, axes="ZYX"), "day/a@z2"
    turn = np.linspace(0, 6.28, 20)
    for left in (12, 36, 60):
        circle = np.c_[left + 0.5 + 8 * np.cos(turn), 12.5 + 8 * np.sin(turn)]
        page.edit(key, "polygon", label=1, points=circle.tolist())
    page.edit(key, width=7, points=[[0, 24], [72, 24], [72, 0]])
    assert page.edit(key, "accept", **WHOLE._asdict()).status_code == 200
    numbers = np.asarray(Image.open(page.masks / f"{key}.png"))
    assert len(set(numbers[12::24, 12::24].ravel()) - {0}) == 12 == len(np.unique(numbers)) - 1
    assert "--recursive --axes ZYX" in page.train()["command"]


def test_an_image_unlike_the_taught_one_is_less_sure(folder):
    save(folder / "photos/c.png", np.full((*WHOLE.shape, 3), 128, np.uint8))
    page = Page(folder, truth=folder / "truth")
    assert page.get("confidence", key="c").json < page.get("confidence", key="a").json


def test_a_large_image_is_drawn_on_at_full_resolution(tmp_path):
    (tmp_path / "photos").mkdir()
    tiles = (np.full((512, 512), 40 + 160 * (n % 12 > 5), np.uint8) for n in range(120))
    shape = {"shape": (5120, 6144), "dtype": "u1", "tile": (512, 512), "compression": "zlib"}
    tifffile.imwrite(tmp_path / "photos/a.tif", tiles, **shape)
    page = Page(tmp_path)
    page.name("dark", "light")
    for label, x in enumerate((2900.5, 3200.5)):
        assert page.edit(label=label, width=1, points=[[x, 3900], [x, 4200]]).status_code == 200
    saved = tifffile.imread(page.masks / "a.tif")
    assert saved[4000, 3199:3202].tolist() == [255, 1, 255]
    reopened, view = Page(tmp_path), Region(3800, 2800, 4090, 3300)
    assert np.array_equal(reopened.layer("mask", view), saved[view.window])
    assert (reopened.layer("mask", Region(0, 0, 5120, 6144, 8)) == 1).sum() > 30
    assert reopened.layer("prediction", view, style="solid")[200, [60, 440]].tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(5))
def test_a_polygon_covers_the_pixels_whose_centres_it_holds(seed):
    corners = np.random.default_rng(seed).uniform(400, 650, (7, 2))
    region = Region(380, 380, 600, 700)
    y, x = np.mgrid[region.window] + 0.5
    drawn = Mask((600, 700)).with_polygon(corners, 1).read(region) == 1
    assert np.array_equal(drawn, shapely.contains_xy(shapely.Polygon(corners), x, y))
