"""The result of an evaluation, and the JSON document that stores it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tmseg.core.header import Stage
from tmseg.core.records import VOID
from tmseg.metrics.classes import translated
from tmseg.metrics.evaluation import Evaluation
from tmseg.metrics.image_scores import ImageScores
from tmseg.report.tables import score_table

_MOST_CONFUSION_CLASSES = 1000


@dataclass(frozen=True, repr=False)
class Scores:
    """`scores` by name, `images` by key and `classes` by class name. Printed, it is the table."""

    evaluation: Evaluation
    counts: dict[str, ImageScores]
    one_region: dict[str, float]
    class_names: Mapping[int, str]
    settings: dict[str, Any]
    truth_digests: dict[str, tuple[str, str]]
    coverage: dict[str, Any]
    stages: list[Stage]
    true_objects: dict[str, str]  # Digests, since the classes' do not tell touching objects apart.

    @property
    def scores(self) -> dict[str, float]:
        return self.evaluation.scores

    @property
    def images(self) -> dict[str, dict[str, float]]:
        return self.evaluation.images

    @property
    def classes(self) -> dict[str, dict[str, Any]]:
        return {self._name(id_): row for id_, row in self.evaluation.classes.items()}

    @property
    def bias(self) -> dict[str, float]:
        """For objects: found over true, less 1, and the recall by size."""
        return self.evaluation.bias

    def __repr__(self) -> str:
        return score_table(self.document(), per_class=False, per_image=False).rstrip()

    def _name(self, id_: int) -> str:
        return self.class_names.get(id_, str(id_))

    def document(self) -> dict[str, Any]:
        """What `--json` prints."""
        result = self.evaluation
        document = {
            "scores": self.scores,
            "images": self.images,
            "settings": self.settings,
            "coverage": self.coverage,
            "one_region": self.one_region,
            "classes": self.classes,
            "best_thresholds": self._best_thresholds(),
            "truth": {key: meant for key, (meant, _) in self.truth_digests.items()},
            "truth_as_stored": {k: s for k, (meant, s) in self.truth_digests.items() if s != meant},
            "stages": self.stages,
        }
        if result.object_counts:
            document |= {"objects": dict(result.objects), "true_objects": self.true_objects}
            document["bias"] = result.bias
        if result.confusion and len(result.classes) <= _MOST_CONFUSION_CLASSES:
            ids, table = np.array(list(result.classes)), result.confusion
            matrix = np.zeros((len(ids), len(ids) + 1), np.int64)
            columns = np.where(table.labels == VOID, len(ids), ids.searchsorted(table.labels))
            np.add.at(matrix, (ids.searchsorted(table.classes), columns), table.pixels.astype(int))
            document["confusion"] = {
                "classes": list(self.classes),
                "matrix": matrix[:, :-1].tolist(),
                "no_class": matrix[:, -1].tolist(),
            }
        if result.boundaries:
            columns = result.boundaries.curve.T.tolist()
            document["curve"] = dict(zip(("threshold", "recall", "precision", "f"), columns))
        counts = {key: self._counts(key) for key in self.counts}
        for key, rows in result.object_counts.items():
            counts.setdefault(key, {})["objects"] = rows.tolist()
        return document | {"counts": counts}

    def _best_thresholds(self) -> dict[str, float]:
        result, best = self.evaluation, {}
        thresholds = next(iter(self.counts.values())).thresholds
        if result.regions:
            for name in ("covering", "pri", "vi"):
                best[name] = float(thresholds[getattr(result.regions, name).level])
        if result.boundaries:
            best["boundary_ods"] = result.boundaries.ods.threshold
        return best if len(thresholds) > 1 else {}

    def _counts(self, key: str) -> dict[str, Any]:
        """What a bootstrap needs to pool the scores again."""
        image, counts = self.counts[key], dict[str, Any]()
        if image.regions:
            counts["area"] = float(image.regions.area)
            counts |= {n: getattr(image.regions, n).tolist() for n in ("covering", "pri", "vi")}
        if image.overlaps is not None and image.bands is not None:
            overlaps = image.overlaps.copy()
            if self.settings["match"] == "none":
                overlaps[:, 0] = translated(overlaps[:, 0], self.evaluation.assignment)
            counts |= {"overlaps": overlaps.tolist(), "bands": image.bands.tolist()}
        if image.boundaries is not None:
            counts["boundaries"] = image.boundaries.tolist()
        return counts

    def json(self) -> str:
        """The document as `-o FILE.json` writes it, with one line for each image's counts."""
        document = self.document()
        counts = ",\n".join(
            f"  {json.dumps(key)}: {json.dumps(each, separators=(',', ':'))}"
            for key, each in document.pop("counts").items()
        )
        head = json.dumps(document, indent=1).removesuffix("\n}")
        return f'{head},\n "counts": {{\n{counts}\n }}\n}}'
