"""Cell-cycle scores by scanpy's definition, as one product with the matrix."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from .._linalg import log_normalized
from .assays import load_assay
from .columns import Data, frame_column, has_column, names_of, read_column
from .cycle_genes import G2M_GENES, S_GENES
from .layers import choose_layer
from .modalities import Modality, list_modalities
from .writing import spread

CYCLE_COLUMNS = ("S_score", "G2M_score")
MIN_GENES_PER_PHASE = 5

_SYMBOL_COLUMNS = ("gene_symbols", "gene_symbol", "symbol", "gene_names", "gene_name", "feature_name", "name")
_RENAMED = {"CENPU": "MLF1IP", "PIMREG": "FAM64A", "JPT1": "HN1"}
_N_BINS = 25


class TooFewCycleGenesError(ValueError):
    """The object has too few cell-cycle genes for a score."""


def _symbols(names: Sequence[str] | pd.Series | pd.Index) -> pd.Index:
    """Spell human and mouse symbols, old and new, the same way."""
    return pd.Index([_RENAMED.get(name, name) for name in (str(name).upper() for name in names)])


def _find_genes(source: Modality, phases: list[pd.Index]) -> list[np.ndarray]:
    """Mark each phase's genes, by ``var_names`` or by the symbol column that has most of them."""
    var = source.adata.var
    spellings = [
        names_of(var),
        *(frame_column(var, key) for key in var.columns if str(key).lower() in _SYMBOL_COLUMNS),
    ]
    own = (_symbols(np.asarray(names)[source.columns]) for names in spellings)
    return max(([names.isin(genes) for genes in phases] for names in own), key=np.sum)


def _contrast(genes: np.ndarray, means: np.ndarray, n_controls: int, rng: np.random.Generator) -> np.ndarray:
    """Weigh the genes' mean against that of controls drawn from the same bins of expression, as scanpy draws them."""
    bins = pd.Series(means).rank(method="min").to_numpy() // max(round(len(means) / (_N_BINS - 1)), 1)
    controls, occupied = np.zeros(len(means), bool), np.unique(bins[genes])
    for own, draw in zip(occupied, rng.spawn(len(occupied)), strict=True):
        pool = np.flatnonzero(bins == own)
        controls[pool[draw.choice(len(pool), n_controls, replace=False)] if n_controls < len(pool) else pool] = True
    controls &= ~genes
    if not controls.any():
        raise TooFewCycleGenesError("No control genes are left beside the cell-cycle genes. Score on all genes.")
    return genes / genes.sum() - controls / controls.sum()


def score_cell_cycle(
    data: Data,
    *,
    s_genes: Sequence[str] | None = None,
    g2m_genes: Sequence[str] | None = None,
    layer: str | None = None,
    rng: int | np.random.Generator | None = 0,
    device: str | torch.device = "auto",
) -> np.ndarray:
    """Return cells x (S, G2M) scores from the modality with most cell-cycle genes; NaN for cells that lack it."""
    phases = [
        _symbols(S_GENES if s_genes is None else s_genes),
        _symbols(G2M_GENES if g2m_genes is None else g2m_genes),
    ]
    sources = list_modalities(data, split=True)
    sources = [source for source in sources if source.kind == "rna"] or sources
    source, genes = max(((source, _find_genes(source, phases)) for source in sources), key=lambda pair: np.sum(pair[1]))
    if any(
        found.sum() < max(min(MIN_GENES_PER_PHASE, len(listed)), 1) for found, listed in zip(genes, phases, strict=True)
    ):
        raise TooFewCycleGenesError(
            f"Too few cell-cycle genes are present: {genes[0].sum()} of the S phase and {genes[1].sum()} of G2M, where "
            f"{MIN_GENES_PER_PHASE} of each are needed. Score before filtering genes, and keep their symbols in "
            "`var_names` or `var['gene_symbols']`."
        )
    assay = load_assay(source, choose_layer(source, layer, None), source.columns, device)
    matrix = assay.matrix
    if assay.values == "counts":
        matrix = log_normalized(matrix, matrix.profile().row_sums)
    means, n_controls = matrix.moments().mean, min(map(len, phases))
    weights = np.column_stack([_contrast(found, means, n_controls, np.random.default_rng(rng)) for found in genes])
    return spread(matrix.dot(weights).astype(float), assay.cells, data.n_obs)


def read_cell_cycle(data: Data, *, layer: str | None = None, device: str | torch.device = "auto") -> np.ndarray | None:
    """Return the scores in ``obs``, else compute them without writing, else None where the genes are too few."""
    if all(has_column(data, key) for key in CYCLE_COLUMNS):
        return np.column_stack([read_column(data, key).to_numpy(float, na_value=np.nan) for key in CYCLE_COLUMNS])
    try:
        return score_cell_cycle(data, layer=layer, device=device)
    except TooFewCycleGenesError:
        return None
