"""Seconds for every public call, by shape, storage and number of classes.

Usage: everything.py [cells ...]; by default every shape, which takes about 20 minutes. The table is Markdown, and a
range in it spans dense, CSR and CSC input. Calls that do not read the matrix, such as plots, are timed with CSR only.
"""

import gc
import io
import logging
import sys
import warnings
from functools import partial

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _timing import measure

from scgev import datasets, estimators, get, metrics, pl, pp, tl

# Cells: genes and peaks. The last is wide enough for the code paths of unfiltered data.
SHAPES = {500: (850, 1300), 30_000: (850, 1300), 300_000: (850, 1300), 12_000: (14_000, 33_000)}
N_DONORS = 24
STORAGES = {"CSR": lambda X: X, "CSC": lambda X: X.tocsc(), "dense": lambda X: X.toarray()}
LABELS = {"label_key": "cell_type", "batch_key": "batch"}


def simulate(n_cells, n_classes):
    mdata = datasets.simulate_multiome(n_cells, *SHAPES[n_cells], n_types=n_classes, rna_density=0.11, rng=83)
    parts = {name: ad.AnnData(part.X, var=part.var[[]]) for name, part in mdata.mod.items()}
    counts = ad.concat(parts, axis=1, label="feature_types")
    counts.obs = mdata.obs[["cell_type", "batch", "state"]].copy()
    counts.obs["mouse"] = pd.Categorical(np.arange(n_cells) % N_DONORS)
    counts.obs["treated"] = np.arange(n_cells) % 2 == 0
    return counts


def drawn(figure):
    figure.savefig(io.BytesIO())
    plt.close(figure)


def directions(logs):
    return logs.varm["gev_lda"], logs.varm["gev_cca"]


def calls_on_the_matrix(counts, logs, kept):
    n_genes, labels = SHAPES[logs.n_obs][0], logs.obs["cell_type"].to_numpy()
    genes, peaks = logs.X[:, :n_genes], logs.X[:, n_genes:]
    return {
        "pp.lsi": lambda: pp.lsi(counts),
        "pp.cell_cycle": lambda: pp.cell_cycle(counts),
        "pp.pseudobulk": lambda: kept.update(donors=pp.pseudobulk(counts, "mouse", "cell_type", min_cells=1)),
        "tl.gev_sir": lambda: tl.gev_sir(logs, "state"),
        "tl.gev_lda": lambda: tl.gev_lda(logs, "cell_type"),
        "tl.gev_cca": lambda: tl.gev_cca(logs),
        "tl.scjegnn": lambda: tl.scjegnn(counts, **LABELS),
        "tl.project, gev_lda": lambda: tl.project(logs, logs, "gev_lda"),
        "tl.project, gev_cca": lambda: tl.project(logs, logs, "gev_cca"),
        "tl.project, scjegnn": lambda: tl.project(counts, counts, "scjegnn", key_added="mapped"),
        "GEVSIR.fit": lambda: kept.update(sir=estimators.GEVSIR().fit(logs.X, logs.obs["state"].to_numpy())),
        "GEVSIR.transform": lambda: kept["sir"].transform(logs.X),
        "GEVLDA.fit": lambda: kept.update(lda=estimators.GEVLDA().fit(logs.X, labels)),
        "GEVLDA.predict": lambda: kept["lda"].predict(logs.X),
        "GEVCCA.fit": lambda: kept.update(cca=estimators.GEVCCA().fit(genes, peaks)),
        "GEVCCA.transform": lambda: kept["cca"].transform(genes, peaks),
        "metrics.score_correlation": lambda: metrics.score_correlation(*directions(logs), logs.X),
        "metrics.cell_cycle_conservation": lambda: metrics.cell_cycle_conservation(
            counts, "X_scjegnn", batch_key="batch"
        ),
    }


def calls_on_results(counts, logs, kept):
    donors = kept["donors"]
    cube = donors.X.reshape(donors.n_obs, donors.obsm["n_cells"].shape[1], -1)
    return {
        "tl.dimension_folding": lambda: tl.dimension_folding(donors, "treated"),
        "DimensionFolding.fit": lambda: estimators.DimensionFolding().fit(cube, donors.obs["treated"].to_numpy()),
        "metrics.nmi": lambda: metrics.nmi(counts, "X_scjegnn", "cell_type"),
        "metrics.batch_asw": lambda: metrics.batch_asw(counts, "X_scjegnn", **LABELS),
        "metrics.benchmark": lambda: kept.update(table=metrics.benchmark(counts, "X_scjegnn", **LABELS, panel=False)),
        "metrics.frobenius_distance": lambda: metrics.frobenius_distance(*directions(logs)),
        "metrics.trace_correlation": lambda: metrics.trace_correlation(*directions(logs)),
        "get.loadings": lambda: get.loadings(counts, "scjegnn"),
        "get.summary": lambda: get.summary(counts, "scjegnn"),
        "get.dgl_graph": lambda: get.dgl_graph(counts),
        "pl.scores": lambda: drawn(pl.scores(logs, "gev_lda", show=False)),
        "pl.loadings": lambda: drawn(pl.loadings(logs, "gev_lda", show=False)),
        "pl.spectrum": lambda: drawn(pl.spectrum(logs, "gev_lda", show=False)),
        "pl.cv_curve": lambda: drawn(pl.cv_curve(logs, "gev_lda", show=False)),
        "pl.training": lambda: drawn(pl.training(counts, show=False)),
        "pl.integration": lambda: drawn(pl.integration(counts, show=False)),
        "pl.benchmark": lambda: drawn(pl.benchmark(kept["table"], show=False)),
        "pl.folding": lambda: drawn(pl.folding(donors, show=False)),
        "datasets.simulate_sir": lambda: datasets.simulate_sir(logs.n_obs),
        "datasets.simulate_lda": lambda: datasets.simulate_lda(logs.n_obs // 2),
        "datasets.simulate_cca": lambda: datasets.simulate_cca(logs.n_obs),
        "datasets.simulate_cohort": lambda: datasets.simulate_cohort(20, cells_per_donor=logs.n_obs // 20),
    }


def time_calls(n_cells, n_classes, storages):
    simulated = measure(lambda: simulate(n_cells, n_classes))
    rows = [("datasets.simulate_multiome", "CSR", simulated.seconds)]
    for storage in storages:
        counts, logs, kept = simulated.result.copy(), simulated.result.copy(), {}
        counts.X, logs.X = STORAGES[storage](counts.X), STORAGES[storage](logs.X.log1p())
        for calls in [calls_on_the_matrix, calls_on_results][: 2 if storage == "CSR" else 1]:
            for name, call in calls(counts, logs, kept).items():
                rows.append((name, storage, measure(call).seconds))
                print(n_cells, n_classes, *rows[-1], file=sys.stderr, flush=True)
    return pd.DataFrame(rows, columns=["call", "storage", "seconds"]).assign(cells=n_cells, classes=n_classes)


def span(seconds):
    low, high = (f"{float(f'{value:.2g}'):g}" if value >= 0.01 else "<0.01" for value in (min(seconds), max(seconds)))
    return low if low == high else f"{low} to {high}"


if __name__ == "__main__":
    # The donors' phenotype is noise, and the embedding is scored on labels that it saw: only time matters here.
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    plt.switch_backend("Agg")
    time_calls(500, 3, STORAGES)  # imports
    gc.freeze()
    sizes = [int(size) for size in sys.argv[1:]] or SHAPES
    times = pd.concat([time_calls(size, n_classes, STORAGES) for size in sizes for n_classes in (2, 50)])
    table = times.pivot_table("seconds", "call", ["cells", "classes"], span, sort=False)
    print("| Call |", *(f"{cells:,}, {classes} |" for cells, classes in table.columns))
    for name, row in table.iterrows():
        print(f"| `{name}` |", *(f"{entry} |" for entry in row), flush=True)
    # The panel sees at most 10,000 cells, so one size serves for all larger ones.
    for n_cells in (500, 30_000):
        counts = simulate(n_cells, 10)
        tl.scjegnn(counts, **LABELS)
        seconds = measure(partial(metrics.benchmark, counts, "X_scjegnn", **LABELS)).seconds
        print(f"metrics.benchmark with the scib-metrics panel, {n_cells:,} cells of 10 types: {seconds:.0f} s")
