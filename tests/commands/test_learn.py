"""`learn`, `relabel` and `tmseg.learn`, on painted images."""

import logging
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import tmseg
from helpers import arrays, call, painted, refused, same, save
from tmseg.io.output.destination import Destination
from tmseg.stages.run import Run
from tmseg.stages.writing import write
from tmseg.supervised import cross_fitting

QUICK = {"features": "texture", "tokens": 300, "jobs": 1}
FLAGS = "--features", "texture", "--tokens", 300, "--steps", 30
NAMES = ["sky", "grass", "road"]


def scenes(count, first=0):
    return tuple(map(list, zip(*(painted(seed) for seed in range(first, first + count)))))


def accuracy(model, seed=9):
    image, labels = painted(seed)
    return (model.predict(image) == labels).mean()


def strokes_on(labels, unpainted):
    layer = np.full(labels.shape, unpainted, np.uint8)
    for row in (8, 64):
        layer[row : row + 2, 4:-4] = labels[row : row + 2, 4:-4]
    return layer


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """Four images, masks for three of them, and the model that the command makes."""
    root = tmp_path_factory.mktemp("taught")
    for key, image, labels in zip("abcd", *scenes(4)):
        save(root / "images" / f"{key}.png", image)
        save(root / ("masks" if key < "d" else "spare") / f"{key}.png", labels)
    (root / "names.txt").write_text("sky:1,2,3::\ngrass:4,5,6::\nroad:7,8,9::\n")
    truth = "--truth", root / "masks", "--names", root / "names.txt"
    said = call("learn", root / "images", *truth, *FLAGS, "-j", 2, "-o", root / "model.npz")
    (root / "said.txt").write_text(said)
    return root


def test_the_command_reports_and_its_classes_travel_into_the_labels(taught, tmp_path):
    said = (taught / "said.txt").read_text()
    assert "1 of 4 images have no mask" in said
    assert "IoU on held-out images" in said
    assert all(f"  {name} " in said for name in NAMES)
    call("segment", taught / "images", "--model", taught / "model.npz", "-o", f"{tmp_path}/")
    picture = Image.open(tmp_path / "d.png")
    assert (np.array(picture) == painted(3)[1]).mean() > 0.98
    assert picture.getpalette()[:9] == list(range(1, 10))
    scores = tmseg.evaluate(tmp_path / "d.png", taught / "spare")
    assert scores.scores["miou"] > 0.95


def test_arrays_on_one_thread_give_the_commands_model(taught, tmp_path):
    model = tmseg.learn(*scenes(3), names=taught / "names.txt", steps=30, **QUICK)
    model.save(tmp_path / "model.npz")
    assert (tmp_path / "model.npz").read_bytes() == (taught / "model.npz").read_bytes()
    image = painted(5)[0]
    for other in (tmseg.load(taught / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(other.predict(image), model.predict(image))
    assert list(model.ious) == NAMES


def test_an_unlike_image_is_the_least_sure(taught, tmp_path):
    save(tmp_path / "new" / "like.png", painted(7)[0])
    save(tmp_path / "new" / "unlike.png", np.random.default_rng(0).integers(0, 256, (72, 96), "u1"))
    call("segment", tmp_path / "new", "--model", taught / "model.npz", "-o", tmp_path / "l.npz")
    like, unlike = (
        record.notes["confidence"] for record in tmseg.open_artifact(tmp_path / "l.npz")
    )
    assert 0 < unlike < like <= 1


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (1100, 1300)])
def test_a_model_labels_any_size(taught, shape):
    image, labels = (cv2.resize(a, shape[::-1], interpolation=0) for a in painted(6))
    given = tmseg.load(taught / "model.npz").predict(image)
    assert given.shape == shape
    assert min(shape) < 9 or (given == labels).mean() > 0.95


def test_with_dinov2(needs_network, tmp_path):
    tmseg.learn(*scenes(2), tokens=100, steps=10, jobs=1).save(tmp_path / "model.npz")
    assert accuracy(tmseg.load(tmp_path / "model.npz")) > 0.95


def test_strokes_on_255_and_on_0(caplog):
    image, labels = painted(0)
    model = tmseg.learn(image, strokes_on(labels, 255), **QUICK)
    assert (model.predict(image) == labels).mean() > 0.95
    from_one = strokes_on(labels + 1, 0)
    with pytest.raises(tmseg.DataError, match="truth_void"):
        tmseg.learn(image, from_one, **QUICK)
    caplog.clear()
    with caplog.at_level(logging.INFO, "tmseg"):
        shifted = tmseg.learn(image, from_one, truth_void=0, **QUICK)
    assert np.array_equal(shifted.predict(image), model.predict(image) + 1)
    assert "borders by colour" in caplog.text


def test_the_estimate_does_not_flatter_masks_that_cannot_be_learnt():
    """Each image swaps the two classes its own way, which only its own pixels could reveal."""
    images, masks = scenes(4)
    masks = [((mask == 0) ^ (n % 2)).astype(np.uint8) for n, mask in enumerate(masks)]
    assert max(tmseg.learn(images, masks, steps=20, **QUICK).ious.values()) < 0.4


def specks(seed, gain=1.0):
    random = np.random.default_rng(seed)
    mask = cv2.dilate((random.random((96, 96)) < 0.004).astype(np.uint8), np.ones((3, 3)))
    grey = gain * (150 - 25 * mask + random.normal(0, 5, mask.shape))
    return grey.astype(np.uint8), mask


def test_specks_smaller_than_a_token_survive_in_a_darker_and_larger_image():
    model = tmseg.learn(
        *map(list, zip(*map(specks, range(3)))), **QUICK | {"tokens": 64, "steps": 50}
    )
    image, mask = (np.tile(each, (1, 14)) for each in specks(5, gain=0.7))
    given = model.predict(image)
    assert (given & mask).sum() / (given | mask).sum() > 0.8


def test_dabs_on_a_few_dots_find_them_all(needs_network):
    random, mask = np.random.default_rng(1), np.zeros((400, 400), np.uint8)
    dots, drawn = random.integers(2, 38, (40, 2)) * 10, np.full(mask.shape, 255, np.uint8)
    drawn[105:109, 20:380] = drawn[20:380, 255:259] = 0
    for number, (row, column) in enumerate(dots):
        mask[row : row + 3, column : column + 3] = 1
        drawn[row : row + 3, column : column + 3] = 1 if number < 8 else 255
    image = (60 + 120 * mask + random.normal(0, 6, mask.shape)).astype(np.uint8)
    found = tmseg.learn(image, drawn, tokens=200, steps=50).predict(image).astype(np.uint8)
    assert cv2.connectedComponents(found)[0] == cv2.connectedComponents(mask)[0]


def test_a_tile_of_one_class_is_labelled_so(needs_network):
    def scene(seed, level=0.3):
        blobs = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(96, 96)), (0, 0), 5)
        mask = (blobs / blobs.std() > level).astype(np.uint8)
        return np.uint8(70 + 100 * mask + 8 * blobs.T / blobs.std()), mask

    model = tmseg.learn(*map(list, zip(*map(scene, range(3)))), tokens=144, steps=50)
    for image, mask in scene(5, -9), scene(6, 9):
        assert (model.predict(image) == mask).mean() > 0.99


def test_plain_lines_are_labelled_with_no_dinov2(needs_network, monkeypatch, tmp_path):
    def scene(seed):
        random, mask = np.random.default_rng(seed), np.zeros((112, 112), np.uint8)
        cv2.polylines(mask, [random.integers(112, size=(6, 2))], False, 1)
        return np.uint8(60 + 120 * mask + random.normal(0, 6, mask.shape)), mask

    model = tmseg.learn(*map(list, zip(*map(scene, range(3)))), tokens=100, steps=60)
    model.save(tmp_path / "model.npz")
    monkeypatch.setattr("tmseg.features.backbones.dinov2.network.Network.grid_tokens", None)
    image, mask = scene(7)
    found = tmseg.load(tmp_path / "model.npz").predict(image)
    assert (found & mask).sum() > 0.8 * (found | mask).sum()


def test_the_head_keeps_a_class_that_only_one_image_shows():
    images, masks = map(list, zip(*map(specks, range(3))))
    images[0][24:60, 24:60], masks[0][24:60, 24:60] = 240, 2
    model = tmseg.learn(images, masks, **QUICK | {"tokens": 64, "steps": 20})
    assert model.ious["2"] is None
    assert (model.predict(images[0])[24:60, 24:60] == 2).mean() > 0.9


def test_images_past_those_that_are_kept_still_teach(monkeypatch):
    monkeypatch.setattr(cross_fitting, "_KEPT_BYTES", 0)
    images, masks = scenes(4)
    masks = [np.where(mask == n % 3, mask, 255).astype(np.uint8) for n, mask in enumerate(masks)]
    assert accuracy(tmseg.learn(images, masks, names=NAMES, steps=20, **QUICK)) > 0.9


def test_the_scale_is_chosen_when_none_is_given():
    model = tmseg.learn(*scenes(2), features="texture", steps=30, jobs=1)
    assert accuracy(model) > 0.98


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.zeros((72, 96), np.uint8), "only one class"),
        (np.full((72, 96), -1), "no labelled pixel"),
        (painted(0, (40, 50))[1], "the truth is 50x40"),
        (np.arange(72 * 96).reshape(72, 96) // 9, "seem to number objects"),
    ],
)
def test_masks_that_cannot_teach_are_refused(mask, message):
    with pytest.raises(tmseg.DataError, match=message):
        tmseg.learn(painted(0)[0], mask, **QUICK)


@pytest.mark.parametrize("name", ["readout", "ids", "token_sides", "head_3", "colours", "gauge"])
def test_a_damaged_model_is_refused(taught, tmp_path, name):
    saved = tmseg.open_artifact(taught / "model.npz")
    damaged = replace(saved, shared=saved.shared | {name: saved.shared[name][1:]})
    write(damaged, Destination(str(tmp_path / "bad.npz"), maps=False), Run())
    with pytest.raises(tmseg.DataError, match=r"bad\.npz"):
        tmseg.load(tmp_path / "bad.npz")


def classes_in(path):
    return {each.id: each.name for each in tmseg.open_artifact(path).header.classes}


@pytest.mark.parametrize(
    ("text", "names", "ids", "classes"),
    [
        ("0=sky,2=sky,1=void", None, [0, -1, 0], {0: "sky"}),
        ("2=0", None, [0, 1, 0], {0: "0", 1: "1"}),
        ("0=1,1=0", None, [1, 0, 2], {0: "0", 1: "1", 2: "2"}),
        ("1=road,2=1,7=road", None, [0, 1, 1], {0: "0", 1: "road"}),
        ("0=road,1=sky", NAMES, [2, 0, 5], {0: "sky", 1: "grass", 2: "road", 5: "5"}),
    ],
)
def test_relabel_by_a_map(corpus, tmp_path, text, names, ids, classes):
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    call("mask", corpus.topics, "-o", tmp_path / "old.npz")
    listed = ["--names", tmp_path / "names.txt"] if names else []
    call("relabel", tmp_path / "old.npz", "--map", text, *listed, "-o", tmp_path / "new.npz")
    expected = {key: np.take(ids, old) for key, old in arrays(tmp_path / "old.npz").items()}
    assert same(arrays(tmp_path / "new.npz"), expected)
    assert classes_in(tmp_path / "new.npz") == classes


def test_topics_named_by_one_mask_keep_their_names_in_new_batches(corpus, tmp_path):
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    truth, named = (
        ("--truth", corpus.truth / "a.png", "--names", tmp_path / "names.txt"),
        tmp_path / "named.npz",
    )
    assert "-> grass" in call("relabel", corpus.topics, *truth, "-o", named)
    assert accuracy(tmseg.load(named, refine="none")) > 0.85
    call("infer", corpus.words, "--model", named, "-o", tmp_path / "inferred.npz")
    assert classes_in(tmp_path / "inferred.npz") == dict(enumerate(NAMES))
    assert tmseg.evaluate(tmp_path / "inferred.npz", corpus.truth).scores["miou"] > 0.75


def test_a_models_relabellings_add_up(taught, tmp_path):
    once, twice, thrice = (tmp_path / f"{n}.npz" for n in range(3))
    call("relabel", taught / "model.npz", "--map", "grass=ground,road=ground", "-o", once)
    call("relabel", once, "--map", "sky=void", "-o", twice)
    image = painted(4)[0]
    before = tmseg.load(taught / "model.npz").predict(image)
    tmseg.load(twice).save(thrice)
    assert np.array_equal(tmseg.load(thrice).predict(image), np.take([-1, 1, 1], before))
    assert classes_in(thrice) == {1: "ground"}
    call("relabel", once, "--truth", taught / "spare", "--images", taught / "images", "-o", thrice)
    assert len(np.unique(tmseg.load(thrice).predict(image))) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [("sky", "is not like"), ("9=sea", "no label 9"), ("skye=sea", "'sky'"), ("0=a,0=b", "twice")],
)
def test_a_faulty_map_is_refused(taught, tmp_path, text, message):
    with pytest.raises(tmseg.SettingError, match=message):
        call("relabel", taught / "model.npz", "--map", text, "-o", tmp_path / "new.npz")


def test_a_model_alone_needs_the_masks_images(taught, tmp_path):
    arguments = taught / "model.npz", "--truth", taught / "masks", "-o", tmp_path / "new.npz"
    assert "--images" in refused("relabel", *arguments, status=2)
