"""Small simulated data with the names and columns of the tutorials' real data."""

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
from scipy import sparse

N_GENES, PER_GENE = 150, 6
GENES = ["Cux2", "Bcl11b", "Slc1a2", *(f"Gene{number}" for number in range(3, N_GENES))]
START_SITES = pd.DataFrame({"gene": GENES, "chrom": "1", "tss": 10**6 * np.arange(N_GENES), "strand": "+"})
PATHWAYS = pd.DataFrame({"source": np.repeat(["TGFb", "Hypoxia", "p53"], 10), "target": GENES[:30], "weight": 1.0})


def _counts(logs, obs, names, rng):
    X = sparse.csr_matrix(rng.poisson(np.exp(logs + rng.normal(0, 0.2, (len(logs), 1)))).astype(np.float32))
    return ad.AnnData(X, obs=obs.rename(index=str), var=pd.DataFrame(index=names))


def snare_cortex(n_cells=720):
    rng = np.random.default_rng(0)
    types, batches = rng.integers(6, size=n_cells), rng.integers(12, size=n_cells)
    names = np.array(["Ast", "E2Rasgrf2", "E6Tle4", "InP", "OliM", "Mis"])
    obs = pd.DataFrame(
        {"cell_type": names[types], "batch": [f"09{chr(65 + own)}" for own in batches]}, dtype="category"
    )
    genes = rng.normal(0, 0.35, (6, N_GENES))[types]
    gene, place = np.divmod(np.arange(N_GENES * PER_GENE), PER_GENE)
    peaks = rng.normal(-1.5, 0.3, (6, len(gene)))[types]
    # The first genes share their own variation with half of their peaks.
    own, is_link = rng.normal(0, 0.9, (n_cells, N_GENES)) * (np.arange(N_GENES) < 10), place < PER_GENE // 2
    peaks[:, is_link] += own[:, gene[is_link]]
    intervals = [f"chr1:{start}-{start + 500}" for start in 10**6 * gene + 5000 * place]
    mdata = md.MuData({"rna": _counts(genes + own, obs, GENES, rng), "atac": _counts(peaks, obs, intervals, rng)})
    mdata.obs = mdata["rna"].obs.copy()
    return mdata


def worm_embryo(n_cells=600):
    rng = np.random.default_rng(0)
    types, batches = rng.integers(6, size=n_cells), rng.integers(12, size=n_cells)
    age = (batches - 5.5) / 6 + rng.normal(0, 0.4, n_cells)
    names = np.array(["ADL", "ASG", "AWA", "AWB", "AWC", "ASG_AWA"])
    obs = pd.DataFrame({"cell_type": names[types], "batch": batches.astype(str)}, dtype="category")
    slopes = (np.arange(N_GENES) < 10) + (np.arange(N_GENES) // 10 == types[:, None] + 1)
    logs = rng.normal(0, 0.5, (6, N_GENES))[types] + slopes * age[:, None]
    return _counts(logs, obs.assign(time=(500 + 100 * age).round()), GENES, rng)


def heart_pseudobulk():
    rng = np.random.default_rng(0)
    sample, group = np.divmod(np.arange(66), 3)
    columns = {
        "sample": [f"S{own}" for own in sample],
        "donor": [f"P{own % 15}" for own in sample],
        "cell_type": np.array(["CM", "Endo", "Fib"])[group],
        "condition": np.where(sample < 13, "myogenic", "ischemic"),
    }
    logs = rng.normal(3, 0.7, (3, N_GENES))[group] + np.outer(sample >= 13, np.arange(N_GENES) < 10)
    return _counts(logs, pd.DataFrame(columns, dtype="category").assign(n_cells=10), GENES, rng)
