"""How well clusters of an embedding recover the cell types."""

from functools import partial

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

from .._slots import Data, Key, public
from ._clustering import best_clustering
from ._inputs import read_scored, sample
from ._label_leak import labels_seen

MAX_CLUSTERED_CELLS = 50_000


@public
def nmi(
    data: Data,
    embedding: Key,
    label_key: Key,
    *,
    mask_obs: Key | np.ndarray | None = None,
    rng: int | np.random.Generator | None = 0,
) -> float:
    """Measure the best normalised mutual information between Leiden clusters and the labels.

    The 15-neighbour graph is clustered at the resolutions 0.1, 0.2, ... 2. Beyond 15,000 cells all runs share their
    first step, and the best two are finished. Cells without a label are left out, and
    beyond 50,000 cells a seeded sample is scored. It warns where the embedding was trained on the scored labels.
    Needs igraph, which the ``scib`` extra brings.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    embedding
        A key in ``obsm``, or ``"modality:key"``.
    label_key
        The column of ``obs`` with the true cell types.
    mask_obs
        The cells to score, as a boolean array or column of ``obs``.
    rng
        The seed.

    Returns
    -------
    A number from 0, for clusters unrelated to the labels, to 1.

    Examples
    --------
    >>> import scanpy as sc, scgev
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> 0.6 < scgev.metrics.nmi(adata, "X_pca", "bulk_labels") < 0.7
    True
    """
    scored = read_scored(data, [embedding], label_key, None, mask_obs)
    labels_seen(data, embedding, scored)
    return best_nmi(scored.embeddings[embedding], scored.labels, np.random.default_rng(rng))


def best_nmi(points: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> float:
    """Cluster the cells that have a label."""
    rows = sample(np.flatnonzero(labels >= 0), MAX_CLUSTERED_CELLS, rng)
    return float(best_clustering(points[rows], partial(normalized_mutual_info_score, labels[rows]), rng))
