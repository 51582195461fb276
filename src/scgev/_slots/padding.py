"""Finding the features that an outer join filled with zeros, in all of a query or in some of its batches.

A feature is silent in cells that lack it, too. But one that every kind of reference cell shows is not, so such
features tell whether there is padding at all.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from .._linalg import Matrix, reciprocal
from .preparation import sample_rows

_N_AXES = 8
_N_SENTINELS = 256
_RUNS_TO_READ = 512
# The log-likelihood ratio above which zeros are padding: chance gives it about once in 100,000 groups of cells.
_EVIDENCE = 10
_SHARES = np.linspace(0, 1, 101)[1:-1]


def _extreme_cells(detected: np.ndarray) -> np.ndarray:
    """Mark the eighth of the cells at either end of each leading principal axis, once depth is taken out."""
    residuals = detected * reciprocal(np.sqrt(detected.sum(axis=1, keepdims=True))).astype(np.float32)
    residuals -= residuals.mean(axis=0)
    scores = residuals @ np.random.default_rng(0).standard_normal((detected.shape[1], 2 * _N_AXES), np.float32)
    for _ in range(2):
        scores = residuals @ (residuals.T @ np.linalg.qr(scores)[0])
    axes = np.linalg.svd(scores, full_matrices=False)[0][:, :_N_AXES].T
    ranks = np.argsort(np.argsort(np.r_[axes, -axes], axis=1), axis=1)
    return (ranks < max(len(detected) // 8, 1)).astype(np.float32)


def detection_rates(sample: sparse.csr_array) -> np.ndarray:
    """Return kinds of cells x features: the share of the cells, in 255ths, in which a feature is not zero."""
    detected = sparse.csr_array(sample != 0, dtype=np.float32)
    overall = detected.mean(axis=0)
    varying = np.argsort(overall * (overall - 1), kind="stable")[: 4 * _N_SENTINELS]
    kinds = _extreme_cells(detected[:, varying].toarray())
    return np.rint(255 * (kinds @ detected) / kinds.sum(axis=1, keepdims=True)).astype(np.uint8)


def _expected(n_detected: np.ndarray, n_cells: int, rates: np.ndarray) -> np.ndarray:
    """Scale ``rates`` to the cells' depth by pairs of detections, to which features of all zeros add nothing."""
    depth = (n_detected * (n_detected - 1)).sum() / max((n_cells - 1) * (n_detected @ rates), 1e-9)
    return n_cells * depth * rates


def _padded_share(n_detected: np.ndarray, n_cells: int, rates: np.ndarray) -> float:
    """Return the share of features that are padding, or 0 unless the evidence is clear.

    A measured feature's rate is taken to vary exponentially about the reference's, so that it is all zeros with
    probability 1 / (1 + expected).
    """
    is_zero = n_detected == 0
    if is_zero.all() or not is_zero.any():
        return 0.0
    expected = np.minimum(_expected(n_detected, n_cells, rates), n_cells * rates)
    # Detections are likelier than that says where few are expected, so those features would argue unfairly.
    is_telling = expected >= 1
    ratios = np.log1p(np.outer(_SHARES, expected[is_zero & is_telling])).sum(axis=1)
    ratios += np.log1p(-_SHARES) * (~is_zero & is_telling).sum()
    return float(_SHARES[ratios.argmax()]) if ratios.max() > _EVIDENCE else 0.0


def _padded_features(n_detected: np.ndarray, n_cells: int, rates: np.ndarray, share: float) -> np.ndarray:
    """Mark the features of all zeros that are likelier padding than silent in the kinds of cells at hand."""
    seen, weights = n_detected > 0, np.ones(len(rates))
    measured = rates[:, seen] + 1e-3
    for _ in range(50):
        weights *= measured @ (n_detected[seen] / n_cells / (weights @ measured)) / measured.sum(axis=1)
    expected = _expected(n_detected, n_cells, weights @ rates)
    return ~seen & (share * (1 + expected) > 1 - share)


def _padded_levels(detected: np.ndarray, levels: np.ndarray, rates: np.ndarray) -> tuple[dict[int, float], float]:
    """Return the padded share of each level that has one, and the detections that the padding took."""
    sizes = np.bincount(levels)
    counts = sparse.csr_array((np.ones(len(levels), np.float32), (levels, np.arange(len(levels))))) @ detected
    shares = {level: _padded_share(counts[level], sizes[level], rates) for level in np.flatnonzero(sizes).tolist()}
    shares = {level: share for level, share in shares.items() if share}
    lost = [sizes[level] * rates[counts[level] == 0] for level in shares]
    # Small levels have a few zeros by chance, which must not make them the better explanation.
    return shares, float(sum(own[own > _EVIDENCE / 2].sum() for own in lost))


def _blocks_of_zeros(detected: np.ndarray, rates: np.ndarray) -> list[np.ndarray]:
    """Without a column that names the batches, find sets of sentinels that some cells lack together."""
    found: list[np.ndarray] = []
    some = detected[:: max(len(detected) // 1024, 1)]
    for seed in _extreme_cells(some) > 0:
        lacking = some[seed].mean(axis=0) < 0.05 * rates
        if rates[lacking].sum() > _EVIDENCE / 2:
            members = ~detected[:, lacking].any(axis=1) & detected.any(axis=1)
            found += [~detected[members].any(axis=0)] if members.any() else []
    return sorted(found, key=np.sum)


def _levels_by_zeros(blocks: list[np.ndarray], rows: np.ndarray | sparse.csr_array) -> np.ndarray:
    levels = np.zeros(rows.shape[0], np.int64)
    for number, lacking in enumerate(blocks, 1):
        levels[(rows != 0) @ lacking.astype(np.float32) == 0] = number
    return levels


def find_padding(
    matrix: Matrix, rates: np.ndarray, groupings: Iterable[np.ndarray]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split the rows into parts, and return each part's rows with a mask of its padded columns.

    ``rates`` are the reference's `detection_rates` of the columns. Each of ``groupings`` numbers the rows by a label
    that might be their batch.
    """
    rates, (n_rows, n_columns) = rates / 255, matrix.shape
    unpadded = [(np.arange(n_rows), np.zeros(n_columns, bool))]
    sentinels = np.sort(np.argsort(-rates.min(axis=0), kind="stable")[:_N_SENTINELS])
    least, rows = rates.min(axis=0)[sentinels], sample_rows(n_rows, _RUNS_TO_READ)
    detected = matrix.select(rows).dense(sentinels) != 0
    # A cell without counts is no sign of padding.
    rows, detected = rows[detected.any(axis=1)], detected[detected.any(axis=1)].astype(np.float32)
    if len(rows) < 2 or detected.all():
        return unpadded
    best: tuple[np.ndarray, dict[int, float], float] = (np.zeros(n_rows, np.int64), {}, 0.0)
    for levels in [best[0], *sorted(groupings, key=np.max)]:
        shares, lost = _padded_levels(detected, levels[rows], least)
        if shares and (not best[1] or lost > 1.05 * best[2]):
            best = levels, shares, lost
    if blocks := _blocks_of_zeros(detected, least):
        shares, lost = _padded_levels(detected, _levels_by_zeros(blocks, detected), least)
        if lost > 1.05 * best[2]:
            levels = matrix.select(columns=sentinels).map_rows(lambda block: _levels_by_zeros(blocks, block.to_array()))
            best = levels, shares, lost
    levels, shares, _ = best
    if not shares:
        return unpadded
    numbers = np.full(levels.max() + 1, len(shares))
    numbers[list(shares)] = np.arange(len(shares))
    groups = numbers[levels]
    n_detected = matrix.apply(np.sign).powers(groups, len(shares) + 1)[1]
    parts = []
    for group, share in enumerate([*shares.values(), 0.0]):
        if len(own := np.flatnonzero(groups == group)):
            padded = _padded_features(n_detected[group], len(own), rates, share) if share else unpadded[0][1]
            parts.append((own, padded))
    return parts
