"""Several runs on the same images, each against the first."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tmseg.core.errors import DataError, some
from tmseg.metrics import boundary
from tmseg.metrics.bootstrap import interval, resampled_scores
from tmseg.metrics.gates import OBJECT_SCORES, SCORE_NAMES, benchmark_rules, other_truth, per_image

# The score by which images are said to have gained or lost: the first that both runs have.
_HEADLINES = "object_f1", "miou", "boundary_ap", "covering", "boundary_ods"
_IMAGES_LISTED = 5


class Entry(NamedTuple):
    """A score file, or a curve from a paper with the scores that follow from it."""

    name: str
    document: Mapping[str, Any]
    published: bool = False

    @classmethod
    def of_curve(cls, name: str, curve: np.ndarray, stated: Mapping[str, float]) -> "Entry":
        """`curve` has threshold, recall, precision and F; `stated` scores overrule its own."""
        scores = {
            "boundary_ods": boundary.best_point(curve).f,
            "boundary_ap": boundary.average_precision(curve),
            "boundary_r50": boundary.recall_at_half_precision(curve),
        }
        columns = dict(zip(("threshold", "recall", "precision", "f"), curve.T.tolist()))
        return cls(name, {"scores": scores | dict(stated), "curve": columns}, published=True)


def check_comparable(entries: Sequence[Entry]) -> None:
    """Refuse runs that were scored on other images or truth, or by other rules.

    Suppression and the match belong to a run, so they may differ.
    """
    runs = [entry for entry in entries if not entry.published]
    for name, document, _ in runs[1:]:
        first_name, first, _ = runs[0]
        both = f"{first_name} and {name} were scored"
        ours, theirs = first["truth"], document["truth"]
        if ours.keys() != theirs.keys():
            extra = {first_name: ours.keys() - theirs.keys(), name: theirs.keys() - ours.keys()}
            only = (f"only {run} has {some(sorted(keys))}" for run, keys in extra.items() if keys)
            raise DataError(f"{both} on other images: {'; '.join(only)}")
        if changed := other_truth(first, document):
            raise DataError(f"{both} on other truth for {some(changed)}")
        for setting in sorted({*benchmark_rules(first)} & {*benchmark_rules(document)}):
            before, after = (each["settings"].get(setting) for each in (first, document))
            if before != after:
                raise DataError(f"{both} with other settings: --{setting} {before} and {after}")


def compare(entries: Sequence[Entry], seed: int) -> dict[str, Any]:
    """What `compare --json` prints. An interval's ends are None where counts are lacking."""
    check_comparable(entries)
    runs = [entry for entry in entries if not entry.published]
    samples = [_samples(run, seed) if len(runs) > 1 else {} for run in runs]
    differences, changes = {}, {}
    for (name, document, _), sample in zip(runs[1:], samples[1:]):
        first, found = runs[0].document, {}
        for score in (n for n in SCORE_NAMES if n in document["scores"] and n in first["scores"]):
            low = high = None
            if score in sample and score in samples[0]:
                images = len(_scored(first, score in OBJECT_SCORES))
                low, high = interval(sample[score] - samples[0][score], images)
            difference = document["scores"][score] - first["scores"][score]
            found[score] = {"difference": difference, "low": low, "high": high}
        differences[name] = found
        if headline := next((score for score in _HEADLINES if score in found), None):
            changes[name] = _changes(headline, first, document)
    return {
        "runs": {
            name: {"scores": document["scores"], "settings": document["settings"]}
            for name, document, _ in runs
        },
        "published": {e.name: {"scores": e.document["scores"]} for e in entries if e.published},
        "images": len(_scored(runs[0].document, False)) if runs else 0,
        "differences": differences,
        "changes": changes,
    }


def _scored(document: Mapping[str, Any], objects: bool) -> list[str]:
    """The keys to draw from. In Z, object scores belong to whole stacks, and others to planes."""
    wanted = {name for name in SCORE_NAMES if (name in OBJECT_SCORES) == objects}
    return sorted(key for key, row in document["images"].items() if wanted & row.keys())


def _samples(run: Entry, seed: int) -> dict[str, np.ndarray]:
    samples: dict[str, np.ndarray] = {}
    try:
        with np.errstate(divide="raise", invalid="raise"):
            for keys in {tuple(_scored(run.document, objects)) for objects in (False, True)}:
                samples |= resampled_scores(run.document, keys, seed) if len(keys) > 1 else {}
        return samples
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise DataError(f"{run.name}: its counts are damaged; score the run again") from error


def _changes(score: str, first: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    name, (before, after) = per_image(score, first, later)
    change = {key: after[key] - before[key] for key in before if key in after}
    order = sorted(change, key=change.__getitem__)
    return {
        "score": name,
        "gained": {k: change[k] for k in order[::-1][:_IMAGES_LISTED] if change[k] > 0},
        "lost": {k: change[k] for k in order[:_IMAGES_LISTED] if change[k] < 0},
    }
