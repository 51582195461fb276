"""Seconds for every public call, by shape, storage and number of classes.

Usage: everything.py [--quick] [cells ...]; by default every shape. The table is Markdown, and a range in it spans
dense, CSR and CSC input. Calls that do not read the matrix, such as plots, are timed with CSR only. `--quick` takes CSR
and ten classes alone. With 30000 and 300000 among the sizes, a last column gives the growth between them.
"""

import gc
import io
import logging
import sys
import warnings

import matplotlib.pyplot as plt
import pandas as pd
from _inputs import LABELS, simulate, widths
from _timing import measure

from scgev import datasets, estimators, get, metrics, pl, pp, tl

SIZES = [500, 30_000, 300_000, 12_000]
STORAGES = {"CSR": lambda X: X, "CSC": lambda X: X.tocsc(), "dense": lambda X: X.toarray()}


def drawn(figure):
    figure.savefig(io.BytesIO())
    plt.close(figure)


def starts(counts):
    """Give each gene a start at one of the peaks."""
    n_genes = widths(counts.n_obs)[0]
    places = counts.var_names[n_genes : 2 * n_genes].str.extract(r"(?P<chrom>.+):(?P<tss>\d+)")
    return places.astype({"tss": int}).assign(gene=counts.var_names[:n_genes])


def directions(logs):
    return logs.varm["gev_lda"], logs.varm["gev_cca"]


def calls_on_the_matrix(counts, logs, kept):
    n_genes, labels = widths(logs.n_obs)[0], logs.obs["cell_type"].to_numpy()
    genes, peaks = logs.X[:, :n_genes], logs.X[:, n_genes:]
    return {
        "pp.lsi": lambda: pp.lsi(counts),
        "pp.cell_cycle": lambda: pp.cell_cycle(counts),
        "pp.pseudobulk": lambda: kept.update(donors=pp.pseudobulk(counts, "mouse", "cell_type", min_cells=1)),
        "tl.gev_sir": lambda: tl.gev_sir(logs, "state"),
        "tl.gev_lda": lambda: tl.gev_lda(logs, "cell_type"),
        "tl.gev_cca": lambda: tl.gev_cca(logs),
        "tl.scjegnn": lambda: tl.scjegnn(counts, **LABELS),
        "pp.feature_graph": lambda: pp.feature_graph(counts, tss=starts(counts), window=10_000),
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
        "get.associations": lambda: get.associations(logs, "gev_lda"),
        "get.dgl_graph": lambda: get.dgl_graph(counts),
        "pl.scores": lambda: drawn(pl.scores(logs, "gev_lda", show=False)),
        "pl.loadings": lambda: drawn(pl.loadings(logs, "gev_lda", show=False)),
        "pl.spectrum": lambda: drawn(pl.spectrum(logs, "gev_lda", show=False)),
        "pl.cv_curve": lambda: drawn(pl.cv_curve(logs, "gev_lda", show=False)),
        "pl.trends": lambda: drawn(pl.trends(logs, "gev_sir", show=False)),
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
    time_calls(500, 3, ["CSR", "dense"])  # imports
    gc.freeze()
    sizes = [int(size) for size in sys.argv[1:] if size.isdigit()] or SIZES
    classes, storages = ((10,), ["CSR"]) if "--quick" in sys.argv else ((2, 50), STORAGES)
    times = pd.concat([time_calls(size, n_classes, storages) for size in sizes for n_classes in classes])
    table = times.pivot_table("seconds", "call", ["cells", "classes"], span, sort=False)
    table.columns = [f"{cells:,}, {n_classes}" for cells, n_classes in table.columns]
    if {30_000, 300_000} <= set(sizes):
        totals = times.pivot_table("seconds", "call", "cells", "sum")
        table["growth"] = (totals[300_000] / totals[30_000]).round(1)
    print("| Call |", *(f"{column} |" for column in table.columns))
    for name, row in table.iterrows():
        print(f"| `{name}` |", *(f"{entry} |" for entry in row), flush=True)
