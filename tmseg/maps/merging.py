"""Merging neighbouring regions into a hierarchy, with Higra."""

from typing import Any

import numpy as np

from tmseg.records import Hierarchy

_SMALL_SHARE = 0.05
_DISCOUNT_POWER = 0.2
_PAIRS: tuple[Any, ...] = (np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])


def merge_by_strength(regions: np.ndarray, strength: np.ndarray) -> Hierarchy:
    """Average linkage: always merge across the border that is weakest on average.

    `regions` are connected and numbered from 0. Two touching pixels count with the greater of
    their strengths. The mean is of square roots, so that a faint stretch weighs more. A border
    is then discounted if the smaller of its two sides is a small part of the image.
    """
    if not regions.any():
        return Hierarchy(regions, np.zeros((0, 2), np.int32), np.zeros(0))
    import higra

    graph, which, crossings = _adjacency(regions)
    values = [np.maximum(strength[a][at], strength[b][at]) for (a, b), at in zip(_PAIRS, crossings)]
    lengths = np.bincount(which).astype(np.float64)
    means = np.bincount(which, np.sqrt(np.concatenate(values))) / lengths
    tree, roots = higra.binary_partition_tree_average_linkage(graph, means, lengths)
    plain = _hierarchy(regions, tree, roots**2)
    shares = np.bincount(regions.ravel()) / regions.size
    areas = higra.accumulate_sequential(tree, shares, higra.Accumulators.sum)
    discounts = np.minimum(areas[plain.merges].min(axis=1) / _SMALL_SHARE, 1) ** _DISCOUNT_POWER
    # The new heights change the order, so each merge is pinned to its weakest edge and redone.
    weakest_first = means.argsort(kind="stable")
    ends = [end[weakest_first] for end in graph.edge_list()]
    pinned = np.unique(tree.lowest_common_ancestor(*ends), return_index=True)[1]
    spanning = higra.UndirectedGraph(len(shares))
    spanning.add_edges(ends[0][pinned], ends[1][pinned])
    return _hierarchy(regions, *higra.bpt_canonical(spanning, plain.heights * discounts))


def _adjacency(regions: np.ndarray) -> tuple[Any, np.ndarray, list[np.ndarray]]:
    """The graph of touching regions, each border pixel pair's edge in it, and where those are."""
    import higra

    count = int(regions.max()) + 1
    crossings = [regions[a] != regions[b] for a, b in _PAIRS]
    ends = np.hstack([[regions[a][at], regions[b][at]] for (a, b), at in zip(_PAIRS, crossings)])
    codes = ends.min(axis=0).astype(np.int64) * count + ends.max(axis=0)
    edges, which = np.unique(codes, return_inverse=True)
    graph = higra.UndirectedGraph(count)
    graph.add_edges(edges // count, edges % count)
    return graph, which, crossings


def _hierarchy(regions: np.ndarray, tree: Any, altitudes: np.ndarray) -> Hierarchy:
    merges = np.argsort(tree.parents()[:-1], kind="stable").reshape(-1, 2).astype(np.int32)
    return Hierarchy(regions, merges, np.maximum.accumulate(altitudes[len(merges) + 1 :]))
