"""Tracking on simulated films, beside laptrack.

Usage: python -m bench.tracks [--seeds 3] [--no-peer] [--timing]
Both trackers get the same centres; tmseg also gets the sizes. laptrack needs a reach, and is given
the best of several for each film, chosen with the truth.
"""

import argparse
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from tmseg.maps.tracking import Frame, follow

WIDTH = 16  # The usual diameter, in pixels.
Tracks = tuple[list[np.ndarray], dict[int, int]]  # As `follow` returns them.


@dataclass(frozen=True)
class Scenario:
    """Discs that swim in a box, turn at its walls, and push each other apart."""

    step: float = 1  # The mean, in widths a frame.
    cover: float = 0.1  # The share of the box that the discs fill.
    turning: float = 0.35  # The standard deviation of a frame's turn, in radians.
    drift: float = 0  # Of the whole box, in widths a frame. It jerks by half as much.
    missed: float = 0  # The chance that an object is not found in a frame.
    dividing: float = 0  # The chance that a grown object divides in a frame.
    variety: float = 0.15  # The standard deviation of the logarithm of the diameter.
    count: int = 100
    frames: int = 20


ALL = Scenario(drift=0.5, missed=0.05, dividing=0.02)
SCENARIOS = {
    "step of a quarter width": Scenario(step=0.25),
    "step of one width": Scenario(),
    "step of two widths": Scenario(step=2),
    "crowded: 30% covered": Scenario(cover=0.3),
    "all of one size": Scenario(variety=0),
    "sharp turns": Scenario(turning=1),
    "random walk": Scenario(turning=10),
    "drift of two widths": Scenario(drift=2),
    "10% missed": Scenario(missed=0.1),
    "divisions": Scenario(dividing=0.02),
    "drift, misses, divisions": ALL,
    "the same, quarter width": replace(ALL, step=0.25),
    "the same, two widths": replace(ALL, step=2),
}


def simulated(film: Scenario, seed: int) -> tuple[list[Frame], Tracks]:
    """The objects as they are found, with errors of half a pixel and 3% in width; and the truth."""
    rng, count = np.random.default_rng(seed), film.count
    side = WIDTH * np.sqrt(count * np.pi / 4 / film.cover)
    places, numbers = rng.uniform(0, side, (count, 2)), np.arange(1, count + 1)
    grown = WIDTH * np.exp(rng.normal(0, film.variety, count))
    widths, headings = grown.copy(), rng.uniform(0, 2 * np.pi, count)
    speeds = film.step * WIDTH * rng.uniform(0.6, 1.4, count)
    offset, frames, tracks, mothers = np.zeros(2), [], [], dict[int, int]()
    for _ in range(film.frames):
        push_apart(places, widths)
        seen = rng.permutation(np.flatnonzero(rng.random(len(numbers)) >= film.missed))
        centres = places[seen] + offset + rng.normal(0, 0.5, (len(seen), 2))
        sides = widths[seen] * np.sqrt(np.pi / 4) * np.exp(rng.normal(0, 0.03, len(seen)))
        frames.append(Frame(centres, sides, np.zeros(len(seen))))
        tracks.append(numbers[seen])
        offset = offset + film.drift * WIDTH * (np.array([0.6, 0.8]) + rng.normal(0, 0.35, 2))
        headings = headings + rng.normal(0, film.turning, len(headings))
        steps = speeds[:, None] * np.column_stack([np.sin(headings), np.cos(headings)])
        steps[(places + steps < 0) | (places + steps > side)] *= -1
        places, headings = places + steps, np.arctan2(*steps.T)
        widths = np.minimum(widths * 1.03, grown)
        for at in np.flatnonzero((rng.random(len(widths)) < film.dividing) & (widths == grown)):
            turn, first = rng.uniform(0, 2 * np.pi), int(numbers.max()) + 1
            aside = 0.45 * widths[at] * np.array([np.sin(turn), np.cos(turn)])
            share = rng.uniform(0.42, 0.58)
            mothers |= dict.fromkeys((first, first + 1), int(numbers[at]))
            places, numbers = np.vstack([places, places[at] - aside]), np.r_[numbers, first + 1]
            widths, headings = np.r_[widths, widths[at] * share**0.5], np.r_[headings, turn + np.pi]
            grown, speeds = np.r_[grown, grown[at]], np.r_[speeds, speeds[at]]
            places[at], numbers[at], headings[at] = places[at] + aside, first, turn
            widths[at] *= (1 - share) ** 0.5
    return frames, (tracks, mothers)


def push_apart(places: np.ndarray, widths: np.ndarray) -> None:
    for _ in range(5):
        one, other = KDTree(places).query_pairs(widths.max(), output_type="ndarray").T
        way = places[one] - places[other]
        apart = np.linalg.norm(way, axis=1)
        overlap = np.maximum((widths[one] + widths[other]) / 2 - apart, 0)
        np.add.at(places, one, way * (overlap / apart / 2)[:, None])
        np.add.at(places, other, -way * (overlap / apart / 2)[:, None])


class Edges(NamedTuple):
    """Pairs of objects, each as its frame and its place there."""

    links: set[tuple[object, object]]  # An object and the next of its track.
    divisions: set[tuple[object, object]]  # A mother's last object and a daughter's first.

    @classmethod
    def of(cls, tracks: Sequence[np.ndarray], mothers: dict[int, int]) -> "Edges":
        edges, last = cls(set(), set()), dict[int, object]()
        for frame, numbers in enumerate(tracks):
            for place, number in enumerate(numbers.tolist()):
                if number in last:
                    edges.links.add((last[number], (frame, place)))
                elif mothers.get(number) in last:
                    edges.divisions.add((last[mothers[number]], (frame, place)))
                last[number] = frame, place
        return edges


def scores(found: Edges, true: Edges) -> tuple[float, float, float]:
    """The share of true links that are kept, the share of links that are true, divisions' F1."""
    kept, both = len(found.links & true.links), len(found.divisions & true.divisions)
    either = len(found.divisions) + len(true.divisions)
    f1 = 2 * both / either if true.divisions else np.nan
    return kept / len(true.links), kept / max(len(found.links), 1), f1


def by_laptrack(frames: Sequence[Frame], reach: float, dividing: bool) -> Edges:
    from laptrack import LapTrack

    graph = LapTrack(
        cutoff=reach**2,
        gap_closing_cutoff=(1.5 * reach) ** 2,
        gap_closing_max_frame_count=3,
        splitting_cutoff=dividing and reach**2,
    ).predict([frame.centres for frame in frames])
    edges = Edges(set(), set())
    for earlier, later in graph.edges:
        edges[graph.out_degree(earlier) > 1].add((earlier, later))
    return edges


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=100, help="0 to 9 served for tuning")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--timing", action="store_true")
    options = parser.parse_args()
    print("| film | links kept | links right | divisions' F1 | laptrack: kept | right | F1 |")
    for name, film in SCENARIOS.items():
        rows = []
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            frames, truth = simulated(film, seed)
            true = Edges.of(*truth)
            row = scores(Edges.of(*follow(frames)), true)
            usual = WIDTH * (film.step + film.drift)
            reaches = [] if options.no_peer else [WIDTH / 2 + n * usual for n in (0.5, 1, 1.5)]
            peers = (scores(by_laptrack(frames, r, film.dividing > 0), true) for r in reaches)
            rows.append([*row, *max(peers, default=())])
        figures = (f"{mean:.3f}".replace("nan", "") for mean in np.mean(rows, axis=0))
        print("|", " | ".join([name, *figures]), "|", flush=True)
    for count, length in [(1000, 10), (1000, 40), (4000, 10), (16000, 10)] * options.timing:
        frames, _ = simulated(replace(ALL, count=count, frames=length, dividing=0.005), 0)
        start = time.process_time()
        follow(frames)
        print(f"{count} objects, {length} frames: {time.process_time() - start:.1f} CPU seconds")


if __name__ == "__main__":
    main()
