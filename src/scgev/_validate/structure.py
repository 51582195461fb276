"""Whether a response that was computed from the features reflects more than their noise."""

import numpy as np
from scipy.special import gammaln

from .._linalg import Matrix
from .._linalg.covariates import covariate_basis, residualize
from .design import Design

_CLIP = 4  # noise deviations: rare features that meet in one cell are not structure


def structure_p_value(Z: Matrix, scores: np.ndarray, design: Design) -> float:
    """Test the null that the standardised features are independent, given depth and the covariates.

    Clusters of pure noise are well predicted from that noise. But no direction on s of p independent features has a
    standard deviation above 1 + √(s/n) + t, except with a chance of C(p, s) exp(-nt²/2) (Davidson and Szarek 2001).
    That holds however the direction was chosen, here as the one that covaries most with the response.
    """
    (n, p), basis = Z.shape, design.basis
    if design.depth is not None:
        basis = covariate_basis(np.column_stack([basis, design.depth, design.depth**2]), n)
    cross = Z.tdot(residualize(scores, basis))
    leading = cross @ np.linalg.eigh(cross.T @ cross)[1][:, -1]
    if not leading.any():
        return 1.0
    sizes = np.unique(np.minimum(2 * 3 ** np.arange(np.log(p) / np.log(3) + 1), p)).astype(int)
    directions = leading[:, None] * (np.argsort(np.argsort(-np.abs(leading)))[:, None] < sizes)
    along = residualize(Z.dot(directions / np.linalg.norm(directions, axis=0)), basis)
    excess = (
        np.sqrt(np.minimum(along**2, (_CLIP * (1 + np.sqrt(sizes / n))) ** 2).mean(axis=0)) - 1 - np.sqrt(sizes / n)
    ).clip(min=0)
    log_subsets = gammaln(p + 1) - gammaln(sizes + 1) - gammaln(p - sizes + 1)
    return float(np.exp(min((log_subsets - n * excess**2 / 2).min() + np.log(len(sizes)), 0)))
