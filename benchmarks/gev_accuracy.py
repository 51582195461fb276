"""GEV-SIR and GEV-LDA with default settings: on simulations, and on real data beside cv.glmnet.

Usage: gev_accuracy.py [simulated] [real]. The real sets need Rscript with glmnet on PATH.
"""

import logging
import sys
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from _glmnet import in_r
from thesis_tables import FIRST_SEED, gev, lda_errors, measures

import scgev

sys.path.append(str(Path(__file__).resolve().parents[2] / "shared"))

WIDE = {"n_obs": 500, "n_vars": 1000}
# Each with its target, its designs and whether the fit is robust.
SIR_DESIGNS = {
    "models 1 to 3, both sizes": (0.8, [size | {"model": m} for size in ({}, WIDE) for m in (1, 2, 3)], False),
    "disjoint supports": (0.5, [WIDE | {"disjoint": True}], False),
    "5% outlying rows": (0.3, [WIDE | {"outliers": 0.05}], True),
    "categorical model 2": (1.0, [WIDE | {"model": 2, "categorical": True}], False),
    "heavy noise, t5, model 3": (1.0, [WIDE | {"model": 3, "features": "t5", "errors": "t5", "noise": 1.0}], True),
}
REAL_SETS = {
    "riboflavin": "log_riboflavin_rate",
    "paul15_myeloid": "facs_CD34",
    "shalek_lps_time": "time",
    "alon_colon": "label",
    "kang_ifnb_small": "cell_type",
    "khan_srbct": "label",
}
GLMNET = """
fit <- cv.glmnet(X, Y[, 1], family = "{family}", nfolds = 5)
beta <- coef(fit, s = "lambda.min")
as.matrix(if (is.list(beta)) do.call(cbind, beta) else beta)
"""


def simulated():
    rows, seeds = {}, range(FIRST_SEED, FIRST_SEED + 30)
    for name, (target, designs, robust) in SIR_DESIGNS.items():
        methods, distances = [gev(flavor="original"), gev(robust=robust)], []
        for seed in seeds:
            samples = [scgev.datasets.simulate_sir(**design, rng=seed) for design in designs]
            distances.append([np.mean([measures(method, adata)[0] for adata in samples]) for method in methods])
        rows[f"FD², {name}"] = target, distances
    for n_classes, target in (2, 3.5), (3, 4.5):
        counts = np.array([lda_errors(n_classes, "toeplitz", FIRST_SEED + seed) for seed in range(100)])
        rows[f"points above Bayes, {n_classes} classes"] = target, (counts[:, :2] - counts[:, 2:]) / (2 * n_classes)
    table = {name: [*np.mean(own, axis=0), pd.DataFrame(own).sem()[1], target] for name, (target, own) in rows.items()}
    return pd.DataFrame(table, ["original", "default", "standard error", "target"]).T.round(2)


def ours(X, y):
    reference = ad.AnnData(X)
    reference.obs["y"] = y
    (scgev.tl.gev_sir if y.dtype.kind == "f" else scgev.tl.gev_lda)(reference, "y", key_added="fit")

    def predict(X):
        return scgev.tl.project(ad.AnnData(X), reference, copy=True).obs["fit_pred"].to_numpy(y.dtype)

    return predict, scgev.get.summary(reference)["n_selected"]


def glmnet(X, y):
    is_numeric, (levels, codes) = y.dtype.kind == "f", np.unique(y, return_inverse=True)
    family = "gaussian" if is_numeric else "binomial" if len(levels) == 2 else "multinomial"
    beta = in_r(GLMNET.format(family=family), X, (y if is_numeric else codes)[:, None])[1].reshape(-1, X.shape[1] + 1).T
    beta = np.hstack([0 * beta, beta]) if family == "binomial" else beta

    def predict(X):
        linear = beta[0] + X @ beta[1:]
        return linear[:, 0] if is_numeric else levels[linear.argmax(axis=1)]

    return predict, beta[1:].any(axis=1).sum()


def real():
    from prediction_score import held_out_error, task

    rows = {}
    for name, response in REAL_SETS.items():
        X, y = task(f"{name}.h5ad", response)
        rows[name] = [*held_out_error(ours, X, y), *held_out_error(glmnet, X, y)]
    table = pd.DataFrame(rows, ["error", "genes", "cv.glmnet error", "cv.glmnet genes"]).T
    table["error ratio"] = table["error"] / table["cv.glmnet error"].where(lambda error: error > 0.01)
    table["gene ratio"] = table["genes"] / table["cv.glmnet genes"]
    table.loc["mean"] = table[["error ratio", "gene ratio"]].mean()
    return table.round(3)


if __name__ == "__main__":
    logging.getLogger("scgev").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", "Nothing was found|The selected features span only")
    parts = {"simulated": simulated, "real": real}
    for part in sys.argv[1:] or parts:
        print(f"\n{parts[part]().to_string(na_rep='')}", flush=True)
