"""Greedy matching in many dimensions, from short lists of neighbours that refill on demand."""

import heapq

import numpy as np

from ...core.compiled import compiled
from .neighbours import Caliper, nearest

_FIRST_LIST, _LONGEST_LIST = 16, 512
_REFILL_ENTRIES = 500_000  # the most neighbours that one further search may return


class Sites:
    """Controls grouped by identical coordinates, so that tied data cost no more than distinct.

    Sites keep the order of their first members, and members the order in which they were given.
    """

    def __init__(self, keys: np.ndarray) -> None:
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        self.first = np.sort(first)
        self.site = np.argsort(np.argsort(first))[inverse]
        self.sizes = np.bincount(self.site)

    def hand_out(self, sites: np.ndarray) -> np.ndarray:
        """Give each request for a site its next member, starting over once all have served."""
        order = np.argsort(sites, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(sites)) - np.searchsorted(sites[order], sites[order])
        starts = np.cumsum(self.sizes) - self.sizes
        return np.argsort(self.site, kind="stable")[starts[sites] + rank % self.sizes[sites]]


@compiled()
def _mix(bits: np.ndarray) -> np.ndarray:
    keys = np.zeros(len(bits), np.uint64)
    for row in range(len(bits)):
        key = np.uint64(0)
        for k in range(bits.shape[1]):
            value = (np.uint64(bits[row, k]) + np.uint64(k + 1)) * np.uint64(0x9E3779B97F4A7C15)
            value = (value ^ value >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9 + 2 * k)
            key += value ^ value >> np.uint64(29)
        keys[row] = key
    return keys


def row_keys(points: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each row of floats."""
    return _mix(np.ascontiguousarray(points).view(f"u{points.itemsize}"))


def match_in_space(
    queries: np.ndarray,
    points: np.ndarray,
    caliper: Caliper | None,
    closest: bool,
    ratio: int,
    replace: bool,
) -> np.ndarray:
    """Return the points chosen by each query, by round; -1 where none.

    Queries choose in the order given or, if `closest`, whoever has the closest free point next.
    """
    keys = row_keys(points)
    if caliper is not None:
        keys += row_keys(caliper.points[:, None]) * np.uint64(3)
    sites = Sites(keys)
    if len(sites.first) < len(points):
        points = points[sites.first]
        caliper = caliper and caliper.among(np.arange(len(queries)), sites.first)
    chosen = np.full((len(queries), ratio), -1)
    if replace:
        found, _ = nearest(queries, points, ratio, caliper)
        reach = np.cumsum(np.where(found >= 0, sites.sizes[found], ratio), axis=1)
        for turn in range(ratio):
            chosen[:, turn] = found[np.arange(len(found)), (reach > turn).argmax(axis=1)]
    else:
        lists = _Shortlists(queries, points, caliper, sites.sizes.copy(), ratio)
        waiting = np.ones(len(queries), dtype=bool)
        for turn in range(ratio):
            chosen[:, turn] = lists.choose(waiting, closest)
            waiting = chosen[:, turn] >= 0
    chosen[chosen >= 0] = sites.hand_out(chosen[chosen >= 0])
    return chosen


class _Shortlists:
    """Each query's nearest sites, end to end in flat arrays.

    `beyond` is a floor on the squared distance of every site that a query's list leaves out.
    """

    def __init__(
        self,
        queries: np.ndarray,
        points: np.ndarray,
        caliper: Caliper | None,
        room: np.ndarray,
        ratio: int,
    ) -> None:
        self.queries, self.points, self.caliper, self.room = queries, points, caliper, room
        self.owner, self.site, self.squared = np.empty(0, int), np.empty(0, int), np.empty(0)
        self.beyond = np.zeros(len(queries))
        self.cursor, self.end = np.zeros((2, len(queries)), int)
        self.length = _FIRST_LIST + ratio - 1
        self._search(np.arange(len(queries)))

    def choose(self, waiting: np.ndarray, closest: bool) -> np.ndarray:
        """Give each waiting query one site, searching again whenever a list runs out too soon."""
        chosen, refilled = np.full(len(waiting), -1), np.empty(0, int)
        while self.room.any():
            lists = self.site, self.squared, self.cursor, self.end, self.beyond
            stuck = _choose(*lists, self.room, waiting, chosen, closest)
            if stuck < 0 or not self.room.any():
                break
            # One search for many costs little more than a search for one, so top up early.
            left = np.bincount(self.owner, self.room[self.site], len(waiting))
            low = np.flatnonzero(waiting & (left <= _FIRST_LIST // 2) & (self.beyond < np.inf))
            if closest:
                low = low[np.argsort(self.beyond[low], kind="stable")]
            if stuck in refilled:  # a fresh list ran out, so many are after the same sites
                self.length = min(2 * self.length, max(self.length, _LONGEST_LIST))
            refilled = np.union1d(low[: _REFILL_ENTRIES // self.length], [stuck])
            self._search(refilled)
        return chosen

    def _search(self, units: np.ndarray) -> None:
        open_sites = np.flatnonzero(self.room)
        points = self.points if len(open_sites) == len(self.points) else self.points[open_sites]
        caliper = self.caliper and self.caliper.among(units, open_sites)
        count = min(self.length, len(points) + 1)
        found, squared = nearest(self.queries[units], points, count, caliper)
        self.beyond[units] = squared[:, -1]
        kept, listed = (self.room[self.site] > 0) & ~np.isin(self.owner, units), found >= 0
        self.owner = np.append(self.owner[kept], np.repeat(units, listed.sum(axis=1)))
        self.site = np.append(self.site[kept], open_sites[found[listed]])
        self.squared = np.append(self.squared[kept], squared[listed])
        starts = np.flatnonzero(np.diff(self.owner, prepend=-1))
        self.cursor[:] = 0
        self.cursor[self.owner[starts]] = starts
        self.end = self.cursor + np.bincount(self.owner, minlength=len(self.queries))


@compiled()
def _choose(
    site: np.ndarray,
    squared: np.ndarray,
    cursor: np.ndarray,
    end: np.ndarray,
    beyond: np.ndarray,
    room: np.ndarray,
    waiting: np.ndarray,
    chosen: np.ndarray,
    closest: bool,
) -> int:
    """Serve waiting queries until the next one's list has run out, and return it; else -1."""
    heap = [(0.0, unit) for unit in range(len(waiting)) if waiting[unit]]
    while heap:
        key, unit = heapq.heappop(heap)
        while cursor[unit] < end[unit] and room[site[cursor[unit]]] == 0:
            cursor[unit] += 1
        empty = cursor[unit] == end[unit]
        best = beyond[unit] if empty else squared[cursor[unit]]
        if best == np.inf:
            waiting[unit] = False
        elif closest and best > key:
            heapq.heappush(heap, (best, unit))
        elif empty:
            return unit
        else:
            chosen[unit], waiting[unit] = site[cursor[unit]], False
            room[chosen[unit]] -= 1
    return -1
