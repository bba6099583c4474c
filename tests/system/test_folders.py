"""Output folders never lose a result, and never mix results that were made otherwise."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import tmseg
from helpers import COMMAND, ROOT, arrays, call, painted, save

INDEX = "tmseg-index.json"
TOPICS = "--features", "texture", "--topics", 3, "--words", 12, "--refine", "none"


@pytest.fixture(autouse=True)
def photos(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(corpus.images, tmp_path / "photos")


def gmm(images, *options):
    return call("superpixel-gmm", images, "--superpixels", 30, "-o", "out/", *options)


def index():
    with open(f"out/{INDEX}") as file:
        return json.load(file)


def state(tmp_path):
    files = (path for path in (tmp_path / "out").rglob("*") if path.is_file())
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def changed(before, after):
    return {name for name in before | after if before.get(name) != after.get(name)} - {INDEX}


def retouch(path, keep_chunk=True):
    picture, chunks = Image.open(path), PngInfo()
    if keep_chunk:
        chunks.add_text("tmseg", picture.text["tmseg"])
    picture.putpixel((1, 1), picture.getpixel((1, 1)) + 1)
    picture.save(path, pnginfo=chunks)


def test_like_runs_add_up_and_clean_removes_the_others(tmp_path):
    gmm("photos/a.png")
    assert "1 results that this run did not make" in gmm("photos/b.png")
    assert index()["keys"] == ["a", "b"]
    gmm("photos/c.png")
    retouch("out/b.png")
    shutil.copy("out/a.png", "out/copy.png")
    gmm("photos/d.png", "--clean")
    assert set(state(tmp_path)) == {"b.png", "d.png", "copy.png", INDEX}


def test_unlike_runs_replace_all_or_are_refused(tmp_path):
    gmm("photos")
    before = state(tmp_path)
    for options in (["photos/a.png"], ["photos", "--resume"]):
        with pytest.raises(tmseg.DataError, match=r"other settings.*clean"):
            gmm(*options, "--seed", 1)
    assert state(tmp_path) == before
    gmm("photos", "--seed", 1)
    assert len(changed(before, state(tmp_path))) == 4
    gmm("photos/a.png", "--seed", 2, "--clean")
    assert set(state(tmp_path)) == {"a.png", INDEX}


@pytest.mark.parametrize("how", ["edited", "edited without its chunk", "read-only", "unlisted"])
def test_a_corrected_result_is_never_replaced(tmp_path, how):
    gmm("photos")
    if how == "read-only":
        os.chmod("out/b.png", 0o444)
    else:
        retouch("out/b.png", keep_chunk="chunk" not in how)
    if how == "unlisted":
        os.remove(f"out/{INDEX}")
    before = state(tmp_path)
    for options in ([], ["--clean"], ["--seed", 1]):
        with pytest.raises(tmseg.DataError, match=r"b\.png (was edited|is read-only)"):
            gmm("photos", *options)
    save(tmp_path / "photos/b.png", painted(9)[0])
    gmm("photos", "--resume")
    assert not changed(before, state(tmp_path)) and index()["keys"] == list("abcd")


def test_resume_does_what_is_new_or_changed_and_always_writes_the_index(tmp_path):
    gmm("photos")
    before = state(tmp_path)
    gmm("photos", "--resume")
    assert not changed(before, state(tmp_path)) and state(tmp_path)[INDEX][1] > before[INDEX][1]
    os.utime("photos/a.png")
    os.remove("out/c.png")
    for key in "be":
        save(tmp_path / f"photos/{key}.png", painted(7)[0])
    gmm("photos", "--resume")
    assert changed(before, state(tmp_path)) == {"b.png", "c.png", "e.png"}


@pytest.mark.parametrize("earlier", [False, True])
def test_a_bad_file_loses_no_work(photos, tmp_path, earlier):
    if earlier:
        gmm("photos", "--seed", 1)
    old, whole = state(tmp_path), (photos / "c.png").read_bytes()
    (photos / "c.png").write_bytes(whole[:-999])
    with pytest.raises(tmseg.DataError, match=r"c\.png"):
        gmm("photos")
    stopped = state(tmp_path)
    assert old.items() <= stopped.items() and (INDEX in stopped) == earlier
    (photos / "c.png").write_bytes(whole)
    gmm("photos", "--resume")
    resumed = state(tmp_path)
    assert {resumed["a.png"], resumed["b.png"]} <= set(stopped.values())
    gmm("photos")
    assert {n: v[0] for n, v in resumed.items()} == {n: v[0] for n, v in state(tmp_path).items()}


def test_topics_keep_their_ids_on_resume_and_lose_them_with_another_fit(tmp_path):
    call("segment", "photos", *TOPICS, "-o", "out/", "--save-model", "model.npz")
    before = state(tmp_path)
    shutil.copy("photos/b.png", "photos/e.png")
    call("segment", "photos", *TOPICS, "-o", "out/", "--resume")
    assert changed(before, state(tmp_path)) == {"e.png"}
    assert np.mean(np.array(Image.open("out/e.png")) == Image.open("out/b.png")) > 0.9
    shutil.copy("photos/b.png", "f.png")
    call("segment", "f.png", "--model", "model.npz", "-o", "out/")
    assert index()["shared_ids"] and len(index()["keys"]) == 6
    assert "different models" in call("segment", "photos/a.png", *TOPICS, "-o", "out/")
    assert not index()["shared_ids"]


def test_models_with_the_same_named_classes_share_their_ids(corpus, tmp_path):
    (tmp_path / "names.txt").write_text("sky\ngrass\nroad")
    for key in "ab":
        call("segment", f"photos/{key}.png", *TOPICS, "--save-model", "m.npz", "-o", "x.npz")
        naming = "--names", "names.txt", "--map", "0=sky", "--map", "1=grass,2=road"
        call("relabel", "m.npz", *naming, "-o", "named.npz")
        call("segment", f"photos/{key}.png", "--model", "named.npz", "-o", "out/")
    assert index()["shared_ids"] and index()["classes"][0]["name"] == "sky"


def test_another_programs_arrays_are_not_replaced(corpus):
    np.savez("mine.npz", x=1)
    with pytest.raises(tmseg.DataError, match="did not write"):
        call("mask", corpus.topics, "-o", "mine.npz")


def test_one_kind_never_replaces_another(corpus, tmp_path):
    gmm("photos")
    call("mask", "out/a.png", "-o", "one.png")
    before = state(tmp_path), (tmp_path / "one.png").read_bytes()
    for command in (
        ["render", corpus.topics, "-o", "out/", "--clean"],
        ["maxent-predict", "photos", "-o", "out/"],
        ["render", corpus.topics, "-o", "one.png"],
        ["sweep", corpus.topics, "--truth", corpus.truth, "-o", "one.csv"],
    ):
        with pytest.raises(tmseg.DataError, match="holds"):
            call(*command)
    assert (state(tmp_path), (tmp_path / "one.png").read_bytes()) == before
    retouch("one.png")
    with pytest.raises(tmseg.DataError, match="edited"):
        call("mask", "out/a.png", "-o", "one.png")
    shutil.copy(ROOT / "tests/artifacts/v1/maxent.npz", "model.npz")
    with pytest.raises(tmseg.DataError, match="maxent model"):
        call("mask", "out", "-o", "model.npz")


@pytest.mark.parametrize("newer", [False, True])
def test_a_version_1_png_is_edited_if_newer_than_its_index(newer):
    stored = ROOT / "tests/artifacts/v1"
    shutil.copytree(stored / "labels", "out")
    os.utime("out/tiny.png", (0, os.stat(f"out/{INDEX}").st_mtime + (1 if newer else -1)))
    if newer:
        with pytest.raises(tmseg.DataError, match="edited"):
            gmm(stored / "tiny.png")
    else:
        gmm(stored / "tiny.png")
        assert index()["stages"][-1]["stage"] == "superpixel-gmm"


def test_runs_at_the_same_time_do_not_mix(corpus):
    masking = [*COMMAND, "mask", "--iterations", "0", "-o", "out/"]
    runs = [subprocess.Popen([*masking, corpus.truth / f"{key}.png"]) for key in "abcd"]
    assert [each.wait() for each in runs] == [0] * 4 and index()["keys"] == list("abcd")
    for key in "abcd":
        assert np.array_equal(Image.open(f"out/{key}.png"), Image.open(corpus.truth / f"{key}.png"))


def test_results_among_the_photographs_are_not_photographs():
    call("superpixel-gmm", "photos", "-o", "photos/labels/")
    call("render", "photos/labels/a.png", "-o", "photos/overlay.png")
    retouch("photos/labels/b.png", keep_chunk=False)
    call("describe", "photos", "--recursive", "-o", "d.npz")
    assert tmseg.open_artifact("d.npz").keys == list("abcd")


def test_a_single_result_under_any_name_finds_its_image():
    call("superpixel-gmm", "photos/b.png", "-o", "regions.png")
    call("refine", "regions.png", "--images", "photos", "-o", "refined.png")
    for images in ("photos", "photos/b.png"):
        call("render", "refined.png", "--images", images, "-o", "overlay.png")
    call("superpixel-gmm", "photos/b.png", "--regions", "refined.png", "-o", "again.npz")
    assert list(arrays("again.npz")) == ["b"]


def test_an_edited_pixel_leaves_the_masks_units_alone(corpus):
    call("fit-lda", corpus.words, "--iterations", 1, "-o", "out/")
    call("mask", "out/b.png", "--size", 5, "-o", "clean.png")
    retouch("out/b.png")
    call("mask", "out/b.png", "--size", 5, "-o", "edited.png")
    clean = np.array(Image.open("clean.png"))
    assert (clean != Image.open("edited.png")).sum() <= 1 < (clean != Image.open("out/b.png")).sum()


def test_the_picture_of_a_hierarchy_is_not_cut():
    call("regions", ROOT / "tests/artifacts/v1/hierarchy.npz", "-o", "contours.png")
    with pytest.raises(tmseg.DataError, match=r"FILE\.npz"):
        call("regions", "contours.png", "--count", 2, "-o", "x.png")
