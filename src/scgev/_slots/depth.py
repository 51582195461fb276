"""The sequencing depth of cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._linalg import correlate
from .._validate.depth import depth_terms, signs_of_depth
from .assays import Assay
from .columns import Data, has_column, read_column
from .groups import is_numeric

_DEPTH_NAMES = ("total_counts", "n_counts", "nCount_RNA")


def noted_depth(data: Data, assay: Assay) -> np.ndarray | None:
    """Return the total counts of an assay's cells, where scanpy or Seurat noted them in ``obs``."""
    for key in _DEPTH_NAMES:
        key = key if assay.modality is None else f"{assay.modality}:{key}"
        if (
            has_column(data, key)
            and is_numeric(column := read_column(data, key).iloc[assay.cells])
            and column.notna().all()
        ):
            return column.to_numpy(float)
    return None


def read_depth(data: Data, assay: Assay) -> np.ndarray:
    """Return the log depth of an assay's cells: from ``obs``, or else from the row sums."""
    depth = noted_depth(data, assay)
    depth = assay.matrix.profile().row_sums if depth is None else depth
    return np.log1p(depth) if depth.min() >= 0 else depth


def depth_correlations(depth: np.ndarray | None, scores: np.ndarray) -> dict[str, float]:
    """Return each score's correlation with the log depth, as entries of a summary."""
    return {} if depth is None else {f"depth_correlation_{k}": r for k, r in enumerate(correlate(depth, scores), 1)}


def depth_covariates(data: Data, assays: Sequence[Assay], cells: np.ndarray) -> np.ndarray:
    """Return terms in every sign of depth that the assays show, for the cells."""
    signs = []
    for assay in assays:
        rows = pd.Index(assay.cells).get_indexer(cells)
        signs += [own[rows] for own in (noted_depth(data, assay), *signs_of_depth(assay.matrix)) if own is not None]
    return depth_terms(signs, len(cells))
