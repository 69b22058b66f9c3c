"""The compiled inner loops of balanced matching."""

from typing import NamedTuple

import numpy as np

from ...core.compiled import compiled

_LEAST_GAIN = 1e-6  # a move that gains less is rounding error


class Summaries(NamedTuple):
    """What is balanced, weighted by importance. Squares and products are formed when needed."""

    dense: np.ndarray  # balanced as they are, and squared
    square_weights: np.ndarray
    starts: np.ndarray  # with `members`, each row's indicators
    members: np.ndarray
    member_weights: np.ndarray  # squared
    bins: np.ndarray  # each row's quantile bin of some numeric covariates
    kernels: np.ndarray  # for each of those, the inner products of its bins' summaries
    factors: np.ndarray  # balanced in all their pairwise products
    norms: np.ndarray  # each row's squared length over all of these


class Residual(NamedTuple):
    """The imbalance r, stored so that a row's summaries times r is a plain sum of products."""

    dense: np.ndarray
    squares: np.ndarray
    members: np.ndarray
    bins: np.ndarray
    products: np.ndarray


def residual_of(summaries: Summaries, treated: np.ndarray, control: np.ndarray) -> Residual:
    """Return the imbalance of these pairs."""
    width, factors = summaries.dense.shape[1], summaries.factors.shape[1]
    shapes = (
        width,
        width,
        len(summaries.member_weights),
        summaries.kernels.shape[:2],
        (factors, factors),
    )
    residual = Residual(*(np.zeros(shape, np.float32) for shape in shapes))
    _add_pairs(summaries, residual, treated, control)
    return residual


@compiled(fastmath=True)
def fill_norms(s: Summaries) -> None:
    """Bring `norms` up to date with the weights."""
    for row in range(len(s.norms)):
        total, length = np.float32(0), np.float32(0)
        for k in range(s.dense.shape[1]):
            square = s.dense[row, k] * s.dense[row, k]
            total += square + square * square * s.square_weights[k]
        for k in range(s.starts[row], s.starts[row + 1]):
            total += s.member_weights[s.members[k]]
        for k in range(s.bins.shape[1]):
            total += s.kernels[k, s.bins[row, k], s.bins[row, k]]
        for k in range(s.factors.shape[1]):
            length += s.factors[row, k] * s.factors[row, k]
        s.norms[row] = total + length * length


@compiled(fastmath=True)
def _add(s: Summaries, r: Residual, row: int, sign: np.float32) -> None:
    for k in range(s.dense.shape[1]):
        r.dense[k] += sign * s.dense[row, k]
        r.squares[k] += sign * s.dense[row, k] * s.dense[row, k] * s.square_weights[k]
    for k in s.members[s.starts[row] : s.starts[row + 1]]:
        r.members[k] += sign * s.member_weights[k]
    for j in range(s.bins.shape[1]):
        own = s.bins[row, j]
        for k in range(s.kernels.shape[2]):
            r.bins[j, k] += sign * s.kernels[j, own, k]
    for j in range(s.factors.shape[1]):
        factor = sign * s.factors[row, j]
        for k in range(s.factors.shape[1]):
            r.products[j, k] += factor * s.factors[row, k]


@compiled()
def _add_pairs(s: Summaries, r: Residual, treated: np.ndarray, control: np.ndarray) -> None:
    for pair in range(len(treated)):
        _add(s, r, control[pair], np.float32(1))
        _add(s, r, treated[pair], np.float32(-1))


@compiled(fastmath=True)
def prices_of(s: Summaries, r: Residual, rows: np.ndarray) -> np.ndarray:
    """Return how much |r|^2 would grow if each of these rows were added to the controls."""
    factors = np.empty((len(rows), s.factors.shape[1]), np.float32)
    for place, row in enumerate(rows):
        for k in range(factors.shape[1]):
            factors[place, k] = s.factors[row, k]
    mixed = np.dot(factors, r.products)
    prices = np.empty(len(rows), np.float32)
    for place, row in enumerate(rows):
        total = np.float32(0)
        for k in range(s.dense.shape[1]):
            total += s.dense[row, k] * (r.dense[k] + s.dense[row, k] * r.squares[k])
        for k in range(np.uint64(s.starts[row]), np.uint64(s.starts[row + 1])):
            total += r.members[np.uint32(s.members[k])]
        for k in range(s.bins.shape[1]):
            total += r.bins[k, s.bins[row, k]]
        for k in range(factors.shape[1]):
            total += mixed[place, k] * factors[place, k]
        prices[place] = 2 * total + s.norms[row]
    return prices


@compiled(fastmath=True)
def _gap(latent: np.ndarray, row: int, other: int) -> np.float32:
    total = np.float32(0)
    for k in range(latent.shape[1]):
        total += (latent[row, k] - latent[other, k]) ** 2
    return total


@compiled()
def sweep(
    s: Summaries,
    r: Residual,
    latent: np.ndarray,
    treated: np.ndarray,
    control: np.ndarray,
    holder: np.ndarray,
    candidates: np.ndarray,
    turns: np.ndarray,
) -> int:
    """Give each treated unit in turn its best move, and return how many moved.

    A unit may take a free control, or trade controls with another pair, which leaves r as it is.
    """
    moves, free = 0, np.empty(candidates.shape[1] + 1, np.int64)
    seen = np.full(len(holder), -1)
    for pair in turns:
        row, current = treated[pair], control[pair]
        free[0], count, gap = current, 1, _gap(latent, row, current)
        best, gain = current, np.float32(_LEAST_GAIN)
        for option in candidates[pair]:
            if option < 0 or seen[option] == pair:
                continue
            seen[option] = pair
            if holder[option] < 0:
                free[count], count = option, count + 1
            else:
                other = treated[holder[option]]
                saving = gap + _gap(latent, other, option)
                saving -= _gap(latent, row, option) + _gap(latent, other, current)
                if saving > gain:
                    best, gain = option, saving
        _add(s, r, current, np.float32(-1))
        prices = prices_of(s, r, free[:count])
        for k in range(1, count):
            saving = prices[0] + gap - prices[k] - _gap(latent, row, free[k])
            if saving > gain:
                best, gain = free[k], saving
        other_pair = holder[best]
        _add(s, r, best if other_pair < 0 else current, np.float32(1))
        if other_pair >= 0:
            control[other_pair] = current
        holder[current], holder[best], control[pair] = other_pair, pair, best
        moves += best != current
    return moves


@compiled()
def sweep_with_reuse(
    s: Summaries,
    r: Residual,
    latent: np.ndarray,
    treated: np.ndarray,
    control: np.ndarray,
    uses: np.ndarray,
    penalty: float,
    candidates: np.ndarray,
    turns: np.ndarray,
) -> int:
    """Give each treated unit in turn its best control, and return how many moved.

    The objective gains `penalty` times the sum of the squares of the controls' `uses`.
    """
    moves, options = 0, np.empty(candidates.shape[1] + 1, np.int64)
    seen = np.full(len(uses), -1)
    for pair in turns:
        row, current = treated[pair], control[pair]
        options[0], count, seen[current] = current, 1, pair
        for option in candidates[pair]:
            if option >= 0 and seen[option] != pair:
                options[count], count, seen[option] = option, count + 1, pair
        _add(s, r, current, np.float32(-1))
        uses[current] -= 1
        costs = prices_of(s, r, options[:count])
        costs[0] -= _LEAST_GAIN
        for k in range(count):
            costs[k] += _gap(latent, row, options[k]) + 2 * penalty * uses[options[k]]
        best = control[pair] = options[costs.argmin()]
        _add(s, r, best, np.float32(1))
        uses[best] += 1
        moves += best != current
    return moves
