"""Teaching the shipped network a user's objects."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tmseg.core.random_streams import generator
from tmseg.core.records import VOID
from tmseg.detector.muon import Muon
from tmseg.detector.network import FOREGROUND
from tmseg.detector.targets import depth_and_sizes, renumbered, rims_of
from tmseg.parallel import Workers
from tmseg.supervised.cross_fitting import cross_fit
from tmseg.supervised.embedding import Embedder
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
# it to forget more than they add. Between these F1s they fall to the second share.
_EASY_F1, _EASY_PACE = (0.8, 0.9), (1, 0.12)
# A clear gain in F1, and the bias up to which objects count as having their true size.
_CLEARLY, _SAME_SIZE = 0.03, 0.05
# Choices are made on about this many working pixels of the lessons.
_SAMPLE_PIXELS = 1_200_000
# After this share of the steps, partial lessons are completed again and a read-out is tried.
_SECOND_THOUGHTS = 0.4
# A model that finds the drawn objects with this F1, or is this sure, is trusted about the rest.
_TRUSTED_F1, _SURE = 0.7, 0.6
# It is then believed that nothing lies where its log-odds of an object are below this.
_EMPTY = -2.5
# A read-out is tried below this F1, and joins if it mends this share of the wrong pixels.
_GOOD_F1, _MENDED = 0.8, 0.08
# The decodings that are tried: valleys with their plateaus, and least confidences. One replaces the
# usual one if it gains this many objects' worth of F1.
_CUTS = (0.2, 0.4), (0.1, 0.3), (0.32, 0.45), (0.12, 0.7), (0.22, 0.7)
_LEAST_CONFIDENCES, _CLEAR_GAIN = (0.2, 0.35, 0.5, 0.65), 1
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
        self.done = 0
        self.readout: np.ndarray | None = None
        self.untaught: Model | None = None  # The result, if it turns out that teaching is no gain.

    def teach(self, lessons: Sequence[Lesson], until: float = 1) -> Model:
        """Train until this share of the steps is done, and return the model as it is then."""
        if self.untaught:
            return self.untaught
        sample = sample_of(lessons, self.task)
        if is_first := not self.done:
            self._begin(sample)
            self._train(lessons, min(until, _SECOND_THOUGHTS))
            if self.embedder and not self._read_out_helps(sample):
                self.embedder = None
            self.with_readout = self.embedder is not None
        self._train(lessons, until)
        taught, f1 = self._with_best_decoding(self._model(), sample)
        if is_first:
            self.untaught = self._better_untaught(f1, sample)
        return self.untaught or taught

    def _better_untaught(self, taught_f1: float, sample: list[Lesson]) -> Model | None:
        """The untaught model, if teaching did not improve on it.

        A gain on the lessons themselves flatters teaching. So a network that finds the objects
        well, and at their size, is kept unless the gain is clear.
        """
        # Only teaching tells kinds of object apart.
        if len(self.task.kinds) > 1 or taught_f1 > self.untaught_f1 + 3 * _CLEARLY:
            return None
        model, f1 = self._with_best_decoding(self.start, sample)
        is_good = f1 > _EASY_F1[1] and abs(self.size_bias) < _SAME_SIZE
        return model if taught_f1 < f1 + _CLEARLY * is_good else None

    def _begin(self, sample: list[Lesson]) -> None:
        """Measure how the untaught network does, which sets the rates and the spare bands."""
        bands = sample[0].bands.shape[2]
        self.start = untaught(self.task, bands)
        scores = self._scores(self.start, sample)
        self.untaught_f1, self.size_bias = scores.get("object_f1", 0), scores.get("size_bias", 1)
        self.spare_bands = list[int]()
        # Where there are several kinds of object, any band may be what tells them apart.
        is_one_kind = len(self.task.kinds) == 1
        if is_one_kind and np.ptp(sample[0].bands, axis=2).any():
            few, grey = (
                sample_of(sample, self.task, _SAMPLE_PIXELS // bands),
                untaught(self.task, 1),
            )
            alone = np.array(
                [
                    self._f1(grey, [replace(e, bands=e.bands[..., [n]]) for e in few])
                    for n in range(bands)
                ]
            )
            is_enough = alone >= max(alone.max() - _AS_GOOD, _ENOUGH)
            self.spare_bands = [n for n in range(bands) if np.delete(is_enough, n).any()]
            if alone.max() > self.untaught_f1 + _AS_GOOD:  # The other bands drown this one.
                self.start = untaught(self.task, bands, int(alone.argmax()))
                self.untaught_f1 = self._f1(self.start, sample)
        assert isinstance(self.start.head, NetworkHead)
        self.head, self.with_readout = self.start.head.copy(), False
        self.optimiser = Muon(self.head.network)
        self.pace = float(np.interp(self.untaught_f1 * is_one_kind, _EASY_F1, _EASY_PACE))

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
        return self.score((objects_in(model, look).objects, each.ringed()) for look, each in pairs)

    def _f1(self, model: Model, lessons: Sequence[Lesson], looks: Sequence[Look] = ()) -> float:
        return self._scores(model, lessons, looks).get("object_f1", 0)

    def _train(self, lessons: Sequence[Lesson], until: float) -> None:
        guides = [np.zeros((1, 1, len(self.task.gains)), np.float32)] * len(lessons)
        completed = self._completed(lessons)
        if self.with_readout:
            self.readout, guides = self._read_out(completed)
        crops = ObjectCrops(completed, lessons, guides, self.task.working_size, self.spare_bands)
        network, planned = self.head.network, range(self.done, round(until * self.steps))

        def gradient(place: int) -> list[np.ndarray]:
            crop, labels, maps = crops.draw(generator(self.seed, "crop", self.done, place))
            values = network.forward(self.head.inputs(crop.bands, maps))
            by_output = self.task.gradient(
                values[-1] + self.task.gains * maps, labels, crop.targets, crop.weights
            )
            return network.backward(values, by_output / SIDE**2)

        for step in self.workers.track(planned, len(planned), "train"):
            # The rates rise while the momentum fills, and then fall to 0.
            pace = self.pace * min((step + 1) / _WARM_STEPS, 1) * (1 - step / self.steps)
            gradients = self.workers.gather(gradient, list(range(_BATCH)))
            self.optimiser.step(gradients, (pace * _RATES[0], pace * _RATES[1]), self.workers)
            self.done += 1
            if self.progress:
                self.progress(self.done / self.steps)

    def _completed(self, lessons: Sequence[Lesson]) -> list[Lesson]:
        """The lessons, with the partial ones filled in by the model as it is now."""
        if not (partial := [each for each in lessons if each.is_partial]):
            return list(lessons)
        looks = self._looks(model := self._model(), partial)
        # What is drawn may be just the model's mistakes, so its own sureness counts too.
        is_sure = _SURE < np.median([look.candidates.sureness for look in looks]) < 1
        trusted = is_sure or self._f1(model, partial, looks) >= _TRUSTED_F1
        filled = {}
        for lesson, look in zip(partial, looks):
            (maps, embedded), candidates = look
            log_odds = embedded.scale.restored(self.task.object_maps(maps), embedded.size)
            is_empty = trusted & (log_odds[..., FOREGROUND] < _EMPTY)
            is_object = trusted & (candidates.confidences > _SURE)
            filled[lesson] = lesson.completed(self.task.outlined(*look), is_object, is_empty)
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
        guides = [
            each.embedded.scale.restored(unseen, each.embedded.size)
            for each, (unseen, _) in zip(examples, fitted.maps)
        ]
        return fitted.readouts[VOID], guides

    def _read_out_helps(self, sample: list[Lesson]) -> bool:
        """Whether a read-out knows what the head does not, even about the head's own lessons."""
        looks = self._looks(model := self._model(), sample)
        if len(self.task.kinds) == 1 and self._f1(model, sample, looks) >= _GOOD_F1:
            return False
        wrong = np.zeros(2)
        for lesson, look, guide in zip(sample, looks, self._read_out(sample)[1]):
            maps, embedded = look.prediction
            log_odds = embedded.scale.restored(maps[..., : self.task.classes], embedded.size)
            by_head, labels = softmax(log_odds), lesson.labels(self.task.background)
            both = by_head, by_head + guide[..., : self.task.classes]
            wrong += [(each.argmax(axis=2) != labels)[labels != VOID].sum() for each in both]
        return bool(wrong[1] < (1 - _MENDED) * wrong[0])

    def _with_best_decoding(self, model: Model, sample: list[Lesson]) -> tuple[Model, float]:
        """The model with the decoding that suits the sample, and its F1 there."""
        if all(each.is_partial for each in sample):  # Those cannot show which objects are false.
            return model, self._f1(model, sample)
        predictions = [look.prediction for look in self._looks(model, sample)]
        count = sum(len(np.unique(each.objects)) for each in sample)

        def tried(cut: tuple[float, float]) -> dict[ObjectTask, float]:
            task = replace(self.task, valley=cut[0], plateau=cut[1])
            looks = [Look(each, task.candidates(each.maps)) for each in predictions]
            tasks = (replace(task, least_confidence=least) for least in _LEAST_CONFIDENCES)
            return {each: self._f1(replace(model, task=each), sample, looks) for each in tasks}

        scores = {
            task: f1
            for each in self.workers.gather(tried, list(_CUTS))
            for task, f1 in each.items()
        }
        best = max(
            scores, key=lambda task: scores[task] + _CLEAR_GAIN / count * (task == self.task)
        )
        return replace(model, task=best), scores[best]


def sample_of(
    lessons: Sequence[Lesson], task: ObjectTask, pixels: int = _SAMPLE_PIXELS
) -> list[Lesson]:
    """Up to eight lessons with objects, each cut to its share of so many working pixels."""
    outlined = [each for each in lessons if (each.objects > 0).any()]
    chosen, sample = outlined[:: -(-len(outlined) // 8)], []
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
