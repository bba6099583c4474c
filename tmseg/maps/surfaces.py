"""The surface area of bodies in a stack, found plane by plane with Crofton's formula.

A surface's area is proportional to how often lines of all directions cross it. Here the lines run
through the voxels' centres in 13 directions. Along one direction, a body is left once for each of
its voxels whose next voxel is not its own.
"""

from itertools import product

import numpy as np
from scipy.spatial import SphericalVoronoi

from tmseg.maps.overlaps import overlaps
from tmseg.maps.regions import Regions

_LONGEST_STEP = 64


class Crossings:
    """The directions for voxels with these three `sides`, in the order Z, Y, X."""

    def __init__(self, sides: tuple[float, ...]) -> None:
        # Where planes are far apart, a slanting line takes several pixels' step from one to the
        # next. That keeps the directions evenly spread.
        down, across = (min(max(round(sides[0] / side), 1), _LONGEST_STEP) for side in sides[1:])
        flat = [(0, 0, 1), (0, 1, -1), (0, 1, 0), (0, 1, 1)]
        self.steps = np.array([*flat, *product([1], (-down, 0, down), (-across, 0, across))])
        lengths = np.linalg.norm(self.steps * sides, axis=1)
        units = self.steps * sides / lengths[:, None]
        # Each direction stands for the part of a half sphere that is nearest to it.
        nearest = SphericalVoronoi(np.r_[units, -units]).calculate_areas()
        shares = nearest[: len(units)] / (2 * np.pi)
        # The area that one exit stands for, in each direction. A lone voxel has their sum.
        self.areas = 4 * shares * np.prod(sides) / lengths

    def contacts(self, first: Regions, second: Regions) -> np.ndarray:
        """Rows of a region of `first`, one of `second`, and the area of their contact.

        That area is no surface if the two are one body. `second` is the next plane, or
        `first` itself.
        """
        margin, tables = int(self.steps.max()), []
        chosen = self.steps[:, 0] == (second is not first)
        for runs, (_, padded) in zip(first.runs, second.padded(margin)):
            own = runs.pixels()
            for (_, y, x), area in zip(self.steps[chosen] + margin, self.areas[chosen]):
                rows = overlaps(own, padded[y : y + own.shape[0], x : x + own.shape[1]])
                tables.append(rows[rows.all(axis=1)] * [1, 1, area] - [1, 1, 0])
        return np.concatenate(tables)
