"""Teaching the shipped network a user's objects."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tmseg.core.random_streams import generator
from tmseg.core.records import VOID
from tmseg.detector.muon import Muon
from tmseg.detector.targets import depth_and_sizes, renumbered, rims_of
from tmseg.parallel import Workers
from tmseg.supervised.cross_fitting import cross_fit
from tmseg.supervised.embedding import Embedder
from tmseg.supervised.holdout import FEWEST_IMAGES
from tmseg.supervised.model import Model
from tmseg.supervised.network_head import NetworkHead
from tmseg.supervised.object_finding import Look, objects_in, untaught
from tmseg.supervised.object_lessons import SIDE, Lesson, ObjectCrops
from tmseg.supervised.object_task import ObjectTask
from tmseg.supervised.task import Example, Targets, softmax

# From pairs of found and true objects to their scores, as `plain_object_scores` gives them.
Scorer = Callable[[Iterable[tuple[np.ndarray, np.ndarray]]], Mapping[str, float]]

_BATCH, _WARM_STEPS = 6, 8
# Muon's and Adam's learning rates.
_RATES = 0.013, 0.003
# The rates are lower where the untaught network does well already, since five images would teach
# it to forget more than they add. As its F1 goes from 0.8 to 0.9, they fall to 0.12 times.
_EASY_F1, _EASY_PACE = (0.8, 0.9), (1, 0.12)
# Below the first F1 the untaught network does not know the kind, and above the second it does.
_KNOWN_F1 = 0.3, 0.6
# Teaching must gain this much F1 over a good network whose sizes are off by less than this.
_F1_MARGIN, _SAME_SIZE = 0.03, 0.05
# If teaching gains more F1 than this, no time is spent on other decodings of the untaught network.
_PLAIN_GAIN = 0.09
# Choices are made on about this many working pixels of the lessons.
_SAMPLE_PIXELS = 1_200_000
# After this share of the steps, partial lessons are completed again and a read-out is tried.
_REASSESS_AT = 0.4
# A model that finds the drawn objects with this F1, or is this sure, is trusted about the rest.
_TRUSTED_F1, SURE = 0.7, 0.6
# The rates are at most this share where most of what is taught is the network's own result.
_CORRECTING_PACE = 0.3
# A read-out is tried below this F1, if the wrong pixels make up this share of the objects' area.
_GOOD_F1, _MANY_WRONG = 0.8, 0.3
# It joins if it mends this share of those pixels.
_MENDED = 0.08
# The decodings that are tried: pairs of `valley` and `plateau` for `candidates_in`, which cut
# touching objects apart, and least confidences.
_SPLITTINGS = (0.2, 0.4), (0.1, 0.3), (0.32, 0.45), (0.12, 0.7), (0.22, 0.7)
_LEAST_CONFIDENCES = 0.15, 0.35, 0.5, 0.65
# One replaces the usual decoding if it gains one object's worth of F1, and this much more. One or
# two images fit any decoding, so they need the second gain.
_DECODING_GAIN, _LONE_DECODING_GAIN = 0.01, 0.08
# A band is spare if another alone gives an F1 within this of the best, and this at least.
_AS_GOOD, _ENOUGH = 0.1, 0.5


class ObjectTeacher:
    """Trains one model in stages, so that it can be scored before it has seen all the lessons.

    Whatever it chooses, it chooses on the lessons that it is taught from.
    """

    def __init__(
        self,
        task: ObjectTask,
        steps: int,
        score: Scorer,
        workers: Workers,
        seed: int = 0,
        embedder: Embedder | None = None,
        progress: Callable[[float], object] | None = None,
    ) -> None:
        """With an `embedder`, a read-out may join. `progress` may raise to cancel."""
        self.task, self.steps, self.score, self.workers = task, steps, score, workers
        self.seed, self.embedder, self.progress = seed, embedder, progress
        self.steps_done = 0
        self.readout: np.ndarray | None = None

    def teach(self, lessons: Sequence[Lesson], until: float = 1) -> Model:
        """Train until this share of the steps is done, and return the model as it is then."""
        sample, is_first = sample_of(lessons, self.task), not self.steps_done
        if is_first:
            self._begin(sample)
        looks = self._looks(self.start, sample)
        before = self._scores(self.start, sample, looks)
        # Only teaching tells several kinds of object apart, however well they are found.
        is_one_kind = len(self.task.kinds) == 1
        untaught_f1 = before.get("object_f1", 0) * is_one_kind
        self.pace = float(np.interp(untaught_f1, _EASY_F1, _EASY_PACE))
        # Likewise, a lone image would teach it to forget all others, if it knows the kind at all.
        few_images = min(len(sample) / FEWEST_IMAGES, 1)
        self.pace *= float(np.interp(untaught_f1, _KNOWN_F1, (1, few_images)))
        if is_one_kind and 2 * sum(each.is_partial for each in sample) > len(sample):
            self.pace = min(self.pace, _CORRECTING_PACE if _are_sure(looks) else 1)
        if is_first:
            self._train(lessons, min(until, _REASSESS_AT))
            self.with_readout = self.embedder is not None and self._read_out_helps(sample)
        self._train(lessons, until)
        taught, taught_f1 = self._with_best_decoding(self._model(), sample)
        if untaught_f1 < _KNOWN_F1[0] or taught_f1 > untaught_f1 + _PLAIN_GAIN:
            return taught
        # A gain on the lessons themselves flatters teaching. So a network that finds the objects
        # well, and at their size, is kept unless the gain passes a margin. That is wider
        # for one or two images, which say little about the next.
        fallback, f1 = self._with_best_decoding(self.start, sample)
        is_good = f1 > _EASY_F1[1] and abs(before.get("size_bias", 1)) < _SAME_SIZE
        if is_good:
            margin = _F1_MARGIN * max(FEWEST_IMAGES / len(sample), 1) ** 0.5
            return fallback if taught_f1 < f1 + margin else taught
        # Corrections are too few to show that a network with many mistakes is the better one.
        if taught_f1 >= f1 or any(each.is_partial for each in sample):
            return taught
        # One object more or less can decide the F1, so the closeness of the outlines counts too.
        close, taught_close = (self._scores(m, sample)["object_f1_75"] for m in (fallback, taught))
        return fallback if taught_f1 + taught_close < f1 + close else taught

    def _begin(self, sample: list[Lesson]) -> None:
        """Choose the network to start from, and find the bands that another can stand in for."""
        bands = sample[0].bands.shape[2]
        self.start, self.spare_bands = untaught(self.task, bands), list[int]()
        # Where there are several kinds of object, any band may be what tells them apart.
        if len(self.task.kinds) == 1 and np.ptp(sample[0].bands, axis=2).any():
            few, grey = (
                sample_of(sample, self.task, _SAMPLE_PIXELS // bands),
                untaught(self.task, 1),
            )
            singly = ([replace(e, bands=e.bands[..., [n]]) for e in few] for n in range(bands))
            alone = np.array([self._f1(grey, lessons) for lessons in singly])
            is_enough = alone >= max(alone.max() - _AS_GOOD, _ENOUGH)
            self.spare_bands = [n for n in range(bands) if np.delete(is_enough, n).any()]
            # A few outlines can favour any band by chance, the more so if they are corrections.
            margin = max(_AS_GOOD, 2 / _count_in(few) ** 0.5)
            if alone.max() > self._f1(self.start, few) + margin:  # The others drown this band.
                self.start = untaught(self.task, bands, int(alone.argmax()))
        assert isinstance(self.start.head, NetworkHead)
        self.head, self.with_readout = self.start.head.copy(), False
        self.optimiser = Muon(self.head.network)

    def _model(self) -> Model:
        embedder = self.embedder if self.readout is not None else None
        return replace(self.start, head=self.head.copy(), readout=self.readout, embedder=embedder)

    def _looks(self, model: Model, lessons: Sequence[Lesson]) -> list[Look]:
        return self.workers.gather(
            lambda each: Look.at(model, each.bands, self.task.scale_for(each.size)), list(lessons)
        )

    def _scores(
        self, model: Model, lessons: Sequence[Lesson], looks: Sequence[Look] = ()
    ) -> Mapping[str, float]:
        pairs = zip(looks or self._looks(model, lessons), lessons)
        # `ringed` is the truth, with some background round outlines that have none drawn.
        return self.score((objects_in(model, look).objects, each.ringed()) for look, each in pairs)

    def _f1(self, model: Model, lessons: Sequence[Lesson], looks: Sequence[Look] = ()) -> float:
        return self._scores(model, lessons, looks).get("object_f1", 0)

    def _train(self, lessons: Sequence[Lesson], until: float) -> None:
        readout_maps = [np.zeros((1, 1, len(self.task.gains)), np.float32)] * len(lessons)
        completed = self._completed(lessons, self._model())
        if self.steps_done:
            # A model that is taught its own misses goes on to miss more, so it may only add.
            completed = max(completed, self._completed(lessons, self.start), key=_count_in)
        if self.with_readout:
            self.readout, readout_maps = self._read_out(completed)
        crops = ObjectCrops(
            completed, lessons, readout_maps, self.task.working_size, self.spare_bands
        )
        network, planned = self.head.network, range(self.steps_done, round(until * self.steps))

        def gradient(place: int) -> list[np.ndarray]:
            crop, labels, maps = crops.draw(generator(self.seed, "crop", self.steps_done, place))
            values = network.forward(self.head.inputs(crop.bands, maps))
            output_gradient = self.task.gradient(
                values[-1] + self.task.gains * maps, labels, crop.targets, crop.weights
            )
            return network.backward(values, output_gradient / SIDE**2)

        for step in self.workers.track(planned, len(planned), "train"):
            # The rates rise while the momentum fills, and then fall to 0.
            pace = self.pace * min((step + 1) / _WARM_STEPS, 1) * (1 - step / self.steps)
            gradients = self.workers.gather(gradient, list(range(_BATCH)))
            self.optimiser.step(gradients, (pace * _RATES[0], pace * _RATES[1]), self.workers)
            self.steps_done += 1
            if self.progress:
                self.progress(self.steps_done / self.steps)

    def _completed(self, lessons: Sequence[Lesson], model: Model) -> list[Lesson]:
        """The lessons, with the partial ones filled in by the model."""
        if not (partial := [each for each in lessons if each.is_partial]):
            return list(lessons)
        looks = self.workers.gather(
            lambda each: Look.at_several_zooms(model, each.bands, self.task.scale_for(each.size)),
            partial,
        )
        # What is drawn may be just the model's mistakes, so its own confidence counts too.
        trusted = _are_sure(looks) or self._f1(model, partial, looks) >= _TRUSTED_F1
        filled = {
            lesson: lesson.completed(self.task.outlined(*look), look.candidates.confidences > SURE)
            if trusted
            else replace(lesson, objects=lesson.ringed())
            for lesson, look in zip(partial, looks)
        }
        return [filled.get(each, each) for each in lessons]

    def _read_out(self, lessons: Sequence[Lesson]) -> tuple[np.ndarray, list[np.ndarray]]:
        """A read-out of all the lessons, and each one's maps by a read-out that has not seen it."""

        def example(lesson: Lesson) -> Example:
            assert self.embedder
            embedded = self.embedder.embed(lesson.bands, self.task.scale_for(lesson.size))
            objects = embedded.scale.nearest(lesson.objects)
            labels = embedded.scale.nearest(lesson.labels(self.task.background))
            extra = np.dstack([depth_and_sizes(renumbered(objects.clip(0)))[0], rims_of(objects)])
            return Example(embedded, Targets(labels, extra))

        examples = self.workers.gather(example, list(lessons))
        fitted = cross_fit(examples, self.task.classes, self.workers)
        readout_maps = [
            each.embedded.scale.restored(unseen, each.embedded.size)
            for each, (unseen, _) in zip(examples, fitted.maps)
        ]
        return fitted.readouts[VOID], readout_maps  # VOID names the read-out of all the folds.

    def _read_out_helps(self, sample: list[Lesson]) -> bool:
        """Whether a read-out knows what the head does not, even about the head's own lessons."""
        looks = self._looks(model := self._model(), sample)
        by_head, labels = [], [each.labels(self.task.background) for each in sample]
        for (maps, embedded), _ in looks:
            log_odds = embedded.scale.restored(maps[..., : self.task.classes], embedded.size)
            by_head.append(softmax(log_odds))

        def wrong_pixels(chances: Iterable[np.ndarray]) -> int:
            pairs = zip(chances, labels)
            return sum(((own.argmax(axis=2) != true) & (true != VOID)).sum() for own, true in pairs)

        # Tokens know what is an object, and not where two touch. They are too costly to try idly.
        wrong, area = wrong_pixels(by_head), sum((each.objects > 0).sum() for each in sample)
        is_good = wrong < _MANY_WRONG * area or self._f1(model, sample, looks) >= _GOOD_F1
        if is_good and len(self.task.kinds) == 1:
            return False
        both = zip(by_head, self._read_out(sample)[1])
        joined = (own + shares[..., : self.task.classes] for own, shares in both)
        return wrong_pixels(joined) < (1 - _MENDED) * wrong

    def _with_best_decoding(self, model: Model, sample: list[Lesson]) -> tuple[Model, float]:
        """The model with the decoding that suits the sample, and its F1 there."""
        # Partial lessons cannot show which objects are false.
        if all(each.is_partial for each in sample):
            return model, self._f1(model, sample)
        predictions = [look.prediction for look in self._looks(model, sample)]

        def tried(cut: tuple[float, float]) -> dict[ObjectTask, float]:
            task = replace(self.task, valley=cut[0], plateau=cut[1])
            looks = [Look(each, task.candidates(each.maps)) for each in predictions]
            tasks = (replace(task, least_confidence=least) for least in _LEAST_CONFIDENCES)
            return {each: self._f1(replace(model, task=each), sample, looks) for each in tasks}

        scores = {
            task: f1
            for each in self.workers.gather(tried, list(_SPLITTINGS))
            for task, f1 in each.items()
        }
        gain = _LONE_DECODING_GAIN if len(sample) < FEWEST_IMAGES else _DECODING_GAIN
        gain += 1 / _count_in(sample)
        best = max(scores, key=lambda task: scores[task] + gain * (task == self.task))
        return replace(model, task=best), scores[best]


def _are_sure(looks: Sequence[Look]) -> bool:
    return 2 * sum(look.candidates.is_sure(SURE) for look in looks) >= len(looks)


def _count_in(lessons: Sequence[Lesson]) -> int:
    return sum(len(np.unique(each.objects[each.objects > 0])) for each in lessons)


def sample_of(
    lessons: Sequence[Lesson], task: ObjectTask, pixels: int = _SAMPLE_PIXELS
) -> list[Lesson]:
    """Up to eight lessons with objects, each cut to its share of so many working pixels."""
    outlined = [each for each in lessons if (each.objects > 0).any()]
    chosen, sample = outlined[:: math.ceil(len(outlined) / 8)], []
    for each in chosen:
        side = round((pixels / len(chosen)) ** 0.5 * each.size / task.working_size)
        # The window lies round the middle one of the outlined pixels.
        inside = np.flatnonzero(each.objects > 0)
        middle = np.array(divmod(inside[len(inside) // 2], each.objects.shape[1]))
        top, left = np.clip(middle - side // 2, 0, (np.array(each.objects.shape) - side).clip(0))
        window = np.s_[top : top + side, left : left + side]
        sample.append(
            Lesson(each.bands[window], each.objects[window], each.size, each.classes[window])
        )
    return sample
