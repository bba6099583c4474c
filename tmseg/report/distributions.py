"""Counts and size distributions of a whole set, with 95% intervals over its images.

Regions of one image are more alike than regions of two, so the image is the unit of sampling.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from tmseg.core.records import VOID

PERCENTILES = 10, 50, 90
# The power of the unit of length, for the measures that are no lengths.
POWERS = {"area": 2, "volume": 3}


class Sample(NamedTuple):
    """One image or stack. The arrays have a value for each of its regions."""

    group: str | None
    frames: int
    labelled: float  # The area or volume that was looked at.
    labels: np.ndarray
    sizes: np.ndarray
    bulks: np.ndarray  # Areas, or volumes.
    intensities: Mapping[str, np.ndarray]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def ratio(above: np.ndarray, below: np.ndarray, least: float = 0, most: float = np.inf) -> Estimate:
    """The ratio of two sums over images, with Student's interval on its jackknife error."""
    count = len(above)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = above.sum() / below.sum()
        without_each = (above.sum() - above) / (below.sum() - below)
        reach = stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * without_each.var())
    return Estimate(value, *np.clip([value - reach, value + reach], least, most))


def mean(values: np.ndarray, image: np.ndarray, images: int, least: float = 0) -> Estimate:
    """Over the regions whose value is known. `image` says which image each is from."""
    values, image = values[np.isfinite(values)], image[np.isfinite(values)]
    return ratio(np.bincount(image, values, images), np.bincount(image, None, images), least)


def percentile(sizes: np.ndarray, image: np.ndarray, images: int, percent: int) -> Estimate:
    """Woodruff's interval: that of the share of smaller regions, read back as sizes."""
    sizes, image = sizes[np.isfinite(sizes)], image[np.isfinite(sizes)]
    if not len(sizes):
        return Estimate(np.nan, np.nan, np.nan)
    value = np.percentile(sizes, percent)
    smaller = (sizes < value) + (sizes == value) / 2
    share = mean(smaller, image, images, -np.inf)
    if np.isnan(reach := 100 * (share.high - share.value)):
        return Estimate(value, np.nan, np.nan)
    return Estimate(
        value, *np.percentile(sizes, np.clip([percent - reach, percent + reach], 0, 100))
    )


@dataclass(frozen=True)
class Distributions:
    """`size` and `bulk` name the measures that the samples hold."""

    samples: Sequence[Sample]
    labels: Sequence[int]
    names: Mapping[int, str]
    size: str
    bulk: str
    unit: str

    def name(self, label: int) -> str:
        return self.names.get(label, str(label))

    def by_class(self) -> Iterator[tuple[int, str | None, list[Sample]]]:
        """Each label and group, and that group's images with only that label's regions."""
        for label in self.labels:
            for group in dict.fromkeys(each.group for each in self.samples):
                yield label, group, [_only(s, label) for s in self.samples if s.group == group]

    def summary(self) -> dict[str, np.ndarray]:
        """The columns of `--per set`."""
        rows = [self._row(*each) for each in self.by_class()]
        heading = self._row(0, self.samples[0].group, self.samples)  # Even if there is no region.
        return {name: np.array([row[name] for row in rows]) for name in heading}

    def _row(self, label: int, group: str | None, samples: Sequence[Sample]) -> dict[str, Any]:
        counts, labelled, frames, bulks = np.array(
            [(len(s.sizes), s.labelled, s.frames, s.bulks.sum()) for s in samples]
        ).T
        whence = np.repeat(range(len(samples)), counts.astype(int)), len(samples)
        sizes = np.concatenate([each.sizes for each in samples])
        estimates = {
            "count_per_image": ratio(counts, frames),
            f"count_per_{self.bulk}": ratio(counts, labelled),
            f"{self.bulk}_fraction": ratio(bulks, labelled, most=1),
            "mean": mean(sizes, *whence),
            **{f"d{percent}": percentile(sizes, *whence, percent) for percent in PERCENTILES},
            "total_per_image": ratio(np.array([each.sizes.sum() for each in samples]), frames),
        }
        for name in dict.fromkeys(name for each in self.samples for name in each.intensities):
            values = [each.intensities.get(name, np.nan * each.sizes) for each in samples]
            estimates[name] = mean(np.concatenate(values), *whence, -np.inf)
        row: dict[str, Any] = {} if group is None else {"group": group}
        row |= {"label": None if label == VOID else label, "name": self.name(label)}
        row |= {"images": len(samples), "count": len(sizes), "size": self.size}
        row["unit"] = self.unit or None
        for name, estimate in estimates.items():
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), map(float, estimate)))
        return row


def _only(sample: Sample, label: int) -> Sample:
    own = sample.labels == label
    intensities = {name: values[own] for name, values in sample.intensities.items()}
    labels, sizes, bulks = sample.labels[own], sample.sizes[own], sample.bulks[own]
    return sample._replace(labels=labels, sizes=sizes, bulks=bulks, intensities=intensities)
