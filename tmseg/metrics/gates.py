"""Checks that a CI job puts on scores."""

import math
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tmseg.errors import DataError, SettingError, some, suggestion

SCORE_NAMES = (
    *("pair_f1", "ari", "accuracy", "miou", "class_f1"),
    *("covering", "covering_ois", "covering_best", "pri", "pri_ois", "vi", "vi_ois"),
    *("boundary_ods", "boundary_ois", "boundary_ap"),
)
# The figure that stands in for a score which single images do not have.
_PER_IMAGE = {"miou": "accuracy", "class_f1": "accuracy", "boundary_ap": "boundary_ois"}
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# Sums differ in their last digits between machines.
_ROUNDING = 1e-9

Document = Mapping[str, Any]


def better_sign(name: str) -> int:
    return -1 if name.startswith("vi") else 1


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
            return f"{wanted}: this score does not apply to these predictions and this truth"
        value = document["scores"][self.name]
        if _COMPARISONS[self.comparison](value, self.bound):
            return None
        name, values = _per_image(document, self.name)
        worst = sorted(values, key=lambda key: better_sign(name) * values[key])[:3]
        listed = ", ".join(f"{key} ({values[key]:.3f})" for key in worst)
        return f"{wanted}: it is {value:.6g}; worst images by {name}: {listed}"


def _per_image(document: Document, score: str) -> tuple[str, dict[str, float]]:
    name = _PER_IMAGE.get(score, score)
    return name, {key: row[name] for key, row in document["images"].items() if name in row}


def check_baseline_shape(baseline: Any, source: object) -> None:
    def numbers(table: Any) -> bool:
        return isinstance(table, dict) and all(
            isinstance(value, int | float) and math.isfinite(value) for value in table.values()
        )

    parts = ("scores", "images", "settings", "truth")
    if not (
        isinstance(baseline, dict)
        and all(isinstance(baseline.get(part), dict) and baseline[part] for part in parts)
        and all(map(numbers, [baseline["scores"], *baseline["images"].values()]))
    ):
        raise DataError(f"{source}: not the JSON that tmseg evaluate writes")


def baseline_failures(
    document: Document, baseline: Document, margin: float, source: object
) -> list[str]:
    """Each score that is worse than the baseline's by more than `margin`."""
    if missing := [key for key in baseline["images"] if key not in document["images"]]:
        return [f"images of the baseline {source} are missing: {some(missing)}"]
    if extra := [key for key in document["images"] if key not in baseline["images"]]:
        raise DataError(
            f"{source}: the baseline was scored on other images; it lacks {some(extra)}"
        )
    if changed := [
        k for k, hashed in document["truth"].items() if baseline["truth"].get(k) != hashed
    ]:
        raise DataError(f"{source}: the baseline was scored on other truth for {some(changed)}")
    for name, value in document["settings"].items():
        if baseline["settings"].get(name) != value:
            before = baseline["settings"].get(name)
            raise DataError(f"{source}: the baseline was scored with {name} {before}, not {value}")
    failures = []
    for score, old in baseline["scores"].items():
        new, sign = document["scores"].get(score), better_sign(score)
        if new is None:
            failures.append(f"{score} is in the baseline, but does not apply to these predictions")
        elif not sign * (old - new) <= margin + _ROUNDING:
            (name, now), (_, then) = _per_image(document, score), _per_image(baseline, score)
            falls = {key: sign * (then[key] - now[key]) for key in now if key in then}
            fallen = [k for k in sorted(falls, key=lambda key: -falls[key])[:3] if falls[k] > 0]
            listed = ", ".join(f"{key} ({then[key]:.3f} to {now[key]:.3f})" for key in fallen)
            failures.append(
                f"{score} went from {old:.4f} to {new:.4f}, past the margin {margin:g}"
                + (f"; worsened most by {name}: {listed}" if fallen else "")
            )
    return failures
