"""Windows and planes against the whole image, with a model whose answer is plain."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import tmseg
from tmseg.core.header import HeaderFacts, Kind, LabelClass
from tmseg.core.raster import WindowSpan
from tmseg.core.settings.images import ImageSettings
from tmseg.io.images.sources import given_images
from tmseg.io.output.destination import Destination
from tmseg.segmenters import applying, classes
from tmseg.stages.run import Run
from tmseg.stages.writing import label_arrays, write


@dataclass(frozen=True)
class Bright(tmseg.Segmenter):
    """Bright where the mean of 5x5 pixels is."""

    numbered: bool = False
    by_window = True

    def window_spans(self, length):
        return [
            WindowSpan(slice(at, min(at + 32, length)), slice(max(at - 8, 0), min(at + 40, length)))
            for at in range(0, length, 32)
        ]

    def artifact(self):
        raise NotImplementedError

    def header(self, images):
        classes = LabelClass(0, "background"), LabelClass(1, "bright")
        header = images.after(
            "segment", {}, Kind.LABELS, HeaderFacts(objects=self.numbered or None), True
        )
        return type(header)(**vars(header) | {"classes": classes})

    def label(self, image):
        record = self.with_probabilities(image)
        del record.arrays["probabilities"]
        return record

    def with_probabilities(self, image):
        share = ndimage.correlate(image.arrays["image"][..., 0], np.full((5, 5), 1 / 25))
        arrays = {"labels": np.int32(share > 0.5), "probabilities": np.dstack([1 - share, share])}
        if self.numbered:
            arrays["objects"] = ndimage.label(arrays["labels"])[0]
        return tmseg.Record(image.key, Kind.LABELS, image.geometry, arrays, {"confidence": 0.5})


def clouds(*shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 3)
    return np.uint8(noise > 0) * np.uint8(255)


@pytest.fixture
def small_windows(monkeypatch):
    return lambda: monkeypatch.setattr(applying, "_ALWAYS_WHOLE", 0)


@pytest.mark.parametrize("shape", [(100, 150), (33, 97), (3, 70, 50)])
def test_windows_give_what_the_whole_gives(small_windows, shape):
    model, image, axes = Bright(ImageSettings(0)), clouds(*shape), "ZYX"[-len(shape) :]
    labels, shares = model.predict(image, axes=axes), model.predict_proba(image, axes=axes)
    assert labels.shape == shape and np.array_equal(shares.argmax(axis=-1), labels)
    small_windows()
    assert np.array_equal(model.predict(image, axes=axes), labels)
    assert np.array_equal(model.predict_proba(image, axes=axes), shares)


@pytest.mark.parametrize("shape", [(300, 900), (505, 760)])
def test_a_learnt_model_gives_by_window_what_it_gives_whole(small_windows, monkeypatch, shape):
    truth = clouds(*shape) // 255
    image = np.uint8(truth * 40 + np.random.default_rng(1).integers(200, size=shape))
    part = np.s_[:100, :100]
    model = tmseg.learn([image[part]], [truth[part]], features="texture", steps=10)
    whole = model.predict_proba(image)
    small_windows()
    monkeypatch.setattr(classes, "_WINDOW_FLOATS", 1)
    assert len(model.window_spans(shape[1])) > 2
    gaps = np.abs(model.predict_proba(image) - whole)
    assert np.mean(gaps > 1e-3) < 2e-4 and np.mean(gaps > 1e-2) < 1e-5


def test_far_coarser_pixels_than_the_taught_ones_are_refused(tmp_path):
    image = clouds(60, 60)
    for name, pixels in ("fine", 30), ("coarse", 1):
        stated = {"resolution": (pixels, pixels), "metadata": {"unit": "um"}}
        tifffile.imwrite(tmp_path / f"{name}.tif", image, imagej=True, **stated)
    model = tmseg.learn(tmp_path / "fine.tif", image // 255, features="texture", steps=1)
    with pytest.raises(tmseg.DataError, match="30 times as wide"):
        model.predict(tmp_path / "coarse.tif")
    assert tmseg.segment(tmp_path / "coarse.tif", model=model, scale=1).shape == (60, 60)


def test_an_object_that_crosses_windows_is_one(small_windows):
    model, image = Bright(ImageSettings(0), numbered=True), clouds(100, 150)
    whole = model.predict(image)
    small_windows()
    pairs = np.unique([whole.ravel(), model.predict(image).ravel()], axis=1)
    assert whole.max() > 3 and len(pairs[0]) == len(set(pairs[0])) == len(set(pairs[1]))


@pytest.mark.parametrize("output", ["out.tif", "out/", "out.npz"])
def test_every_output_takes_a_stack_by_window(small_windows, tmp_path, output):
    model, path = Bright(ImageSettings(0)), tmp_path / "in.tif"
    tifffile.imwrite(path, clouds(3, 70, 50), imagej=True, metadata={"axes": "ZYX"})
    whole = model.predict(path)
    small_windows()
    labels = model.apply(given_images({"in": path}, model.reading))
    write(labels, Destination(f"{tmp_path}/{output}"), Run())
    if output == "out.npz":
        found = [record.arrays["labels"] for record in tmseg.open_artifact(tmp_path / output)]
    else:
        found = tifffile.imread(tmp_path / output.replace("/", "/in.tif"))
    assert np.array_equal(found, whole)


def _stack(axes, *shape):
    return given_images({"in": clouds(*shape)}, ImageSettings(0, axes=axes))


def test_a_stack_s_planes_can_be_loaded_again_and_in_any_order():
    labels = Bright(ImageSettings(0, axes="ZYX"), numbered=True).apply(_stack("ZYX", 4, 40, 50))
    backwards = [labels.load(key).arrays["objects"] for key in labels.keys[::-1]]
    forwards = [record.arrays["objects"] for record in labels]
    assert np.max(forwards) > 1 and np.array_equal(backwards[::-1], forwards)


def test_reading_a_large_image_labels_nothing(small_windows, monkeypatch):
    small_windows()
    labels = Bright(ImageSettings(0)).apply(_stack(None, 70, 50))
    monkeypatch.setattr(Bright, "label", None)
    data = labels.read("in")
    monkeypatch.undo()
    assert labels.decode(data).arrays["labels"].shape == (70, 50)


class Sure(Bright):
    """It learnt from images of 70 rows, and is sure of each object to 0.75."""

    def has_learnt_from(self, image):
        return image.size[0] == 70

    def label(self, image):
        record = super().label(image)
        numbers = range(1, record.arrays["objects"].max() + 1)
        return record.with_confidences(dict.fromkeys(numbers, 0.75))


@pytest.mark.parametrize("shape", [(70, 90), (71, 90), (2, 70, 90)])
@pytest.mark.parametrize("in_windows", [False, True])
def test_labels_keep_their_notes(small_windows, in_windows, shape):
    if in_windows:
        small_windows()
    axes = "ZYX"[-len(shape) :]
    for record in Sure(ImageSettings(0, axes=axes), numbered=True).apply(_stack(axes, *shape)):
        numbers = np.unique(record.arrays["objects"][:, :])[1:].tolist()
        assert numbers and record.confidences == dict.fromkeys(numbers, 0.75)
        assert record.notes.get("taught", False) == (shape[-2] == 70)


class BrightestPlane(Bright):
    """Marks, at each place, the planes that are as bright as any in the volume."""

    by_volume = True

    def label_volume(self, planes, probabilities):
        planes = list(planes)
        values = np.array([plane.arrays["image"][..., 0] for plane in planes])
        return [
            tmseg.Record(plane.key, Kind.LABELS, plane.geometry, {"labels": np.int32(brightest)})
            for plane, brightest in zip(planes, values == values.max(axis=0))
        ]


def test_a_model_that_labels_volumes_gets_one_time_point_at_a_time():
    image = np.random.default_rng(0).integers(256, size=(2, 5, 20, 30), dtype=np.uint8)
    model = BrightestPlane(ImageSettings(0))
    assert np.array_equal(model.predict(image, axes="TZYX"), image == image.max(1, keepdims=True))
    planes = model.predict(image[0], axes="TYX")
    assert np.array_equal(planes, Bright(ImageSettings(0)).predict(image[0], axes="TYX"))


def test_a_set_with_no_readable_image_says_why(tmp_path):
    tifffile.imwrite(tmp_path / "cut.tif", clouds(200, 200), compression="zlib")
    (tmp_path / "cut.tif").write_bytes((tmp_path / "cut.tif").read_bytes()[:-300] + bytes(300))
    with pytest.raises(tmseg.DataError, match=r"can be read; \S+cut.tif: \w+"):
        tmseg.segment(tmp_path, method="gmm", skip_bad=True)


def test_a_stack_of_objects_with_a_damaged_plane_is_skipped_whole(tmp_path, caplog):
    path = tmp_path / "stack.tif"
    tifffile.imwrite(
        path,
        clouds(4, 40, 50),
        metadata={"axes": "ZYX"},
        photometric="minisblack",
        compression="zlib",
    )
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[2].dataoffsets[0])
        file.write(bytes(20))
    images = given_images({"stack": path, "plain": clouds(40, 50)}, ImageSettings(0), skip_bad=True)
    labels = Bright(ImageSettings(0), numbered=True).apply(images)
    assert list(label_arrays(labels, Run())) == ["plain"]
    (warning,) = caplog.messages
    assert "stack.tif (stack@z1, stack@z2, stack@z3 and 1 more): cannot read" in warning


def test_a_plane_s_task_can_be_sent_to_another_process():
    labels = Bright(ImageSettings(0, axes="ZYX")).apply(_stack("ZYX", 2, 40, 50))
    sent = pickle.loads(pickle.dumps(labels.fetch("in@z2")))
    assert np.array_equal(sent().arrays["labels"], labels.load("in@z2").arrays["labels"])


def test_windows_keep_a_tiff_s_orientation(small_windows, tmp_path):
    small_windows()
    tifffile.imwrite(tmp_path / "in.tif", clouds(70, 50), extratags=[(274, "H", 1, 3)])
    images = given_images({"in": tmp_path / "in.tif"}, ImageSettings(0))
    assert Bright(ImageSettings(0)).apply(images).load("in").notes["orientation"] == 3


def test_bodies_of_a_volume_are_followed_in_time_and_not_joined_in_depth():
    class Layers(BrightestPlane):
        """What is bright in each plane is a body of its own."""

        def label_volume(self, planes, probabilities):
            found = list(map(self.label, planes))
            for depth, record in enumerate(found, 1):
                record.arrays["objects"] = record.arrays["labels"] * depth
            return found

    image = np.zeros((2, 3, 30, 30), np.uint8)
    image[..., 10:20, 10:20] = 255
    objects = Layers(ImageSettings(0), numbered=True).predict(image, axes="TZYX")
    assert objects[..., 15, 15].tolist() == [[1, 2, 3], [1, 2, 3]]
