"""The simulated input that the speed benchmarks share."""

import anndata as ad
import numpy as np
import pandas as pd

import scgev

LABELS = {"label_key": "cell_type", "batch_key": "batch"}
N_DONORS = 24


def widths(n_cells):
    """Genes and peaks. 12,000 cells are wide enough for the code paths of unfiltered data."""
    return (14_000, 33_000) if n_cells == 12_000 else (850, 1300)


def simulate(n_cells, n_classes):
    mdata = scgev.datasets.simulate_multiome(n_cells, *widths(n_cells), n_types=n_classes, rna_density=0.11, rng=83)
    parts = {name: ad.AnnData(part.X, var=part.var[[]]) for name, part in mdata.mod.items()}
    counts = ad.concat(parts, axis=1, label="feature_types")
    counts.obs = mdata.obs[["cell_type", "batch", "state"]].copy()
    counts.obs["mouse"] = pd.Categorical(np.arange(n_cells) % N_DONORS)
    counts.obs["treated"] = np.arange(n_cells) % 2 == 0
    return counts


def logged(counts):
    return ad.AnnData(counts.X.log1p(), obs=counts.obs.copy(), var=counts.var.copy())
