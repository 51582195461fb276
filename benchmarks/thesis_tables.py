"""Tables 4.1 to 4.7 of Molho (2022): the printed figures, the original flavor and the default side by side.

Usage: thesis_tables.py [replicates] [table ...], as in `thesis_tables.py 10 4.2 4.6`. FD is the squared distance.
"""

import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from cca_accuracy import table_4_7
from scipy import linalg

import scgev
from scgev import metrics

FIRST_SEED = 20_000
COLUMN_ORDER = ["thesis SIR", "thesis LassoSIR", "thesis GEV", "SIR", "original", "default", "robust"]
PRINTED = pd.read_csv(Path(__file__).with_name("thesis_sir_figures.csv"), comment="#", dtype={"table": str})
# Wrong among 200 test cells a class: penalised LDA, the direct method, GEV and the oracle.
PRINTED_LDA = {
    (2, "toeplitz"): (75.12, 31.96, 30.58, 14.54),
    (2, "network"): (60.12, 54.88, 52.70, 23.08),
    (3, "toeplitz"): (155.88, 70.14, 60.02, 27.34),
    (3, "network"): (103.1, 83.3, 40.68, 35.06),
}


def classical_sir(adata):
    X, y = adata.X - adata.X.mean(axis=0, dtype=float), adata.obs["y"]
    slices = y if y.dtype == "category" else pd.qcut(y, 10)
    means = pd.DataFrame(X).groupby(slices.cat.codes.to_numpy()).transform("mean").to_numpy()
    return linalg.eigh(means.T @ means, X.T @ X)[1][:, -2:]


def gev(**options):
    return lambda adata: scgev.tl.gev_sir(adata, "y", n_comps=2, copy=True, **options).varm["gev_sir"]


def measures(method, adata):
    found, truth = method(adata), adata.varm["truth"]
    # A direction that is left at zero counts as a wrong one, as it would in the thesis: FD = 2K(1 - TC).
    trace = metrics.trace_correlation(found, truth)
    return 4 * (1 - trace), trace, metrics.score_correlation(found, truth, adata.X)


def sir_table(table, replicates):
    is_noisy, rows = table in ("4.4", "4.5"), {}
    for setting, printed in PRINTED[PRINTED["table"] == table].groupby(
        ["features", "errors", "model", "d"], sort=False
    ):
        features, errors, model, d = setting
        methods = {"original": gev(flavor="original", loss="huber" if is_noisy else "squared"), "default": gev()}
        methods |= {"robust": gev(robust=True)} if is_noisy else {}
        methods |= {"SIR": classical_sir} if d == 50 else {}
        design = {"model": model, "features": features, "errors": errors, "noise": 1.0 if is_noisy else 0.5}
        samples = [
            scgev.datasets.simulate_sir(200 if d == 50 else 500, d, **design, categorical=table == "4.1", rng=seed)
            for seed in range(FIRST_SEED, FIRST_SEED + replicates)
        ]
        results = {f"thesis {row.method}": (row.FD, row.TC, row.CCA) for row in printed.itertuples()}
        results |= {name: np.mean([measures(own, adata) for adata in samples], axis=0) for name, own in methods.items()}
        rows[setting] = pd.DataFrame(results, index=["FD", "TC", "CCA"]).stack()
    result = pd.DataFrame(rows).T.rename_axis(["features", "errors", "model", "d"])
    return result[[key for key in product(["FD", "TC", "CCA"], COLUMN_ORDER) if key in result]]


def lda_errors(n_classes, covariance, seed, flavors=("original", "default")):
    """Count the errors on 200 test cells a class, after training on 100."""
    adata = scgev.datasets.simulate_lda(300, n_classes=n_classes, covariance=covariance, rng=seed)
    is_train = np.arange(adata.n_obs) % 3 == 0
    for flavor in flavors:
        scgev.tl.gev_lda(adata, "y", flavor=flavor, mask_obs=is_train, key_added=flavor)
    test = adata.obs[~is_train]
    return [(test[column] != test["y"]).sum() for column in [*(f"{flavor}_pred" for flavor in flavors), "oracle"]]


def lda_table(replicates):
    seeds = range(FIRST_SEED, FIRST_SEED + replicates)
    rows = {
        design: [*printed, *np.mean([lda_errors(*design, seed) for seed in seeds], axis=0)]
        for design, printed in PRINTED_LDA.items()
    }
    names = ["thesis LDA-l1", "thesis direct", "thesis GEV", "thesis oracle", "original", "default", "oracle"]
    return pd.DataFrame(rows, names).T.rename_axis(["classes", "covariance"])


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Nothing was found|The selected features span only")
    replicates = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    for table in sys.argv[2:] or [f"4.{number}" for number in range(1, 8)]:
        own = {"4.6": lda_table, "4.7": table_4_7}.get(table)
        result = own(replicates) if own else sir_table(table, replicates)
        print(f"\nTable {table}, {replicates} replicates\n{result.round(2).to_string(na_rep='')}", flush=True)
