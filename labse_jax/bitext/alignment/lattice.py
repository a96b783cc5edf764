"""The lattice of all alignments that some candidate groups allow, with inference over it.

A node is a point (i, j), after i source and j target sentences. An edge is a candidate group. Each
path from the first node to the last is an alignment, whose score is the sum of its edges' scores. A
node's depth is i + j: every edge leads deeper, so nodes of one depth can be computed together.
"""

import itertools
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.alignment.groups import source_spans, target_spans


class _Level(NamedTuple):
    """The nodes of one depth, and the edges that end in them.

    Attributes:
        nodes: The nodes' indices.
        edges: Where those edges lie among all edges, once they are sorted by their end node.
        edge_starts: The node at which each of those edges starts.
        first_edges: The position of each node's first edge among those edges.
    """

    nodes: np.ndarray
    edges: slice
    edge_starts: np.ndarray
    first_edges: np.ndarray


class _Recursion:
    """The forward recursion over a directed acyclic graph, vectorised over nodes of equal depth."""

    def __init__(self, starts: np.ndarray, ends: np.ndarray, depths: np.ndarray) -> None:
        """Sorts the edges by their end node, and groups them by its depth.

        Args:
            starts: Each edge's start node, [edges].
            ends: Each edge's end node, [edges].
            depths: Each node's depth, [nodes]. Nodes are numbered in the order of the recursion.
        """
        self._edge_order = np.argsort(ends, kind="stable")
        self._node_count = len(depths)
        sorted_starts = starts[self._edge_order]
        nodes, first_edges = np.unique(ends[self._edge_order], return_index=True)
        edge_bounds = np.append(first_edges, len(ends))
        level_bounds = np.flatnonzero(np.diff(depths[nodes], prepend=-1, append=-1))
        offsets = first_edges - first_edges[level_bounds[:-1]].repeat(np.diff(level_bounds))

        self._levels = []
        bounds = zip(level_bounds.tolist(), edge_bounds[level_bounds].tolist(), strict=True)
        for (first, first_edge), (stop, edge_stop) in itertools.pairwise(bounds):
            own, edges = slice(first, stop), slice(first_edge, edge_stop)
            self._levels.append(_Level(nodes[own], edges, sorted_starts[edges], offsets[own]))

    def run(self, scores: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """Combines the scores of all paths from node 0 to each node, by dynamic programming.

        Args:
            scores: Each edge's score, [edges].
            combine: `np.logaddexp` for the forward algorithm, or `np.maximum` for Viterbi.

        Returns:
            [nodes], with minus infinity for a node that cannot be reached.
        """
        sorted_scores = scores[self._edge_order]
        totals = np.full(self._node_count, -np.inf)
        totals[0] = 0
        for nodes, edges, edge_starts, first_edges in self._levels:
            totals[nodes] = combine.reduceat(
                totals[edge_starts] + sorted_scores[edges], first_edges
            )
        return totals


class Lattice:
    """All monotone alignments that can be made of some candidate groups."""

    def __init__(self, groups: np.ndarray) -> None:
        """Builds the graph whose edges are `groups`, [groups, 4], numbering its nodes by depth."""
        rows = source_spans(groups).astype(np.int64)
        columns = target_spans(groups)
        # One integer for each point, which sorts by depth and then by row.
        row_count = rows.max() + 1
        keys, nodes = np.unique((rows + columns) * row_count + rows, return_inverse=True)
        depths = keys // row_count
        self._starts, self._ends = nodes.reshape(-1, 2).T
        self._forward = _Recursion(self._starts, self._ends, depths)
        # The backward recursion is the forward one on the reversed graph.
        last = len(keys) - 1
        self._backward = _Recursion(last - self._ends, last - self._starts, depths[::-1])

    def marginals(self, scores: np.ndarray) -> tuple[np.ndarray, float]:
        """Computes each group's marginal probability, by the forward-backward algorithm.

        A path's probability is exp(its score) / Z, and a group's marginal is the total probability
        of the paths that contain it.

        Args:
            scores: Each group's score, [groups].

        Returns:
            The marginals, [groups], and the log partition function, log Z.
        """
        forward = self._forward.run(scores, np.logaddexp)
        backward = self._backward.run(scores, np.logaddexp)[::-1]
        log_partition = forward[-1]
        log_marginals = forward[self._starts] + scores + backward[self._ends] - log_partition
        return np.exp(log_marginals), log_partition

    def viterbi(self, scores: np.ndarray) -> np.ndarray:
        """Finds the highest-scoring path by the Viterbi algorithm, as its groups' indices."""
        best_totals = self._forward.run(scores, np.maximum)
        best_edges = np.flatnonzero(best_totals[self._starts] + scores >= best_totals[self._ends])
        edge_into = dict(zip(self._ends[best_edges].tolist(), best_edges.tolist(), strict=True))
        path = []
        node = len(best_totals) - 1
        while node:
            path.append(edge_into[node])
            node = int(self._starts[path[-1]])
        return np.array(path[::-1])


def groups_near(path: np.ndarray, shapes: np.ndarray, radius: int) -> np.ndarray:
    """Lists all groups of some shapes that begin and end in a band around a path.

    Args:
        path: The points of a path from (0, 0), [points, 2].
        shapes: The allowed numbers of source and target sentences, [shapes, 2].
        radius: By how many rows a point may lie off the path's point of the same depth.

    Returns:
        The groups, [groups, 4].
    """
    depths = np.arange(path[-1].sum() + 1)
    row_at_depth = np.interp(depths, path.sum(axis=1), path[:, 0]).astype(np.int64)
    end_rows = row_at_depth[:, None] + np.arange(-radius, radius + 1)
    end_columns = depths[:, None] - end_rows
    ends = np.stack([end_rows, end_columns], axis=-1).reshape(-1, 1, 2)
    starts = ends - shapes  # [ends, shapes, 2]

    start_depths = starts.sum(axis=-1).clip(0)
    starts_in_band = abs(starts[..., 0] - row_at_depth[start_depths]) <= radius
    is_in_grid = (starts >= 0).all(axis=-1) & (ends <= path[-1]).all(axis=-1)
    groups = np.stack(np.broadcast_arrays(starts, ends), axis=-1)
    return groups[starts_in_band & is_in_grid].reshape(-1, 4)
