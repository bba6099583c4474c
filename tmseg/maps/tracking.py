"""Linking the objects of a film's frames into tracks, from their centres, widths and classes.

A link's gain is the logarithm of how much likelier the two objects are one than strangers. Each
frame takes the links of the greatest total gain, which is the least total cost. How objects move
and change in size is measured from the film itself: the film is linked, the links are measured,
and it is linked again, until nothing changes.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from tmseg.core.compiler import kernel

LONGEST_GAP = 2  # Frames in a row in which an object may be missed.
_MOST_PASSES = 6
# Only this many of the nearest objects are tried for a link, so that time grows with the count.
_CANDIDATES = 16
# Logarithms of rare events, as costs: that a track ends and another begins, and that an object is
# missed in a frame. On simulated films, a break of 6 to 8 does equally well.
_BREAK, _MISS = 7, 2
# Outlines are not exact. So no step is told from this share of a width, nor a change in width
# from this share.
_LEAST_STEP, _LEAST_CHANGE = 0.1, 0.02
# The shift that all objects share is told from their own motion only if there are this many.
_FEWEST_FOR_DRIFT, _VOTERS = 5, 100
# The share of its gain that a frame loses if all its objects jump by a width or more.
_JUMP_COST = 0.25
# In a division, the usual logarithms of two ratios in size: sister to sister, and both to mother.
_SISTERS_DIFFER, _GROWTH = 0.3, 0.35
_LEAST_BID = 0.001
_NONE = -1


class Frame(NamedTuple):
    """The objects of one moment. A width is the side of a square or cube of the object's size."""

    centres: np.ndarray  # (n, 2) or (n, 3), in the unit of the widths.
    widths: np.ndarray
    classes: np.ndarray


def follow(frames: Sequence[Frame]) -> tuple[list[np.ndarray], dict[int, int]]:
    """The track of each frame's objects, and by track, the mother of each daughter.

    Tracks are numbered from 1 in the order in which they begin. A mother's track ends when she
    divides, and both daughters begin new ones.
    """
    if not any(len(frame.widths) for frame in frames):
        return [np.zeros(0, np.int32) for _ in frames], {}
    film = _Film(frames)
    links = _Linking(film, film.first_guess())
    for _ in range(_MOST_PASSES - 1):
        earlier, links = links, _Linking(film, links.measured())
        if np.array_equal(earlier.before, links.before):
            break
    # Right for the objects that begin a track. The others then take their predecessor's.
    tracks = np.cumsum(links.before == _NONE, dtype=np.int32)
    for objects in film.frames:
        going_on = objects[links.before[objects] != _NONE]
        tracks[going_on] = tracks[links.before[going_on]]
    mothers = {int(tracks[child]): int(tracks[mother]) for child, mother in links.mothers.items()}
    return [tracks[objects] for objects in film.frames], mothers


class _Spread:
    """A distribution of distances: a smoothed histogram of their logarithms, with long tails.

    The largest samples are left out, so that a false link does not make itself likely.
    """

    def __init__(self, samples: np.ndarray, least: float, kept: float = 0.98) -> None:
        self.least, self.grid = least, np.log(least) + np.arange(150) / 10
        logs = np.sort(np.log(np.hypot(samples, least))) if len(samples) else self.grid[:1]
        logs = logs[: int(kept * (len(logs) - 1)) + 1]
        counts = np.bincount(self.grid[:-1].searchsorted(logs), minlength=len(self.grid))
        apart = np.abs(self.grid[:, None] - self.grid)
        # A normal curve of width 0.25 holds 90% of each sample, and exponential tails the rest.
        kernel = 1.44 * np.exp(-8 * apart**2) + 0.1 * np.exp(-2 * apart)
        self.logs = np.log(kernel @ counts / len(logs))

    def log_density(self, distances: np.ndarray, axes: int) -> np.ndarray:
        """At points this far from the centre, in a space of so many axes."""
        logs = np.log(np.hypot(distances, self.least))
        shell = np.log((2, 2 * np.pi, 4 * np.pi)[axes - 1]) + axes * logs
        return np.interp(logs, self.grid, self.logs) - shell


class _Motion(NamedTuple):
    """What is measured from a film."""

    first_steps: _Spread  # How far an object goes whose motion is not known yet.
    errors: _Spread  # How far any other ends up from where it was expected.
    changes: _Spread  # Of the logarithm of its width.
    persistence: float  # The share of its last step that an object takes again.
    next_steps: np.ndarray  # Each object's, where the last pass found one, or else NaN.


class _Film:
    """The objects of all frames in one list. `frames` holds each frame's places in that list."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self.centres, self.widths, self.classes = map(np.concatenate, zip(*frames))
        counts = [len(frame.widths) for frame in frames]
        self.times = np.repeat(np.arange(len(frames)), counts)
        self.frames = np.split(np.arange(len(self.times)), np.cumsum(counts)[:-1])
        self.axes, self.sizes = self.centres.shape[1], np.log(self.widths)
        self.width = float(np.median(self.widths))
        # Strangers are what a link is weighed against: each has this much room, and any size.
        extent = np.ptp(self.centres, axis=0) + 4 * self.width
        self.log_room = np.log(extent.prod() * np.count_nonzero(counts) / len(self.times))
        others = np.random.default_rng(0).permutation(self.sizes)
        self.strangers = _Spread(self.sizes - others, _LEAST_CHANGE)

    def first_guess(self) -> _Motion:
        """The motion if each object went to the nearest in the next frame."""
        steps, changes = [np.zeros(0)], [np.zeros(0)]
        for earlier, later in pairwise(self.frames):
            if len(earlier) and len(later):
                distances, nearest = KDTree(self.centres[later]).query(self.centres[earlier])
                steps.append(distances)
                changes.append(self.sizes[later[nearest]] - self.sizes[earlier])
        reach = _Spread(np.concatenate(steps), _LEAST_STEP * self.width, 0.9)
        change = _Spread(np.concatenate(changes), _LEAST_CHANGE, 0.9)
        return _Motion(reach, reach, change, 0.5, np.full_like(self.centres, np.nan))


class _Linking:
    """One pass through a film. `before` holds each object's predecessor in its track."""

    def __init__(self, film: _Film, motion: _Motion) -> None:
        self.film, self.motion = film, motion
        self.before, self.mothers = np.full(len(film.times), _NONE), dict[int, int]()
        # Where each object is once the drift is taken off, and its last step there.
        self.places, self.steps = film.centres.copy(), np.zeros_like(film.centres)
        self.offset, self.drift = np.zeros((2, film.axes))
        ends = np.zeros(0, int)  # The last object of each track that may still go on.
        for self.now, new in enumerate(film.frames):
            ends = ends[self.now - film.times[ends] <= LONGEST_GAP + 1]
            self.places[new] -= self.offset
            if len(ends) and len(new):
                ends = np.setdiff1d(ends, self._link(ends, new))
            ends = np.concatenate([ends, new])

    def measured(self) -> _Motion:
        """The motion that the links between neighbouring frames show."""
        film, later = self.film, np.flatnonzero(self.before != _NONE)
        later = later[film.times[later] - film.times[self.before[later]] == 1]
        earlier, steps = self.before[later], self.steps[later]
        known = self.before[earlier] != _NONE
        last = self.steps[earlier[known]]
        persistence = np.clip(np.vdot(steps[known], last) / (np.vdot(last, last) + 1), 0, 1)
        errors = steps[known] - persistence * last if known.any() else steps
        least, next_steps = _LEAST_STEP * film.width, np.full_like(self.steps, np.nan)
        next_steps[earlier] = steps
        return _Motion(
            _Spread(np.linalg.norm(steps, axis=1), least),
            _Spread(np.linalg.norm(errors, axis=1), least),
            _Spread(film.sizes[later] - film.sizes[earlier], _LEAST_CHANGE),
            float(persistence),
            next_steps,
        )

    def _link(self, ends: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Link one frame's objects to the tracks' ends. Returns the ends that were used."""
        tree, expected = KDTree(self.places[new]), self._expected(ends)
        drifts = [np.zeros(self.film.axes)]
        if has_drift := min(len(ends), len(new)) >= _FEWEST_FOR_DRIFT:
            voters = expected[-_VOTERS:]
            to_nearest = np.median(tree.data[tree.query(voters)[1]] - voters, axis=0)
            drifts += [self.drift, to_nearest, self._commonest_shift(voters, tree)]
        tried = [self._best_links(ends, new, expected + drift, tree, drift) for drift in drifts]
        # Objects in rows fit a jump by one row about as well as their true step. So a shift counts
        # for less the further it goes, up to a width.
        reaches = np.minimum(np.linalg.norm(drifts, axis=1) / self.film.width, 1)
        totals = [gains.sum() for _, _, gains in tried] * (1 - _JUMP_COST * reaches)
        earlier, later, gains = tried[totals.argmax()]
        if has_drift and len(later):
            self.drift = np.median(self.places[later] - self._expected(earlier), axis=0)
            self.places[new] -= self.drift
            self.offset = self.offset + self.drift
        self.before[later] = earlier
        mothers = self._divide(ends, new, dict(zip([*earlier, *later], [*gains, *gains])))
        later = later[(self.before[later] != _NONE) & ~np.isin(earlier, mothers)]
        self.before[np.setdiff1d(new, later)] = _NONE
        earlier = self.before[later]
        moved = self.places[later] - self.places[earlier]
        self.steps[later] = moved / (self.now - self.film.times[earlier, None])
        return np.concatenate([earlier, mothers])

    def _expected(self, ends: np.ndarray) -> np.ndarray:
        """Where these objects should be by now, from their last steps."""
        shares = np.cumsum(self.motion.persistence ** np.arange(1, LONGEST_GAP + 2))
        frames = self.now - self.film.times[ends]
        return self.places[ends] + self.steps[ends] * shares[frames - 1][..., None]

    def _commonest_shift(self, points: np.ndarray, tree: KDTree) -> np.ndarray:
        """The shift that takes the most points onto objects, as a jump of the stage does."""
        shifts = (tree.data[_nearest(tree, points)] - points[:, None]).reshape(-1, tree.m)
        votes = KDTree(shifts).query_ball_point(shifts, self.film.width / 3, return_length=True)
        return shifts[np.lexsort((np.linalg.norm(shifts, axis=1), -votes))[0]]

    def _place_gain(self, ends: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The gain from finding these tracks at these places."""
        film, motion, frames = self.film, self.motion, self.now - self.film.times[ends]
        # The error grows over a gap, and the centre of a large object wanders more.
        slack = frames ** (0.5 + motion.persistence / 2)
        slack = slack * np.maximum(film.widths[ends] / (2 * film.width), 1)
        errors = np.linalg.norm(places - self._expected(ends), axis=-1) / slack
        moving = motion.errors.log_density(errors, film.axes)
        fresh = motion.first_steps.log_density(errors, film.axes)
        density = np.where(self.before[ends] != _NONE, moving, fresh) - film.axes * np.log(slack)
        return density + film.log_room + _BREAK - _MISS * (frames - 1)

    def _onward_gain(self, earlier: np.ndarray, later: np.ndarray, drift: np.ndarray) -> np.ndarray:
        """The gain from how well a link's step foretells the step that comes after it."""
        motion, frames = self.motion, self.now - self.film.times[earlier, None]
        steps = (self.places[later] - drift - self.places[earlier]) / frames
        onward = motion.next_steps[later]
        errors = np.linalg.norm(onward - motion.persistence * steps, axis=-1)
        alone = motion.first_steps.log_density(np.linalg.norm(onward, axis=-1), self.film.axes)
        return np.nan_to_num(motion.errors.log_density(errors, self.film.axes) - alone)

    def _best_links(
        self, ends: np.ndarray, new: np.ndarray, sought: np.ndarray, tree: KDTree, drift: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The links of the greatest total gain: their earlier and later objects, and gains."""
        film, near = self.film, _nearest(tree, sought)
        earlier, later = ends[:, None], new[near]
        change = film.sizes[later] - film.sizes[earlier]
        gains = self._place_gain(earlier, self.places[later] - drift)
        gains += self.motion.changes.log_density(change, 1) - film.strangers.log_density(change, 1)
        gains += self._onward_gain(earlier, later, drift)
        gains[film.classes[later] != film.classes[earlier]] = 0
        owners = _auction(near, gains, len(new))
        rows, picks = np.nonzero(owners[near] == np.arange(len(ends))[:, None])
        return ends[rows], later[rows, picks], gains[rows, picks]

    def _divide(self, ends: np.ndarray, new: np.ndarray, gained: dict[int, float]) -> np.ndarray:
        """Find the divisions that gain more than the links which they undo. Returns the mothers.

        One daughter is an object that got no link. Sisters lie side by side, are alike, together
        are about as large as their mother, and have her expected place between them.
        """
        film, places, spare = self.film, self.places, new[self.before[new] == _NONE]
        sisters = new[_nearest(KDTree(places[new]), places[spare], 5)]
        middles = (places[spare, None] + places[sisters]) / 2
        mothers = ends[_nearest(KDTree(self._expected(ends)), middles, 4)]
        members = np.broadcast_arrays(mothers, spare[:, None, None], sisters[..., None])
        mother, one, other = trios = np.reshape(members, (3, -1))
        whole, first, second = film.sizes[trios] * film.axes
        apart = (places[one] - places[other]) / film.widths[mother, None]
        gains = self._place_gain(mother, (places[one] + places[other]) / 2)
        # The way from sister to sister is normal, with a deviation of their mother's width.
        gains += film.log_room - whole - film.axes / 2 * np.log(2 * np.pi) - (apart**2).sum(1) / 2
        # Sizes follow Student's t, since some cells divide unevenly.
        growth = np.logaddexp(first, second) - whole
        misfits = (first - second) / _SISTERS_DIFFER, growth / _GROWTH
        gains -= 2 * np.log1p(np.square(misfits) / 3).sum(0)
        is_possible = (one != other) & (np.ptp(film.classes[trios], axis=0) == 0)
        undone = np.array([[gained.get(each, 0) for each in side] for side in (mother, other)])
        gains -= undone[0] + undone[1] * (self.before[other] != mother)
        used: set[int] = set()
        for best in np.argsort(-gains, kind="stable"):
            trio = trios[:, best].tolist()
            if gains[best] > 0 and is_possible[best] and used.isdisjoint(trio):
                used.update(trio)
                self.mothers |= dict.fromkeys(trio[1:], trio[0])
                self.before[trio[1:]] = _NONE
        return np.intersect1d(ends, list(used)).astype(int)


def _nearest(tree: KDTree, points: np.ndarray, count: int = _CANDIDATES) -> np.ndarray:
    """For each point, the places in the tree of its nearest neighbours."""
    return tree.query(points, range(1, min(count, tree.n) + 1))[1]


@kernel
def _auction(columns: np.ndarray, gains: np.ndarray, count: int) -> np.ndarray:
    """The row that gets each of `count` columns, or `_NONE`, for the greatest total gain.

    Row i may take `columns[i, pick]` for `gains[i, pick]`, or nothing for no gain. Rows outbid one
    another until none would rather change (Bertsekas's method), which ends within `_LEAST_BID` a
    link of the best total. SciPy's sparse solver takes time by the square of the count.
    """
    prices, owners = np.zeros(count), np.full(count, _NONE)
    for first in range(len(gains)):
        bidder = first
        while bidder != _NONE:
            wanted, best, second = _NONE, 0.0, 0.0
            for pick, column in enumerate(columns[bidder]):
                profit = gains[bidder, pick] - prices[column]
                second = max(second, min(profit, best))
                if profit > best:
                    wanted, best = column, profit
            if wanted == _NONE:
                break
            prices[wanted] += best - second + _LEAST_BID
            owners[wanted], bidder = bidder, owners[wanted]
    return owners
