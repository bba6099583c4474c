"""What `info` says of an artifact."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tmseg.core.header import Kind, Stage
from tmseg.core.records import Source

_PAIRS_SHOWN = 20


def describe_source(source: Source) -> dict[str, Any]:
    """The manifest and the shared arrays' outline. Every record is read, and so checked."""
    images = {}
    for key in source.keys:
        record = source.load(key)
        shapes = {name: list(array.shape) for name, array in record.arrays.items()}
        images[key] = record.geometry.to_json() | {"arrays": shapes, "notes": record.notes}
    shared = source.shared
    summary = source.header.to_json() | {"keys": source.keys}
    summary |= {"images": images, "arrays": {name: list(a.shape) for name, a in shared.items()}}
    if source.header.kind == Kind.TOPICS:
        summary["trace"] = shared["trace"].tolist()
    if source.header.kind == Kind.MAXENT:
        summary["weights"] = _weights(shared)
    return summary


def _weights(model: Mapping[str, np.ndarray]) -> dict[str, float]:
    names = model["names"].tolist()
    weights = {"bias": float(model["bias"])} | dict(zip(names, model["weights"].tolist()))
    for pattern, weight in enumerate(model.get("pattern_weights", [])):
        weights[f"pattern {pattern:08b}"] = float(weight)
    if "pair_weights" in model:
        pairs = model["pair_weights"]
        for i, j in zip(*np.triu_indices(len(names))):
            weights[f"{names[i]} * {names[j]}"] = float(pairs[i, j] + pairs[j, i] * (i != j))
    return weights


def stage_lines(stages: list[Stage]) -> list[str]:
    """A line for each stage, with its settings. A setting may itself be a list of stages."""

    def shown(value: Any) -> Any:
        is_list = isinstance(value, list)
        if is_list and all(isinstance(each, dict) and "settings" in each for each in value):
            return f"[{'; '.join(stage_lines(value))}]"
        return value

    return [
        " ".join([stage["stage"], *(f"{name}={shown(v)}" for name, v in stage["settings"].items())])
        for stage in stages
    ]


def summary_text(summary: Mapping[str, Any]) -> str:
    """What `info` prints, from the result of `describe_source`."""
    lines = [f"kind: {summary['kind']}"]
    if keys := summary["keys"]:
        lines.append(f"images: {len(keys)} ({', '.join(keys[:5])}{', ...' * (len(keys) > 5)})")
    if summary["kind"] in ("labels", "topics"):
        scope = "shared by all images" if summary["shared_ids"] else "per image"
        lines.append(f"label ids: {scope}")
    lines += [f"class {each['id']}: {each['name']}" for each in summary["classes"] or ()]
    lines += [f"skipped: {key} ({reason})" for key, reason in summary["skipped"].items()]
    lines += [f"{n}: {v}" for n, v in summary["facts"].items() if not isinstance(v, dict)]
    lines += [f"array {name}: {tuple(shape)}" for name, shape in summary["arrays"].items()]
    if trace := summary.get("trace"):
        lines.append(f"log-likelihood per token: {trace[0][1]:.4f} first, {trace[-1][1]:.4f} last")
    lines += ["stages:", *(f"  {line}" for line in stage_lines(summary["stages"]))]
    if weights := summary.get("weights"):
        single = [name for name in weights if " " not in name]
        others = sorted(set(weights) - set(single), key=lambda name: (-abs(weights[name]), name))
        lines.append(
            f"weights, with the {_PAIRS_SHOWN} largest of {len(others)} more (all: --json):"
        )
        lines += [f"  {weights[name]:+8.4f}  {name}" for name in single + others[:_PAIRS_SHOWN]]
    return "\n".join(lines)
