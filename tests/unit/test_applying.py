"""Windows and planes against the whole image, with a model whose answer is plain."""

from dataclasses import dataclass

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import tmseg
from tmseg.core.header import Facts, Kind, LabelClass
from tmseg.core.raster import Stretch
from tmseg.core.settings.images import ImageSettings
from tmseg.io.images.sources import given_images
from tmseg.io.output.destination import Destination
from tmseg.segmenters import applying, classes
from tmseg.stages.run import Run
from tmseg.stages.writing import write


@dataclass(frozen=True)
class Bright(tmseg.Segmenter):
    """Bright where the mean of 5x5 pixels is."""

    numbered: bool = False
    by_window = True

    def stretches(self, length):
        return [
            Stretch(slice(at, min(at + 32, length)), slice(max(at - 8, 0), min(at + 40, length)))
            for at in range(0, length, 32)
        ]

    def artifact(self):
        raise NotImplementedError

    def header(self, images):
        classes = LabelClass(0, "background"), LabelClass(1, "bright")
        header = images.after(
            "segment", {}, Kind.LABELS, Facts(objects=self.numbered or None), True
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


@pytest.mark.parametrize("shape", [(300, 900), (505, 660)])
def test_a_learnt_model_gives_by_window_what_it_gives_whole(small_windows, monkeypatch, shape):
    truth = clouds(*shape) // 255
    image = np.uint8(truth * 40 + np.random.default_rng(1).integers(200, size=shape))
    part = np.s_[:100, :100]
    model = tmseg.learn([image[part]], [truth[part]], features="texture", steps=10)
    whole = model.predict_proba(image)
    small_windows()
    monkeypatch.setattr(classes, "_WINDOW_FLOATS", 1)
    assert len(model.stretches(shape[1])) > 2
    assert np.abs(model.predict_proba(image) - whole).max() < 1e-3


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
