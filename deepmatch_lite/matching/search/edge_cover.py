"""Optimal full matching, as the least costly set of pairs that leaves nobody out.

Such a set, a minimum edge cover, never needs a pair whose two members both have other partners. So
it falls into groups of one treated unit with some controls, or one control with some treated.
"""

import numpy as np

from ...core.compiled import compiled
from .line import sort_units
from .neighbours import Caliper


def cover_line(
    score: np.ndarray, treated: np.ndarray, strata: np.ndarray, tie_breaker: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the treated and the control row of each pair, for the distance between scores."""
    order = _interleave_ties(sort_units(score, strata, tie_breaker), score, treated, strata)
    # Moving tied points a hair apart makes each join its nearest neighbour in this order.
    line = (score[order] - score.min()) / (np.ptp(score) or 1) + np.arange(len(order)) * 1e-14
    arm, stratum = treated[order], strata[order]
    starts = np.flatnonzero(np.append(True, (arm[1:] != arm[:-1]) | (stratum[1:] != stratum[:-1])))
    gaps = line[starts] - line[starts - 1]
    gaps[np.append(True, np.diff(stratum[starts]) != 0)] = np.inf
    left, right = (order[ends] for ends in _cover_runs(line, np.append(starts, len(line)), gaps))
    return np.where(treated[left], left, right), np.where(treated[left], right, left)


def _interleave_ties(
    order: np.ndarray, score: np.ndarray, treated: np.ndarray, strata: np.ndarray
) -> np.ndarray:
    """Spread both arms evenly through each stretch of equal scores, so that groups are even too."""
    new = np.append(True, (np.diff(score[order]) != 0) | (np.diff(strata[order]) != 0))
    tied = np.flatnonzero(~new | np.append(~new[1:], False))
    stretch = np.cumsum(new)[tied]
    cell = 2 * stretch + treated[order[tied]]
    by_cell = np.argsort(cell, kind="stable")
    cell = cell[by_cell]
    first = np.searchsorted(cell, cell)
    fraction = (np.arange(len(cell)) - first + 0.5) / (np.searchsorted(cell, cell, "right") - first)
    order[tied] = order[tied[by_cell[np.lexsort((fraction, cell // 2))]]]
    return order


@compiled()
def _cover_runs(line: np.ndarray, starts: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Cover sorted points, given where each run of one arm starts and the gap before it.

    Some best cover pairs only neighbouring runs. If the last a points of one run and the first b
    of the next are paired across their gap, the cost is those points' distances to the gap's edges
    plus max(a, b) gaps. `cost[b]` is the least cost so far with the first b points of the current
    run covered, and running minima over a find it in linear time.
    """
    runs = len(gaps)
    chosen = np.zeros(len(line) + runs, np.int64)  # the best a, for each run and b
    cost, best = np.empty((2, np.max(np.diff(starts)) + 1))
    before, where = np.empty(len(cost)), np.empty(len(cost), np.int64)
    for run in range(runs):
        start, size, gap = starts[run], starts[run + 1] - starts[run], gaps[run]
        if gap == np.inf:  # a stratum begins
            cost[0], cost[1 : size + 1] = 0, np.inf
            continue
        last, reach = start - starts[run - 1], 0.0
        for a in range(last + 1):
            before[a] = cost[last - a] + reach
            reach += line[start - 1] - line[start - 1 - min(a, last - 1)]
        for a in range(last, -1, -1):  # the best choice from a upwards, which pays for a gaps
            best[a], where[a] = before[a] + a * gap, a
            if a < last and best[a + 1] < best[a]:
                best[a], where[a] = best[a + 1], where[a + 1]
        lowest, reach = 0, 0.0
        for b in range(size + 1):  # against the best choice up to b, which pays for b gaps
            if b <= last and before[b] <= before[lowest]:
                lowest = b
            total, a = before[lowest] + b * gap, lowest
            if b <= last and best[b] < total:
                total, a = best[b], where[b]
            cost[b], chosen[start + run + b] = total + reach, a
            reach += line[start + min(b, size - 1)] - line[start]
        least = cost[size]
        for b in range(size + 1):  # only differences matter, and small numbers keep them exact
            cost[b] -= least

    pairs, count, b = np.empty((2, len(line)), np.int64), 0, 0
    for run in range(runs - 1, -1, -1):
        start = starts[run]
        if run == runs - 1 or gaps[run + 1] == np.inf:
            b = starts[run + 1] - start
        if gaps[run] < np.inf:
            a = chosen[start + run + b]
            # Pair in order. The spare points of the longer side join the other's nearest point.
            for k in range(max(a, b)):
                if a > b:
                    pairs[0, count], pairs[1, count] = start - a + k, start + max(k - a + b, 0)
                else:
                    pairs[0, count], pairs[1, count] = start - 1 - max(a - 1 - k, 0), start + k
                count += 1
            b = start - starts[run - 1] - a
    return pairs[:, :count]


def cover_space(
    queries: np.ndarray, points: np.ndarray, caliper: Caliper | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the query and the point of each pair, in any dimension and within any caliper.

    Everyone could join their nearest partner. An assignment finds the pairs that save the most
    against that, by serving both of their members.
    """
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    distances = cdist(queries, points)
    if caliper is not None:
        distances[np.abs(caliper.queries[:, None] - caliper.points) > caliper.width] = np.inf
    rows, columns = (np.flatnonzero(np.isfinite(distances).any(axis=k)) for k in (1, 0))
    if not len(rows):
        return rows, columns
    distances = distances[np.ix_(rows, columns)]
    cost = distances - distances.min(axis=1, keepdims=True) - distances.min(axis=0)
    one, other = linear_sum_assignment(np.minimum(cost - 1e-13, 0))
    saves = cost[one, other] <= 0
    one, other = one[saves], other[saves]
    spare = np.setdiff1d(np.arange(len(rows)), one), np.setdiff1d(np.arange(len(columns)), other)
    one = np.concatenate([one, spare[0], distances.argmin(axis=0)[spare[1]]])
    other = np.concatenate([other, distances.argmin(axis=1)[spare[0]], spare[1]])
    return rows[one], columns[other]


@compiled()
def needed_pairs(treated: np.ndarray, control: np.ndarray, rows: int) -> np.ndarray:
    """Mark the pairs to keep. Ties can leave one, at no cost, whose members both have others."""
    partners = np.bincount(np.append(treated, control), minlength=rows)
    needed = np.ones(len(treated), np.bool_)
    for pair in range(len(treated)):
        if partners[treated[pair]] > 1 and partners[control[pair]] > 1:
            needed[pair] = False
            partners[treated[pair]] -= 1
            partners[control[pair]] -= 1
    return needed
