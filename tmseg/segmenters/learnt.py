"""The end of `learn`, for classes and for objects: what it prints, and what it stores."""

import logging
import math
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from tmseg.core.errors import some
from tmseg.core.header import ClassList, Header, HeaderFacts, Kind, LabelClass
from tmseg.core.settings.images import ImageSettings
from tmseg.core.settings.learning import LearnSettings
from tmseg.io.masks.class_lists import counted
from tmseg.segmenters.teaching_set import TeachingSet
from tmseg.supervised.estimate import Estimate
from tmseg.supervised.holdout import FEWEST_IMAGES
from tmseg.supervised.model import Model
from tmseg.supervised.plan import Plan
from tmseg.supervised.storage import to_stored

log = logging.getLogger(__name__)


class Learnt(NamedTuple):
    """A model, how it was learnt, and how it did on what was held out."""

    model: Model
    plan: Plan
    ids: np.ndarray  # The id of each of the model's classes.
    classes: ClassList  # Those, and any that are only listed.
    estimate: Estimate
    scores: dict[str, float]  # Those of objects.
    band_use: np.ndarray | None = None  # From `band_dependence`, for images with their own bands.

    def reported(
        self, taught: TeachingSet, names: list[str], settings: LearnSettings
    ) -> tuple[ImageSettings, Header, dict[str, np.ndarray], Model]:
        """Log the result of learning from the named parts, and return a segmenter's fields."""
        self._report(taught, len(names))
        model = replace(self.model, sharpness=self.estimate.sharpness)
        scores = self.scores | {"calibration_error": self.estimate.calibration_error}
        chosen = {
            "features": settings.features,
            "seed": taught.run.seed,
            "images": len(names),
            "plan": asdict(self.plan),
            "held_out": {name: round(s, 4) for name, s in scores.items() if math.isfinite(s)},
        }
        facts, arrays = to_stored(model)
        facts |= HeaderFacts(objects=settings.objects or None)
        if model.embedder:
            facts |= HeaderFacts(features=settings.features) | model.embedder.backbone.facts()
        made = taught.images.header.after("learn", chosen, Kind.CLASSES, facts, shared_ids=True)
        arrays |= {"ids": self.ids, "iou": np.nan_to_num(self.estimate.ious, nan=-1)}
        arrays["taught"] = np.array(taught.digests(names))
        return taught.images.settings, replace(made, classes=self.classes), arrays, model

    def _report(self, taught: TeachingSet, count: int) -> None:
        model, estimate = self.model, self.estimate
        unit = "window" if taught.by_window else "plane" if taught.images.planes else "image"
        tokens = (
            f"tokens of {model.scale.cell} pixels" if model.readout is not None else "no tokens"
        )
        how = "a head" if model.head else "borders by colour, with no head"
        log.info("learnt from %s: %s, and %s", counted(count, unit), tokens, how)
        held = f"{unit}s" if count >= FEWEST_IMAGES else f"parts of the {unit}"
        log.info("IoU on held-out %s, and found over true area:", held)
        # Unnamed strokes are known by their colour.
        titles = [
            f"{each.id} {each.colour}" if each.colour and each.name == str(each.id) else each.name
            for each in self.classes
            if each.id in self.ids
        ]
        column = max(map(len, [*titles, "mean"]))
        for title, iou, area in zip(titles, estimate.ious, estimate.areas):
            text = "too little to tell" if np.isnan(iou) else f"{iou:.3f}  {area:.2f}"
            log.info("  %s  %s", title.ljust(column), text)
        if np.isnan(estimate.ious).any():
            log.info("a figure takes about 150 labelled pixels, in several places, of two classes")
        if not np.isnan(estimate.ious).all():
            log.info("  %s  %.3f", "mean".ljust(column), np.nanmean(estimate.ious))
            log.info("calibration error of the probabilities: %.3f", estimate.calibration_error)
        if self.band_use is not None and (view := taught.images.settings.view):
            bands = [
                name or f"band {n}" for n, name in enumerate(view.names or [""] * view.bands, 1)
            ]
            listed = ", ".join(f"{name} {share:.0%}" for name, share in zip(bands, self.band_use))
            log.info("the labels change by this much if one band is blank: %s", listed)


def listed_classes(listed: ClassList | None, ids: np.ndarray) -> ClassList:
    """Every class that is listed or drawn, in order of id. It warns of those that no mask shows."""
    by_id = {id_: LabelClass(id_, str(id_)) for id_ in ids.tolist()}
    by_id |= {each.id: each for each in listed or ()}
    if absent := [each.name for id_, each in by_id.items() if id_ not in ids]:
        log.warning("no mask shows %s, so the model will never give that", some(absent))
    return tuple(by_id[id_] for id_ in sorted(by_id))
