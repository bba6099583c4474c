"""`evaluate` with its gates, as the command and the Python function both run it."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path

from tmseg.core.errors import GateError, MissingImagesError, SettingError
from tmseg.core.header import Kind
from tmseg.core.records import Source
from tmseg.core.settings.scoring import ScoreSettings
from tmseg.io.artifacts.score_files import read_scores
from tmseg.io.masks.truth import TruthSet
from tmseg.metrics.gates import Gates, Requirement
from tmseg.metrics.image_scores import Suppression
from tmseg.report.scores import Scores
from tmseg.report.tables import failure_table
from tmseg.stages.run import Run
from tmseg.stages.scoring import Refuse, evaluate

log = logging.getLogger(__name__)

SCORED_KINDS = Kind.LABELS, Kind.BOUNDARIES, Kind.HIERARCHY, Kind.BERKELEY


def gates_of(require: Iterable[str], baseline: Path | None, margin: float | None) -> Gates:
    """The gates that `--require`, `--baseline` and `--margin` ask for."""
    if margin is not None and baseline is None:
        raise SettingError("--margin needs --baseline")
    requirements = tuple(map(Requirement.parse, require))
    stored = read_scores(baseline) if baseline else None
    return Gates(requirements, stored, str(baseline), margin or 0.0)


def judged(
    open_source: Callable[[], Source],
    open_truth: Callable[[Source], TruthSet],
    settings: ScoreSettings,
    gates: Gates,
    run: Run,
    refuse: Refuse,
) -> tuple[Scores, GateError | None]:
    """The scores, and the error to raise once they are reported if a gate failed."""
    try:
        source = open_source()
    except MissingImagesError as error:
        raise GateError(f"gate failed: {error.message}") if gates else error from None
    truth = open_truth(source)
    scores = evaluate(
        source, truth, settings, run, gates.score_names, _as_in_baseline(gates), refuse
    )
    failures, reasons = gates.failures(scores.document()) if gates else ([], [])
    if not (failures or reasons):
        truth.announce()
        header = source.header
        if header.kind.has_labels and truth.classes and not (scores.classes or header.stages):
            log.info("for miou and the other class scores, add --shared-ids or --names")
        return scores, None
    title = "gate failed" + f" (baseline: {gates.baseline_name})" * bool(gates.baseline)
    lines = [*failure_table(failures), *reasons, f"truth: {truth.description}", *truth.warnings]
    return scores, GateError("\n  ".join([title, *lines]), scores)


def _as_in_baseline(gates: Gates) -> Suppression | None:
    """The suppression to use if the baseline is from release 0.1.0, whose `--nms` was another.

    Scores can only be compared if both runs thinned their boundaries in the same way.
    """
    stated = gates.baseline["settings"] if gates.baseline else {}
    if not (stated.get("nms") and stated["suppression"] == Suppression.OWN):
        return None
    log.warning(
        "%s has the suppression of tmseg 0.1.0, so this run uses it too; for figures that compare "
        "with papers', write a new baseline",
        gates.baseline_name,
    )
    return Suppression.OWN
