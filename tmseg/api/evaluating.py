"""`tmseg.evaluate`."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from tmseg.api.arguments import flags_of
from tmseg.api.given_maps import Maps, labels_of, truth_of
from tmseg.core.runtime import one_thread
from tmseg.core.settings.scoring import ScoreSettings
from tmseg.io.images.sources import PathName
from tmseg.io.masks.class_lists import Names, class_list
from tmseg.io.masks.maps import MapOptions
from tmseg.io.masks.truth import TruthOptions
from tmseg.parallel import Workers
from tmseg.report.scores import Scores
from tmseg.stages.gating import SCORED_KINDS, gates_of, judged
from tmseg.stages.run import Run


class EvaluateOptions(TypedDict, total=False):
    """The flags of `tmseg evaluate`, apart from its outputs."""

    names: Names | None
    match: Literal["none", "one-to-one", "many-to-one"] | None
    shared_ids: bool
    kind: Literal["labels", "boundaries"] | None
    void: int | str | None
    patch: int
    truth_kind: Literal["labels", "boundaries"] | None
    truth_void: int | str | None
    suffix: str | None
    truth_suffix: str | None
    annotator: str | None
    thresholds: int
    tolerance: float
    nms: bool
    nms_radius: int
    boundary_scores: Literal["auto", "yes", "no"]
    require: str | Sequence[str]
    baseline: PathName | None
    margin: float
    only: PathName | None
    recursive: bool
    seed: int
    jobs: int | None
    scheduler: str | None


def evaluate(labels: Maps, truth: Maps, **options: Unpack[EvaluateOptions]) -> Scores:
    """Score labels or boundary maps as `tmseg evaluate` does.

    Each side is an array, a file, a folder, or a list or mapping of arrays or files. Arrays in a
    list have the keys "0", "1" and so on. Class scores need `shared_ids`, `names` or `match`,
    unless the labels are tmseg's own files. A gate that fails raises `GateError`.
    """
    paths = {"baseline", "only"}
    flags = flags_of(options, EvaluateOptions, paths)
    flags |= {name: Path(flags[name]) for name in flags.keys() & paths}
    flags["names"] = class_list(flags.get("names"))
    settings = ScoreSettings(
        **{f.name: flags[f.name] for f in fields(ScoreSettings) if f.name in flags}
    )
    require = flags.get("require", ())
    tests = map(str, require if isinstance(require, list | tuple | set) else [require])
    gates = gates_of(tests, flags.get("baseline"), flags.get("margin"))
    workers = Workers(flags.get("jobs"), flags.get("scheduler"))
    reading = MapOptions.of(flags)
    if reading.kind is None and _are_ids(labels):
        reading = replace(reading, kind="labels")
    listing = flags.get("only"), flags.get("recursive", False)
    with one_thread():
        scores, failure = judged(
            partial(labels_of, labels, SCORED_KINDS, reading, *listing, workers),
            partial(truth_of, truth, options=TruthOptions.of(flags), workers=workers),
            settings,
            gates,
            Run(workers=workers),
        )
    if failure:
        raise failure
    return scores


def _are_ids(labels: Any) -> bool:
    """Signed integers are what `tmseg.segment` and an argmax give, whatever they look like."""
    if isinstance(labels, Mapping | list | tuple):
        return all(map(_are_ids, labels.values() if isinstance(labels, Mapping) else labels))
    is_signed = isinstance(labels, np.ndarray) and labels.dtype.kind == "i"
    return is_signed and labels.max(initial=0) != 255
