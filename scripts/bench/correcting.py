"""`paint --objects` with a simulated user, who sends the server the requests that the page would.

Usage: python -m bench.correcting OWN [SET]... [--at 10,20,30] [--whole] [--clicks 100] [--seed 0]

The user sees the five teaching images, and always corrects the worst mistake in any of them. After
each number of gestures in --at, they train, and the model is scored on the check images. --whole
adds the model from the five true masks. --clicks tries so many clicks on missed check objects.
"""

import argparse
import json
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage
from werkzeug.test import Client

import tmseg
from bench.measure import header, row
from tmseg.api.invocation import Invocation, request_of
from tmseg.maps.overlaps import overlaps
from tmseg.metrics.objects import plain_object_scores
from tmseg.paint.mask import OBJECT
from tmseg.paint.region import Region
from tmseg.paint.start import guarded_application

SETS = "nuclei", "particles", "tissue", "worms", "axons", "powder"
# A click lands anywhere that is at least this share of the way from an object's edge to its middle.
CLICK_DEPTH = 0.6


class Mistake(NamedTuple):
    """One wrong object. `size` is its wrong pixels over the area of the image's median object."""

    size: float
    tool: str
    true: int = 0  # The number of the true object that it concerns, if any.
    others: tuple[int, ...] = ()  # The shown objects to join or remove, or a true one to split off.


class User:
    """Works on the images of one part of a set, whose true masks they know."""

    def __init__(self, part: Path, masks: Path, seed: int) -> None:
        request = request_of(
            "paint", {"masks": masks, "objects": True, "seed": seed}, images=part / "images"
        )
        guard = guarded_application(Invocation(request), teach_in_background=False)
        self.client, self.root = Client(guard), f"/{guard.token}"
        self.truth, self.random = truth_in(part), np.random.default_rng(seed)
        self.predictions: dict[str, str] = {}
        self.shown: dict[str, np.ndarray] = {}
        self.tried = Counter[tuple[str, int]]()
        self.tools, self.seconds = Counter[str](), list[float]()

    def get(self, route: str, key: str, **more: Any) -> bytes:
        query = {"key": key} | Region(0, 0, *self.truth[key].shape)._asdict() | more
        answer = self.client.get(f"{self.root}/{route}", query_string=query)
        assert answer.status_code == 200, answer.text
        return answer.data

    def look(self, key: str) -> None:
        """Open an image, with the newest model's prediction."""
        self.predictions = {key: json.loads(self.get("predict", key))["name"]}
        self.refresh(key)

    def refresh(self, key: str) -> None:
        layer = zlib.decompress(self.get("mask", key, prediction=self.predictions[key]))
        values = np.frombuffer(layer, "<i4").reshape(self.truth[key].shape)
        # Kept objects get even numbers, and proposed ones odd numbers.
        self.shown[key] = np.abs(values) // OBJECT * 2 - (values <= -OBJECT)

    def do(self, key: str, tool: str, points: Any) -> None:
        """One gesture. One that the server declines counts too."""
        if key not in self.predictions:
            self.look(key)
        edit = {"key": key, "tab": "", "tool": tool, "label": 1, "width": 0}
        edit |= {"points": np.asarray(points).tolist(), "prediction": self.predictions[key]}
        edit["revision"] = json.loads(self.get("image", key))["revision"]
        start = time.process_time()
        answer = self.client.post(f"{self.root}/edit", json=edit)
        assert answer.status_code in (200, 410), answer.text
        self.refresh(key)
        self.seconds.append(time.process_time() - start)
        self.tools[tool] += 1

    def point_in(self, pixels: np.ndarray) -> np.ndarray:
        (box,) = ndimage.find_objects(pixels.astype(int))
        depth = ndimage.distance_transform_edt(np.pad(pixels[box], 1))[1:-1, 1:-1]
        y, x = self.random.choice(np.argwhere(depth >= CLICK_DEPTH * depth.max()))
        return np.array([x + box[1].start, y + box[0].start]) + 0.5

    def correct_the_worst(self, unfinished: list[str]) -> None:
        """An image without mistakes is accepted first, which takes it off the list."""
        worst = {}
        for key in unfinished:
            # An object that even a polygon did not mend, such as one in two pieces, is let be.
            found = (
                each
                for each in mistakes(self.shown[key], self.truth[key])
                if self.tried[key, each.true] < 2
            )
            worst[key] = max(found, default=Mistake(np.inf, "accept"))
        key = max(worst, key=worst.__getitem__)
        (_, tool, number, others), true, shown = worst[key], self.truth[key], self.shown[key]
        # Where a quick gesture has failed once, the user draws round the object.
        tool = "polygon" if self.tried[key, number] else tool
        self.tried[key, number] += (number > 0) * (1 + (tool == "polygon"))
        if tool == "accept":
            unfinished.remove(key)
            points: Any = [(0, 0), true.shape[::-1]]
        elif tool == "click":
            points = [self.point_in((true == number) & (shown == 0))]
        elif tool in ("remove", "join"):
            points = [self.point_in(shown == each) for each in others]
        elif tool == "split":
            points = line_between(true == number, true == others[0])
        else:
            points = outline_of(true == number)
        self.do(key, tool, points)

    def iou_of_click(self, key: str, number: int, remove_first: bool) -> float:
        """How well a click outlines a true object. The gestures are then undone."""
        true, shown = self.truth[key] == number, self.shown[key]
        if remove_first:
            match = np.bincount(shown[true]).argmax()
            self.do(key, "remove", [self.point_in(shown == match)])
        self.do(key, "click", [self.point_in(true & (self.shown[key] == 0))])
        kept = (self.shown[key] > 0) & (self.shown[key] % 2 == 0)
        for _ in range(1 + remove_first):
            self.do(key, "undo", [])
        return (kept & true).sum() / (kept | true).sum()

    def train(self) -> str:
        """Press Train, and return the model's file."""
        state = json.loads(self.client.post(f"{self.root}/start/train").data)
        while state["running"]:
            time.sleep(0.2)
            state = json.loads(self.client.get(f"{self.root}/progress").data)
        assert not state["failure"], state["failure"]
        return state["model"]


def truth_in(part: Path) -> dict[str, np.ndarray]:
    return {p.stem: np.array(Image.open(p)).astype(np.int32) for p in sorted(part.glob("masks/*"))}


def mistakes(shown: np.ndarray, true: np.ndarray) -> Iterator[Mistake]:
    """The true objects that no shown one matches with an IoU above a half, and the false ones."""
    common = np.zeros((shown.max() + 1, true.max() + 1))
    rows, columns, counts = overlaps(shown, true).T
    common[rows, columns] = counts
    shown_areas, true_areas = np.bincount(shown.ravel()), np.bincount(true.ravel())
    common[0], common[:, 0] = 0, 0
    wrong = shown_areas[:, None] + true_areas - 2 * common
    matched, usual = common > wrong, np.median(true_areas[1:][true_areas[1:] > 0])
    for number in np.flatnonzero(true_areas * ~matched.any(axis=0))[1:].tolist():
        best, area = int(common[:, number].argmax()), true_areas[number]
        pieces = np.flatnonzero(common[:, number] > shown_areas / 2).tolist()
        merged = np.flatnonzero(common[best] > true_areas / 2).tolist()
        if common[:, number].sum() < area / 5:
            yield Mistake(area / usual, "click", number)
        elif len(pieces) > 1:
            yield Mistake(wrong[best, number] / usual, "join", number, tuple(pieces))
        elif len(merged) > 1 and number in merged:
            merged.remove(number)
            yield Mistake(area / usual, "split", number, tuple(merged))
        else:
            yield Mistake(min(wrong[best, number], 2 * area) / usual, "polygon", number)
    # A shown object is false if it lies mostly on background, and stands for no true one.
    is_false = (common.sum(axis=1) < shown_areas / 2) & (common <= true_areas / 2).all(axis=1)
    for number in np.flatnonzero(is_false & ~matched.any(axis=1))[1:].tolist():
        yield Mistake(shown_areas[number] / usual, "remove", 0, (number,))


def line_between(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """A straight line along the place where two objects are nearest to each other."""
    to_one, to_other = (ndimage.distance_transform_edt(~each) for each in (one, other))
    farther = np.maximum(to_one, to_other)
    seam = np.argwhere(farther <= farther.min() + 2)[:, ::-1] + 0.5
    middle = seam.mean(axis=0)
    direction = np.linalg.svd(seam - middle, full_matrices=False)[2][0]
    return middle + np.outer([-1, 1], direction) * (np.abs((seam - middle) @ direction).max() + 4)


def outline_of(pixels: np.ndarray) -> np.ndarray:
    """A polygon round the largest piece of an object, drawn without any slip."""
    fine = np.kron(pixels, np.ones((2, 2), np.uint8))
    contours = cv2.findContours(fine, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return (max(contours, key=cv2.contourArea)[:, 0] + 0.5) / 2


def f1_on(check: Path, **model: Any) -> str:
    found, truth = tmseg.segment(check / "images", **model), truth_in(check)
    scores = plain_object_scores((np.asarray(found[key]), truth[key]) for key in truth)
    return f"{scores['object_f1']:.3f}"


def curve(folder: Path, at: list[int], whole: bool, seed: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        user = User(folder / "teach", Path(scratch, "masks"), seed)
        unfinished, scores = list(user.truth), [f1_on(folder / "check", objects=True)]
        for gestures in at:
            for key in unfinished:
                user.look(key)
            while unfinished and user.tools.total() < gestures:
                user.correct_the_worst(unfinished)
            scores.append(f1_on(folder / "check", model=user.train()))
    if whole:
        model = tmseg.learn(
            folder / "teach/images", folder / "teach/masks", objects=True, seed=seed
        )
        scores.append(f1_on(folder / "check", model=model))
    outlines = sum(len(np.unique(mask)) - 1 for mask in user.truth.values())
    used = ", ".join(f"{count} {tool}" for tool, count in user.tools.most_common())
    row(folder.name, *scores, outlines, used, f"{1000 * np.median(user.seconds):.0f}")


def clicks(folder: Path, most: int, seed: int) -> None:
    """Click on check objects that the shipped network missed, and on some that it found.

    The found ones are removed first. They give a figure for sets in which little is missed.
    """
    with tempfile.TemporaryDirectory() as scratch:
        user, missed, found = User(folder / "check", Path(scratch, "masks"), seed), [], []
        for key, true in user.truth.items():
            user.look(key)
            wrong = {each.true: each.tool for each in mistakes(user.shown[key], true)}
            missed += [(key, number) for number, tool in wrong.items() if tool == "click"]
            found += [(key, number) for number in np.unique(true)[1:] if number not in wrong]
        cells = []
        for objects in (missed, found):
            chosen = sorted(user.random.permutation(len(objects))[:most])
            clicked = (objects[at] for at in chosen)
            good = sum(user.iou_of_click(key, n, objects is found) > 0.5 for key, n in clicked)
            cells.append(f"{good} of {len(chosen)}")
    row(folder.name, len(missed), *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("own", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--at", default="10,20,30")
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--clicks", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if at := [int(each) for each in given.at.split(",") if each]:
        titles = [f"F1 after {count}" for count in (0, *at)] + ["whole masks"] * given.whole
        header("set", *titles, "outlines in those", "gestures used", "CPU ms a gesture")
        for name in given.sets:
            curve(given.own / name, at, given.whole, given.seed)
    if given.clicks:
        header("set", "missed", "of those, IoU above .5", "of found and removed ones")
        for name in given.sets:
            clicks(given.own / name, given.clicks, given.seed)
