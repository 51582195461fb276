"""Accuracy of GEV-CCA: python benchmarks/cca_accuracy.py [peers real table]. PEERS=0 leaves out cca-zoo."""

import os
import sys
import warnings
from functools import partial
from pathlib import Path

import mudata
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler, normalize

from scgev.datasets import simulate_cca
from scgev.estimators import GEVCCA
from scgev.metrics import frobenius_distance

DATA = Path(__file__).parents[2] / "shared" / "data"
FIRST_SEED = 1000
WITH_PEERS = os.environ.get("PEERS") != "0"

# Molho (2022), Table 4.7: FD² of U and V for PMA, then for GEV. Its network covariance is not ours.
THESIS = {
    (50, 300, "identity"): (0.589, 0.543, 0.515, 0.496),
    (50, 300, "toeplitz"): (0.839, 0.833, 0.623, 0.607),
    (50, 300, "network"): (1.365, 1.353, 0.774, 0.778),
    (500, 2000, "identity"): (0.255, 0.399, 0.208, 0.297),
    (500, 2000, "toeplitz"): (0.696, 0.745, 0.426, 0.424),
    (500, 2000, "network"): (1.031, 1.031, 0.433, 0.420),
}


def gev(X, Y, n_comps, **options):
    cca = GEVCCA(n_comps, **options).fit(X, Y)
    return cca.x_weights_, cca.y_weights_


def original(X, Y, n_comps):
    return gev(X, Y, n_comps, flavor="original")


def sar(X, Y, n_comps, **options):
    from cca_zoo.sparse import SAR

    return SAR(n_comps, **options).fit([X, Y]).weights_


def ridge(X, Y, n_comps):
    """Dense ridge CCA, with the shrinkage chosen by three-fold cross-validation."""

    def fit(rows, shrinkage):
        roots = []
        for Z in (X[rows], Y[rows]):
            values, axes = np.linalg.eigh((1 - shrinkage) * np.cov(Z.T) + shrinkage * np.eye(Z.shape[1]))
            roots.append(axes / np.sqrt(values))
        left, _, right = np.linalg.svd(roots[0].T @ (X[rows] - X[rows].mean(axis=0)).T @ Y[rows] @ roots[1])
        return roots[0] @ left[:, :n_comps], roots[1] @ right[:n_comps].T

    def held_out(shrinkage):
        folds = KFold(3, shuffle=True, random_state=0).split(X)
        return sum(shared_correlation(X[test], Y[test], fit(train, shrinkage)) for train, test in folds)

    return fit(slice(None), max((0.1, 0.5, 0.9), key=held_out))


def distances(method, n_vars, n_obs, covariance, replicates):
    """Return the mean FD² of U and of V."""
    found = []
    for seed in range(FIRST_SEED, FIRST_SEED + replicates):
        x, y = simulate_cca(n_obs, n_vars, covariance=covariance, rng=seed).mod.values()
        U, V = method(x.X, y.X, 2)
        found.append([frobenius_distance(U, x.varm["truth"]), frobenius_distance(V, y.varm["truth"])])
    return np.mean(found, axis=0)


def table_4_7(replicates=30):
    rows = {
        design: [*printed, *distances(original, *design, replicates), *distances(gev, *design, replicates)]
        for design, printed in THESIS.items()
    }
    columns = pd.MultiIndex.from_product([["thesis PMA", "thesis GEV", "original", "default"], ["U", "V"]])
    return pd.DataFrame(rows, columns).T.rename_axis(["d", "n", "covariance"])


def peers():
    rows = {}
    for n_vars, n_obs, few in ((50, 300, 30), (500, 2000, 5)):
        for name, method, replicates in (("GEV-CCA", gev, 30), ("GEV-CCA", gev, few), ("cca-zoo SAR", sar, few)):
            if WITH_PEERS or method is not sar:
                rows[n_vars, n_obs, replicates, name] = distances(method, n_vars, n_obs, "toeplitz", replicates).mean()
    return pd.Series(rows, name="FD²").rename_axis(["d", "n", "replicates", "method"]).to_frame()


def shared_correlation(X, Y, weights, depth=None):
    """Return the mean correlation of the pairs, each net of `depth` and of the earlier ones, which earn nothing."""
    bases, known = [], np.ones((len(X), 1)) if depth is None else depth
    for Z, own in zip((X, Y), weights, strict=True):
        basis, triangle = np.linalg.qr(np.hstack([known, Z @ own]))
        bases.append((basis * np.sign(triangle.diagonal()))[:, known.shape[1] :])
    return (bases[0] * bases[1]).sum(axis=0).mean()


def real():
    methods = {"GEV-CCA": gev, "original": original}
    if WITH_PEERS:  # at its defaults SAR needs many minutes on these sets
        methods |= {"cca-zoo SAR": partial(sar, max_iter=20, tol=1e-3), "ridge CCA": ridge}
    rows = []
    for name, are_counts, repeats in (
        ("nutrimouse", False, 10),
        ("breast_tcga", False, 3),
        ("bmmc_multiome_small", True, 2),
        ("liu_covid_cite", True, 1),
    ):
        matrices = [adata.X for adata in mudata.read_h5mu(DATA / f"{name}.h5mu").mod.values()][:2]
        depth = np.ones((matrices[0].shape[0], 1))
        if are_counts:
            logs = [np.log1p(sparse.csr_array(own).sum(axis=1))[:, None] for own in matrices]
            depth = np.hstack([depth, *logs, *np.square(logs)])
            matrices = [np.log1p(1e4 * normalize(sparse.csr_array(own), "l1").toarray()) for own in matrices]
        for seed in range(FIRST_SEED, FIRST_SEED + repeats):
            order = np.random.default_rng(seed).permutation(len(matrices[0]))[:3000]
            train, test = np.split(order, [int(0.7 * len(order))])
            X, Y = (StandardScaler().fit(own[train]).transform(own.astype(float)) for own in matrices)
            for label, method in methods.items():
                weights = method(X[train], Y[train], 3)
                n_selected = sum(own.any(axis=1).sum() for own in weights)
                scores = [shared_correlation(X[test], Y[test], weights, own) for own in (None, depth[test])]
                rows.append((name, label, *scores, n_selected))
    table = pd.DataFrame(rows, columns=["data", "method", "test correlation", "net of depth", "features"])
    return table.groupby(["data", "method"], sort=False).mean()


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "SAR did not converge|Objective did not converge")
    sections = {"peers": peers, "real": real, "table": table_4_7}
    for section in sys.argv[1:] or sections:
        print(f"\n{section}\n{sections[section]().round(3).to_string()}", flush=True)
