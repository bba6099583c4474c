"""`tmseg.learn`."""

from collections.abc import Sequence
from typing import Literal, TypedDict, Unpack

import numpy as np

from tmseg.api.given_maps import Maps, truth_of
from tmseg.api.segmenting import Picture, Pictures, images_of, plan_of
from tmseg.core.header import Kind
from tmseg.core.runtime import one_thread
from tmseg.core.settings.learning import LearnSettings
from tmseg.io.images.sources import PathName
from tmseg.io.masks.class_lists import Names, class_list
from tmseg.io.masks.truth import TruthOptions
from tmseg.segmenters import learning
from tmseg.segmenters.classes import ClassSegmenter
from tmseg.segmenters.job import Job
from tmseg.segmenters.plan import Plan


class LearnOptions(TypedDict, total=False):
    """The flags of `tmseg learn`, apart from its output."""

    names: Names | None
    features: Literal["dinov2", "texture"]
    tokens: int | None
    truth_kind: Literal["labels", "boundaries"] | None
    truth_void: int | str | None
    truth_suffix: str | None
    suffix: str | None
    annotator: str | None
    max_side: int | None
    bands: Sequence[int] | str | None
    weights: PathName | None
    device: str
    only: PathName | None
    recursive: bool
    skip_bad: bool
    seed: int
    jobs: int | None
    scheduler: str | None
    config: PathName | None


def learn(
    images: Picture | Pictures, truth: Maps, **options: Unpack[LearnOptions]
) -> ClassSegmenter:
    """Learn classes from masks or strokes, as `tmseg learn` does.

    Each side is an array, a file, a folder, or a list or mapping of arrays or files. In a mask,
    -1 means not labelled, as does 255 among small ids. The model has `predict`, `save`, and each
    class's cross-validated IoU in `ious`.
    """
    given = plan_of(options, LearnOptions)
    flags = {**given.tables.get("learn", {}), **given.flags}
    plan = Plan(flags, workers=given.workers)
    settings = plan.settings(LearnSettings, "learn", "features", "tokens")
    flags["names"] = class_list(flags.get("names"))
    reading = TruthOptions.of(flags, expected=Kind.LABELS, strokes=True)
    if isinstance(images, np.ndarray) and images.ndim == 4 and isinstance(truth, np.ndarray):
        truth = list(truth)
    with one_thread():
        opened = images_of(images, None, Job(plan, ClassSegmenter))
        masks = truth_of(truth, opened, reading, plan.workers, complete=False)
        masks.announce()
        return learning.learn(opened, masks, settings, flags.get("max_side"), plan.run("learn"))
