"""`learn --objects`: from outlined images and stacks to lessons, a model, and its scores."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.records import VOID
from tmseg.core.settings.images import BandView
from tmseg.core.settings.learning import LearnSettings
from tmseg.features.backbones.protocol import Backbone
from tmseg.io.class_choice import background_ids, ground_class
from tmseg.maps.bodies import planes_are_close, voxel_size
from tmseg.metrics.objects import bias_lines, plain_object_scores
from tmseg.segmenters.learnt import Learnt, listed_classes
from tmseg.segmenters.object_exposure import exposure_over, stretched_bands
from tmseg.segmenters.objects import ObjectSegmenter
from tmseg.segmenters.teaching_set import MaskedImage, TeachingSet
from tmseg.supervised.embedding import Embedder
from tmseg.supervised.estimate import Estimate
from tmseg.supervised.holdout import FEWEST_IMAGES, FOLDS
from tmseg.supervised.model import Model
from tmseg.supervised.object_finding import best_look, bodies_in, body_zoom, objects_in, task_of
from tmseg.supervised.object_lessons import Lesson
from tmseg.supervised.object_task import ObjectTask
from tmseg.supervised.object_teaching import ObjectTeacher
from tmseg.supervised.plan import SetSummary, plan
from tmseg.supervised.truth_summary import TruthSummary

log = logging.getLogger(__name__)
# Parts past this much memory teach nothing: a short training could not draw crops from them all.
_KEPT_BYTES = 500 << 20
# One fold is held out for this share of the steps. The rest let the model learn from that fold too.
_HELD_STEPS = 0.75
# With fewer objects than this, none can be spared for a score. At most so many scenes are scored.
_FEWEST_OBJECTS, _MOST_SCORED = 10, 8


class Scene(NamedTuple):
    """An image, a window, or the labelled planes of one volume, as lessons of one size."""

    planes: list[Lesson]
    # A voxel's sides in pixels, if the planes are a whole volume that is labelled in 3-D.
    voxel: tuple[float, float, float] | None = None

    def lessons(self) -> Iterator[Lesson]:
        """Its planes, and for a volume about as many slices along each of the other two axes."""
        yield from self.planes
        if not self.voxel:
            return
        volumes = [
            np.stack([getattr(p, n) for p in self.planes]) for n in ("bands", "objects", "classes")
        ]
        for axis in (1, 2):
            length = volumes[0].shape[axis]
            for at in range(0, length, -(-length // len(self.planes))):
                bands, objects, classes = (each.take(at, axis) for each in volumes)
                if (objects > 0).any():
                    yield Lesson(bands, objects, self.planes[0].size, classes).heightened(
                        self.voxel[0]
                    )


def f1_of(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """The F1 of pairs of found and true objects, which `ObjectTeacher` chooses by."""
    return plain_object_scores(pairs).get("object_f1", 0)


def learn_objects(
    taught: TeachingSet,
    summaries: dict[str, TruthSummary],
    summary: SetSummary,
    settings: LearnSettings,
    backbone: Backbone,
    progress: Callable[[float], object] | None,
) -> ObjectSegmenter:
    """Teach the shipped network the outlined objects, and score it on a fold that it never saw."""
    truth, run, names = summary.truth, taught.run, list(summaries)
    if not truth.object_sizes:
        raise DataError(
            "--objects: the truth has no object, or only on missing pixels; "
            "draw each, or number them"
        )
    listed, size = taught.truth.classes, float(np.median(truth.object_sizes))
    ground, listed = ground_class(
        listed, truth.outside or set(background_ids(listed)) - set(truth.pixels), truth.pixels
    )
    ids = np.array(sorted({ground, *truth.pixels}), np.int32)
    first = taught.header(names[0])
    in_3d = "Z" in first.axes and planes_are_close(first.calibration, size)
    route = plan(summary._replace(in_3d=in_3d), settings)
    log.info("plan: %s", route)
    assert route.working_size
    task = ObjectTask(len(ids), int(np.searchsorted(ids, ground)), route.working_size)

    reading = replace(taught.images.settings, unexposed=True)
    taught = replace(taught, images=taught.images.read_with(reading))
    scenes = _scenes(taught, summaries, task, ids, in_3d)
    embedder = None
    if route.may_read_out and (view := reading.view):
        samples = [scene.planes[0].bands for scene in scenes]
        embedder = Embedder.fitted(backbone, samples, np.array(view.mix).T if view.mix else None)
    teacher = ObjectTeacher(task, route.steps, f1_of, run.workers, run.seed, embedder, progress)

    estimate, scores = Estimate.of_maps([], len(ids)), dict[str, float]()
    others, held = _held_out(scenes)
    if held:
        early = teacher.teach([each for scene in others for each in scene.lessons()], _HELD_STEPS)
        estimate, scores = _scored(early, held[:_MOST_SCORED], run.workers.gather)
    model = teacher.teach([each for scene in scenes for each in scene.lessons()])
    model = replace(model, scale=route.scale, taught_size=taught.typical_size(names)[0])
    learnt = Learnt(model, route, ids, listed_classes(listed, ids), estimate, scores)
    segmenter = ObjectSegmenter(*learnt.reported(taught, names, settings))
    if scores:
        what = "bodies" if held[0].voxel else "objects in planes" if first.plane else "objects"
        log.info(
            "held-out %s: object F1 %.3f; count error %.2f",
            what,
            scores["object_f1"],
            scores["count_error"],
        )
    for line in bias_lines(scores) if scores else [f"a score takes {_FEWEST_OBJECTS} objects"]:
        log.info("%s", line)
    return segmenter


def _scenes(
    taught: TeachingSet,
    summaries: dict[str, TruthSummary],
    task: ObjectTask,
    ids: np.ndarray,
    in_3d: bool,
) -> list[Scene]:
    """The labelled parts, read and stretched as `segment` would, as many as fit in memory."""
    reading, parts = taught.images.settings, dict[object, list[str]]()
    assert reading.view

    def scene_of(name: str) -> object:
        key, window = taught.parts[name]
        plane = taught.images.planes.get(key)
        return (
            (plane.stack, plane.index[:-1]) if plane and "Z" in plane.axes and not window else name
        )

    for name in summaries:
        parts.setdefault(scene_of(name), []).append(name)
    usual = np.median([size for each in summaries.values() for size in each.object_sizes])
    exposure_of = cache(lambda key: exposure_over(taught.images.image(key), reading))
    scenes, room = [], _KEPT_BYTES
    for names in map(sorted, parts.values()):
        (key, window), image = (
            taught.parts[names[0]],
            taught.images.image(taught.parts[names[0]].key),
        )
        size = float(
            np.median([s for name in names for s in summaries[name].object_sizes] or usual)
        )
        exposure = exposure_of(key) if window or "Z" in image.axes else None
        read = partial(_lesson, reading.view, exposure, task, ids, size)
        planes = list(taught.each(read, names, "read"))
        voxel = (
            voxel_size(image.calibration) if in_3d and (len(names),) == image.stack[-1:] else None
        )
        shrunk = planes[0].size / size
        scenes.append(Scene(planes, voxel and (voxel[0] * shrunk, voxel[1], voxel[2])))
        room -= sum(each.bands.nbytes + 4 * each.objects.nbytes for each in planes)
        if room < 0 and len(scenes) < len(parts):
            log.info("the first %d of %d fill the memory for teaching", len(scenes), len(parts))
            break
    return scenes


def _lesson(
    view: BandView,
    exposure: np.ndarray | None,
    task: ObjectTask,
    ids: np.ndarray,
    size: float,
    masked: MaskedImage,
) -> Lesson:
    assert masked.objects is not None
    bands = stretched_bands(masked.image, masked.transparent, view, exposure)
    # A crowd has a class but no outlines, so it teaches neither objects nor background.
    is_known = (masked.objects > 0) | (masked.mask == ids[task.background])
    objects = np.where(is_known, masked.objects, VOID).astype(np.int32)
    classes = np.where(masked.objects > 0, np.searchsorted(ids, masked.mask), VOID).astype(np.int16)
    return Lesson(bands, objects, size, classes).shrunk(task.working_size)


def _held_out(scenes: list[Scene]) -> tuple[list[Scene], list[Scene]]:
    """The scenes without one fold of their truth, and that fold, unless too little is drawn.

    With few scenes, the fold is the fifth of the first one's objects that lie furthest right.
    """
    outlined = [each for each in scenes if any((plane.objects > 0).any() for plane in each.planes)]
    if len(outlined) >= FEWEST_IMAGES:
        held = outlined[::FOLDS]
        return [each for each in scenes if all(each is not other for other in held)], held
    first = outlined[0]
    objects = np.stack([plane.objects for plane in first.planes])
    numbers, columns = objects[objects > 0], np.nonzero(objects > 0)[2]
    areas = np.bincount(numbers)
    if np.count_nonzero(areas) < _FEWEST_OBJECTS:
        return scenes, []
    centres = np.bincount(numbers, columns) / areas.clip(1)
    cut = np.quantile(centres[areas > 0], 1 - 1 / FOLDS)
    is_held = np.where(objects > 0, centres[objects.clip(0)], np.arange(objects.shape[2])) > cut

    def only(kept: np.ndarray) -> Scene:
        parts = zip(first.planes, np.where(kept, objects, np.int32(VOID)))
        return first._replace(planes=[replace(plane, objects=own) for plane, own in parts])

    return [only(~is_held), *(each for each in scenes if each is not first)], [only(is_held)]


def _scored(
    model: Model, held: Sequence[Scene], gather: Callable[..., list]
) -> tuple[Estimate, dict[str, float]]:
    """The scores of the pixels and of the objects, found as `segment` would find them."""
    task, pixels, pairs = task_of(model), [], []
    for scene in held:
        planes = [each for each in scene.planes if (each.objects > 0).any()]
        planes = planes[:: len(planes) // _MOST_SCORED + 1]
        start = task.scale_for(planes[0].size)
        for plane, look in zip(
            planes, gather(lambda p, s=start: best_look(model, p.bands, s), planes)
        ):
            labels = look.prediction.embedded.scale.nearest(plane.labels(task.background))
            pixels.append((look.prediction.maps, labels, None))
            pairs += [] if scene.voxel else [(objects_in(model, look).objects, plane.ringed())]
        if scene.voxel:
            zooms = np.multiply(scene.voxel, body_zoom(task, planes[0].size)).tolist()
            found = bodies_in(model, np.stack([each.bands for each in scene.planes]), zooms)
            pairs.append((found.objects, np.stack([each.ringed() for each in scene.planes])))
    return Estimate.of_maps(pixels, task.classes), plain_object_scores(pairs)
