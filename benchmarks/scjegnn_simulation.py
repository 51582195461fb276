"""scJEGNN on simulated multiomes: error, the thesis's metrics, unnamed states, and mapping new batches."""

import sys

import numpy as np
import pandas as pd
from _embeddings import baselines, hide_labels, scjegnn, score
from mudata import MuData
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import scgev

N_CELLS = 4000


def simulate(seed, **options):
    return hide_labels(scgev.datasets.simulate_multiome(N_CELLS, rng=seed, **options))


def subset(mdata, cells, modalities=("rna", "atac")):
    part = MuData({name: mdata[name][np.asarray(cells)].copy() for name in modalities})
    part.obs = mdata.obs[np.asarray(cells)].copy()
    return part


def neighbor_f1(embedding, members):
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return f1_score(members, cross_val_predict(KNeighborsClassifier(15), embedding, members, cv=folds))


def accuracy(mdata):
    hidden = mdata.obs[mdata.obs["hidden"]]
    return (hidden["scjegnn_pred"].astype(str) == hidden["cell_type"].astype(str)).mean()


def compare(mdata, seed):
    embeddings = baselines(mdata) | {
        "scjegnn, original, labels": scjegnn(mdata, labels=True, flavor="original", rng=seed),
        "scjegnn": scjegnn(mdata, labels=False, rng=seed),
        "scjegnn, labels": scjegnn(mdata, labels=True, rng=seed),
    }
    mdata.obsm.update(embeddings)
    keys = {"label_key": "cell_type", "batch_key": "batch", "mask_obs": "hidden"}
    table = scgev.metrics.benchmark(mdata, list(embeddings), panel=False, **keys).drop(columns="labels_seen")
    table.insert(0, "error", [score(embedding, mdata)["error"] for embedding in embeddings.values()])
    table["cycling F1"] = [neighbor_f1(embedding, mdata.obs["cycling"]) for embedding in embeddings.values()]
    return table


def mapping(mdata, seed):
    hidden, rows = mdata.obs["hidden"], {}
    for name, modalities in {"both": ("rna", "atac"), "RNA": ("rna",)}.items():
        scjegnn(mdata, labels=True, modalities=modalities, rng=seed)
        rows[f"accuracy, one fit on {name}"] = accuracy(mdata)
        if name == "both":
            reference = subset(mdata, ~hidden)
            scjegnn(reference, labels=True, rng=seed)
        query = subset(mdata, hidden, modalities)
        scgev.tl.project(query, reference, "scjegnn")
        rows[f"accuracy, projected from {name}"] = accuracy(query)
    return rows


def unnamed_type(mdata, seed):
    """Take the types at the quartiles of abundance in turn: withhold one's labels, or keep it in one batch only."""
    by_size, rows = mdata.obs["cell_type"].value_counts().index, []
    for name in by_size[[len(by_size) // 4, len(by_size) // 2, 3 * len(by_size) // 4]]:
        members = mdata.obs["cell_type"] == name
        withheld = mdata.copy()
        withheld.obs["visible"] = mdata.obs["visible"].mask(members)
        embedding, unlabelled = scjegnn(withheld, labels=True, rng=seed), withheld.obs["visible"].isna()
        confidence = withheld.obs["scjegnn_confidence"]
        alone = subset(mdata, ~members | (mdata.obs["batch"] == mdata.obs["batch"][members].mode()[0]))
        lonely = alone.obs["cell_type"] == name
        rows.append(
            {
                "withheld type, F1": neighbor_f1(embedding, members),
                "withheld type, AUC of low confidence": roc_auc_score(members[unlabelled], -confidence[unlabelled]),
                "type in one batch, F1": neighbor_f1(scjegnn(alone, labels=False, rng=seed), lonely),
                "type in one batch, F1 of Harmony": neighbor_f1(baselines(alone)["PCA + LSI + Harmony"], lonely),
            }
        )
    return dict(pd.DataFrame(rows).mean())


def no_batch_effect(seed):
    mdata = simulate(seed, batch_effect=0)
    corrected = score(scjegnn(mdata, labels=False, rng=seed), mdata)["error"]
    scgev.tl.scjegnn(mdata, rng=seed)
    untouched = score(mdata.obsm["X_scjegnn"], mdata)["error"]
    return {"no batch effect, error with batch_key": corrected, "no batch effect, error without": untouched}


if __name__ == "__main__":
    tables, checks = [], {}
    for seed in [int(seed) for seed in sys.argv[1:]] or [201, 202, 203]:
        tables.append(compare(simulate(seed), seed))
        checks[seed] = mapping(simulate(seed), seed) | unnamed_type(simulate(seed), seed) | no_batch_effect(seed)
    print(pd.concat(tables).groupby(level=0, sort=False).mean().round(3).to_string())
    print(pd.DataFrame(checks).assign(mean=lambda table: table.mean(axis=1)).round(3).to_string())
