"""`tmseg.segment`, `tmseg.fit` and `tmseg.load`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np

from tmseg.api.arguments import flags_of, with_keys
from tmseg.core.errors import DataError, SettingError
from tmseg.core.runtime import one_thread
from tmseg.io.config import read_config
from tmseg.io.images.sources import Images, PathName, as_array, given_images
from tmseg.io.output.destination import encoded
from tmseg.parallel import Workers
from tmseg.segmenters.base import Segmenter, full_labels, one_image
from tmseg.segmenters.job import Job
from tmseg.segmenters.plan import Plan

Picture = np.ndarray | PathName
Pictures = Sequence[Picture] | Mapping[str, Picture]


class ModelOptions(TypedDict, total=False):
    """The flags of `tmseg segment` that go with a saved model."""

    threshold: float | None
    count: int | None
    mask: bool
    refine: str
    max_side: int
    bands: Sequence[int] | str | None
    weights: PathName | None
    device: str
    seed: int
    config: PathName | None


class SegmentOptions(ModelOptions, total=False):
    """The flags of `tmseg segment`."""

    method: Literal["topics", "gmm", "contours"]
    features: str | None
    topics: int | Literal["auto"]
    iterations: int
    words: int | None
    patch: int | None
    sampler: Literal["lda", "slda"]
    classes: int | str
    sample: float
    model: Segmenter | PathName | None
    save_model: PathName | None
    only: PathName | None
    recursive: bool
    skip_bad: bool
    jobs: int | None
    scheduler: str | None


@overload
def segment(
    images: np.ndarray, *, key: str | None = None, **options: Unpack[SegmentOptions]
) -> np.ndarray: ...
@overload
def segment(
    images: PathName, *, key: str | None = None, **options: Unpack[SegmentOptions]
) -> Any: ...
@overload
def segment(images: Pictures, **options: Unpack[SegmentOptions]) -> dict[str, np.ndarray]: ...
def segment(
    images: Picture | Pictures, *, key: str | None = None, **options: Unpack[SegmentOptions]
) -> np.ndarray | dict[str, np.ndarray]:
    """Label images as `tmseg segment` does.

    An array or a file gives an (H, W) int32 array, with -1 where the image is transparent. A
    folder, a list or a mapping gives such arrays by key. `key` names a single image's random
    stream: by default a file's stem, or "0".
    """
    with one_thread():
        job = Job.of(plan_of(options, SegmentOptions))
        labels = job.fit(images_of(images, key, job)).labels
        by_key = dict(encoded(full_labels, labels, job.plan.run("segment"), "segment"))
    return next(iter(by_key.values())) if _is_single(images) else by_key


def fit(images: Picture | Pictures, **options: Unpack[SegmentOptions]) -> Segmenter:
    """The model that `segment` would label these images with, to `predict` with or to `save`."""
    with one_thread():
        job = Job.of(plan_of(options, SegmentOptions))
        return job.fit(images_of(images, None, job)).model


def load(path: PathName, **options: Unpack[ModelOptions]) -> Segmenter:
    """A saved model, or the shipped tagger 'local' or 'dinov2', as `segment --model` applies it."""
    if not isinstance(path, str | os.PathLike):
        raise SettingError(f"path must name a model's file, not {path!r}")
    plan = plan_of(options, ModelOptions)
    model = Job.of(Plan({**plan.flags, "model": path}, plan.tables, plan.workers)).model
    assert model
    return model


def plan_of(options: Mapping[str, Any], known: type) -> Plan:
    flags = flags_of(options, known, {"config", "weights", "save_model", "only"})
    tables = read_config(Path(flags["config"])) if "config" in flags else {}
    return Plan(flags, tables, Workers(flags.get("jobs"), flags.get("scheduler")))


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_single(images: Any) -> bool:
    if _is_path(images):
        return not Path(images).is_dir()
    if isinstance(images, np.ndarray):
        return images.ndim != 4  # A stack of colour images.
    is_nested_list = isinstance(images, list) and any(isinstance(row, list) for row in images)
    return is_nested_list or not isinstance(images, Sequence | Mapping)


def images_of(images: Any, key: str | None, job: Job) -> Images:
    if _is_single(images):
        return one_image(images, key, job.reading)
    if key is not None:
        raise SettingError("key names one image; for several, pass a mapping from key to image")
    if _is_path(images):
        return job.open([Path(images)])
    if not isinstance(images, Mapping) and len(images) and all(map(_is_path, images)):
        return job.open([Path(path) for path in images])
    return given_images(keyed(images), job.reading)


def keyed(items: Pictures) -> dict[str, Picture]:
    pairs = with_keys(items)
    if not pairs or len(dict(pairs)) < len(pairs):
        raise DataError("images: give at least one image, and each a key of its own")
    return {key: each if _is_path(each) else as_array(each) for key, each in pairs}
