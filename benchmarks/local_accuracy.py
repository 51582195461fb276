"""Local GEV beside `gev_sir`, on simulated branches and on real time courses.

Usage: local_accuracy.py [ours] [genes] [peers]
"""

import sys
import time

import anndata as ad
import numpy as np
import pandas as pd
from _real import run
from prediction_score import held_out_error, task
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

import scgev

SETS = {"packer_worm_time": "time", "semrau_mesc_time": "time", "paul15_myeloid": "facs_CD34"}


def tasks():
    branches = scgev.datasets.simulate_branches(rng=1)
    yield "branches", (branches.X, branches.obs["time"].to_numpy())
    yield from ((name, task(f"{name}.h5ad", response)) for name, response in SETS.items())


def ours():
    rows = {}
    for name, (X, y) in tasks():
        for tool in ("gev_sir", "gev_local"):
            seconds, patches = [], []

            def fit(X, y, tool=tool, seconds=seconds, patches=patches):
                reference = ad.AnnData(X.astype(np.float32))
                reference.obs["y"], start = y, time.process_time()
                getattr(scgev.tl, tool)(reference, "y", key_added="fit")
                seconds.append(time.process_time() - start)
                summary = scgev.get.summary(reference)
                patches.append(summary.get("n_patches", 1))
                return lambda X: scgev.tl.project(ad.AnnData(X), reference, copy=True).obs["fit_pred"], summary[
                    "n_selected"
                ]

            rows[name, tool] = [*held_out_error(fit, X, y), np.median(patches), np.median(seconds)]
    return pd.DataFrame(rows, ["error", "genes", "patches", "CPU seconds"]).T


def genes():
    rows = []
    for seed in range(1, 6):
        adata = scgev.datasets.simulate_branches(rng=seed)
        scgev.tl.gev_local(adata, "time")
        arms = pd.crosstab(adata.obs["gev_local_patch"], adata.obs["arm"]).idxmax(axis=1)
        table = scgev.get.loadings(adata).query("importance > 0")
        is_right = adata.var["clock_of"][table.index].to_numpy(str) == arms[table["patch"]].to_numpy(str)
        rows.append([len(arms), is_right.sum(), (~is_right).sum()])
    return pd.DataFrame(rows, columns=["patches", "right genes", "wrong genes"])


def peers():
    models = {"ridge": RidgeCV(np.logspace(0, 5, 11)), "neighbours": KNeighborsRegressor(15), "SVR": SVR()}
    rows = {}
    for name, (X, y) in tasks():
        X, y = X[:, np.argsort(-X.var(axis=0))[:2000]], (y - y.mean()) / y.std()
        for label, model in (models | {"boosting": HistGradientBoostingRegressor(random_state=0)}).items():
            rows[name, label] = held_out_error(lambda X, y, model=model: (model.fit(X, y).predict, 0), X, y)[0]
    return pd.Series(rows).unstack()


if __name__ == "__main__":
    run({"ours": ours, "genes": genes, "peers": peers}, sys.argv[1:])
