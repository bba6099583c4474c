"""`evaluate`."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tmseg.errors import DataError
from tmseg.header import Stage
from tmseg.io.truth import TruthSet, check_size
from tmseg.metrics.evaluation import Evaluation, ImageScores, score_image, summarise
from tmseg.records import Record, Source, Truth, digest
from tmseg.settings import ScoreSettings
from tmseg.stages.run import Run


@dataclass(frozen=True)
class Scored:
    """An evaluation, with what is needed to judge whether two are comparable."""

    evaluation: Evaluation
    images: dict[str, ImageScores]
    one_region: dict[str, float]
    class_names: tuple[str, ...]
    settings: dict[str, Any]
    truth_digests: dict[str, str]
    coverage: dict[str, Any]
    stages: list[Stage]
    warnings: list[str]

    def document(self) -> dict[str, Any]:
        """What `--json` prints."""
        result = self.evaluation
        names = dict(enumerate(self.class_names))
        document = {
            "scores": result.scores,
            "images": result.images,
            "settings": self.settings,
            "coverage": self.coverage,
            "one_region": self.one_region,
            "classes": {names.get(id_, str(id_)): row for id_, row in result.classes.items()},
            "best_thresholds": {},
            "truth": self.truth_digests,
            "stages": self.stages,
        }
        thresholds = next(iter(self.images.values())).thresholds
        best: dict[str, float] = {}
        if result.regions:
            for name in ("covering", "pri", "vi"):
                best[name] = float(thresholds[getattr(result.regions, name).level])
        if result.boundaries:
            best["boundary_ods"] = result.boundaries.ods.threshold
            columns = result.boundaries.curve.T.tolist()
            document["curve"] = dict(zip(("threshold", "recall", "precision", "f"), columns))
        return document | {"best_thresholds": best if len(thresholds) > 1 else {}}


def evaluate(source: Source, truth: TruthSet, settings: ScoreSettings, run: Run) -> Scored:
    header = source.header
    function = partial(_score, settings, header.shared_ids, header.facts.thin is not False)
    images, baselines, digests = {}, {}, {}
    warnings: list[str] = []
    for key, scores, baseline, summary, hashed in run.each(
        function, source, "evaluate", truth.fetch
    ):
        images[key], digests[key] = scores, hashed
        warnings.extend(summary.warnings)
        if baseline is not None:
            baselines[key] = baseline
    evaluation = summarise(images)
    if not evaluation.scores:
        raise DataError(
            f"{summary.source}: no score applies: the truth is all void, or boundaries are not "
            "scored on it (on MSRC they need --boundary-scores yes)"
        )
    coverage = {
        "scored": sum(bool(scores) for scores in evaluation.images.values()),
        "all_void": [key for key, scores in evaluation.images.items() if not scores],
        "skipped": sorted(header.skipped),
        "truth_without_prediction": len(set(truth.files) - set(images)),
    }
    return Scored(
        evaluation,
        images,
        summarise(baselines).scores if baselines else {},
        summary.class_names,
        asdict(settings),
        digests,
        coverage,
        header.stages,
        warnings,
    )


def _score(
    settings: ScoreSettings, shared_ids: bool, suppressed: bool, record: Record, truth: Truth
) -> tuple[str, ImageScores, ImageScores | None, Truth, str]:
    check_size(truth, record.geometry.size, record.key)
    scores = score_image(record, truth, settings, shared_ids, suppressed)
    baseline = None
    if scores.is_label_map:
        one_region = replace(record, arrays={"labels": np.zeros_like(record.arrays["labels"])})
        baseline = score_image(
            one_region, truth, replace(settings, boundary_scores="no"), shared_ids
        )
    hashed = digest(*truth.segmentations, *(truth.boundaries or []))
    return record.key, scores, baseline, replace(truth, segmentations=[], boundaries=None), hashed
