"""Exact nearest neighbours, without the matrix of all distances."""

from dataclasses import dataclass

import numpy as np

from ...core.compiled import compiled
from ...core.threads import in_threads, thread_count

_QUERY_TILE, _POINT_TILE = 256, 512
_TREE_DIMENSIONS = 8  # up to here a k-d tree beats the matrix product


@dataclass(frozen=True, eq=False)
class Caliper:
    """A query may be paired only with points whose score is within `width` of its own."""

    queries: np.ndarray
    points: np.ndarray
    width: float

    def among(self, queries: np.ndarray, points: np.ndarray) -> "Caliper":
        """Return the caliper for some of the queries and points."""
        return Caliper(self.queries[queries], self.points[points], self.width)


def nearest(
    queries: np.ndarray, points: np.ndarray, count: int, caliper: Caliper | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's `count` nearest points and their squared distances, nearest first.

    Where fewer points are eligible, the row ends in -1 and infinity. Single-precision products
    only screen the points, with a margin for their rounding; the distances are double precision.
    """
    if caliper is None and points.shape[1] <= _TREE_DIMENSIONS and len(points) > 4096:
        from scipy.spatial import KDTree

        tree = KDTree(points, balanced_tree=False)
        distances, found = tree.query(queries, range(1, count + 1), workers=thread_count())
        return np.where(found < len(points), found, -1), distances**2
    if caliper is None:
        caliper = Caliper(np.zeros(len(queries)), np.zeros(len(points)), np.inf)

    sample = points[:: max(1, len(points) // 1000)]
    centre = sample.mean(axis=0, dtype=float)
    reach = max(points.max(), queries.max()) - min(points.min(), queries.min())
    unit = float(reach) or 1.0  # keeps squares inside single precision's range
    margin = 1 - 4 * (points.shape[1] + 4) * float(np.finfo(np.float32).eps)
    right = _screening_rows(points, centre, unit, margin)
    left = _screening_rows(queries, centre, unit, margin)
    norms = left[:, -1].astype(float) - 1e-30
    left *= -2
    left[:, -1] = 1
    found = np.full((len(queries), count), -1)
    squared = np.full((len(queries), count), np.inf)

    def search(rows: slice) -> None:
        state = queries[rows], norms[rows], caliper.queries[rows], found[rows], squared[rows]
        buffer = np.empty(len(state[0]) * _POINT_TILE, np.float32)
        for start in range(0, len(points), _POINT_TILE):
            block = right[start : start + _POINT_TILE]
            tile = buffer[: len(state[0]) * len(block)].reshape(-1, len(block))
            np.matmul(left[rows], block.T, out=tile)
            _scan(tile, start, points, caliper.points, caliper.width, unit**-2, *state)
        _sort_heaps(found[rows], squared[rows])

    in_threads(search, [slice(k, k + _QUERY_TILE) for k in range(0, len(queries), _QUERY_TILE)])
    return found, squared


@compiled(fastmath={"reassoc", "contract"})
def _screening_rows(rows: np.ndarray, centre: np.ndarray, unit: float, margin: float) -> np.ndarray:
    """Centre and scale the rows, and add a slightly understated squared norm as a last column."""
    result = np.empty((len(rows), len(centre) + 1), np.float32)
    scale = 1 / unit
    for row in range(len(rows)):
        norm = 0.0
        for k in range(len(centre)):
            value = (rows[row, k] - centre[k]) * scale
            result[row, k] = value
            norm += value * value
        result[row, len(centre)] = norm * margin
    return result


@compiled(fastmath={"reassoc", "contract"})
def _squared_distance(queries: np.ndarray, query: int, points: np.ndarray, point: int) -> float:
    total = 0.0
    for k in range(queries.shape[1]):
        total += (np.float64(queries[query, k]) - points[point, k]) ** 2
    return total


@compiled()
def _replace_farthest(
    found: np.ndarray, squared: np.ndarray, row: int, size: int, point: int, distance: float
) -> None:
    """Put a point in place of the top of a row's max-heap."""
    parent = 0
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size:
            child += int(squared[row, child + 1] > squared[row, child])
        if squared[row, child] <= distance:
            break
        found[row, parent], squared[row, parent] = found[row, child], squared[row, child]
        parent = child
    found[row, parent], squared[row, parent] = point, distance


@compiled()
def _sort_heaps(found: np.ndarray, squared: np.ndarray) -> None:
    for row in range(len(found)):
        for last in range(found.shape[1] - 1, 0, -1):
            farthest = found[row, 0], squared[row, 0]
            _replace_farthest(found, squared, row, last, found[row, last], squared[row, last])
            found[row, last], squared[row, last] = farthest


@compiled()
def _scan(
    tile: np.ndarray,
    start: int,
    points: np.ndarray,
    point_scores: np.ndarray,
    width: float,
    scale: float,
    queries: np.ndarray,
    norms: np.ndarray,
    query_scores: np.ndarray,
    found: np.ndarray,
    squared: np.ndarray,
) -> None:
    """Offer each row's heap the few points of a tile that may beat its farthest."""
    hits = np.zeros(_POINT_TILE, np.bool_)
    words = hits.view(np.uint64)
    for row in range(len(tile)):
        limit, any_hit = np.float32(squared[row, 0] * scale - norms[row]), False
        for k in range(tile.shape[1]):  # free of branches, so that it compiles to vector code
            hits[k] = tile[row, k] <= limit
            any_hit |= hits[k]
        if not any_hit:
            continue
        for word in range(len(words)):
            if words[word] == 0:
                continue
            for k in range(8 * word, 8 * word + 8):
                if hits[k] and abs(query_scores[row] - point_scores[start + k]) <= width:
                    distance = _squared_distance(queries, row, points, start + k)
                    if distance < squared[row, 0]:
                        _replace_farthest(found, squared, row, found.shape[1], start + k, distance)
