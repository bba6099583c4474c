"""The object scores, against pycocotools and on scenes whose answer is plain."""

import numpy as np
import pytest
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from helpers import blobs
from tmseg.metrics.objects import (
    ObjectOverlaps,
    Outcome,
    bias_lines,
    by_image,
    object_counts,
    object_scores,
    outcome_map,
    plain_object_scores,
)


def scene(rng):
    """Found and true objects, each with a map of classes. The numbers have gaps."""
    true = blobs(rng, (48, 64), 16) * 7
    found = np.roll(true, rng.integers(-3, 4, 2), (0, 1))
    found = rng.integers(40, size=200)[found].astype(np.int32)
    classes = rng.integers(1, 3, size=200)
    majority = [np.bincount(classes[true][found == n], minlength=1).argmax() for n in range(40)]
    return found, np.array(majority)[found] * (found > 0), true, classes[true] * (true > 0)


def coco_of(maps):
    coco, found = COCO(), []
    for image, (objects, classes) in enumerate(maps):
        for number in np.setdiff1d(objects, 0):
            inside = objects == number
            found.append(
                {"id": len(found) + 1, "image_id": image, "iscrowd": 0, "score": 1}
                | {"category_id": int(classes[inside][0]), "area": inside.sum()}
                | {"segmentation": mask.encode(np.asfortranarray(inside))}
            )
    images = [{"id": n, "height": 48, "width": 64} for n in range(len(maps))]
    coco.dataset = {"images": images, "annotations": found, "categories": [{"id": 1}, {"id": 2}]}
    coco.createIndex()
    return coco


@pytest.mark.parametrize("by_class", [False, True])
def test_the_scores_against_pycocotools(by_class):
    rng = np.random.default_rng(by_class)
    scenes = [scene(rng) for _ in range(12)]
    oracle = COCOeval(coco_of([s[2:] for s in scenes]), coco_of([s[:2] for s in scenes]), "segm")
    oracle.params.iouThrs, oracle.params.useCats = np.array([0.5, 0.75]) + 1e-9, by_class
    oracle.params.areaRng = [[0, 1e9]]
    oracle.evaluate()
    table = np.zeros((len(scenes), 4))
    for each in filter(None, oracle.evalImgs):
        counts = len(each["gtIds"]), len(each["dtIds"]), *(each["dtMatches"] > 0).sum(axis=1)
        table[each["image_id"]] += counts
    true, found, matches, close = table.T
    assert 0 < close.sum() < matches.sum() < true.sum()
    ious = sum(iou[iou > 0.5].sum() for iou in map(np.array, oracle.ious.values()))
    assignment = {1: 1, 2: 2} if by_class else None
    counts = [object_counts(ObjectOverlaps.of(*each), assignment)[0] for each in scenes]
    assert object_scores(by_image(counts)) == pytest.approx(
        {
            "object_f1": 2 * matches.sum() / (true + found).sum(),
            "object_f1_75": 2 * close.sum() / (true + found).sum(),
            "object_ap": np.mean(matches / (true + found - matches)),
            "panoptic_quality": 2 * ious / (true + found).sum(),
            "count_error": np.mean(abs(found / true - 1)),
        }
    )


def test_each_kind_of_error():
    true = np.array([[1, 1, 2, 2, 0, 0, 3, 3, 4, 4, 5, 5, 5, 5, -1, -1, -1, 0]])
    found = np.array([[9, 9, 0, 0, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4, 5, 5, 5, 5]])
    kinds = [Outcome.MATCHED, Outcome.MISSED, Outcome.FALSE, Outcome.MERGED, Outcome.SPLIT, 0]
    assert outcome_map(found, true)[0].tolist() == np.repeat(kinds, [2, 2, 2, 4, 4, 4]).tolist()
    tally = object_counts(ObjectOverlaps.of(found, found, true, true))[1]
    assert [tally[name] for name in ("true", "found", "merged", "split")] == [5, 5, 2, 1]


def test_empty_images():
    none, one = np.zeros((2, 2), int), np.ones((2, 2), int)
    assert list(plain_object_scores([(none, none)]).values()) == [1, 1, 1, 1, 0]
    for pair in (none, one), (one, none):
        assert list(plain_object_scores([pair]).values())[:5] == [0, 0, 0, 0, 1]


def test_the_bias_has_its_signs_and_the_recall_of_each_size():
    true, found = np.zeros((2, 20, 120), np.int32)
    for number, side in enumerate([2, 3, 6, 8, 12, 16], 1):
        true[:side, 20 * number - 20 :][:, :side] = number
    found = np.where(np.isin(true, [1, 2, 3]), 0, true)
    scores = plain_object_scores([(found, true)])
    assert scores["count_bias"] == -0.5 and scores["size_bias"] == pytest.approx(12 / 7 - 1)
    assert bias_lines(scores) == [
        "found over true: count 0.50 (-50%), median size 1.71 (+71%)",
        "recall by size: small 0.00, middling 0.50, large 1.00",
    ]


def test_volumes_are_scored_as_bodies_and_lone_planes_as_sections():
    true = np.zeros((9, 8, 8), np.int32)
    true[:, :4, :4] = 1
    cut = true * np.arange(9)[:, None, None] // 3 + true
    assert plain_object_scores([(cut, true)])["object_f1"] == 0
    found, drawn = true.copy(), np.full_like(true, -1)
    found[:, 6:, 6:], drawn[1], drawn[7] = 2, true[1], 5 * true[7]
    scores = plain_object_scores([(found, drawn)])
    assert scores["object_f1"] == pytest.approx(2 / 3) and scores["count_bias"] == 1
