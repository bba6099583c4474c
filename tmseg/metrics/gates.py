"""Checks that a CI job puts on scores."""

import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tmseg.core.columns import SCORE_TITLES
from tmseg.core.errors import DataError, SettingError, some, suggestion

CLASS_SCORES = ("accuracy", "mean_accuracy", "miou", "class_f1", "dice", "boundary_iou")
MATCHED_BOUNDARY_SCORES = ("boundary_ods", "boundary_ois", "boundary_ap", "boundary_r50")
OBJECT_SCORES = ("object_f1", "object_f1_75", "object_ap", "panoptic_quality", "count_error")
SCORE_NAMES = tuple(SCORE_TITLES)
# What tables call a score whose key is less plain. Options take either name.
SHOWN_NAMES = {"mean_accuracy": "mean_recall"}
_KEYS = {shown: key for key, shown in SHOWN_NAMES.items()}
# The figures that stand in for a score which single images do not have.
_PER_IMAGE = {
    **dict.fromkeys(("miou", "class_f1", "dice", "mean_accuracy"), ("miou", "accuracy")),
    **dict.fromkeys(("boundary_ap", "boundary_r50"), ("boundary_ois",)),
}
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_REQUIREMENT = re.compile(r"\s*([\w-]+)\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)\s*")
# Sums differ in their last digits between machines.
_ROUNDING = 1e-9

Document = Mapping[str, Any]


class Failure(NamedTuple):
    """A test that a score did not pass, and the images that did most to fail it."""

    test: str
    value: float | None  # None if the score does not apply.
    figure: str = ""  # What the images are ranked by.
    worst: tuple[str, ...] = ()


def better_sign(name: str) -> int:
    """1 for a score that is better when higher, and -1 for one that is better when lower."""
    return -1 if name.startswith("vi") or name == "count_error" else 1


def score_names(text: str) -> list[str]:
    """The names in `--scores`."""
    return [_score_named(name.strip(), "--scores") for name in text.split(",")]


def _score_named(name: str, option: str) -> str:
    """The key of a score that an option names, by that key or as tables show it."""
    if (key := _KEYS.get(name, name)) not in SCORE_NAMES:
        raise SettingError(f"{option}: no score '{name}'; {suggestion(name, SCORE_NAMES)}")
    return key


@dataclass(frozen=True)
class Requirement:
    """A bound on one score, such as `covering>=0.55`."""

    name: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        """From the text of `--require`."""
        if not (found := _REQUIREMENT.fullmatch(text)):
            raise SettingError(f"--require '{text}': write it in quotes, like 'covering>=0.55'")
        return cls(_score_named(found[1], f"--require '{text}'"), found[2], float(found[3]))

    def failure(self, document: Document) -> Failure | None:
        """How the scores in a score file's `document` miss the bound, or None if they meet it."""
        test = f"{self.name}{self.comparison}{self.bound:g}"
        value = document["scores"].get(self.name)
        if value is None:
            return Failure(test, None)
        if _COMPARISONS[self.comparison](value, self.bound):
            return None
        name, (values,) = per_image(self.name, document)
        worst = sorted(values, key=lambda key: better_sign(name) * values[key])[:3]
        return Failure(test, value, name, tuple(f"{key} ({values[key]:.3f})" for key in worst))


def per_image(score: str, *documents: Document) -> tuple[str, list[dict[str, float]]]:
    """The name of the figure that tells images apart on a score, and each document's values."""
    for name in _PER_IMAGE.get(score, (score,)):
        tables = (each["images"].items() for each in documents)
        values = [{key: row[name] for key, row in table if name in row} for table in tables]
        if all(values):
            break
    return name, values


def other_truth(first: Document, second: Document) -> list[str]:
    """The keys whose truth differs both in what it means and in the values that its files hold."""

    def digests(document: Document, key: str) -> list[Any]:
        meant = document["truth"].get(key)
        return [meant, document.get("truth_as_stored", {}).get(key, meant)]

    keys = first["truth"]
    changed = [k for k in keys if not any(d in digests(second, k) for d in digests(first, k))]
    ours, theirs = (each.get("true_objects", {}) for each in (first, second))
    return changed or [key for key in ours if theirs.get(key, ours[key]) != ours[key]]


def benchmark_rules(document: Document) -> list[str]:
    """Which of `--thresholds` and `--tolerance` had a part in the scores."""
    rules = ["thresholds"] if document.get("best_thresholds") else []
    return [*rules, "tolerance"] if "boundary_ods" in document["scores"] else rules


@dataclass(frozen=True)
class Gates:
    """Everything that the scores must meet."""

    requirements: tuple[Requirement, ...] = ()
    baseline: Document | None = None
    baseline_name: str = ""
    margin: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.requirements or self.baseline)

    @property
    def score_names(self) -> set[str]:
        required = {each.name for each in self.requirements}
        return required | set(self.baseline["scores"] if self.baseline else ())

    def failures(self, document: Document) -> tuple[list[Failure], list[str]]:
        """The scores that fail, and any other reasons why the gate does."""
        failed = [failure for each in self.requirements if (failure := each.failure(document))]
        reasons = []
        if self and (skipped := document["coverage"]["skipped"]):
            reasons.append(f"images were skipped as unreadable: {some(skipped)}")
        if self.baseline:
            baseline, name = _under_the_key_of(document, self.baseline), self.baseline_name
            if missing := [key for key in baseline["images"] if key not in document["images"]]:
                reasons.append(f"images of the baseline {name} are missing: {some(missing)}")
            else:
                _check_comparable(document, baseline, name)
                failed += _baseline_failures(document, baseline, self.margin)
        return failed, reasons


def _under_the_key_of(document: Document, baseline: Document) -> Document:
    """A single image is known by its truth, since its result may have any name."""
    if not len(document["images"]) == len(baseline["images"]) == 1:
        return baseline
    renamed = dict(baseline)
    for part in ("images", "truth", "truth_as_stored"):
        renamed[part] = dict(zip(document["images"], baseline.get(part, {}).values()))
    return baseline if other_truth(document, renamed) else renamed


def _check_comparable(document: Document, baseline: Document, source: object) -> None:
    if extra := [key for key in document["images"] if key not in baseline["images"]]:
        raise DataError(
            f"{source}: the baseline was scored on other images; it lacks {some(extra)}"
        )
    if changed := other_truth(document, baseline):
        raise DataError(
            f"{source}: the baseline was scored on other truth for {some(changed)}, "
            "or with another --truth-void"
        )
    now, then = document["settings"], baseline["settings"]
    for name in (*benchmark_rules(baseline), "nms", "nms_radius", "match"):
        before = then.get(name, now[name])
        if before != now[name] and None not in (before, now[name]):
            flag = "--" + name.replace("_", "-")
            raise DataError(
                f"{source}: the baseline was scored with {flag} {before}, not {now[name]}"
            )


def _baseline_failures(document: Document, baseline: Document, margin: float) -> Iterator[Failure]:
    """Each score that is worse than the baseline's by more than `margin`."""
    for score, old in baseline["scores"].items():
        new, sign = document["scores"].get(score), better_sign(score)
        test = f"{score}{'>=' if sign > 0 else '<='}{old - sign * margin:.4f}"
        if new is None:
            yield Failure(test, None)
        elif not sign * (old - new) <= margin + _ROUNDING:
            name, (now, then) = per_image(score, document, baseline)
            falls = {key: sign * (then[key] - now[key]) for key in now if key in then}
            fallen = [k for k in sorted(falls, key=lambda key: -falls[key])[:3] if falls[k] > 0]
            worst = tuple(f"{key} ({now[key] - then[key]:+.3f})" for key in fallen)
            yield Failure(test, new, name, worst)
