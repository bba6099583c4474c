"""`learn --objects`: from outlined images and stacks to lessons, a model, and its scores."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.records import VOID
from tmseg.core.settings.images import BandView
from tmseg.core.settings.learning import LearnSettings
from tmseg.features.backbones.protocol import Backbone
from tmseg.io.class_choice import background_ids, ground_class
from tmseg.maps.bodies import planes_are_close, voxel_size
from tmseg.metrics.objects import bias_lines, plain_object_scores
from tmseg.parallel import Workers
from tmseg.segmenters.learnt import Learnt, listed_classes
from tmseg.segmenters.object_exposure import exposure_over, stretched_bands
from tmseg.segmenters.objects import ObjectSegmenter
from tmseg.segmenters.teaching_set import MaskedImage, TeachingSet
from tmseg.supervised.band_use import band_dependence
from tmseg.supervised.embedding import Embedder
from tmseg.supervised.estimate import Estimate
from tmseg.supervised.familiarity import Familiarity
from tmseg.supervised.model import Model
from tmseg.supervised.object_finding import (
    Look,
    best_look,
    bodies_in,
    body_zoom,
    is_untaught,
    objects_in,
    task_of,
    untaught,
)
from tmseg.supervised.object_lessons import Lesson
from tmseg.supervised.object_scenes import FEWEST_OBJECTS, Scene, held_out
from tmseg.supervised.object_task import ObjectTask
from tmseg.supervised.object_teaching import SURE, ObjectTeacher, sample_of
from tmseg.supervised.plan import SetSummary, plan
from tmseg.supervised.truth_summary import TruthSummary

log = logging.getLogger(__name__)
NO_GAIN = (
    "teaching gained too little, so the model keeps the shipped network, "
    "and takes only the objects' size and the way to cut them from your masks"
)
# Parts past this much memory teach nothing: a short training could not draw crops from them all.
_KEPT_BYTES = 500 << 20
# One fold is held out for this share of the steps. The rest let the model learn from that fold too.
_HELD_STEPS = 0.75
# At most so many scenes, and so many planes of each, are scored.
_MOST_SCORED = 8
# Objects of one kind are taken to lie within this factor of their usual size.
_SIZES_OF_A_KIND = 3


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
    # With only outlines drawn, the background may be listed, and else it becomes a class.
    grounds = truth.outside or set(background_ids(listed)) - set(truth.pixels)
    ground, listed = ground_class(listed, grounds, truth.pixels)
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
    teacher = ObjectTeacher(
        task, route.steps, plain_object_scores, run.workers, run.seed, embedder, progress
    )

    estimate, scores = Estimate.of_maps([], len(ids)), dict[str, float]()
    others, held = held_out(scenes)
    if held:
        early = teacher.teach([each for scene in others for each in scene.lessons()], _HELD_STEPS)
        held = [each for each in held if each.voxel] or held
        estimate, scores = _scored(early, held[:_MOST_SCORED], run.workers)
    lessons = [each for scene in scenes for each in scene.lessons()]
    model = teacher.teach(lessons)
    if is_untaught(model):
        log.info(NO_GAIN)

    copies = [task.scale_for(each.size).shrunk(each.bands) for each in sample_of(lessons, task)]
    familiarity = Familiarity.fitted(copies, summary.has_own_bands)
    model = replace(model, scale=route.scale, taught_size=taught.typical_size(names)[0])
    model = replace(model, familiarity=familiarity)
    band_use = _band_use(model, copies[:2]) if summary.has_own_bands else None
    learnt = Learnt(model, route, ids, listed_classes(listed, ids), estimate, scores, band_use)
    segmenter = ObjectSegmenter(*learnt.reported(taught, names, settings))
    if not scores:
        log.info("a score of objects takes three images, or %d objects in one", FEWEST_OBJECTS)
        return segmenter
    what = "bodies" if held[0].voxel else "objects in planes" if first.plane else "objects"
    f1, count_error = scores["object_f1"], scores["count_error"]
    for line in (
        f"held-out {what}: object F1 {f1:.3f}; count error {count_error:.2f}",
        *bias_lines(scores),
    ):
        log.info("%s", line)
    return segmenter


def _band_use(model: Model, copies: list[np.ndarray]) -> np.ndarray:
    """The model's `band_dependence` on some working copies."""
    scale = task_of(model).scale_for(task_of(model).working_size)
    return band_dependence(
        lambda bands: objects_in(model, Look.at(model, bands, scale)).labels, copies
    )


def _scenes(
    taught: TeachingSet,
    summaries: dict[str, TruthSummary],
    task: ObjectTask,
    ids: np.ndarray,
    in_3d: bool,
) -> list[Scene]:
    """The labelled parts, read and stretched as `segment` would, as many as fit in memory."""
    reading, sources = taught.images.settings, dict[str, dict[int, str]]()
    assert reading.view
    for name in summaries:
        plane = taught.images.planes.get(name)
        if plane and "Z" in plane.axes:
            sources.setdefault(f"{plane.stack} {plane.index[:-1]}", {})[plane.index[-1]] = name
        else:
            sources[name] = {0: name}
    all_sizes = [size for each in summaries.values() for size in each.object_sizes]
    exposure_of = cache(lambda key: exposure_over(taught.images.image(key), reading))
    scenes, room = list[Scene](), _KEPT_BYTES
    for count, (source, by_z) in enumerate(sources.items()):
        if room < 0:
            log.info("the first %d of %d images fill the memory for teaching", count, len(sources))
            break
        names = [by_z[z] for z in sorted(by_z)]
        sizes = [size for name in names for size in summaries[name].object_sizes]
        size, (key, window) = float(np.median(sizes or all_sizes)), taught.parts[names[0]]
        image = taught.header(names[0])
        exposure = exposure_of(key) if window or "Z" in image.axes else None
        read = partial(_lesson, reading.view, exposure, task, ids, size, all_sizes)
        planes = list(taught.each(read, names, "read"))
        room -= sum(each.bands.nbytes + 4 * each.objects.nbytes for each in planes)
        voxel = voxel_size(image.calibration) if in_3d else None
        # Along a run of neighbouring planes, a plane's place in Z less its index stays the same.
        for _, run in groupby(enumerate(sorted(by_z)), lambda pair: pair[1] - pair[0]):
            own = [planes[index] for index, _ in run]
            is_thick = voxel and len(own) * voxel[0] >= size
            shrunk = (voxel[0] * own[0].size / size, *voxel[1:]) if voxel and is_thick else None
            scenes.append(Scene(source, own, shrunk))
    return scenes


def _lesson(
    view: BandView,
    exposure: np.ndarray | None,
    task: ObjectTask,
    ids: np.ndarray,
    size: float,
    drawn_sizes: list[float],
    masked: MaskedImage,
) -> Lesson:
    assert masked.objects is not None
    bands = stretched_bands(masked.image, masked.transparent, view, exposure)
    # A crowd has a class but no outlines, so it teaches neither objects nor background.
    is_known = (masked.objects > 0) | (masked.mask == ids[task.background])
    objects = np.where(is_known, masked.objects, VOID).astype(np.int32)
    classes = np.where(masked.objects > 0, np.searchsorted(ids, masked.mask), VOID).astype(np.int16)
    lesson = Lesson(bands, objects, size, classes)
    # The parts of a stack or a large image share one size, as they share their `exposure`.
    if lesson.is_partial and exposure is None:
        lesson = replace(lesson, size=_size_with_undrawn(lesson, task, drawn_sizes))
    return lesson.shrunk(task.working_size)


def _size_with_undrawn(lesson: Lesson, task: ObjectTask, drawn_sizes: list[float]) -> float:
    """The size that `segment --objects` measures, if it is sure and the drawn objects agree.

    A user who corrects the network draws its mistakes, which are often the smallest objects.
    """
    network = untaught(task, lesson.bands.shape[2])
    (_, embedded), candidates = best_look(network, lesson.bands, network.scale)
    size = task.size_at(embedded.scale)
    agree = min(drawn_sizes) / _SIZES_OF_A_KIND < size < max(drawn_sizes) * _SIZES_OF_A_KIND
    return size if agree and candidates.is_sure(SURE) else lesson.size


def _scored(
    model: Model, held: Sequence[Scene], workers: Workers
) -> tuple[Estimate, dict[str, float]]:
    """The scores of the pixels and of the objects, found as `segment` would find them."""
    task, pixels, pairs = task_of(model), [], []
    for scene in held:
        planes = [each for each in scene.planes if (each.objects > 0).any()]
        planes = planes[:: len(planes) // _MOST_SCORED + 1]
        look_at = partial(best_look, model, start=task.scale_for(planes[0].size))
        for plane, look in zip(planes, workers.gather(look_at, [each.bands for each in planes])):
            labels = look.prediction.embedded.scale.nearest(plane.labels(task.background))
            pixels.append((look.prediction.maps, labels, None))
            pairs += [] if scene.voxel else [(objects_in(model, look).objects, plane.ringed())]
        if scene.voxel:
            zooms = np.multiply(scene.voxel, body_zoom(task, planes[0].size)).tolist()
            found = bodies_in(model, np.stack([each.bands for each in scene.planes]), zooms)
            pairs.append((found.objects, np.stack([each.ringed() for each in scene.planes])))
    return Estimate.of_maps(pixels, task.classes), plain_object_scores(pairs)
