"""Figures of a set of images with their 95% intervals, and their correction by checked images.

A *unit* is what was sampled: an image, a replicate such as a well, or a window of a map. Regions of
one unit are more alike than regions of two, so errors come from the jackknife over the units.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

_TAIL = 0.975
# Where the model's figure varies more among all units than among the checked ones, this share of
# the excess is taken to be the model's error. With none, one image on which it failed brought the
# intervals of a set down to holding 70% of the time; from 0.1 to 0.3, all held alike.
_UNSEEN_ERROR = 0.2


class Estimate(NamedTuple):
    """A figure and its interval. Whatever cannot be known is NaN."""

    value: float
    low: float = np.nan
    high: float = np.nan
    error: float = np.nan  # The standard error.
    freedom: float = np.nan  # The degrees of freedom of that error.
    without_each: np.ndarray = np.zeros(0)  # The figure with each unit in turn left out.


def _jackknife_variance(without_each: np.ndarray) -> float:
    return (len(without_each) - 1) * without_each.var()


def _student(value: float, error: float, freedom: float) -> Estimate:
    reach = stdtrit(freedom, _TAIL) * error
    return Estimate(value, value - reach, value + reach, error, freedom)


@np.errstate(divide="ignore", invalid="ignore")
def ratio(above: np.ndarray, below: np.ndarray) -> Estimate:
    """The ratio of two sums over the units, with Student's interval on its jackknife error."""
    without_each = (above.sum() - above) / (below.sum() - below)
    error = np.sqrt(_jackknife_variance(without_each))
    estimate = _student(above.sum() / below.sum(), error, len(above) - 1)
    return estimate._replace(without_each=without_each)


def mean(
    values: np.ndarray, unit: np.ndarray, units: int, weights: np.ndarray | None = None
) -> Estimate:
    """The mean of the regions' known values. `unit` says which of the `units` each region is in."""
    known = np.isfinite(values) * (1 if weights is None else weights)
    sums = np.bincount(unit, np.nan_to_num(values) * known, units)
    return ratio(sums, np.bincount(unit, known, units))


@np.errstate(divide="ignore", invalid="ignore")
def percentile(
    sizes: np.ndarray,
    unit: np.ndarray,
    units: int,
    percent: float,
    weights: np.ndarray | None = None,
) -> Estimate:
    """A percentile with Woodruff's interval: that of the share of smaller ones, read as sizes."""
    known = np.isfinite(sizes)
    sizes, unit, weights = sizes[known], unit[known], None if weights is None else weights[known]
    if not len(sizes):
        return Estimate(np.nan, without_each=np.full(units, np.nan))
    value = float(sizes_at(percent, sizes, weights))
    share = mean(100.0 * (sizes < value) + 50 * (sizes == value), unit, units, weights)
    if np.isnan(reach := share.high - share.value):
        return Estimate(value, without_each=np.full(units, np.nan))
    # A few units may agree by luck. No sample is surer than as many independent regions.
    regions = len(sizes) if weights is None else weights.sum() ** 2 / (weights**2).sum()
    reach = max(reach, stdtrit(np.inf, _TAIL) * np.sqrt(percent * (100 - percent) / regions))
    ends = np.clip([percent - reach, percent + reach], 0, 100)
    low, high = sizes_at(ends, sizes, weights)
    # The jackknife is unreliable on a percentile itself. So it is taken on the share, and turned
    # into sizes by the distribution's slope across the interval.
    slope = np.nan_to_num((high - low) / (ends[1] - ends[0]))
    without_each = value - slope * (share.without_each - share.value)
    return Estimate(value, low, high, slope * share.error, share.freedom, without_each)


def sizes_at(percents: Any, sizes: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The sizes below which these shares of the regions lie, or of their weight."""
    if weights is None:
        return np.percentile(sizes, percents)
    return np.percentile(sizes, percents, weights=weights, method="inverted_cdf")


@np.errstate(divide="ignore", invalid="ignore")
def difference(one: Estimate, other: Estimate) -> Estimate:
    """`one` less `other`, of separate units, with Welch's interval."""
    variances = np.square([one.error, other.error])
    freedom = variances.sum() ** 2 / (variances**2 / [one.freedom, other.freedom]).sum()
    # With no spread at all, the freedom is 0 / 0 and does not matter.
    return _student(one.value - other.value, variances.sum() ** 0.5, np.nan_to_num(freedom, nan=1))


class Corrected(NamedTuple):
    """One corrected figure with its two intervals."""

    measured: Estimate  # For the images that were measured.
    specimen: Estimate  # For all that they were taken from: this adds the spread between them.


@np.errstate(divide="ignore", invalid="ignore")
def corrected(
    true: Estimate, found: Estimate, whole: Estimate, share: float, in_full: bool = False
) -> Corrected:
    """The `true` figure of a random `share` of the units, carried over to all of them.

    The model gave `found` for those same units, and `whole` for all. The result is
    true + slope * (whole - found), as in prediction-powered inference with a tuned weight (PPI++).
    The slope is that of the true figure on the found one, from unit to unit. It lies between 0,
    which ignores a useless model, and true / found, which scales the model's figure `in_full`.
    """
    units = len(true.without_each)
    y, x = (np.nan_to_num(each.without_each - each.without_each.mean()) for each in (true, found))
    scale = true.value / found.value if true.value >= 0 < found.value else 1.0
    fitted = scale if in_full or not y.any() else np.clip(np.nan_to_num(x @ y / (x @ x)), 0, scale)
    if not np.isfinite(gap := whole.value - found.value):  # It found nothing in the checked units.
        fitted = gap = 0
    # The checks vouch only for the range that they span. An unchecked unit far outside it may be
    # a failure of the model, the more likely so the worse the model fits the checks.
    seen = _jackknife_variance(x)
    unseen = np.fmax(whole.error**2 / share - seen, 0)
    misfit = np.sqrt(np.fmax(1 - (x @ y) ** 2 / (x @ x) / (y @ y), 0))
    slope = fitted * np.fmin(seen / (seen + unseen), 1) ** misfit
    value = true.value + slope * gap
    alone, left = _jackknife_variance(y), _jackknife_variance(y - slope * x)
    # A model errs more where it finds more, and the unchecked units may hold more.
    left *= np.fmax(whole.value / found.value, 1) ** 2 if slope and found.value > 0 else 1
    # Fitting the slope costs a degree of freedom. And a few checks often miss the rare image on
    # which the model fails, so a part of the masks' own variance stays, less with each check.
    variance = np.divide(left * (units - 1), units - 2) + alone / (2 * units)
    variance += _UNSEEN_ERROR * fitted**2 * unseen
    reach = stdtrit(units - 2, _TAIL) * np.sqrt(variance * max(1 - share, 0))
    # The interval keeps the shape of the masks' own, which also serves whenever it is narrower.
    narrowing = reach / (stdtrit(units - 1, _TAIL) * alone**0.5)
    narrowing = narrowing if in_full and alone else np.fmin(narrowing, 1)
    sides = narrowing * np.array([true.low - true.value, true.high - true.value])
    if share < 1 and not alone and (value != true.value or not value):
        sides *= np.nan  # Masks that are all alike, as when none has the class, tell no error.
    sides = sides if share < 1 else np.zeros(2)  # With every unit checked, nothing is unsure.
    low, high = value + sides
    measured = Estimate(value, low, high, narrowing * true.error * (share < 1), true.freedom)
    # The spread between units: what the model sees of it, and what it does not.
    between = np.sqrt(np.nan_to_num(slope * whole.error) ** 2 + left * units / (whole.freedom + 1))
    # Welch's rule for a sum of two errors is the same as for a difference.
    both = difference(measured, Estimate(0, error=between, freedom=whole.freedom))
    sides = np.hypot(sides, stdtrit(whole.freedom, _TAIL) * between) * [-1, 1]
    return Corrected(measured, both._replace(low=value + sides[0], high=value + sides[1]))


def skewed(amount: Estimate) -> Estimate:
    """A count, area or length, with its interval moved up until it is even on a log scale.

    An image cannot hold less than nothing, but may hold several times the usual amount. A few
    images mostly miss those, so an even interval falls short far more often than it overshoots.
    The width stays the same, and afterwards low * high = value ** 2.
    """
    shift = np.hypot(amount.value, (amount.high - amount.low) / 2) - amount.value
    return amount._replace(low=amount.low + shift, high=amount.high + shift)


def more_to_halve(checked: int, units: float) -> int | None:
    """About how many more of the `units` must be checked to halve a corrected interval."""
    if not 1 < checked < units:
        return None
    counts = np.arange(checked, 4 * checked + 1)
    widths = stdtrit(counts - 1, _TAIL) * np.sqrt(np.maximum(1 / counts - 1 / units, 0))
    return int(np.argmax(widths <= widths[0] / 2))


@np.errstate(divide="ignore", invalid="ignore")
def by_points(points: np.ndarray, shares: np.ndarray) -> list[dict[str, Estimate]]:
    """Each class's true share of a map, and the map's accuracies, after Olofsson et al. (2014).

    `points[i, j]` counts the random points that are mapped as class i and are truly class j.
    `shares[i]` is the share of the map that is mapped as class i.
    """
    drawn = points.sum(axis=1, keepdims=True)
    rates = np.where(drawn > 0, points / drawn, np.eye(len(points)))
    # A mapped class with under two points could be anything, so it gets the largest variance.
    unsure = np.where(drawn > 1, rates * (1 - rates) / (drawn - 1), 0.25)
    # No error among n points is no proof of none. By the rule of three, up to 3 / n of the class
    # may be wrong, and that part may be any other class.
    is_flawless = (drawn > 1) & (points.diagonal()[:, None] == drawn)
    unsure = np.where(is_flawless, np.minimum(3 / drawn / stdtrit(np.inf, _TAIL), 0.5) ** 2, unsure)
    cells, variances = shares[:, None] * rates, shares[:, None] ** 2 * unsure
    areas, right, own = cells.sum(axis=0), cells.diagonal(), variances.diagonal()
    producers, others = right / areas, variances.sum(axis=0) - own
    unsure_producers = ((1 - producers) ** 2 * own + producers**2 * others) / areas**2
    users = points.diagonal() / drawn[:, 0]
    return [
        {
            "area_fraction": _student(areas[n], (own + others)[n] ** 0.5, np.inf),
            "users_accuracy": _student(users[n], unsure[n, n] ** 0.5, np.inf),
            "producers_accuracy": _student(producers[n], unsure_producers[n] ** 0.5, np.inf),
            "overall_accuracy": _student(right.sum(), own.sum() ** 0.5, np.inf),
        }
        for n in range(len(areas))
    ]
