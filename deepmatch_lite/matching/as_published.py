"""The matching of the DeepMatch paper: approximate neighbours from Annoy, claimed in rounds."""

import numpy as np

from ..core.threads import in_threads
from .assign import Pairs
from .search.neighbours import nearest
from .units import Units

NEIGHBOURS, TREES = 64, 100

# A sound index finds half of the true neighbours or more; a broken one, almost none.
_LEAST_RECALL = 0.1


def match_as_published(units: Units, points: np.ndarray, seed: int) -> Pairs:
    """Match each unit of the smaller arm into the larger one, within each exact stratum."""
    queue = units.shuffled(units.treated)
    from_treated = 2 * len(queue) <= len(points)
    partner = np.full(len(points), -1)
    for places, controls in units.by_stratum(queue):
        small, large = (queue[places], controls) if from_treated else (controls, queue[places])
        found = claim_in_rounds(*annoy_neighbours(points[small], points[large], seed))
        small, large = small[found >= 0], large[found[found >= 0]]
        partner[small], partner[large] = large, small
    return Pairs.between(queue, partner[queue], points)


def annoy_neighbours(
    queries: np.ndarray, points: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return approximate neighbours and their distances, after checking a sample of them."""
    try:
        from annoy import AnnoyIndex
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "DeepMatch as published needs Annoy. Install it with `pip install annoy`, or use "
            "variant='nearest', which searches exactly."
        ) from error

    index = AnnoyIndex(points.shape[1], "euclidean")
    index.set_seed(seed % 2**31 + 1)  # Annoy's generator must not start at 0
    for number, point in enumerate(points):
        index.add_item(number, point.tolist())
    index.build(TREES, n_jobs=1)  # with more threads the trees depend on how many there are
    count = min(NEIGHBOURS, len(points))
    found, distances = np.full((len(queries), count), -1), np.full((len(queries), count), np.inf)

    def search(rows: np.ndarray) -> None:
        for row in rows:
            items, gaps = index.get_nns_by_vector(
                queries[row].tolist(), count, include_distances=True
            )
            found[row, : len(items)], distances[row, : len(items)] = items, gaps

    in_threads(search, np.array_split(np.arange(len(queries)), 16))

    sample = slice(None, None, max(1, len(queries) // 50))
    radius = nearest(queries[sample], points, count)[1][:, -1:]
    true = ((points[found[sample]] - queries[sample, None]) ** 2).sum(axis=2)
    recall = np.mean((true <= radius * 1.0001) & (found[sample] >= 0))
    if recall < _LEAST_RECALL or np.mean(found < 0) > 0.5:
        raise RuntimeError(
            f"Annoy returned too few or wrong neighbours (recall {recall:.0%} against exact "
            "search), as some builds of it do. Reinstall it, or use variant='nearest'."
        )
    return found, distances


def claim_in_rounds(neighbours: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """In round k each unmatched unit claims its k-th neighbour if free, and the closest wins."""
    partner = np.full(len(neighbours), -1)
    for wanted, distance in zip(neighbours.T, distances.T, strict=True):
        claimants = np.flatnonzero((partner < 0) & (wanted >= 0) & ~np.isin(wanted, partner))
        claimants = claimants[np.argsort(distance[claimants], kind="stable")]
        winners = claimants[np.unique(wanted[claimants], return_index=True)[1]]
        partner[winners] = wanted[winners]
    return partner
