"""Checks that a CI job puts on scores."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tmseg.core.errors import DataError, SettingError, some, suggestion

CLASS_SCORES = ("accuracy", "mean_accuracy", "miou", "class_f1", "dice", "boundary_iou")
MATCHED_BOUNDARY_SCORES = ("boundary_ods", "boundary_ois", "boundary_ap", "boundary_r50")
SCORE_NAMES = (
    *("pair_f1", "ari", *CLASS_SCORES),
    *("covering", "covering_ois", "covering_best", "pri", "pri_ois", "vi", "vi_ois"),
    *MATCHED_BOUNDARY_SCORES,
)
# The figures that stand in for a score which single images do not have.
_PER_IMAGE = {
    **dict.fromkeys(("miou", "class_f1", "dice", "mean_accuracy"), ("miou", "accuracy")),
    **dict.fromkeys(("boundary_ap", "boundary_r50"), ("boundary_ois",)),
}
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# Sums differ in their last digits between machines.
_ROUNDING = 1e-9

Document = Mapping[str, Any]


def better_sign(name: str) -> int:
    return -1 if name.startswith("vi") else 1


def score_names(text: str) -> list[str]:
    """The names in `--scores`."""
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in SCORE_NAMES:
            raise SettingError(f"--scores: no score '{name}'; {suggestion(name, SCORE_NAMES)}")
    return names


@dataclass(frozen=True)
class Requirement:
    """A bound on one score, such as `covering>=0.55`."""

    name: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        found = re.fullmatch(
            r"\s*([\w-]+)\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)\s*", text
        )
        if not found:
            raise SettingError(f"--require '{text}': write it in quotes, like 'covering>=0.55'")
        if found[1] not in SCORE_NAMES:
            hint = suggestion(found[1], SCORE_NAMES)
            raise SettingError(f"--require '{text}': no score '{found[1]}'; {hint}")
        return cls(found[1], found[2], float(found[3]))

    def failure(self, document: Document) -> str | None:
        """Why the scores do not meet it, or None if they do."""
        wanted = f"{self.name}{self.comparison}{self.bound:g}"
        if self.name not in document["scores"]:
            hint = "; class scores need --shared-ids or --names" * (self.name in CLASS_SCORES)
            return f"{wanted}: this score does not apply to these predictions and this truth{hint}"
        value = document["scores"][self.name]
        if _COMPARISONS[self.comparison](value, self.bound):
            return None
        name, (values,) = per_image(self.name, document)
        worst = sorted(values, key=lambda key: better_sign(name) * values[key])[:3]
        listed = ", ".join(f"{key} ({values[key]:.3f})" for key in worst)
        return f"{wanted}: it is {value:.6g}; worst images by {name}: {listed}"


def per_image(score: str, *documents: Document) -> tuple[str, list[dict[str, float]]]:
    """The name of the figure that tells images apart on a score, and each document's values."""
    for name in _PER_IMAGE.get(score, (score,)):
        values = [
            {k: row[name] for k, row in d["images"].items() if name in row} for d in documents
        ]
        if all(values):
            break
    return name, values


def other_truth(first: Document, second: Document) -> list[str]:
    """The keys whose truth differs both in what it means and in the values that its files hold."""

    def digests(document: Document, key: str) -> list[Any]:
        meant = document["truth"].get(key)
        return [meant, document.get("truth_as_stored", {}).get(key, meant)]

    return [
        k for k in first["truth"] if not any(d in digests(second, k) for d in digests(first, k))
    ]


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

    def failures(self, document: Document) -> list[str]:
        found = [failure for each in self.requirements if (failure := each.failure(document))]
        if self and (skipped := document["coverage"]["skipped"]):
            found.append(f"images were skipped as unreadable: {some(skipped)}")
        if self.baseline:
            found += _baseline_failures(document, self.baseline, self.margin, self.baseline_name)
        return found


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
    for name in ("thresholds", "tolerance", "nms", "nms_radius", "match"):
        before = then.get(name, now[name])
        if before != now[name] and None not in (before, now[name]):
            flag = "--" + name.replace("_", "-")
            raise DataError(
                f"{source}: the baseline was scored with {flag} {before}, not {now[name]}"
            )


def _baseline_failures(
    document: Document, baseline: Document, margin: float, source: object
) -> list[str]:
    """Each score that is worse than the baseline's by more than `margin`."""
    baseline = _under_the_key_of(document, baseline)
    if missing := [key for key in baseline["images"] if key not in document["images"]]:
        return [f"images of the baseline {source} are missing: {some(missing)}"]
    _check_comparable(document, baseline, source)
    failures = []
    for score, old in baseline["scores"].items():
        new, sign = document["scores"].get(score), better_sign(score)
        if new is None:
            failures.append(f"{score} is in the baseline, but does not apply to these predictions")
        elif not sign * (old - new) <= margin + _ROUNDING:
            name, (now, then) = per_image(score, document, baseline)
            falls = {key: sign * (then[key] - now[key]) for key in now if key in then}
            fallen = [k for k in sorted(falls, key=lambda key: -falls[key])[:3] if falls[k] > 0]
            listed = ", ".join(f"{key} ({then[key]:.3f} to {now[key]:.3f})" for key in fallen)
            failures.append(
                f"{score} went from {old:.4f} to {new:.4f}, past the margin {margin:g}"
                + (f"; worsened most by {name}: {listed}" if fallen else "")
            )
    return failures
