"""The first pass: an approximate alignment by coarse-to-fine dynamic programming.

The path with the highest total score is found as in edit distance, over a grid with a row for each
number of source sentences and a column for each number of target sentences. Long documents are
halved, by merging neighbouring sentences, until the whole grid can be searched. Each finer level
then searches only a band around the coarser path, so time is linear in the documents' length (after
Vecalign: Thompson and Koehn, 2019).
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.alignment.groups import AlignedGroup, EmbeddedDocument, unaligned_groups
from labse_jax.bitext.alignment.similarity import (
    baseline_cosine,
    group_cosine,
    pairwise_length_cost,
    sentence_weights,
)
from labse_jax.models.unit_vectors import unit_rows

# A group's numbers of source and target sentences.
Shape = tuple[int, int]
# How many source and target sentences lie before a place in the grid.
Point = tuple[int, int]

_SHAPES: tuple[Shape, ...] = ((1, 1), (1, 2), (2, 1), (2, 2), (1, 3), (3, 1), (1, 4), (4, 1))
_COARSE_SHAPES = _SHAPES[:3]
_LONGEST_RUN = 4
# A back pointer is an index into these.
_MOVES = (*_SHAPES, (1, 0), (0, 1))
_SKIP_SOURCE = _MOVES.index((1, 0))
_SKIP_TARGET = _MOVES.index((0, 1))

# The next five are set by judgement.
# A grid of up to this many cells is searched whole.
_FULL_SEARCH_CELLS = 250_000
# How many sentences the band reaches to each side of the coarser path.
_BAND_RADIUS = 24
# How many rows of the grid get their scores from one matrix multiplication.
_ROWS_PER_BLOCK = 64
# The fraction of a document's mean embedding that is subtracted before sentences are merged.
_CENTRING = 0.9
# Two ratios of lengths that differ by less than this fraction give the same path.
_SAME_RATIO = 0.03


class _Runs(NamedTuple):
    """Runs of sentences: their unit-length embeddings, [runs, dimension], and lengths, [runs]."""

    vectors: np.ndarray
    lengths: np.ndarray


class _Band(NamedTuple):
    """For each row of the grid, the first and the last column to search."""

    first_column: np.ndarray
    last_column: np.ndarray


class _BackPointers(NamedTuple):
    """The best move into each searched cell of one row, whose cells begin at `first_column`."""

    first_column: int
    moves: np.ndarray


@dataclass(frozen=True)
class _Scorer:
    """Scores candidate groups for the first pass. An unaligned sentence scores 0.

        similarity = (cosine - baseline) / (1 - baseline)
        score = (similarity - min_similarity - length_weight * length_cost)
                * (1 + size_weight * merges) - merge_cost * merges

    where `merges` counts a group's sentences beyond the first of each side. The defaults of the
    last four attributes were chosen with LaBSE on TICO-19, with sentences dropped and merged.

    Attributes:
        baseline: The cosine of unrelated sentences.
        length_ratio: The usual number of target characters for each source character.
        min_similarity: The similarity from which pairing sentences beats leaving them unaligned.
        length_weight: The weight of the Gale-Church length cost.
        size_weight: How much more a larger group counts.
        merge_cost: The penalty for each merge.
    """

    baseline: float = 0.0
    length_ratio: float = 1.0
    min_similarity: float = 0.26
    length_weight: float = 0.03
    size_weight: float = 0.3
    merge_cost: float = 0.09

    def score(self, shape: Shape, sources: _Runs, targets: _Runs) -> np.ndarray:
        """Scores every source run with every target run by cosine and length, [sources, targets].

        All the runs have the sizes in `shape`. The formula is in the class's docstring.
        """
        cosines = sources.vectors @ targets.vectors.T
        similarity = (cosines - self.baseline) / max(1 - self.baseline, 1e-3)
        length_cost = pairwise_length_cost(sources.lengths, targets.lengths, self.length_ratio**0.5)
        merges = sum(shape) - 2
        evidence = similarity - self.min_similarity - self.length_weight * length_cost
        return evidence * (1 + self.size_weight * merges) - self.merge_cost * merges


# Merged sentences are centred and have no lengths. These values are set by judgement.
_COARSE_SCORER = _Scorer(min_similarity=0.1, length_weight=0, merge_cost=0.05)


def align_first_pass(source: EmbeddedDocument, target: EmbeddedDocument) -> list[AlignedGroup]:
    """Aligns two documents by coarse-to-fine dynamic programming over cosines and lengths.

    The search runs twice: with the ratio of the documents' mean sentence lengths, and then with the
    median ratio of the 1-1 groups that it found, unless that is about the same.

    Returns:
        Groups that hold every sentence of both documents, once and in order.
    """
    if not (len(source.lengths) and len(target.lengths)):
        return unaligned_groups(range(len(source.lengths)), range(len(target.lengths)))
    band = _search_band(source, target)

    def search(scorer: _Scorer) -> list[AlignedGroup]:
        """Returns the groups of the highest-scoring path within the band."""
        path = _best_path(source, target, band, scorer, _SHAPES)
        return list(_groups_of_path(source, target, path))

    scorer = _Scorer(
        baseline=baseline_cosine(source, target),
        length_ratio=float(target.lengths.mean() / source.lengths.mean()),
    )
    groups = search(scorer)
    ratios = [
        target.lengths[group.target[0]] / source.lengths[group.source[0]]
        for group in groups
        if len(group.source) == len(group.target) == 1
    ]
    ratio = float(np.median(ratios)) if ratios else scorer.length_ratio
    if abs(ratio / scorer.length_ratio - 1) < _SAME_RATIO:
        return groups
    return search(replace(scorer, length_ratio=ratio))


def _search_band(source: EmbeddedDocument, target: EmbeddedDocument) -> _Band:
    """Chooses the cells to search: all of a small grid, else those near a half-resolution path."""
    rows, columns = len(source.lengths), len(target.lengths)
    if rows * columns <= _FULL_SEARCH_CELLS or min(rows, columns) <= 2 * _BAND_RADIUS:
        return _Band(np.zeros(rows + 1, np.int64), np.full(rows + 1, columns))

    coarse_source = _halve_resolution(source)
    coarse_target = _halve_resolution(target)
    coarse_band = _search_band(coarse_source, coarse_target)
    coarse_path = _best_path(
        coarse_source, coarse_target, coarse_band, _COARSE_SCORER, _COARSE_SHAPES
    )
    path_rows, path_columns = 2 * np.array(coarse_path).T

    all_rows = np.arange(rows + 1)
    point_above = np.searchsorted(path_rows, all_rows - _BAND_RADIUS) - 1
    point_below = np.searchsorted(path_rows, all_rows + _BAND_RADIUS, "right")
    first_column = path_columns.take(point_above, mode="clip") - _BAND_RADIUS
    last_column = path_columns.take(point_below, mode="clip") + _BAND_RADIUS
    return _Band(first_column.clip(0, columns), last_column.clip(0, columns))


def _halve_resolution(document: EmbeddedDocument) -> EmbeddedDocument:
    """Merges each two neighbouring sentences into one, by summing their centred embeddings."""
    # Without centring, long sums would hold little but what all sentences share. A part of the mean
    # stays, so that a document of identical lines does not become zeros.
    centred = document.vectors - _CENTRING * document.vectors.mean(axis=0)
    starts = np.arange(0, len(document.lengths), 2)
    merged = unit_rows(np.add.reduceat(centred, starts))
    return EmbeddedDocument(merged, np.ones(len(starts), np.float32))


def _runs_ending_at(document: EmbeddedDocument, stops: range, size: int) -> _Runs:
    """Embeds the run of `size` sentences before each stop, as a length-weighted sum.

    A run that would begin before the document gets a value that no path uses.
    """
    members = (np.arange(stops.start, stops.stop) - np.arange(1, size + 1)[:, None]).clip(0)
    lengths = document.lengths[members]
    sums = np.zeros((len(stops), document.vectors.shape[1]), np.float32)
    for sentences, weights in zip(members, sentence_weights(lengths), strict=True):
        sums += weights[:, None] * document.vectors[sentences]
    return _Runs(unit_rows(sums), lengths.sum(axis=0))


def _best_path(
    source: EmbeddedDocument,
    target: EmbeddedDocument,
    band: _Band,
    scorer: _Scorer,
    shapes: tuple[Shape, ...],
) -> list[Point]:
    """Finds the highest-scoring monotone path within a band, by the Viterbi algorithm.

    Args:
        source: The document along the grid's rows.
        target: The document along its columns.
        band: The cells to search.
        scorer: Scores the groups.
        shapes: The group shapes to try besides 1-0 and 0-1: `_SHAPES`, or its first few.

    Returns:
        The path's points, from (0, 0) to the end of both documents.
    """
    last_row, last_column = len(source.lengths), len(target.lengths)
    table = _ViterbiTable(last_column, shapes)
    sizes = range(1, max(map(max, shapes)) + 1)
    for first_row in range(0, last_row + 1, _ROWS_PER_BLOCK):
        rows = range(first_row, min(first_row + _ROWS_PER_BLOCK, last_row + 1))
        columns = range(band.first_column[rows[0]], band.last_column[rows[-1]] + 1)
        source_runs = {size: _runs_ending_at(source, rows, size) for size in sizes}
        target_runs = {size: _runs_ending_at(target, columns, size) for size in sizes}
        scores = [scorer.score((m, n), source_runs[m], target_runs[n]) for m, n in shapes]
        table.fill(rows, columns, scores)
    return table.trace_back((last_row, last_column))


class _ViterbiTable:
    """The dynamic programme's state: the latest rows' best totals, and all rows' back pointers."""

    def __init__(self, last_column: int, shapes: tuple[Shape, ...]) -> None:
        """Starts an empty table for columns 0 to `last_column`, and moves of these `shapes`."""
        self._shapes = shapes
        # A ring buffer of rows. Each is padded on the left, so that any move can look back.
        self._totals = np.full((_LONGEST_RUN + 1, _LONGEST_RUN + last_column + 1), -np.inf)
        self._back_pointers: list[_BackPointers] = []

    def _row_totals(self, row: int) -> np.ndarray:
        """Returns the place of one row's totals in the ring buffer, as a view."""
        return self._totals[row % len(self._totals)]

    def fill(self, rows: range, columns: range, scores: list[np.ndarray]) -> None:
        """Applies the Viterbi recurrence to the next rows, each vectorised over its columns.

        Args:
            rows: The rows that follow those already filled.
            columns: The columns to search in them.
            scores: For each shape, the score of the group that ends in each cell, [rows, columns].
        """
        start, stop = _LONGEST_RUN + columns.start, _LONGEST_RUN + columns.stop
        totals_by_move = np.full((_SKIP_SOURCE + 1, len(columns)), -np.inf)
        for row in rows:
            for move, (source_size, target_size) in enumerate(self._shapes):
                before = self._row_totals(row - source_size)[
                    start - target_size : stop - target_size
                ]
                np.add(before, scores[move][row - rows.start], out=totals_by_move[move])
            totals_by_move[_SKIP_SOURCE] = self._row_totals(row - 1)[start:stop] if row else 0
            from_earlier_rows = totals_by_move.max(axis=0)
            # Skipping a target sentence is free and stays in the row: a running maximum.
            best = np.maximum.accumulate(from_earlier_rows)

            totals = self._row_totals(row)
            totals[start - _LONGEST_RUN : start] = -np.inf
            totals[start:stop] = best
            moves = np.where(best > from_earlier_rows, _SKIP_TARGET, totals_by_move.argmax(axis=0))
            self._back_pointers.append(_BackPointers(columns.start, moves.astype(np.int8)))

    def trace_back(self, end: Point) -> list[Point]:
        """Follows the back pointers from `end`, and returns the best path from (0, 0) to it."""
        row, column = end
        path = [end]
        while row or column:
            pointers = self._back_pointers[row]
            move = pointers.moves[column - pointers.first_column] if row else _SKIP_TARGET
            source_size, target_size = _MOVES[move]
            row -= source_size
            column -= target_size
            path.append((row, column))
        return path[::-1]


def _groups_of_path(
    source: EmbeddedDocument, target: EmbeddedDocument, path: list[Point]
) -> Iterator[AlignedGroup]:
    """Yields the group between each two points of a path, with its cosine."""
    for (source_start, target_start), (source_stop, target_stop) in itertools.pairwise(path):
        source_run = range(source_start, source_stop)
        target_run = range(target_start, target_stop)
        if source_run and target_run:
            cosine = group_cosine(source, target, source_run, target_run)
            yield AlignedGroup(source_run, target_run, cosine)
        else:
            yield from unaligned_groups(source_run, target_run)
