"""Data in which there is nothing to find. Each null draws one set from `rng`, fits it, and returns the summary."""

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans

import scgev

N_CELLS, N_GENES = 600, 100


def cells(X, **obs):
    adata = ad.AnnData(X.astype(np.float32))
    adata.obs = adata.obs.assign(**obs)
    return adata


def shifted(rng, samples, shift=0.7, n_genes=N_GENES):
    """Noise, plus a random shift for each sample."""
    return rng.normal(size=(len(samples), n_genes)) + shift * rng.normal(size=(samples.max() + 1, n_genes))[samples]


def blocks(n_blocks, n_cells=N_CELLS):
    return np.arange(n_cells) * n_blocks // n_cells


def pair(x, y, **obs):
    sides = {"x": ad.AnnData(x.astype(np.float32)), "y": ad.AnnData(y.astype(np.float32))}
    for name, side in sides.items():
        side.var_names = name + side.var_names
    mdata = md.MuData(sides)
    mdata.obs = mdata.obs.assign(**obs)
    return mdata


def fitted(tool, data, *arguments, **keywords):
    getattr(scgev.tl, tool)(data, *arguments, **keywords)
    return scgev.get.summary(data)


def ill(flags):
    return np.where(flags, "ill", "well")


def noise(tool, rng):
    y = rng.normal(size=200) if tool != "gev_lda" else rng.choice([*"abc"], 200)
    return fitted(tool, cells(rng.normal(size=(200, 500)), y=y), "y")


def tall_noise(tool, rng):
    y = rng.normal(size=1500) if tool != "gev_lda" else rng.choice([*"abc"], 1500)
    return fitted(tool, cells(rng.normal(size=(1500, N_GENES)), y=y), "y")


def samples_of_any_name(tool, rng):
    samples = blocks(10)
    y = rng.normal(size=10)[samples] if tool != "gev_lda" else ill(samples % 2)
    return fitted(tool, cells(shifted(rng, samples), y=y, **{rng.choice(["orig.ident", "V7"]): samples}), "y")


def pairs(tool, rng):
    samples = blocks(16)
    return fitted(tool, cells(shifted(rng, samples), condition=ill(samples % 2), donor=samples // 2), "condition")


def numbered_batches(tool, rng):
    batch = blocks(6)
    y = rng.normal(size=6)[batch] + rng.normal(size=N_CELLS)
    adata = cells(shifted(rng, batch), y=y if tool != "gev_lda" else ill(y > 0), batch=batch)
    return fitted(tool, adata, "y", covariates="batch")


def computed_from_noise(tool, rng):
    X = rng.normal(size=(N_CELLS, N_GENES))
    components = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0][:, :5]
    if tool != "gev_lda":
        return fitted(tool, cells(X, dpt_pseudotime=components[:, 0]))
    clusters = KMeans(4, n_init=1, random_state=0).fit_predict(components)
    return fitted(tool, cells(X, leiden=pd.Categorical(clusters.astype(str))), "leiden")


def unrelated(tool, rng):
    return fitted(tool, pair(*rng.normal(size=(2, 200, 50))), n_comps=1)


def shared_depth(tool, rng):
    depth = np.exp(rng.normal(0, 0.6, (N_CELLS, 1)))
    counts = (rng.poisson(depth * rng.gamma(1, 0.3, N_GENES)) for _ in "xy")
    x, y = (sparse.csr_array(np.log1p(100 * own / own.sum(axis=1, keepdims=True).clip(min=1))) for own in counts)
    return fitted(tool, pair(x, y), n_comps=1)


def shared_donors(tool, rng):
    donors = blocks(8, 400)
    return fitted(
        tool, pair(shifted(rng, donors, n_genes=50), shifted(rng, donors, n_genes=50), donor=donors), n_comps=1
    )


def _cohort(rng, samples, **obs):
    adata = cells(shifted(rng, samples, n_genes=40), cell_type=np.arange(len(samples)) % 3, **obs)
    return scgev.pp.pseudobulk(adata, [key for key in obs if key in ("donor", "library")], "cell_type", min_cells=3)


def cohort(tool, rng):
    donors = blocks(20)
    return fitted(tool, _cohort(rng, donors, donor=donors, condition=ill(donors % 2)), "condition")


def replicated_cohort(tool, rng):
    libraries = blocks(30)
    donors = libraries // 3
    return fitted(tool, _cohort(rng, donors, library=libraries, donor=donors, condition=ill(donors % 2)), "condition")


def cohort_in_numbered_batches(tool, rng):
    donors = blocks(30)
    y = (rng.normal(size=6)[np.arange(30) // 5] + rng.normal(size=30))[donors]
    return fitted(tool, _cohort(rng, donors // 5, donor=donors, batch=donors // 5, y=y), "y", covariates="batch")


def _counts(rng, samples, **obs):
    return cells(rng.poisson(np.exp(0.5 * shifted(rng, samples, n_genes=60))), **obs)


def random_labels(tool, rng):
    return fitted(tool, _counts(rng, blocks(1, 200), y=rng.choice([*"abc"], 200)), label_key="y", n_steps=30)


def labels_of_samples(tool, rng):
    samples = blocks(10, 200)
    return fitted(tool, _counts(rng, samples, y=ill(samples % 2), V7=samples), label_key="y", n_steps=30)


_SUPERVISED = (noise, tall_noise, samples_of_any_name, pairs, numbered_batches, computed_from_noise)
NULLS = [
    *((tool, null) for tool in ("gev_sir", "gev_lda", "gev_local") for null in _SUPERVISED),
    *(("gev_cca", null) for null in (unrelated, shared_depth, shared_donors)),
    *(("dimension_folding", null) for null in (cohort, replicated_cohort, cohort_in_numbered_batches)),
    *(("scjegnn", null) for null in (random_labels, labels_of_samples)),
]
