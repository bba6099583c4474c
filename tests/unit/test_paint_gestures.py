"""The gestures that correct objects, on shapes whose answer is plain."""

import numpy as np
import pytest

from tmseg.paint.mask import OBJECT, Mask, objects_of
from tmseg.paint.region import Region
from tmseg.paint.scene import DeclinedError, FoundObjects, Scene, shown_objects

REGION = Region(0, 0, 60, 100)
Y, X = np.indices(REGION.shape) + 0.5


def disc(x, y, radius):
    return np.hypot(X - x, Y - y) < radius


def circle(x, y, radius):
    turn = np.linspace(0, 2 * np.pi, 200)
    return np.c_[x + radius * np.cos(turn), y + radius * np.sin(turn)]


class User:
    def __init__(self, *proposals):
        values = np.zeros(REGION.shape, np.int32)
        for number, pixels in enumerate(proposals, 1):
            values[pixels] = 1 + OBJECT * number
        self.found = FoundObjects(REGION, values, outline_at=lambda _, x, y: disc(x, y, 8))
        self.mask = Mask(REGION.shape)

    def do(self, gesture, place, *more):
        scene = Scene(self.mask, self.found)
        getattr(scene, gesture)(place if gesture == "accept" else np.array(place, float), *more)
        self.mask = scene.result()

    def sees(self, kept, proposed=()):
        shown = shown_objects(self.mask, self.found)
        for numbers, expected in ((objects_of(shown), kept), (objects_of(-shown), proposed)):
            found = {(numbers == n).tobytes() for n in np.unique(numbers[numbers > 0])}
            assert found == {each.tobytes() for each in expected}


A, B = disc(25, 30, 12), disc(70, 30, 12)


def test_clicks_keep_remove_and_outline():
    user = User(A, B)
    user.do("click", (25, 30), 1)
    user.sees([A], [B])
    user.do("click", (25, 30), 1)
    user.do("remove", (70, 30))
    user.sees([])
    assert np.array_equal(user.mask.read(REGION) == 0, A | B)
    user.do("click", (25, 30), 1)
    user.sees([disc(25, 30, 8)])


def test_a_click_with_another_class_changes_the_class():
    user = User(A)
    user.do("click", (25, 30), 1), user.do("click", (25, 30), 2)
    assert (user.mask.read(REGION)[A] % OBJECT == 2).all()


def test_an_outlined_click_takes_nothing_from_a_neighbour():
    user = User(A)
    user.do("click", (40, 30), 1)
    user.sees([disc(40, 30, 8) & ~A], [A])


@pytest.mark.parametrize("line", [[(25, 10), (25, 50)], [(25, 24), (25, 36)]])
def test_a_line_splits_and_a_drag_joins(line):
    user = User(A, B)
    user.do("split", line)
    user.sees([A & (X < 25), A & (X > 25)], [B])
    user.do("join", [(20, 30), (30, 30)])
    user.sees([A], [B])


def test_joining_bridges_a_gap():
    rod = (abs(Y - 30) < 3) & (abs(X - 50) < 40)
    user = User(rod & (X < 45), rod & (X > 52))
    user.do("join", [(30, 30), (70, 30)])
    user.sees([rod])


@pytest.mark.parametrize("gesture", ["split", "join"])
def test_a_gesture_that_meets_nothing_is_declined(gesture):
    with pytest.raises(DeclinedError):
        User(A).do(gesture, [(60, 5), (90, 5)])


def test_the_brush_adds_from_inside_and_trims_from_outside():
    user = User(A)
    user.do("brush", [(36, 30)], 8)
    user.sees([A | disc(36, 30, 4)])
    user.do("brush", [(11, 30)], 8)
    user.sees([(A | disc(36, 30, 4)) & ~disc(11, 30, 4)])


@pytest.mark.parametrize("is_kept", [False, True])
@pytest.mark.parametrize("inner", [(25, 30, 11), (25, 30, 6), (29, 32, 7)])
def test_a_tighter_outline_leaves_no_ring(is_kept, inner):
    user = User(A)
    if is_kept:
        user.do("click", (25, 30), 1)
    user.do("outline", circle(*inner), 1)
    user.do("accept", REGION.window)
    user.sees([disc(*inner)])


@pytest.mark.parametrize("is_kept", [False, True])
def test_outlining_one_of_two_merged_objects_leaves_the_other(is_kept):
    other = disc(47, 30, 12) & ~A
    user = User(A | other)
    if is_kept:
        user.do("click", (25, 30), 1)
    user.do("outline", circle(25, 30, 11), 1)
    shown = shown_objects(user.mask, user.found)
    rest = shown == shown[30, 50]
    assert abs(shown[30, 50]) > OBJECT and (rest & other).sum() / (rest | other).sum() > 0.9


def test_a_small_object_may_lie_on_a_large_one():
    user = User(A)
    user.do("click", (25, 30), 1), user.do("outline", circle(25, 30, 3), 1)
    user.sees([A & ~disc(25, 30, 3), disc(25, 30, 3)])


def test_a_box_keeps_whole_objects_and_fills_only_itself():
    user = User(A, B)
    user.do("accept", (slice(0, 60), slice(20, 62)))
    user.sees([A], [B])
    assert np.array_equal(user.mask.read(REGION) == 0, (abs(X - 41) < 21) & ~A & ~B)
