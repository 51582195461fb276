"""Testing the edges between peaks and genes against peaks of like accessibility.

Any marker peak of a cell type correlates with any marker gene of it, so a correlation alone is no link. An edge must
pass two tests: the peak follows the gene, and it or its locus does so more than random peaks do.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse, spatial, special, stats

from .._linalg import Block, Matrix, log_normalized, reciprocal, truncated_svd
from .._linalg.blocks.kernels import kernel, read_only
from .._linalg.covariates import covariate_basis

_N_STATES = 40
# A peak's locus is its nearest peaks, weighted by exp(-distance / _LOCUS_BASES).
_PEAKS_IN_A_LOCUS, _LOCUS_BASES = 25, 100_000
# Random peaks come from the nearest 2% by accessibility on either side.
_LIKE_SHARE = 0.02
_N_RANDOM_PAIRS = 500_000
# Any value holds the error rate. This one makes the two kinds of false links about equally common.
_LOCUS_SLACK = 20
_N_BACKGROUND = 8192
_PAIRS_AT_ONCE = 2**16
_CELLS_FOR_SKEW = 4096


@dataclass(frozen=True)
class LinkTests:
    """For each edge: the partial correlation, the z-score of the part that speaks for it most, and the p-value."""

    effect: np.ndarray
    stat: np.ndarray
    pvalue: np.ndarray
    n_random: int


@dataclass(frozen=True)
class _Side:
    """A modality's ``values``, and of each feature what is left once the covariates are removed."""

    values: Matrix
    mean: np.ndarray
    #: Products with the covariates, and with the states over ``norm``.
    covariates: np.ndarray
    states: np.ndarray
    norm: np.ndarray
    skew: np.ndarray

    @classmethod
    def of(cls, values: Matrix, basis: np.ndarray, states: np.ndarray) -> _Side:
        laid_out = values.cached()
        n_cells, moments = values.shape[0], laid_out.moments()
        products = laid_out.standardized(moments.mean).tdot(np.c_[basis, states])
        covariates, on_states = np.split(products, [basis.shape[1]], axis=1)
        left = n_cells * moments.variance - np.square(covariates).sum(axis=1)
        norm = np.sqrt(np.where(left > 1e-4 * n_cells * moments.variance, left, 0))
        third = laid_out.apply(_cube).moments().mean - 3 * moments.mean * moments.variance - moments.mean**3
        skew = (third * reciprocal(moments.std**3)).clip(-np.sqrt(n_cells), np.sqrt(n_cells))
        # The first covariate is the constant.
        covariates[:, 0] = moments.mean * np.sqrt(n_cells)
        return cls(
            values, moments.mean, covariates, (on_states * reciprocal(norm)[:, None]).astype(np.float32), norm, skew
        )


def _cube(values: np.ndarray) -> np.ndarray:
    return values * values * values


def normalized(matrix: Matrix, *, is_counts: bool, is_peaks: bool) -> Matrix:
    """Take the logarithm of counts. A peak has too few for dividing by depth, which the covariates then remove."""
    if not is_counts:
        return matrix
    depth = matrix.profile().row_sums
    return matrix.apply(np.log1p) if is_peaks else log_normalized(matrix, depth, max(float(np.median(depth)), 1))


def assess_links(
    genes: Matrix,
    peaks: Matrix,
    edges: tuple[np.ndarray, np.ndarray],
    *,
    state_genes: np.ndarray,
    positions: np.ndarray,
    covariates: np.ndarray,
    rng: np.random.Generator,
) -> LinkTests:
    """Test each (gene, peak) of ``edges``.

    The cells' states are the principal components of ``state_genes``. ``positions`` lays the peaks along one line, with
    NaN for a peak of unknown place.
    """
    n_cells, n_edges = genes.shape[0], len(edges[0])
    basis = covariate_basis(covariates, n_cells) / np.float32(np.sqrt(n_cells))
    states = _find_states(genes.select(columns=state_genes), basis, rng)
    tested, gene = np.unique(edges[0], return_inverse=True)
    of_genes, of_peaks = _Side.of(genes.select(columns=tested), basis, states), _Side.of(peaks, basis, states)
    random_gene, random_peak, weights = _random_pairs(gene, edges[1], of_peaks.mean, rng)
    gene, peak = np.r_[gene, random_gene], np.r_[edges[1], random_peak]

    # Each correlation is the sum of a part through the states and a direct part.
    correlation = _correlations(of_genes, of_peaks, gene, peak)
    through = _paired_dots(of_genes.states, of_peaks.states, gene, peak)
    n_free = n_cells - basis.shape[1]
    explained = [np.square(side.states).sum(axis=1).clip(0, 1) for side in (of_genes, of_peaks)]
    direct = (correlation - through) * reciprocal(np.sqrt((1 - explained[0][gene]) * (1 - explained[1][peak])))
    direct *= np.sqrt(max(n_free - states.shape[1], 0))
    shared = through * reciprocal(np.sqrt(explained[0][gene])) * np.sqrt(n_free)

    locus, alone = (
        _likeness(of_genes.states, own, gene, peak, n_free, rng)
        for own in (_locus_kernel(positions) @ of_peaks.states, of_peaks.states)
    )
    peak_skew = of_peaks.skew[peak] / np.sqrt(n_cells)
    shared_skew, direct_skew = _skew(of_genes, states)[gene] * peak_skew, of_genes.skew[gene] * peak_skew
    among_random, pvalues = partial(_among_random, n_edges=n_edges, weights=weights), []
    for sign in (1, -1):
        follows = _upper_tail(sign * shared, sign * shared_skew)
        pvalues += [
            _with_locus(follows, among_random(sign * locus), n_edges, weights),
            np.maximum(follows, among_random(sign * alone))[:n_edges],
            np.maximum(_upper_tail(sign * direct, sign * direct_skew), among_random(sign * direct))[:n_edges],
        ]
    pvalue, best = _combined(np.array(pvalues))
    gene, peak = gene[:n_edges], peak[:n_edges]
    is_testable = (of_genes.norm[gene] > 0) & (of_peaks.norm[peak] > 0)
    stat = np.where(best % 3 < 2, shared[:n_edges], direct[:n_edges])
    return LinkTests(correlation[:n_edges], stat, np.where(is_testable, pvalue, 1), len(weights))


def _find_states(genes: Matrix, basis: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return orthonormal scores that span the leading components, less the covariates."""
    moments = genes.moments()
    n_comps = max(min(_N_STATES, min(genes.shape) // 4), 1)
    svd = truncated_svd(genes.standardized(moments.mean, moments.std).cached(), n_comps, rng=rng)
    scores = svd.scores[:, : svd.rank] * reciprocal(svd.singular_values[: svd.rank]).astype(np.float32)
    states, kept, _ = np.linalg.svd(scores - basis @ (basis.T @ scores), full_matrices=False)
    return states[:, kept > 0.1]


def _random_pairs(
    gene: np.ndarray, peak: np.ndarray, accessibility: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Swap each edge's peak for ones of like accessibility. Return the distinct pairs, and how often each came up."""
    n_peaks, n_draws = len(accessibility), -(-_N_RANDOM_PAIRS // len(gene))
    order = np.lexsort((rng.random(n_peaks), accessibility))
    width = min(max(int(2 * _LIKE_SHARE * n_peaks), 100), n_peaks)
    first = (np.argsort(order)[peak] - width // 2).clip(0, n_peaks - width)
    drawn = order[first[:, None] + rng.integers(width, size=(len(peak), min(n_draws, 4 * width)))]
    pairs, weights = np.unique(gene[:, None] * n_peaks + drawn, return_counts=True)
    is_random = ~np.isin(pairs, gene * n_peaks + peak)
    if not is_random.any():
        raise ValueError("The graph joins each gene to every peak, so none is left to compare with. Keep all peaks.")
    return *np.divmod(pairs[is_random], n_peaks), weights[is_random]


def _paired_dots(first: np.ndarray, second: np.ndarray, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    chunks = [slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(rows), _PAIRS_AT_ONCE)]
    return np.concatenate([np.einsum("ij,ij->i", first[rows[own]], second[others[own]]) for own in chunks])


def _correlations(genes: _Side, peaks: _Side, gene: np.ndarray, peak: np.ndarray) -> np.ndarray:
    order, n_genes = np.argsort(peak, kind="stable"), genes.values.shape[1]
    bounds = np.searchsorted(peak[order] + n_genes, np.arange(n_genes + peaks.values.shape[1] + 1))
    joined, products = Matrix.hstack([genes.values, peaks.values]), np.empty(len(gene))
    products[order] = joined.reduce(partial(_products, read_only(bounds, np.uint32), read_only(gene[order], np.uint32)))
    products -= _paired_dots(genes.covariates, peaks.covariates, gene, peak)
    return products * reciprocal(genes.norm[gene] * peaks.norm[peak])


def _products(bounds: np.ndarray, partners: np.ndarray, block: Block) -> np.ndarray:
    rows, out = sparse.csr_array(block.to_array()), np.zeros(len(partners), np.float32)
    arrays = read_only(rows.indptr, np.int64), read_only(rows.indices, np.int32), read_only(rows.data, np.float32)
    _multiply_columns(*arrays, bounds, partners, np.zeros(block.shape[1], np.float32), out)
    return out


@kernel
def _multiply_columns(
    indptr: np.ndarray,
    columns: np.ndarray,
    data: np.ndarray,
    bounds: np.ndarray,
    partners: np.ndarray,
    filled: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add up the products of each column with its ``partners``, which lie between its ``bounds``."""
    for row in range(len(indptr) - 1):
        own, values = columns[indptr[row] : indptr[row + 1]], data[indptr[row] : indptr[row + 1]]
        filled[own] = values
        for column, value in zip(own, values):  # noqa: B905
            for pair in range(bounds[column], bounds[column + 1]):
                out[pair] += value * filled[partners[pair]]
        filled[own] = 0


def _locus_kernel(positions: np.ndarray) -> sparse.csr_array:
    """Return peaks x peaks weights on each peak's neighbours, which together are no noisier than one peak."""
    # Peaks of unknown place lie far from all others.
    line = np.where(np.isnan(positions), -1e3 * _LOCUS_BASES * (1 + np.arange(len(positions))), positions)[:, None]
    distances, nearest = spatial.KDTree(line).query(line, list(range(1, min(_PEAKS_IN_A_LOCUS, len(line)) + 1)))
    weights = np.exp(-distances / _LOCUS_BASES) * (nearest != np.arange(len(line))[:, None])
    # A locus of distant peaks says little.
    weights = (weights / np.linalg.norm(weights, axis=1, keepdims=True).clip(min=1)).astype(np.float32)
    bounds = np.arange(len(line) + 1) * weights.shape[1]
    return sparse.csr_array((weights.ravel(), nearest.ravel(), bounds), (len(line),) * 2)


def _likeness(
    genes: np.ndarray, peaks: np.ndarray, gene: np.ndarray, peak: np.ndarray, n_free: int, rng: np.random.Generator
) -> np.ndarray:
    """Score how alike two profiles over the states are, among all pairs and among those of the same gene.

    It is their cosine, which shrinks to 0 as a profile sinks into the noise of 1 / ``n_free`` a state.
    """
    noise = max(genes.shape[1], 1) / n_free
    genes, peaks = (own / np.sqrt(np.square(own).sum(axis=1, keepdims=True) + noise) for own in (genes, peaks))
    cosines = _paired_dots(genes, peaks, gene, peak)
    background, ranks = peaks[rng.permutation(len(peaks))[:_N_BACKGROUND]].T, np.empty(len(gene))
    order = np.argsort(gene, kind="stable")
    pairs_of = np.split(order, np.cumsum(np.bincount(gene))[:-1])
    for start in range(0, len(genes), 256):
        for row, pairs in zip(np.sort(genes[start : start + 256] @ background), pairs_of[start:], strict=False):
            ranks[pairs] = np.searchsorted(row, cosines[pairs])
    overall = stats.rankdata(cosines) / (len(cosines) + 1)
    return special.ndtri((ranks + 0.5) / (background.shape[1] + 1)) + special.ndtri(overall)


def _skew(genes: _Side, states: np.ndarray) -> np.ndarray:
    """Return the skewness over cells of each gene's part in the states."""
    some = states[:: max(len(states) // _CELLS_FOR_SKEW, 1)]
    chunks = np.array_split(genes.states, len(genes.states) // 1024 + 1)
    return np.concatenate(
        [_cube(own := chunk @ some.T).mean(axis=1) * reciprocal(own.std(axis=1) ** 3) for chunk in chunks]
    )


def _upper_tail(z: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """Return the chance of a higher z-score were the cells paired at random. A peak of few cells makes it skewed."""
    # Wilson and Hilferty's normal score for a gamma distribution of that skewness.
    skew = skew.clip(1e-3, 4)
    return special.ndtr(-np.minimum(6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6, z))


def _among_random(scores: np.ndarray, n_edges: int, weights: np.ndarray) -> np.ndarray:
    """Return the share of random pairs, which follow the edges in ``scores``, that score at least as high as each."""
    order = np.argsort(scores)
    of_random = np.r_[np.zeros(n_edges), weights * len(weights) / weights.sum()][order]
    at_least, ranked, out = np.cumsum(of_random[::-1])[::-1], scores[order], np.empty(len(scores))
    out[order] = (1 + at_least[np.searchsorted(ranked, ranked)]) / (1 + len(weights))
    return out


def _with_locus(follows: np.ndarray, locus: np.ndarray, n_edges: int, weights: np.ndarray) -> np.ndarray:
    """Join the p-values of a peak and of its neighbours into the share of edges that would pass both falsely.

    An edge passes at level ``t`` if they are below ``t`` and a multiple of ``t²``. It does so falsely if it is no
    better than a random pair, or if it is an idle peak within a true locus. Half of the idle ones have a p-value above
    0.5, which counts them.
    """
    locus = np.sqrt(locus / _LOCUS_SLACK)
    level, idle = np.maximum(follows, locus), np.sort(locus[:n_edges][follows[:n_edges] > 0.5])
    n_idle = 2 * (1 + np.searchsorted(idle, level[:n_edges], side="right"))
    return _among_random(-level, n_edges, weights)[:n_edges] + level[:n_edges] * n_idle / n_edges


def _combined(pvalues: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join tests x edges by Bonferroni's rule, weighing each test by the links that it finds among other edges.

    Return the p-values, and the test that gave each.
    """
    halves, weighted = np.arange(pvalues.shape[1]) % 2, np.empty_like(pvalues)
    for half in (0, 1):
        others = pvalues[:, halves != half].clip(0, 1)
        n_found = (stats.false_discovery_control(others, axis=1) < 0.05).sum(axis=1) if others.size else 0
        # A test that finds nothing keeps a little room.
        shares = n_found + np.full(len(pvalues), 1 + 0.01 * np.sum(n_found))
        weighted[:, halves == half] = pvalues[:, halves == half] * (shares.sum() / shares)[:, None]
    return weighted.min(axis=0).clip(max=1), weighted.argmin(axis=0)
