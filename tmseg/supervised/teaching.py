"""From masks to a model: choose the scale on a few images, then learn from all."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tmseg.features.backbones.dinov2 import Network
from tmseg.parallel import Workers
from tmseg.supervised.census import FOLDS, Census
from tmseg.supervised.course import PRIORS, Course, Outcome
from tmseg.supervised.lessons import Lesson, Study
from tmseg.supervised.tokens import Scale, place_covariance
from tmseg.supervised.validation import Mark
from tmseg.supervised.version2 import ClassModel

# The first grid has a token for about as many pixels as the network reads, within these counts.
_FEWEST, _USUAL, _PIXELS_A_TOKEN = 972, 1728, 180
_FINER = 3456, 6912, 13824
# Strokes cannot show what a finer grid does for the borders, so they start with one.
_FOR_STROKES = 2600
# A finer grid takes over twice the time, so it must raise the mean IoU by this much.
_WORTH_FINER = 0.005
# The pixels along a token that the network reads. A finer grid would only enlarge the image.
_NATIVE_SIDE = 14
# Strokes on a small image are drawn one at a time, with a look at the result in between.
_SMALL_AREA = 600_000
# The mean IoU that the pixel model adds where the classes hang on fine detail.
_DETAIL_GAIN = 0.03
_TRIAL_IMAGES, _MOST_MIRRORED = 12, 12
# What is kept in memory for cross-validation, however many images there are.
_KEPT_IMAGES, _KEPT_TOKENS, _PROBES = 50, 90_000, 120_000
_MOST_PROBES, _PROBE_SCORES = 20_000, 4_000_000  # In one image; and probes times classes.

# Gives the lessons of the images with these keys, in order.
Lessons = Callable[[Study, list[str]], Iterable[Lesson]]


@dataclass(frozen=True)
class Teacher:
    census: Census
    lessons: Lessons
    network: Network | None
    absolute: bool
    working_area: float  # Of a typical working copy.
    tokens: int | None  # If the user chose them.
    seed: int
    workers: Workers

    def teach(self) -> tuple[ClassModel, Outcome]:
        keys = self.census.keys
        tokens, course = self._best_scale()
        study, tried, kept = self._study(tokens), len(course.kept), self._kept(tokens)
        summed = replace(study, probes=0)
        rounds = [(study, keys[tried:kept]), (summed, keys[max(tried, kept) :])]
        if len(keys) <= _MOST_MIRRORED and self.network and not self.census.sparse:
            rounds.append((replace(summed, mirrored=True), keys))
        for each, chosen in rounds:
            for lesson in self.lessons(each, chosen):
                course.add(lesson)
        outcome = course.best()
        parts = outcome.weights, outcome.pixels, outcome.pixel_gain > _DETAIL_GAIN
        return ClassModel(self.census.ids, study.scale, *parts), outcome

    @cached_property
    def _places(self) -> np.ndarray | None:
        """Whole masks on several images show each class in enough places."""
        needed = self.census.sparse or not self.census.by_image
        return place_covariance(self.network) if needed and self.network else None

    @property
    def _first_tokens(self) -> int:
        fitting = min(max(round(self.working_area / _PIXELS_A_TOKEN), _FEWEST), _USUAL)
        return self.tokens or (_FOR_STROKES if self.census.sparse else fitting)

    def _kept(self, tokens: int) -> int:
        return min(len(self.census.keys), _KEPT_IMAGES, max(_KEPT_TOKENS // tokens, FOLDS))

    def _study(self, tokens: int) -> Study:
        scale = Scale(tokens, self.census.area, self.absolute)
        probes = min(_PROBES, _PROBE_SCORES // len(self.census.ids)) // self._kept(_USUAL)
        probes = min(probes, _MOST_PROBES)
        return Study(self.network, scale, self.census.ids, self.census.held_out, probes)

    def _course(self, tokens: int) -> Course:
        course = Course(self.census, self.seed, self.workers, self._places)
        tried = min(_TRIAL_IMAGES, self._kept(self._first_tokens))
        for lesson in self.lessons(self._study(tokens), self.census.keys[:tried]):
            course.add(lesson)
        return course

    def _best_scale(self) -> tuple[int, Course]:
        """Go finer for as long as the last step paid. Every scale is tried on the same images."""
        tokens, sparse = self._first_tokens, self.census.sparse
        course = self._course(tokens)
        if self.tokens or (sparse and self.census.area < _SMALL_AREA):
            return tokens, course
        if not (mark := _mark(course)).mean:
            return tokens, course
        if not sparse:
            rival = self._course(tokens // 2)
            if course.lead(coarse := _mark(rival), mark) > 0:
                return tokens // 2, rival
            if mark.mean - coarse.mean < _WORTH_FINER:
                return tokens, course
        for finer in _FINER[sparse:]:
            sees_every_pixel = self.working_area / tokens <= _NATIVE_SIDE**2
            if sees_every_pixel or finer * len(course.kept) > _KEPT_TOKENS:
                break
            rival = self._course(finer)
            if course.lead(finer_mark := _mark(rival), mark) < _WORTH_FINER:
                break
            tokens, course, mark = finer, rival, finer_mark
        return tokens, course


def _mark(course: Course) -> Mark:
    return course.best(PRIORS[:1]).mark
