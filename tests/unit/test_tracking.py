"""Tracks from centres and sizes: small films whose answer is plain, and simulated ones."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from bench.tracks import ALL, Edges, Scenario, scores, simulated
from tmseg.maps.tracking import Frame, _auction, follow

STILL = [(20, 20, 16), (20, 120, 16), (120, 20, 16)]


def tracks_of(*frames):
    """Each frame lists its objects as (y, x, width)."""
    tables = [np.reshape(each, (-1, 3)).astype(float) for each in frames]
    tracks, mothers = follow([Frame(t[:, :2], t[:, 2], np.zeros(len(t))) for t in tables])
    return [each.tolist() for each in tracks], mothers


@pytest.mark.parametrize("others", [[], STILL, STILL + [(y, 300, 16) for y in (0, 60, 120, 180)]])
class TestBesideStillObjects:
    def last_ones(self, others, *frames):
        tracks, mothers = tracks_of(*([*others, *each] for each in frames))
        first = len(others)
        assert all(each[:first] == list(range(1, first + 1)) for each in tracks)
        own = [[number - first for number in each[first:]] for each in tracks]
        return own, {child - first: mother - first for child, mother in mothers.items()}

    def test_a_step_of_two_widths_is_followed(self, others):
        assert self.last_ones(others, *([(70, 32 * t, 16)] for t in range(6))) == ([[1]] * 6, {})

    @pytest.mark.parametrize("gap, after", [(1, 1), (2, 1), (3, 2)])
    def test_gaps_of_two_frames_are_closed(self, others, gap, after):
        film = [[(70, 10 * t, 16)] * (not 3 <= t < 3 + gap) for t in range(9)]
        assert self.last_ones(others, *film)[0][-1] == [after]

    def test_one_that_leaves_is_not_one_that_comes_far_away(self, others):
        film = [[(70, 70, 16)]] * 3 + [[(230, 200, 16)]] * 3
        assert self.last_ones(others, *film) == ([[1]] * 3 + [[2]] * 3, {})

    def test_two_that_cross_keep_their_ways(self, others):
        film = [[(66, 14 * t, 16), (74, 105 - 14 * t, 16)] for t in range(8)]
        assert self.last_ones(others, *film)[0] == [[1, 2]] * 8

    @pytest.mark.parametrize("width, aside", [(11, 8), (13, 14), (16, 10)])
    def test_daughters_name_their_mother(self, others, width, aside):
        parted = [[(70, 70 - aside - t, width), (70, 70 + aside + t, width)] for t in range(3)]
        found = self.last_ones(others, *[[(70, 70, 16)]] * 3, *parted)
        assert found == ([[1]] * 3 + [[2, 3]] * 3, {2: 1, 3: 1})

    def test_a_newcomer_beside_an_object_is_no_daughter(self, others):
        film = [[(70, 70, 16)]] * 3 + [[(70, 70, 16), (70, 92, 16)]] * 3
        assert self.last_ones(others, *film) == ([[1]] * 3 + [[1, 2]] * 3, {})

    def test_two_that_are_found_as_one_for_a_frame_do_not_divide(self, others):
        pair = [[(70, 62, 16), (70, 80, 16)]] * 3
        tracks, mothers = self.last_ones(others, *pair, [(70, 71, 22.6)], *pair)
        assert tracks[-1] == [1, 2] and not mothers


def test_a_jump_of_the_stage_past_the_spacing_is_followed():
    places = np.random.default_rng(0).uniform(0, 300, (60, 2))
    film = [np.c_[places + shift, np.full(60, 12)] for shift in (0, 0, 35, 35, 20)]
    assert tracks_of(*film)[0] == [list(range(1, 61))] * 5


def test_films_with_nothing_to_link():
    assert tracks_of([], []) == ([[], []], {})
    assert tracks_of(STILL) == ([[1, 2, 3]], {})
    assert tracks_of([], STILL, [], STILL) == ([[], [1, 2, 3], [], [1, 2, 3]], {})


@pytest.mark.parametrize("film", [Scenario(), Scenario(cover=0.3), ALL])
def test_simulated_films_keep_their_links_at_a_step_of_one_width(film):
    frames, truth = simulated(replace(film, count=50, frames=12), 100)
    kept, right, _ = scores(Edges.of(*follow(frames)), Edges.of(*truth))
    assert min(kept, right) >= 0.95


@pytest.mark.parametrize("seed", range(5))
def test_the_assignment_has_the_greatest_total_gain(seed):
    rng = np.random.default_rng(seed)
    columns = np.array([rng.permutation(9)[:4] for _ in range(12)])
    gains, dense = rng.normal(1, 2, columns.shape).round(2), np.zeros((12, 9))
    np.put_along_axis(dense, columns, gains.clip(0), axis=1)
    best = dense[linear_sum_assignment(dense, maximize=True)].sum()
    taken = _auction(columns, gains, 9)[columns] == np.arange(12)[:, None]
    assert taken.sum(axis=1).max() == 1 and gains[taken].sum() == pytest.approx(best)


def test_rows_that_drift_through_the_field_are_not_taken_to_jump_a_row():
    grid = np.argwhere(np.ones((4, 12))) * 55.0 + np.random.default_rng(0).normal(0, 2, (48, 2))
    frames, true = [], []
    for time in range(5):
        centres = grid + np.array([3, 12]) * time
        true.append(seen := np.flatnonzero(abs(centres[:, 1] - 310) < 135))
        frames.append(Frame(centres[seen], np.full(len(seen), 40.0), np.zeros(len(seen), int)))
    pairs = set(zip(np.concatenate(follow(frames)[0]), np.concatenate(true)))
    assert len(pairs) == len(dict(pairs)) == len(np.unique(np.concatenate(true)))
