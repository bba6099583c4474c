"""`tmseg.evaluate`: class scores against plain references, soft maps, gates and bad arguments."""

import json

import numpy as np
import pytest
from scipy import ndimage
from scipy.io import savemat
from sklearn import metrics

import tmseg
from helpers import blobs, save, scores
from tmseg.core.records import digest
from tmseg.maps.toolbox_suppression import toolbox_suppress
from tmseg.metrics import matching
from tmseg.metrics.boundary import recall_at_half_precision

TRUTH = blobs(np.random.default_rng(0), (60, 80), 4)
LABELS = np.roll(TRUTH, 3, axis=1)
LINES = tmseg.thin(tmseg.label_boundaries(TRUTH))
SOFT = ndimage.gaussian_filter(LINES * 1.0, 1.5) * 2


def plain_boundary_iou(labels, truths, ids, width):
    def band(mask):
        return mask & ~ndimage.binary_erosion(mask, np.ones((3, 3)), width)

    ious = []
    for id_ in ids:
        found = np.array([band((f == id_) & (t >= 0)) for f, t in zip(labels, truths)])
        true = np.array([band(t == id_) for t in truths])
        ious.append((found & true).sum() / (found | true).sum())
    return np.mean(ious)


@pytest.mark.filterwarnings("ignore:y_pred contains")
@pytest.mark.parametrize("match", ["none", "many-to-one"])
@pytest.mark.parametrize("seed", range(3))
def test_class_scores_match_scikit_learn(seed, match):
    rng = np.random.default_rng(seed)
    labels = np.array([blobs(rng, (90, 120), 6) for _ in range(3)])
    truths = np.array([blobs(rng, (90, 120), 5) - 1 for _ in range(3)])
    result = tmseg.evaluate(list(labels), list(truths), match=match, boundary_scores="no")
    true = truths[truths >= 0]
    if match == "many-to-one":
        labels = metrics.confusion_matrix(labels[truths >= 0], true).argmax(axis=1)[labels]
    found = labels[truths >= 0]
    expected = {
        "accuracy": metrics.accuracy_score(true, found),
        "mean_accuracy": metrics.balanced_accuracy_score(true, found),
        "miou": metrics.jaccard_score(true, found, average="macro"),
        "dice": metrics.f1_score(true, found, average="macro"),
        "boundary_iou": plain_boundary_iou(labels, truths, np.union1d(true, found), 3),
    }
    assert {name: result.scores[name] for name in expected} == pytest.approx(expected)
    confusion = result.document()["confusion"]
    assert confusion["matrix"] == metrics.confusion_matrix(true, found).tolist()


def test_a_void_class_is_no_class_on_either_side():
    result = tmseg.evaluate(LABELS, TRUTH, names=["a", "b", "c", "d"], truth_void="a")
    assert list(result.classes) == ["b", "c", "d"]
    assert sum(result.document()["confusion"]["no_class"]) == ((LABELS == 0) & (TRUTH > 0)).sum()


def test_arrays_files_and_the_command_agree(tmp_path):
    labels, truth = {"a": LABELS, "b": TRUTH.T}, {"a": TRUTH, "b": LABELS.T}
    for key in labels:
        save(tmp_path / f"found/{key}.png", labels[key].astype(np.uint8))
        save(tmp_path / f"truth/{key}_mask.png", truth[key].astype(np.uint8))
    (tmp_path / "names.txt").write_text("a\nb\nc\nd\n")
    names, folders = tmp_path / "names.txt", (tmp_path / "found", tmp_path / "truth")
    printed = scores(folders[0], "--truth", folders[1], "--names", names)
    files = sorted(folders[0].iterdir()), sorted(folders[1].iterdir(), reverse=True)
    for pair in (folders, files, (labels, truth), (labels, folders[1])):
        assert json.loads(tmseg.evaluate(*pair, names=names).json()) == printed
    listed = tmseg.evaluate([*labels.values()], [*truth.values()], names=list("abcd"))
    assert listed.scores == printed["scores"] and list(listed.images) == ["0", "1"]
    assert "match: none; labels meet classes by name" in str(listed)


def test_named_classes_skip_the_matching_unless_a_gate_needs_it(tmp_path):
    names = list("abcd")
    assert "boundary_ods" not in tmseg.evaluate(LABELS, TRUTH, names=names).scores
    assert (
        "boundary_ods"
        in tmseg.evaluate(LABELS, TRUTH, names=names, require="boundary_ods>0").scores
    )
    (tmp_path / "base.json").write_text(tmseg.evaluate(LABELS, TRUTH, shared_ids=True).json())
    gated = tmseg.evaluate(LABELS, TRUTH, names=names, baseline=tmp_path / "base.json")
    assert "boundary_ods" in gated.scores
    with pytest.raises(tmseg.GateError, match="miou>=1"):
        tmseg.evaluate(LABELS, TRUTH, names=names, require=["miou>=1"])


def test_the_limit_on_matching_names_the_way_round(monkeypatch):
    monkeypatch.setattr(matching, "MAX_PAIRS", 10)
    with pytest.raises(tmseg.DataError, match="boundary_scores no"):
        tmseg.evaluate(TRUTH, TRUTH)


def test_a_baseline_of_the_first_release(tmp_path):
    """It read 0/255 masks as the ids 0 and 255, and always matched them."""
    mask = np.uint8(TRUTH > 1) * 255
    settings = {"thresholds": 99, "tolerance": 0.0075, "nms": False, "boundary_scores": "auto"}
    old = {"scores": {"miou": 1.0}, "images": {"a": {"accuracy": 1.0}}, "settings": settings}
    path = tmp_path / "old.json"
    path.write_text(json.dumps(old | {"truth": {"a": digest(mask.astype(np.int32))}}))
    assert tmseg.evaluate(~mask, mask, match="one-to-one", baseline=path).scores["miou"] == 1
    with pytest.raises(tmseg.DataError, match="with match one-to-one, not none"):
        tmseg.evaluate(mask, mask, shared_ids=True, baseline=path)
    edges = {"scores": {"boundary_ap": 0.0}, "settings": settings | {"nms": True}}
    path.write_text(json.dumps(old | edges | {"truth": {"a": digest(TRUTH)}}))
    assert tmseg.evaluate(SOFT, TRUTH, nms=True, baseline=path).settings["suppression"] == "tmseg"


def test_soft_maps_as_detectors_save_them(tmp_path):
    eight = np.rint(SOFT * 255).astype(np.uint8)
    np.save(tmp_path / "float.npy", (eight / np.float32(255))[None, None])
    np.save(tmp_path / "whole.npy", eight.astype(float))
    savemat(tmp_path / "map.mat", {"result": eight / 255, "scale": 1.5})
    save(tmp_path / "dark.png", ~eight), save(tmp_path / "rgb.png", np.dstack([eight] * 3))
    options = {"nms": True, "tolerance": 0.02, "kind": "boundaries"}
    expected = tmseg.evaluate(eight, TRUTH, **options).scores
    assert expected["boundary_ods"] > 0.9
    for path in tmp_path.iterdir():
        assert tmseg.evaluate(path, TRUTH, **options).scores == expected, path.name
    for found, true in ((LINES, ~LINES), (np.uint8(LINES), np.uint8(LINES))):
        assert tmseg.evaluate(found, true, kind="boundaries").scores["boundary_ods"] == 1
    with pytest.raises(tmseg.DataError, match="sigmoid"):
        tmseg.evaluate(SOFT * 20 - 5, TRUTH)
    with pytest.raises(tmseg.DataError, match="dark edges on white"):
        tmseg.evaluate([eight, ~eight], [TRUTH, TRUTH])


def plain_suppression(values, radius):
    """The recipe, a pixel at a time."""

    def triangle(image, r):
        weights = np.r_[1 : r + 2, r:0:-1] / (r + 1) ** 2
        return ndimage.correlate(image, np.outer(weights, weights), mode="reflect")

    def between(image, y, x):
        y, x = np.clip(y, 0, len(image) - 1.001), np.clip(x, 0, image.shape[1] - 1.001)
        block = image[int(y) : int(y) + 2, int(x) : int(x) + 2]
        return np.array([1 - y % 1, y % 1]) @ block @ np.array([1 - x % 1, x % 1])

    smooth = triangle(values, 1)
    (yy, xy), (_, xx) = map(np.gradient, np.gradient(triangle(smooth, 4)))
    angles, result = np.arctan(yy * np.sign(-xy) / (xx + 1e-5)) % np.pi, smooth.copy()
    for (y, x), angle in np.ndenumerate(angles):
        for step in {*range(-radius, radius + 1)} - {0}:
            beside = between(smooth, y + step * np.sin(angle), x + step * np.cos(angle))
            result[y, x] *= smooth[y, x] * 1.01 >= beside
        for position, length in zip((y, x), values.shape):
            result[y, x] *= min(1, position / 5, (length - 1 - position) / 5)
    return result


@pytest.mark.parametrize("radius", [1, 4])
def test_suppression_follows_the_toolbox_recipe(radius):
    values = ndimage.gaussian_filter(np.random.default_rng(radius).random((24, 30)) ** 3, 1)
    expected = plain_suppression(values, radius)
    assert 0.02 < (expected > 0).mean() < 0.6
    assert (np.abs(toolbox_suppress(values, radius) - expected) < 0.51 / 255).mean() > 0.997


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (3, 40)])
def test_suppression_of_tiny_maps(shape):
    assert np.isfinite(toolbox_suppress(np.full(shape, 0.5), 4)).all()


@pytest.mark.parametrize(
    ("precisions", "r50"),
    [((0.4, 0.6, 1), 0.8), ((0.6, 0.7, 1), 0.9), ((0.1, 0.2, 0.3), 0), ((0.9, 1, 0.6), 0.9)],
)
def test_r50(precisions, r50):
    curve = np.column_stack([[1, 2, 3], [0.9, 0.7, 0.2], precisions, [0, 0, 0]])
    assert recall_at_half_precision(curve) == pytest.approx(r50)


BAD_MAPS = {
    "nan": np.where(TRUTH, TRUTH, np.nan) + 0.5,
    "fractions": TRUTH / 3 + 1,
    "wide ids": TRUTH.astype(np.int64) << 32,
    "negative": -2 - TRUTH,
    "1-D": TRUTH[0],
    "3-D": np.dstack([TRUTH] * 2),
    "other size": TRUTH[1:],
    "empty": TRUTH[:0],
    "text": TRUTH.astype(str),
    "ragged": [[1, 2], [3]],
    "none": None,
}


@pytest.mark.parametrize("name", BAD_MAPS)
def test_bad_maps_are_refused(name):
    bad = BAD_MAPS[name]
    for call in (
        lambda: tmseg.region_scores(bad, [TRUTH]),
        lambda: tmseg.region_scores(TRUTH, [bad]),
        lambda: tmseg.match_classes([bad], [TRUTH]),
        lambda: tmseg.match_classes([TRUTH], [bad]),
        lambda: tmseg.boundary_counts([bad], [LINES]),
        lambda: tmseg.boundary_counts([LINES], [bad]),
        lambda: tmseg.boundary_counts([LINES], [LINES], ignored=[] if bad is None else bad),
        lambda: tmseg.level_sets(bad, [0.5]),
        lambda: tmseg.summarise_boundaries([bad], [0.5]),
        lambda: tmseg.evaluate(bad, TRUTH),
        lambda: tmseg.evaluate(TRUTH, [bad]),
    ):
        with pytest.raises(tmseg.DataError):
            call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: tmseg.region_scores(TRUTH, []),
        lambda: tmseg.match_classes([], []),
        lambda: tmseg.match_classes([TRUTH], [TRUTH] * 2),
        lambda: tmseg.match_classes([TRUTH], [TRUTH * 0 - 1]),
        lambda: tmseg.match_classes([TRUTH], [TRUTH], "best"),
        lambda: tmseg.match_classes([TRUTH], [TRUTH], None),
        lambda: tmseg.boundary_counts([], [LINES]),
        lambda: tmseg.boundary_counts([LINES], [LINES], np.nan),
        lambda: tmseg.level_sets(SOFT, [0.5, 0.2]),
        lambda: tmseg.even_thresholds(0),
        lambda: tmseg.summarise_boundaries([[[5, 4, 1, 1]]], [0.5]),
        lambda: tmseg.evaluate([], []),
        lambda: tmseg.evaluate([TRUTH] * 2, [TRUTH]),
        lambda: tmseg.evaluate([TRUTH], [TRUTH] * 2),
        lambda: tmseg.evaluate({"a": TRUTH, "b": TRUTH}, [TRUTH] * 2),
        lambda: tmseg.evaluate({"a": TRUTH}, {"b": TRUTH}),
        lambda: tmseg.evaluate(TRUTH, TRUTH, tolerence=1),
        lambda: tmseg.evaluate(TRUTH, TRUTH, names=3),
        lambda: tmseg.evaluate(TRUTH, TRUTH, require=0.5),
        lambda: tmseg.evaluate(SOFT, TRUTH, nms_radius=4),
    ],
)
def test_other_bad_arguments_are_refused(call):
    with pytest.raises(tmseg.TmsegError):
        call()
