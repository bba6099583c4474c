"""`paint` with real models: the shipped network, teaching in the background, and the numbers."""

import csv
import io
import shlex

import numpy as np
import pytest
import tifffile
from painting import WHOLE, Page, discs
from PIL import Image

import tmseg
from helpers import painted, run, save
from tmseg.paint.outlining import outline_at
from tmseg.paint.region import Region

ALL = [[0, 0], [96, 72]]


def seen(page, key="a", region=WHOLE):
    """The values that the page shows, and how many objects are kept and proposed."""
    shown = page.layer("mask", region, key, prediction=page.predict(key, region))
    values = np.unique(shown)
    return shown, (int((values >= 256).sum()), int((values <= -256).sum()))


def gesture(page, tool, points, key="a"):
    answer = page.edit(key, tool, label=1, width=0, points=points, prediction=page.predict(key))
    assert answer.status_code == 200, answer.text


def test_an_image_opens_with_what_segment_finds_and_every_gesture_is_undone(tmp_path):
    path = save(tmp_path / "photos/a.png", discs(0))
    page = Page(tmp_path, objects=True)
    first, counts = seen(page)
    found = tmseg.segment(path, objects=True)
    assert counts == (0, 12) and np.array_equal(np.maximum(-first, 0) // 256, found)
    steps = [
        ("click", [[12, 12]], (1, 11)),
        ("remove", [[36, 12]], (1, 10)),
        ("click", [[37, 11]], (2, 10)),
        ("split", [[60, 1], [60, 23]], (4, 9)),
        ("join", [[56, 12], [64, 12]], (3, 9)),
        ("accept", [[0, 24], [48, 72]], (7, 5)),
        ("accept", ALL, (12, 0)),
    ]
    for tool, points, expected in steps:
        gesture(page, tool, points)
        assert seen(page)[1] == expected, tool
    saved = np.asarray(Image.open(page.masks / "a.png"))
    assert np.array_equal(saved, seen(page)[0] // 256)
    outlined, true = saved == saved[12, 36], found == found[12, 36]
    assert (outlined & true).sum() / (outlined | true).sum() > 0.8
    for _ in steps:
        page.edit(tool="undo")
    assert np.array_equal(seen(page)[0], first) and not (page.masks / "a.png").exists()


def test_a_click_outlines_specks_large_and_long_objects_but_no_known_one():
    y, x = np.indices((200, 300))
    small, large = np.hypot(x - 30, y - 30) < 4, np.hypot(x - 230, y - 70) < 45
    rod = (abs(y - 170 - 10 * np.sin(x / 25)) < 5) & (abs(x - 120) < 70)
    cut, known = np.hypot(x - 90, y - 60) < 12, np.hypot(x - 106, y - 60) < 12
    noise = np.random.default_rng(0).normal(0, 0.02, x.shape)
    bands = (0.1 + 0.4 * (small | large | rod | cut | known) + noise)[..., None]
    clicks = (small, 30, 30), (large, 225, 75), (rod, 118, 160), (cut & ~known, 87, 60)
    for true, *click in clicks:
        outlined = outline_at(bands, 20, known, *click)
        assert (outlined & true).sum() / (outlined | true).sum() > 0.6, click
        assert not (outlined & known).any()


def test_a_click_in_the_corner_of_an_empty_image_keeps_a_speck(tmp_path):
    save(tmp_path / "photos/a.png", np.zeros(WHOLE.shape, np.uint8))
    gesture(page := Page(tmp_path, objects=True), "click", [[95.5, 71.5]])
    assert seen(page)[1] == (1, 0)


def test_the_shipped_network_sees_the_chosen_channel_of_a_stack(tmp_path):
    (tmp_path / "photos/day").mkdir(parents=True)
    stack = np.uint16([[discs(z, 3), discs(z, 8)] for z in range(2)])
    tifffile.imwrite(tmp_path / "photos/day/a.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    page = Page(tmp_path, objects=True, recursive=True)
    key = page.get("image", key="day/a").json["planes"][1]
    answers = [page.get("predict", key=key, band=band, **WHOLE._asdict()) for band in range(2)]
    assert [len(each.json["confidences"]) for each in answers] == [3, 8]


def test_small_objects_in_a_large_image_are_found_at_their_own_scale(tmp_path, monkeypatch):
    monkeypatch.setattr("tmseg.paint.model_preview._MOST_WHOLE_PIXELS", 10_000)
    monkeypatch.setattr("tmseg.paint.model_preview._PART_SIDE", 512)
    image = np.full((600, 2400), 40, np.uint8)
    image[48:120, 1600:1696] = discs(0)
    save(tmp_path / "photos/a.png", image)
    page, view = Page(tmp_path, objects=True), Region(0, 1400, 400, 2100, 2)
    assert seen(page, region=view)[1] == (0, 12)
    name = page.predict(region=view)
    page.edit(tool="accept", label=1, points=[[1400, 0], [2100, 400]], prediction=name)
    saved = np.asarray(Image.open(page.masks / "a.png"))
    assert len(np.unique(saved[48:120, 1600:1696])) == 13 and (saved[:, :1536] == 65535).all()


def test_from_corrections_to_a_corrected_count(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tmseg.paint.teaching._PAUSE", 0)
    counts = dict(zip("abcdefgh", (8, 5, 6, 7, 9, 10, 11, 12)))
    for seed, (key, count) in enumerate(counts.items()):
        save(tmp_path / f"photos/{key}.png", discs(seed, count))
    options = {"objects": True, "pixel_size": "0.5um"}
    page = Page(tmp_path, background=True, **options)
    monkeypatch.setattr(tmseg, "learn", counted := Counted(tmseg.learn))
    page.post("start/train")
    assert "Keep or correct" in page.wait_for(lambda state: not state["running"])["failure"]
    gesture(page, "accept", ALL)
    assert not page.wait_for(lambda state: state["taught"]).get("failure")
    assert page.get("predict", key="b", **WHOLE._asdict()).json["source"] == "your model"
    page.finish("train")
    assert counted.calls == 1
    found = tmseg.segment(tmp_path / "photos/b.png", model=page.masks / "model.npz")
    assert np.array_equal(np.maximum(-seen(page, "b")[0], 0) // 256, found)

    state = page.finish("label")
    rows = csv.DictReader(io.StringIO(page.get("table").text.lstrip("\ufeff")))
    assert {row["image"]: int(row["regions"]) for row in rows if row["label"] == "1"} == counts
    sample = list(page.finish("draw_sample")["sample"])
    assert len(sample) == 5 and "a" not in sample
    for key in sample:  # The user finds one object of each image false.
        gesture(page, "remove", [[12, 12]], key), gesture(page, "accept", ALL, key)
    state = page.finish("correct")
    (row,) = state["corrected"]
    assert row["count_per_image_low"] < row["count_per_image"] < state["set"][0]["count_per_image"]
    assert [path.stem for path in page.masks.glob("*.png")] == ["a"] and not state["outdated"]
    assert {path.stem for path in tmp_path.glob("masks-checked/*.png")} == set(sample)
    assert row["d50"] == pytest.approx(8, rel=0.15) and "--steps 2" in state["commands"]

    def restarted(**changed):
        return Page(tmp_path, **options | changed).get("progress").json

    again = restarted()
    assert not again["outdated"] and all(again["sample"].values())
    assert all(again[name] == state[name] for name in ("model", "rows", "corrected", "commands"))
    assert "rows" not in restarted(pixel_size="1um") and restarted(steps=20)["outdated"]

    saved = page.get("figures").text
    run(*shlex.split(state["commands"].split("\n")[-1])[1:])
    assert page.get("figures").text == saved
    (printed,) = csv.DictReader(io.StringIO(saved.lstrip("\ufeff")))
    assert float(printed["count_per_image"]) == pytest.approx(row["count_per_image"])


class Counted:
    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, *arguments, **options):
        self.calls += 1
        return self.function(*arguments, **options)


def test_a_thin_class_is_taught_in_the_background_and_a_broad_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tmseg, "learn", counted := Counted(tmseg.learn))
    y, x = np.indices(WHOLE.shape)
    lines = ((x + y // 3) % 23 < 2).astype(np.uint8)
    save(tmp_path / "thin/photos/a.png", discs(0, 0) + 120 * lines)
    save(tmp_path / "thin/truth/a.png", lines)
    save(tmp_path / "broad/photos/a.png", painted(0)[0])
    broad = Page(tmp_path / "broad", background=True)
    for label in range(2):
        broad.send("class", name=f"kind{label}")
        broad.edit(label=label, points=[[4, 4 + 60 * label], [14, 4 + 60 * label]])
    thin = Page(tmp_path / "thin", background=True, truth=tmp_path / "thin/truth", steps=30)
    thin.wait_for(lambda state: state["taught"])
    assert (thin.layer("prediction") == lines).mean() > 0.97
    assert broad.get("predict", key="a", **WHOLE._asdict()).json["source"] == "quick preview"
    assert counted.calls == 1


def test_two_kinds_of_object_on_a_plane_reach_the_model(tmp_path):
    (tmp_path / "photos/day").mkdir(parents=True)
    tifffile.imwrite(tmp_path / "photos/day/a.tif", np.stack([discs(0), discs(1)]), metadata=None)
    page, key = Page(tmp_path, objects=True, recursive=True, axes="ZYX"), "day/a@z2"
    page.send("class", name="debris")
    for label in (1, 2):
        page.edit(
            key, "click", label=label, points=[[24 * label - 12, 12]], prediction=page.predict(key)
        )
    assert "--recursive --axes ZYX" in page.finish("train")["commands"]
    assert list(tmseg.load(page.masks / "model.npz").ious) == ["background", "object", "debris"]
    assert {row["image"] for row in page.finish("label")["rows"]} == {"day/a"}


def test_the_areas_of_classes_are_corrected_too(tmp_path):
    for seed, key in enumerate("abcd"):
        save(tmp_path / f"photos/{key}.png", painted(seed)[0])
    save(tmp_path / "truth/a.png", painted(0)[1] + 1)
    page = Page(tmp_path, truth=tmp_path / "truth")
    page.send("class", label=1, name="sky")
    page.finish("train"), page.finish("label")
    for key in page.finish("draw_sample")["sample"]:
        assert page.get("predict", key=key, **WHOLE._asdict()).json["source"] == "your model"
        page.edit(key, "accept", prediction=page.predict(key))
        page.edit(key, label=1, width=30)
    state = page.finish("correct")
    plain, corrected = (state[name][0] for name in ("set", "corrected"))
    assert corrected["name"] == "sky" and corrected["area_fraction"] > plain["area_fraction"]
