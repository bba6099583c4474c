"""The corrected figures, against plain formulas, ppi-python and a published example."""

import numpy as np
import pytest
from scipy import stats

from tmseg.metrics.estimates import by_points, corrected, difference, more_to_halve, ratio, skewed


def average(values):
    return ratio(np.asarray(values, float), np.ones(len(values)))


def correct(true, found, checked):
    parts = true[checked], found[checked], found
    return corrected(*map(average, parts), len(checked) / len(found))


def counts(rng, images, noise):
    true = rng.gamma(8, 10, images)
    return true, 10 + 0.7 * true + rng.normal(0, noise, images)


def slope_of(found, true, checked):
    fit, seen = stats.linregress(found[:checked], true[:checked]), found[:checked].var(ddof=1)
    return fit.slope * min(seen / found.var(ddof=1), 1) ** np.sqrt(1 - fit.rvalue**2)


def test_the_value_is_the_regression_estimate():
    true, found = counts(np.random.default_rng(0), 40, 25)
    slope = slope_of(found, true, 12)
    assert 0 < slope < true[:12].sum() / found[:12].sum()
    expected = true[:12].mean() + slope * (found.mean() - found[:12].mean())
    assert correct(true, found, range(12)).measured.value == pytest.approx(expected)


def test_it_agrees_with_ppi_python():
    ppi = pytest.importorskip("ppi_py")
    true, found = counts(np.random.default_rng(0), 4000, 20)
    ours, parts = correct(true, found, range(400)).specimen, (true[:400], found[:400], found[400:])
    # Its weight is on the unchecked images alone, and ours on all.
    weight = slope_of(found, true, 400) * 0.9
    assert ours.value == pytest.approx(ppi.ppi_mean_pointestimate(*parts, lam=weight))
    low, high = np.ravel(ppi.ppi_mean_ci(*parts, alpha=0.05))
    assert ours.high - ours.low == pytest.approx(high - low, rel=0.08)
    assert ours.value == pytest.approx((low + high) / 2, abs=0.1 * (high - low))


@pytest.mark.parametrize("noise, widest", [(2, 0.45), (15, 0.9), (200, 1)])
def test_both_intervals_hold_and_are_no_wider_than_the_masks_alone(noise, widest):
    rng, held, widths, errors = np.random.default_rng(1), [], [], []
    for _ in range(300):
        true, found = counts(rng, 20, noise)
        (measured, specimen), alone = correct(true, np.abs(found), range(5)), average(true[:5])
        held.append([measured.low < true.mean() < measured.high, specimen.low < 80 < specimen.high])
        widths.append((measured.high - measured.low) / (alone.high - alone.low))
        errors.append([measured.value - true.mean(), alone.value - true.mean()])
        assert specimen.low <= measured.low and measured.high <= specimen.high
    assert np.mean(held, axis=0).min() > 0.9
    assert np.median(widths) <= widest + 1e-9 and max(widths) < 1 + 1e-9
    assert np.divide(*np.std(errors, axis=0)) < 1.2 * widest


def test_one_unchecked_image_on_which_the_model_fails_does_little_harm():
    true = np.array([49.0, 94, 66, 81, 72, 65, 70, 62, 70, 84])
    found = np.array([49.0, 74, 48, 61, 58, 42, 45, 35, 62, 400])
    value, low, high, *_ = correct(true, found, range(5)).measured
    assert low < true.mean() < high and abs(value - true.mean()) < 8


def test_an_interval_that_leans_up_holds_skewed_amounts_more_often():
    rng, held = np.random.default_rng(0), []
    for _ in range(400):
        even = average(rng.lognormal(0, 0.8, 5))
        leaning = skewed(even)
        assert leaning.high - leaning.low == pytest.approx(even.high - even.low)
        assert leaning.low * leaning.high == pytest.approx(even.value**2)
        held.append([each.low < np.exp(0.8**2 / 2) < each.high for each in (even, leaning)])
    assert np.diff(np.mean(held, axis=0)) > 0.01


def test_the_ends_of_the_range():
    true, found = np.array([4.0, 8, 6, 2]), np.array([2.0, 4, 2, 2])
    assert correct(true, found, range(4)).measured[:3] == (5, 5, 5)
    value, low, *_ = correct(true, found, [0]).measured
    assert value == 5 and np.isnan(low)
    # Masks that all lack a class are no proof that the set lacks it.
    assert np.isnan(correct(np.array([0.0, 0, 0, 9]), found, range(3)).measured.high)


def test_more_to_halve():
    assert more_to_halve(200, 10**9) == pytest.approx(600, abs=10)
    assert (more_to_halve(5, 6), more_to_halve(5, 20), more_to_halve(5, 5)) == (1, 5, None)


def test_a_difference_is_welchs():
    one, other = [3.0, 5, 9, 4], [1.0, 2, 2]
    expected = stats.ttest_ind(one, other, equal_var=False).confidence_interval()
    assert difference(average(one), average(other))[1:3] == pytest.approx(expected)


@pytest.mark.parametrize("omitted", [0.01, 0.02, 0.04])
def test_a_class_in_which_no_error_was_found_may_still_have_some(omitted):
    rng, shares, held = np.random.default_rng(0), np.array([0.95, 0.05]), []
    rates = np.array([[1 - omitted, omitted], [0.1, 0.9]])
    for _ in range(300):
        rare = by_points(rng.multinomial(50, rates), shares)[1]["area_fraction"]
        held.append(rare.low <= shares @ rates[:, 1] <= rare.high)
    assert np.mean(held) > 0.93


def test_the_example_of_olofsson_and_others():
    points = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    classes = by_points(points, np.array([0.02, 0.015, 0.32, 0.645]))

    def figures(name):
        return np.array([(c[name].value, c[name].high - c[name].value) for c in classes])

    hectares = [[21158, 6158], [11686, 3756], [285770, 15510], [581386, 16282]]
    assert figures("area_fraction") * 900_000 == pytest.approx(np.array(hectares), abs=1)
    users = [[0.88, 0.07], [0.73, 0.10], [0.93, 0.04], [0.96, 0.02]]
    assert figures("users_accuracy").round(2).tolist() == users
    assert figures("producers_accuracy").round(2)[[0, 2]].tolist() == [[0.75, 0.21], [0.93, 0.03]]
    assert figures("overall_accuracy").round(2)[0].tolist() == [0.95, 0.02]
