"""Accuracy of dimension folding: python benchmarks/folding_accuracy.py [envelope mean eeg cohort null liu]."""

import logging
import sys
import warnings
from pathlib import Path

import mudata
import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedGroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import scgev
from scgev.estimators import DimensionFolding
from scgev.metrics import frobenius_distance

DATA = Path(__file__).parents[2] / "shared" / "data"
FIRST_SEED = 1000


def distances(method, X, y, ranks):
    """FD² of the folded and of the vectorised form to the leading ranks[0] x ranks[1] block."""
    truth = np.kron(np.eye(X.shape[1], ranks[0]), np.eye(X.shape[2], ranks[1]))
    folded = DimensionFolding(method, ranks).fit(X, y)
    flat = DimensionFolding(method, (truth.shape[1], 1)).fit(X.reshape(len(X), -1, 1), y)
    return {
        "folded": frobenius_distance(np.kron(folded.left_, folded.right_), truth),
        "vectorised": frobenius_distance(flat.left_, truth),
    }


def envelope():
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + 30):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(500, 10, 10)), rng.integers(2, size=500)
        X[:, [0, 1], [0, 1]] += y[:, None]
        X[:, [0, 1], [1, 0]] *= np.sqrt(np.where(y, 1.5, 0.1))[:, None]
        for method in ["save", "dr"]:
            found = DimensionFolding(method).fit(X, y).n_components_ == (2, 2)
            rows.append({"method": method, **distances(method, X, y, (2, 2)), "ranks found": found})
    return pd.DataFrame(rows).groupby("method").mean()


def mean():
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + 20):
        rng = np.random.default_rng(seed)
        X, noise = rng.normal(size=(200, 5, 5)), 0.2 * rng.normal(size=200)
        a, b, c, d = X[:, :2, :2].reshape(200, 4).T
        models = {"ratio": (a / (0.5 + (b + 1.5) ** 2), (1, 2)), "sum": (np.sin(a) + b**2 + c * d, (2, 2))}
        for name, (signal, ranks) in models.items():
            for method in ["opg", "mave"]:
                rows.append({"model": name, "method": method, **distances(method, X, signal + noise, ranks)})
    return pd.DataFrame(rows).groupby(["model", "method"]).mean()


def eeg():
    data, folds = np.load(DATA / "eeg_alcohol_61.npz"), RepeatedStratifiedKFold(n_repeats=10, random_state=FIRST_SEED)
    X, y = data["X"], data["y"]
    accuracy = {}
    for method in ["sir", "dr", "save"]:
        model = make_pipeline(DimensionFolding(method, (1, 2)), LinearDiscriminantAnalysis())
        accuracy[f"folded {method}"] = cross_val_score(model, X, y, cv=folds).mean()
    flat = make_pipeline(StandardScaler(), LogisticRegression())
    accuracy["flattened logistic"] = cross_val_score(flat, X.reshape(len(X), -1), y, cv=folds).mean()
    return pd.Series(accuracy, name="accuracy").to_frame()


def fitted_cohort(seed, **design):
    donors = scgev.pp.pseudobulk(scgev.datasets.simulate_cohort(**design, rng=seed), "donor", "cell_type")
    scgev.tl.dimension_folding(donors, "condition")
    return donors


def cohort():
    """The same effect in every type: the reported weights beside the factor A."""
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + 20):
        donors = fitted_cohort(seed, n_donors=60, effects=[0.4] * 6)
        fit = donors.uns["folding"]
        for name, weights in [("weights", fit["groups"]["weights"][:, 0]), ("factor A", fit["left"][:, 0])]:
            abundance = spearmanr(weights, donors.obsm["n_cells"].sum()).statistic
            rows.append({"of": name, "smallest / largest": weights.min() / weights.max(), "Spearman": abundance})
    return pd.DataFrame(rows).groupby("of").mean()


def null():
    """No effect on expression; with `composition`, half the types are seven times rarer in cases."""
    rows = []
    for composition in [0, -2]:
        for seed in range(FIRST_SEED, FIRST_SEED + 100):
            summary = scgev.get.summary(fitted_cohort(seed, effects=[0] * 6, composition=composition))
            rows.append({"composition": composition, **summary[["supported", "held_out_auc"]]})
    return pd.DataFrame(rows).groupby("composition").mean()


def liu():
    """Nested: every choice is made within the training donors, and each side is pooled on its own."""
    cells = mudata.read_h5mu(DATA / "liu_covid_cite.h5mu")
    samples = scgev.pp.pseudobulk(cells, "sample", "cell_type")
    severe, counts = (samples.obs["condition"] == "Severe").to_numpy(), samples.obsm["n_cells"].to_numpy()
    tools = {"dimension_folding": scgev.tl.dimension_folding, "gev_lda, flattened": scgev.tl.gev_lda}
    scgev.tl.scjegnn(cells, batch_key="batch", label_key="cell_type")  # sees no phenotype
    embedded, rows = scgev.pp.pseudobulk(cells, "sample", "cell_type", obsm="X_scjegnn"), []
    for seed in range(FIRST_SEED, FIRST_SEED + 5):
        chance = pd.DataFrame(0.0, range(samples.n_obs), [*tools, "folding, embedding", "cell counts, logistic"])
        folds = StratifiedGroupKFold(shuffle=True, random_state=seed)
        for train, test in folds.split(counts, severe, samples.obs["donor"]):
            held_out = cells.obs["sample"].isin(samples.obs_names[test]).to_numpy()
            reference = scgev.pp.pseudobulk(cells, "sample", "cell_type", mask_obs=~held_out)
            query = samples[test].copy()
            # gev_lda reads no missing marks, so its missing slots get the training mean.
            missing = query.obsm["n_cells"][query.var["group"]].to_numpy() < 10
            query.X = np.where(missing, reference.X.mean(axis=0), query.X)
            cases = [(tool, reference, query) for tool in tools.values()]
            cases.append((scgev.tl.dimension_folding, embedded[train].copy(), embedded[test].copy()))
            for column, (tool, reference, query) in enumerate(cases):
                tool(reference, "condition", sample_key="donor", key_added="fit")
                scgev.tl.project(query, reference, "fit")
                confidence = query.obs["fit_confidence"].to_numpy(float).clip(min=1e-9)
                chance.iloc[test, column] = (1 + np.where(query.obs["fit_pred"] == "Severe", 1, -1) * confidence) / 2
            model = make_pipeline(StandardScaler(), LogisticRegression()).fit(counts[train], severe[train])
            chance.iloc[test, -1] = model.predict_proba(counts[test])[:, 1]
        for name, own in chance.items():
            balanced = balanced_accuracy_score(severe, own > 0.5)
            rows.append({"method": name, "balanced accuracy": balanced, "AUC": roc_auc_score(severe, own)})
    return pd.DataFrame(rows).groupby("method").mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    tables = {table.__name__: table for table in [envelope, mean, eeg, cohort, null, liu]}
    for name in sys.argv[1:] or tables:
        print(f"\n{name}\n{tables[name]().round(3).to_string()}", flush=True)
