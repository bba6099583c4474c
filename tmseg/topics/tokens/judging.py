"""How good some topics are, judged without truth on a few whole images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tmseg.features.backbones.content import CONTRASTS

# Each image counts as having this many more pairs of cells across a border, of ordinary contrast.
# So a few lucky pairs prove nothing, and an image of one topic neither gains nor loses.
_ORDINARY_PAIRS = 10
# Below this agreement of neighbours, topics trace a texture's grain and not its extent.
_WHOLE = 0.8
# An image is undivided if less than this share of its pairs lie across a border. That costs
# little, since a class may well fill whole images.
_LEAST_BORDER, _UNDIVIDED_COST = 0.01, 0.2


@dataclass(frozen=True)
class Scenes:
    """The cells of some images, and the pairs of them that are neighbours."""

    cells: np.ndarray  # (N, D) descriptors
    pairs: np.ndarray  # (2, P) positions among the cells
    images: np.ndarray  # (P,) the image of each pair
    contrasts: np.ndarray  # (P,) how far apart its colours are; 1 is its image's mean

    @classmethod
    def of(cls, grids: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Scenes":
        """From each image's grid of descriptors, and which of its cells are visible."""
        parts, start = [], 0
        for number, (grid, visible) in enumerate(grids):
            cells, places = grid[visible], np.full(visible.shape, -1)
            places[visible] = np.arange(len(cells))
            first = np.concatenate([places[1:], places[:, 1:]], axis=None)
            pairs = np.stack([first, np.concatenate([places[:-1], places[:, :-1]], axis=None)])
            pairs = pairs[:, pairs.min(axis=0) >= 0]
            one, other = cells[:, -CONTRASTS:].astype(np.float32)[pairs]
            apart = np.linalg.norm(one - other, axis=1) + 1e-6
            contrasts = apart * len(apart) / (apart.sum() or 1)
            parts.append((cells, (start + pairs).T, np.full(len(apart), number), contrasts))
            start += len(cells)
        cells, pairs, images, contrasts = map(np.concatenate, zip(*parts))
        return cls(cells, np.ascontiguousarray(pairs.T), images, contrasts)

    def wholeness(self, labels: np.ndarray, excused: float) -> float:
        """1 where topics form regions, and down to 0 where neighbours agree only by chance.

        Small objects have much border too, but theirs lies on edges. So with `excused` at 1, a
        border counts only as far as it is faint; at 0, all borders count alike.
        Topics that only tell whole images apart are whole too, so undivided images count less.
        """
        faint = np.exp(-self.contrasts)
        costs = 1 - excused + excused * faint * len(faint) / (faint.sum() or 1)
        shares = np.bincount(labels) / len(labels)
        by_chance = (1 - shares @ shares) * len(costs)
        border = np.not_equal(*labels[self.pairs])
        agreeing = 1 - costs[border].sum() / by_chance if by_chance else 0
        kept = 1 - _UNDIVIDED_COST * self.undivided(labels)
        return float(np.clip(agreeing / _WHOLE, 0, 1) * kept)

    def undivided(self, labels: np.ndarray) -> float:
        """The share of the images that are almost wholly one topic."""
        border = np.not_equal(*labels[self.pairs])
        borders, pairs = (np.bincount(self.images, each) for each in (border, None))
        return float(np.mean(borders < _LEAST_BORDER * pairs)) if len(pairs) else 0

    def border_contrast(self, labels: np.ndarray) -> float:
        """How many times the usual change of colour lies across a border, in the mean image."""
        border = np.not_equal(*labels[self.pairs])
        total, count = (np.bincount(self.images, w) for w in (border * self.contrasts, border))
        contrasts = (total + _ORDINARY_PAIRS) / (count + _ORDINARY_PAIRS)
        return float(contrasts.mean()) if len(contrasts) else 1

    def closest_topics(self, labels: np.ndarray, count: int) -> tuple[int, int]:
        """The two that share the most border with no edge on it, for their sizes."""
        first, second = labels[self.pairs]
        faint = np.bincount(first * count + second, np.exp(-self.contrasts), count**2)
        faint, sizes = faint.reshape(count, count), np.bincount(labels, minlength=count) + 1
        closeness = (faint + faint.T) / np.sqrt(np.outer(sizes, sizes))
        np.fill_diagonal(closeness, -1)
        return divmod(int(closeness.argmax()), count)


def evenness(labels: np.ndarray, count: int) -> float:
    """1 if the `count` topics have equal areas, and down to 1 / count if one covers everything."""
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(np.exp(-shares @ np.log(shares)) / count)
