"""The NeurIPS 2021 metrics from their definitions (Luecken et al. 2022), in scanpy and scikit-learn alone."""

import numpy as np
import scanpy as sc
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.metrics import normalized_mutual_info_score, r2_score, silhouette_samples


def nmi(adata, embedding, resolutions=tuple(step / 10 for step in range(1, 21))):
    sc.pp.neighbors(adata, use=f"obsm.{embedding}", transformer="sklearn")
    found = (sc.tl.leiden(adata, resolution=own, flavor="igraph", n_iterations=2, out=True) for own in resolutions)
    return max(normalized_mutual_info_score(adata.obs["cell_type"], clusters) for clusters in found)


def cell_cycle_conservation(adata, embedding):
    def explained(values, cycle):
        components = PCA(min(50, min(values.shape) - (values.shape[1] > 50)), random_state=0).fit_transform(values)
        fitted = LinearRegression().fit(cycle, components).predict(cycle)
        return r2_score(components, fitted, multioutput="variance_weighted")

    scores = []
    for rows in adata.obs.groupby("batch", observed=True).indices.values():
        cycle = adata.obs[["S_score", "G2M_score"]].to_numpy()[rows]
        before, after = explained(adata.X[rows], cycle), explained(adata.obsm[embedding][rows], cycle)
        scores.append(max(1 - abs(after - before) / before, 0))
    return np.mean(scores)


def batch_asw(adata, embedding):
    scores = []
    for rows in adata.obs.groupby("cell_type", observed=True).indices.values():
        batches = adata.obs["batch"].to_numpy()[rows]
        if 1 < len(set(batches)) < len(rows):
            scores.append(1 - np.abs(silhouette_samples(adata.obsm[embedding][rows], batches)).mean())
    return np.mean(scores)
