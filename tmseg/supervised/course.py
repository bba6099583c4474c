"""The lessons at one scale, and the best model that they give."""

from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add

import numpy as np

from tmseg.core.random_streams import generator
from tmseg.parallel import Workers
from tmseg.supervised import strokes
from tmseg.supervised.census import FOLDS, Census
from tmseg.supervised.lessons import Lesson
from tmseg.supervised.pixel_model import GAIN, PixelModel, fit_pixel_model
from tmseg.supervised.ridge import Moments, Prior, scores_of
from tmseg.supervised.validation import Examination, Mark

# In each list the first is the default, and another must clearly beat it.
PRIORS = [Prior(layers, penalty) for layers in (4, 2, 1) for penalty in (5e-4, 1e-4, 3e-3)]
_BLENDS = 0.0, 0.25, 0.5, 1.0
# What "clearly" means: standard errors, and a margin of mean IoU beyond them. The priors are many
# and close, so one would often win by chance. Strokes are too few to give an error, and show
# nothing of the borders, so they get a wide margin instead.
_ERRORS, _PRIOR_ERRORS, _MARGIN = 1, 3, 0.002
_STROKE_MARGIN = 0.05
# The model of the strokes alone, from which they are completed.
_FIRST_GUESS = Prior(1, 1e-2, place=0.1)
# Completed strokes hold errors, so their model is held more firmly.
_COMPLETED = Prior(4, 3e-3, place=0)
_MOST_COMPLETED = 12
# A class weighs its size to the power of minus this: in the pixel model, and in completed strokes.
_PIXEL_BALANCE, _COMPLETED_BALANCE = 0.4, 0.3


@dataclass(frozen=True)
class Outcome:
    """A model, what was chosen for it, and how it did on what was held out."""

    weights: np.ndarray
    prior: Prior
    completed: bool
    scores: np.ndarray  # Of the probes, from the tokens alone.
    mark: Mark
    pixels: PixelModel | None = None
    blend: float = 0.0
    pixel_gain: float = 0.0


@dataclass
class Course:
    """Lessons with probes are kept. Of the others, only their sums are."""

    census: Census
    seed: int
    workers: Workers
    places: np.ndarray | None
    kept: list[Lesson] = field(default_factory=list)
    moments: list[Moments] = field(default_factory=list)

    def add(self, lesson: Lesson) -> None:
        if not self.moments:
            shape = lesson.tokens.shape[1], lesson.shares.shape[1]
            self.moments = [Moments.zero(*shape) for _ in range(FOLDS)]
        masses = lesson.shares * self.census.balance
        for fold, moments in enumerate(self.moments):
            moments.add(lesson.tokens, masses * (lesson.folds == fold)[:, None])
        if lesson.probes:
            self.kept.append(lesson)

    def best(self, priors: list[Prior] = PRIORS) -> Outcome:
        exam = Examination.of(self.kept, np.array([m.targets[-1] for m in self.moments]))
        outcome = self._completed(exam) if self._can_complete else None
        if outcome is None:
            outcome = self._plain(exam, priors if exam.decisive else priors[:1])
        elif self._has_room(outcome):
            plain = self._plain(exam, priors[::3])
            outcome = plain if self.lead(plain.mark, outcome.mark) > 0 else outcome
        return self._with_pixels(exam, outcome) if self._has_room(outcome) else outcome

    def lead(self, mark: Mark, default: Mark, errors: float = _ERRORS) -> float:
        """Positive if `mark` is clearly the better."""
        return mark.lead(default, 0 if self.census.sparse else errors) - self._margin

    def _has_room(self, outcome: Outcome) -> bool:
        return 0 < outcome.mark.mean < 1 - self._margin

    @property
    def _margin(self) -> float:
        return _STROKE_MARGIN if self.census.sparse else _MARGIN

    @property
    def _can_complete(self) -> bool:
        small = all(len(lesson.tokens) <= strokes.MOST_TOKENS for lesson in self.kept)
        return self.census.sparse and small and len(self.census.keys) <= _MOST_COMPLETED

    def _choice(self, marks: list[Mark], errors: float = _ERRORS) -> int:
        better = [n for n, mark in enumerate(marks) if self.lead(mark, marks[0], errors) > 0]
        return max(better, key=lambda n: marks[n].mean, default=0)

    def _plain(self, exam: Examination, priors: list[Prior]) -> Outcome:
        total = reduce(add, self.moments)

        def without(fold: int) -> np.ndarray:
            return np.hstack((total - self.moments[fold]).solve(*priors, places=self.places))

        weights = dict(zip(exam.folds, self.workers.gather(without, exam.folds)))
        each = np.split(exam.scores(weights), len(priors), axis=1)
        best = self._choice([exam.mark(scores) for scores in each], _PRIOR_ERRORS)
        # A few images may favour a prior that new ones do not, so the default keeps half the say.
        chosen = sorted({0, best})
        fitted = np.mean(total.solve(*(priors[n] for n in chosen), places=self.places), axis=0)
        scores = np.mean([each[n] for n in chosen], axis=0)
        return Outcome(fitted, priors[best], False, scores, exam.mark(scores))

    def _completed(self, exam: Examination) -> Outcome:
        """Completion is part of the fit, so it is done again without each fold."""
        total = reduce(add, self.moments)
        folds = exam.folds if exam.decisive else []
        taught = [*(total - self.moments[fold] for fold in folds), total]
        guesses = [moments.solve(_FIRST_GUESS, places=self.places)[0] for moments in taught]
        sums = [Moments.zero(len(total.products) - 1, total.targets.shape[1]) for _ in guesses]
        for lesson in self.kept:
            tokens, table = lesson.tokens.astype(np.float32), strokes.likeness(lesson)
            for fold, guess, moments in zip([*folds, None], guesses, sums):
                shares = lesson.shares * (lesson.folds != fold)[:, None]
                if shares.any():
                    targets = strokes.complete(scores_of(guess, tokens), shares, table, lesson.grid)
                    moments.add(tokens, targets * (targets.sum(axis=0) + 1) ** -_COMPLETED_BALANCE)
        *held, weights = (moments.solve(_COMPLETED)[0] for moments in sums)
        scores = exam.scores(dict.fromkeys(exam.folds, weights) | dict(zip(folds, held)))
        return Outcome(weights, _COMPLETED, True, scores, exam.mark(scores))

    def _with_pixels(self, exam: Examination, outcome: Outcome) -> Outcome:
        probes, scores = exam.probes, outcome.scores
        if (untaught := ~exam.testable[probes.classes]).any():
            # Held out, such a class has no scores, and the model would learn never to give it.
            seen = exam.scores(dict.fromkeys(exam.folds, outcome.weights))
            scores = np.where(untaught[:, None], seen, scores)
        sizes = np.bincount(probes.classes, probes.weights)[probes.classes]
        importance = probes.weights * sizes**-_PIXEL_BALANCE
        fit = partial(fit_pixel_model, probes.features, scores, probes.classes)

        def without(fold: int | None) -> PixelModel:
            others = importance * (probes.folds != fold)
            return fit(others + 1e-30, generator(self.seed, "pixel model", fold))

        correction = np.empty_like(scores)
        for fold, model in zip(exam.folds, self.workers.gather(without, [*exam.folds])):
            own = probes.folds == fold
            correction[own] = model.correction(probes.features[own], scores[own])
        marks = [exam.mark(GAIN * scores + blend * correction) for blend in _BLENDS]
        if not (best := self._choice(marks)):
            return outcome
        return replace(
            outcome,
            mark=marks[best],
            pixels=without(None).scaled(_BLENDS[best]),
            blend=_BLENDS[best],
            pixel_gain=marks[best].mean - marks[0].mean,
        )
