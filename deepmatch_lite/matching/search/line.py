"""Greedy matching on one score: a sort, then a walk along it."""

import heapq

import numpy as np

from ...core.compiled import compiled


def sort_units(score: np.ndarray, strata: np.ndarray, tie_breaker: np.ndarray) -> np.ndarray:
    """Order rows by stratum, then score, then tie-breaker."""
    order = np.argsort(score)
    repeats = np.diff(score[order]) == 0
    if repeats.any():
        tied = np.append(repeats, False) | np.append(False, repeats)
        rows = order[tied]
        rows = rows[np.argsort(tie_breaker[rows])]
        order[tied] = rows[np.argsort(score[rows], kind="stable")]
    return order[np.argsort(strata[order], kind="stable")] if strata.any() else order


def match_on_line(
    score: np.ndarray,
    treated: np.ndarray,
    strata: np.ndarray,
    tie_breaker: np.ndarray,
    queue: np.ndarray,
    closest: bool,
    width: float,
    ratio: int,
    replace: bool,
) -> np.ndarray:
    """Return the controls' rows for each treated row of `queue`, by round; -1 where none."""
    order = sort_units(score, strata, tie_breaker)
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    line = score[order], strata[order] if strata.any() else strata, ~treated[order]
    chosen = np.full((len(queue), ratio), -1)
    if replace:
        _with_replacement(*line, place[queue], width, chosen)
    else:
        waiting = np.arange(len(queue))
        for turn in range(ratio):
            found = (_closest_first if closest else _in_turn)(*line, place[queue[waiting]], width)
            chosen[waiting, turn] = found
            waiting = waiting[found >= 0]
    return np.where(chosen >= 0, order[chosen], -1)


@compiled()
def _gap(score: np.ndarray, strata: np.ndarray, unit: int, other: int) -> float:
    if other < 0 or other >= len(score) or strata[other] != strata[unit]:
        return np.inf
    return abs(score[other] - score[unit])


@compiled()
def _next_free(skips: np.ndarray, free: np.ndarray, start: int, step: int) -> int:
    """Find the first free place from `start` on, and let later searches jump the same stretch."""
    end = start
    while 0 <= end < len(free) and not free[end]:
        end += step * (skips[end] + 1)
    while start != end:
        following = start + step * (skips[start] + 1)
        skips[start] = step * (end - start) - 1
        start = following
    return end


@compiled()
def _in_turn(
    score: np.ndarray, strata: np.ndarray, free: np.ndarray, queue: np.ndarray, width: float
) -> np.ndarray:
    skips = np.zeros((2, len(score)), np.int32)
    found = np.empty_like(queue)
    for turn, unit in enumerate(queue):
        below, above = _next_free(skips[0], free, unit, -1), _next_free(skips[1], free, unit, 1)
        down, up = _gap(score, strata, unit, below), _gap(score, strata, unit, above)
        found[turn] = -1
        if min(down, up) <= width and min(down, up) < np.inf:
            found[turn] = below if down <= up else above
            free[found[turn]] = False
    return found


@compiled()
def _closest_first(
    score: np.ndarray, strata: np.ndarray, free: np.ndarray, queue: np.ndarray, width: float
) -> np.ndarray:
    """The closest pair left is always side by side, so only neighbours need enter the heap."""
    partner = np.full(len(score), -1)
    present, skips = free.copy(), np.zeros((2, len(score)), np.int32)
    present[queue] = True
    places = np.flatnonzero(present)
    heap = [
        (_gap(score, strata, places[k], places[k + 1]), places[k], places[k + 1])
        for k in range(len(places) - 1)
        if free[places[k]] != free[places[k + 1]]
    ]
    heapq.heapify(heap)
    while heap:
        gap, low, high = heapq.heappop(heap)
        if gap > width or gap == np.inf:
            break
        if present[low] and present[high]:
            partner[low], partner[high] = high, low
            present[low] = present[high] = free[low] = free[high] = False
            low, high = (
                _next_free(skips[0], present, low, -1),
                _next_free(skips[1], present, high, 1),
            )
            if low >= 0 and high < len(score) and free[low] != free[high]:
                heapq.heappush(heap, (_gap(score, strata, low, high), low, high))
    return partner[queue]


@compiled()
def _with_replacement(
    score: np.ndarray,
    strata: np.ndarray,
    free: np.ndarray,
    queue: np.ndarray,
    width: float,
    chosen: np.ndarray,
) -> None:
    skips = np.zeros((2, len(score)), np.int32)
    for turn, unit in enumerate(queue):
        below, above = _next_free(skips[0], free, unit, -1), _next_free(skips[1], free, unit, 1)
        for slot in range(chosen.shape[1]):
            down, up = _gap(score, strata, unit, below), _gap(score, strata, unit, above)
            if min(down, up) > width or min(down, up) == np.inf:
                break
            if down <= up:
                chosen[turn, slot], below = below, _next_free(skips[0], free, below - 1, -1)
            else:
                chosen[turn, slot], above = above, _next_free(skips[1], free, above + 1, 1)
