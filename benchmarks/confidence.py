"""Labels on hidden batches: errors, calibration, types left out of the reference, and missing genes.

Usage: confidence.py [hidden] [novel] [missing] [between]. TOOL=scjegnn in the environment takes that method.
"""

import os
import sys

import numpy as np
import pandas as pd
from _real import logged, read, run
from embedding_score import held_out
from sklearn.linear_model import RidgeCV
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import scgev

TOOL = os.environ.get("TOOL", "gev_lda")
SETS = ("pbmc", "liu", "bmmc", "kang", "mixology", "snare")


def split(name):
    adata = logged(read(name)) if TOOL == "gev_lda" else read(name)
    hidden = held_out(adata.obs) if name != "kang" else (adata.obs["donor"] == adata.obs["donor"].iloc[-1]).to_numpy()
    return adata[~hidden].copy(), adata[hidden].copy()


def fit(reference):
    if TOOL == "gev_lda":
        return scgev.tl.gev_lda(reference, "cell_type", key_added="fit", copy=True)
    return scgev.tl.scjegnn(reference, label_key="cell_type", batch_key="batch", key_added="fit", copy=True)


def labelled(query, reference):
    obs = scgev.tl.project(query, reference, copy=True).obs
    return obs.assign(right=obs["fit_pred"].astype(str) == obs["cell_type"].astype(str))


def gap(obs):
    """The mean gap between confidence and accuracy over ten bins, weighted by their cells."""
    bins = (obs["fit_confidence"] * 10).clip(upper=9).astype(int)
    return (obs["fit_confidence"] - obs["right"]).groupby(bins).sum().abs().sum() / len(obs)


def errors(truth, predicted):
    truth, predicted = np.asarray(truth, str), np.asarray(predicted, str)
    return {"wrong": np.mean(truth != predicted), "wrong by type": 1 - balanced_accuracy_score(truth, predicted)}


def hidden():
    rows = {}
    for name in SETS:
        reference, query = split(name)
        obs = labelled(query, fit(reference))
        known = obs["cell_type"].isin(reference.obs["cell_type"])
        rows[name] = errors(obs["cell_type"], obs["fit_pred"]) | {
            "gap": gap(obs),
            "confidence": obs["fit_confidence"].mean(),
        }
        rows[name]["known flagged"] = obs["fit_novel"][known].mean()
    return pd.DataFrame(rows).T


def novel():
    rows = {}
    for name in ("kang", "liu", "pbmc", "mixology"):
        (reference, query), results = split(name), []
        shares = pd.concat([own.obs["cell_type"].value_counts(normalize=True) for own in (reference, query)], axis=1)
        for left_out in shares.index[(shares >= 0.05).all(axis=1)]:
            kept = reference[reference.obs["cell_type"] != left_out]
            obs = labelled(query, fit(kept))
            obs = obs[obs["cell_type"].isin([left_out, *kept.obs["cell_type"].unique()])]
            is_new = obs["cell_type"] == left_out
            auc = roc_auc_score(is_new, -obs["fit_confidence"])
            results.append([auc, obs["fit_novel"][is_new].mean(), obs["fit_novel"][~is_new].mean()])
        rows[name] = [len(results), *np.mean(results, axis=0)]
    return pd.DataFrame(rows, ["types", "AUC", "flagged", "known flagged"]).T


def missing():
    adata, rng, rows = logged(read("kang")), np.random.default_rng(0), {}
    is_query = np.arange(adata.n_obs) % 3 == 0
    reference, turns = fit(adata[~is_query]), rng.random(adata.n_vars)
    for share in (0, 0.3, 0.5, 0.7, 0.85):
        obs = labelled(adata[is_query, turns >= share], reference)
        rows[share] = obs["right"].mean(), obs["fit_confidence"].mean(), obs["fit_novel"].mean()
    return pd.DataFrame(rows, ["accuracy", "confidence", "flagged"]).T.rename_axis("genes absent")


def between():
    adata, rows = logged(read("shalek")), {}
    for time in (2, 4):
        reference, query = (adata[(adata.obs["time"] == time) == own].copy() for own in (False, True))
        scgev.tl.gev_sir(reference, "time")
        scgev.tl.project(query, reference)
        ridge = RidgeCV(np.logspace(0, 5, 11)).fit(reference.to_df(), reference.obs["time"])
        rows[time] = query.obs["gev_sir_pred"].median(), np.median(ridge.predict(query.to_df()))
    return pd.DataFrame(rows, ["gev_sir", "ridge"]).T.rename_axis("hours left out")


if __name__ == "__main__":
    run({own.__name__: own for own in (hidden, novel, missing, between)}, sys.argv[1:])
