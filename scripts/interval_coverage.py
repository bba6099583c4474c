"""How often the intervals of `measure --per set --truth` hold a set's true value.

Usage: interval_coverage.py OWN LABELS [--sets nuclei cracks ...] [--checks 5] [--draws 200]

LABELS/SET holds a model's labels of OWN/SET/check/images. Each image is measured once. A draw then
takes a few images' tables as the checks, so it costs next to nothing.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from studies import markdown

# isort: split
import numpy as np

from tmseg.api.invocation import perform, request_of
from tmseg.api.measuring import measurement
from tmseg.report.distributions import Checks, Distributions

OBJECT_SETS = "nuclei", "particles", "tissue", "worms", "axons", "powder", "embryos"
CLASS_SETS = {"cracks": "classes.txt", "aerial": "labelmap.txt"}


def fully_checked(own: Path, labels: Path, name: str) -> Distributions:
    """The set's tables, with the truth of every image."""
    options: dict[str, Any] = {"per": "set", "truth": own / name / "check/masks", "jobs": 1}
    if name in CLASS_SETS:
        options["names"] = own / name / CLASS_SETS[name]
    if name == "cracks":
        options |= {"keep": "crack", "size": "length"}
    request = request_of(
        "measure", options | {"objects": name in OBJECT_SETS}, source=labels / name
    )
    return perform(request, job=lambda given: measurement(given).results()[1])


def trial(whole: Distributions, label: int, checks: int, draws: int) -> list[list[dict[str, Any]]]:
    """For each draw, the corrected row and the row of its masks alone."""
    assert whole.checks
    rng, rows = np.random.default_rng(0), []
    for _ in range(draws):
        chosen = rng.choice(len(whole.checks.true), checks, replace=False)
        found, true = ([side[at] for at in chosen] for side in whole.checks[:2])
        both = replace(whole, checks=Checks(found, true)), replace(whole, samples=true, checks=None)
        rows.append([each.rows(label)[0] for each in both])
    return rows


def summary(rows: list[list[dict[str, Any]]], name: str, true: float) -> list[str]:
    """The plain error, the median errors, how often each interval held, and their widths' ratio."""
    ends = [[[row[name + end] for end in ("", "_low", "_high")] for row in pair] for pair in rows]
    value, low, high = np.moveaxis(np.array(ends), 2, 0)
    errors = np.nanmedian(np.abs(value / true - 1), axis=0)
    held, widths = ((low <= true) & (true <= high)).mean(axis=0), np.nanmedian(high - low, axis=0)
    shares = (f"{each:.0%}" for each in (*errors, *held))
    return [
        f"{rows[0][0][f'{name}_plain'] / true - 1:+.0%}",
        *shares,
        f"{widths[0] / widths[1]:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("own", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--sets", nargs="+", default=[*OBJECT_SETS, *CLASS_SETS])
    parser.add_argument("--checks", type=int, default=5)
    parser.add_argument("--draws", type=int, default=200)
    arguments, table = parser.parse_args(), []
    for name in arguments.sets:
        whole = fully_checked(arguments.own, arguments.labels, name)
        figures = [f"{whole.bulk}_fraction"]
        figures += ["count_per_image", "d50"] * (name in OBJECT_SETS)
        figures += ["total_per_image"] * (name == "cracks")
        for label in whole.labels:
            true, rows = (
                whole.rows(label)[0],
                trial(whole, label, arguments.checks, arguments.draws),
            )
            title = f"{name}: {whole.name(label)}" if len(whole.labels) > 1 else name
            table += [[title, each, *summary(rows, each, true[each])] for each in figures]
    heading = "plain error", "corrected", "masks alone", "held", "masks alone held", "width"
    print(markdown(["set", "figure", *heading], table))


if __name__ == "__main__":
    main()
