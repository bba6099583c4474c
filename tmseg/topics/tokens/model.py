"""Topics as a linear read-out of tokens."""

from dataclasses import dataclass

import numpy as np

from tmseg.topics.tokens.space import TokenSpace

_RIDGE = 1e-2
# A topic's tokens are fitted to log-odds this much higher than the other topics' are.
_CONTRAST = 8.0
_AT_A_TIME = 8192


@dataclass(frozen=True)
class TokenTopics:
    """A token's log-odds for each topic are linear in its place in `space`."""

    space: TokenSpace
    weights: np.ndarray  # (d, T) float32

    def probabilities(self, described: np.ndarray) -> np.ndarray:
        """(rows, columns, T) float32 of a grid of descriptors."""
        flat = described.reshape(-1, described.shape[-1])
        blocks = np.split(flat, range(_AT_A_TIME, len(flat), _AT_A_TIME))
        scores = np.concatenate([self.space(block) @ self.weights for block in blocks])
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return (odds / odds.sum(axis=1, keepdims=True)).reshape(*described.shape[:2], -1)


def read_out(points: np.ndarray) -> np.ndarray:
    """The (d, N) matrix that turns the points' votes for topics into weights.

    This is ridge regression, which is smoother than the words' own borders.
    """
    gram = (points.T @ points).astype(np.float64) + _RIDGE * len(points) * np.eye(points.shape[1])
    return (_CONTRAST * np.linalg.inv(gram)).astype(np.float32) @ points.T
