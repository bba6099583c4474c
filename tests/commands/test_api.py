"""The library: the commands' results, an untouched host, and no argument that crashes it."""

import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import tmseg
from helpers import ROOT, arrays, call, painted, same

PHOTO = painted(1)[0]
METHODS = [
    {"method": "gmm", "classes": 3},
    {"method": "contours", "features": "local", "count": 3},
    {"features": "texture", "topics": 3, "words": 12, "refine": "images", "seed": 4},
]


def flags(options):
    return [f"--{name}={value}" for name, value in options.items()]


@pytest.mark.parametrize("options", METHODS)
def test_files_and_arrays_give_the_commands_result(corpus, tmp_path, options):
    call("segment", corpus.images, *flags(options), "-o", f"{tmp_path}/all/")
    written = {key: np.array(Image.open(tmp_path / f"all/{key}.png")) for key in "abcd"}
    assert same(tmseg.segment(corpus.images, **options), written)
    call("segment", corpus.images / "b.png", *flags(options), "-o", tmp_path / "b.png")
    expected, opaque = np.array(Image.open(tmp_path / "b.png")), np.full(PHOTO.shape[:2], 255, "u1")
    assert np.array_equal(tmseg.segment(corpus.images / "b.png", **options), expected)
    for form in (PHOTO, PHOTO * np.uint16(257), PHOTO / 255, np.dstack([PHOTO, opaque])):
        assert np.array_equal(tmseg.segment(form, key="b", **options), expected)
    for several in ([PHOTO, PHOTO[..., 0]], np.stack([PHOTO] * 2)):
        assert list(tmseg.segment(several, **options)) == ["0", "1"]


@pytest.mark.parametrize("options", METHODS)
def test_a_saved_model_predicts_as_it_did_and_as_the_command_does(corpus, tmp_path, options):
    model, path = tmseg.fit(corpus.images, **options | {"seed": 0}), tmp_path / "model.npz"
    model.save(path)
    call("segment", corpus.images / "b.png", "--model", path, "-o", tmp_path / "b.npz")
    for each in (model, tmseg.load(path)):
        assert np.array_equal(each.predict(PHOTO, key="b"), arrays(tmp_path / "b.npz")["b"])
    assert np.array_equal(tmseg.segment(PHOTO, model=model), model.predict(PHOTO))


def test_errors_name_the_argument():
    for options, hint in (
        ({"topics": 0}, "^topics must be"),
        ({"max_side": -1}, "^max_side must be"),
        ({"topic": 3}, "did you mean 'topics'"),
        ({"method": "gmm", "count": 3}, "^count does not apply to method gmm"),
    ):
        with pytest.raises(tmseg.SettingError, match=hint):
            tmseg.segment(PHOTO, **options)


def test_the_host_is_left_alone():
    script = """
import os, sys, warnings, cv2, numpy, scipy.linalg, scipy.optimize, scipy.special, sklearn.mixture
import numba, skimage.measure, skimage.segmentation, threadpoolctl
from PIL import Image
def state():
    pools = [each["num_threads"] for each in threadpoolctl.threadpool_info()]
    ignored = [each for each in warnings.filters if each[0] == "ignore"]
    return Image.MAX_IMAGE_PIXELS, ignored, dict(os.environ), cv2.getNumThreads(), pools
threadpoolctl.threadpool_limits(2), cv2.setNumThreads(2)
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
before = state()
import tmseg
assert "onnxruntime" not in sys.modules and os.environ.pop("ORT_DISABLE_TELEMETRY") == "1"
photo = numpy.random.default_rng(0).integers(0, 255, (40, 40, 3), "u1")
for options in ({"method": "gmm", "classes": 1}, {"features": "texture"}):
    tmseg.segment(photo, **options)
assert state() == before, (state(), before)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("command", "table", "flag", "same_as"),
    [
        ("regions", "threshold = 0.9", ["--count", 3], []),
        ("regions", "count = 9", ["--threshold", 0.1], []),
        ("mask", "auto = true", ["--size", 3], []),
        ("mask", "size = 5", ["--auto"], []),
        ("segment", "threshold = 0.9\nmethod = 'contours'\nfeatures = 'local'", ["--count", 3],
         ["--method", "contours", "--features", "local"]),
        ("segment", "method = 'contours'\nfeatures = 'local'", ["--method", "gmm"], []),
        ("segment", "model = 'gone.npz'", ["--features", "texture"], []),
        ("refine", "images = ['gone']", ["--regions", "labels.npz"], []),
    ],
)  # fmt: skip
def test_a_flag_beats_its_rival_in_the_config(tmp_path, monkeypatch, command, table, flag, same_as):
    monkeypatch.chdir(ROOT / "tests/artifacts/v1")
    source = {"regions": "hierarchy.npz", "segment": "tiny.png"}.get(command, "topics.npz")
    (tmp_path / "c.toml").write_text(f"[{command}]\n{table}")
    call(command, source, *flag, "--config", tmp_path / "c.toml", "-o", tmp_path / "a.npz")
    call(command, source, *flag, *same_as, "-o", tmp_path / "b.npz")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()


def spoilt(value, rng):
    """The argument as a careless caller might pass it."""
    if isinstance(value, tmseg.Hierarchy):
        name = rng.choice(value._fields)
        return value._replace(**{name: spoilt(getattr(value, name), rng)})
    if not isinstance(value, np.ndarray):
        return [-5, 0, 2.5, float("nan"), 10**12, "x", None][rng.integers(7)]
    poisoned = value.astype(float if rng.random() < 0.5 else np.int64)
    poisoned.flat[rng.integers(value.size)] = np.nan if poisoned.dtype == float else 2**32 + 1
    shapes = value[:0], value[1:], value[None], value[0], value[::-1], value.T
    forms = [poisoned, -2 - value.astype(np.int64), value.astype(str), *shapes]
    return forms[rng.integers(len(forms))]


def public_calls():
    image, labels = painted(0, (20, 24))
    strength = np.random.default_rng(0).random(labels.shape)
    tree, labels = tmseg.build_hierarchy(strength), labels.astype(np.int32)
    texture = {"images": image, "features": "texture", "refine": "none"}
    return {
        "cut": {"hierarchy": tree, "count": 3},
        "contour_map": {"hierarchy": tree, "regions": tree.regions},
        "build_hierarchy": {"strength": strength},
        "suppress": {"strength": strength},
        "thin": {"mask": labels > 0},
        "label_boundaries": {"labels": labels},
        "vote": {"labels": labels, "regions": labels},
        "snap_to_edges": {"labels": labels, "image": image / 255, "radius": 2},
        "frequency_mask": {"labels": labels, "size": 3, "iterations": 1},
        "connection_mask": {"labels": labels, "size": 3, "proportion": 0.3},
        "choose_mask": {"labels": labels},
        "filterbank_descriptors": {"image": image / 255, "patch": 4},
        "texture_descriptors": {"image": image / 255, "patch": 4},
        "superpixel_gmm": {"image": image / 255, "superpixels": labels},
        "fit_codebook": {"descriptors": strength, "words": 3},
        "segment": texture | {"topics": 2, "words": 4, "patch": 4, "max_side": 30, "jobs": 1},
    }


def test_a_spoilt_argument_is_refused_or_gives_a_finite_result():
    rng = np.random.default_rng(0)
    for name, arguments in public_calls().items():
        function, refusals = getattr(tmseg, name), 0
        function(**arguments)
        for _ in range(30):
            victim = rng.choice(sorted(arguments.keys() - {"features", "refine"}))
            try:
                result = function(**arguments | {victim: spoilt(arguments[victim], rng)})
            except tmseg.TmsegError as error:
                refusals += 1
                assert "--" not in str(error)
            else:
                assert not isinstance(result, np.ndarray) or np.isfinite(result).all(), name
        assert refusals, name


def test_wide_ids_are_never_truncated():
    with pytest.raises(tmseg.DataError, match="ids from 0"):
        tmseg.frequency_mask(np.array([[1, 2**32 + 1]]))


def test_the_examples_in_the_docs_run(corpus, tmp_path, monkeypatch, needs_network):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").symlink_to(corpus.images)
    (tmp_path / "truth").symlink_to(corpus.truth)
    Image.fromarray(PHOTO).save("photo.jpg")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(
            block.replace('learn("photos/", "truth/"', 'learn("photos/", "truth/", steps=10'), names
        )
    assert names["regions"].shape == PHOTO.shape[:2]
