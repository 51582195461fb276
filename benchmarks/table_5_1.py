"""Table 5.1 of Molho (2022) on the NeurIPS 2021 multiome: python benchmarks/table_5_1.py [--small].

The full data are a download of several GB; --small takes a draw of 500 cells, which has no cell-cycle genes.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import scanpy as sc

import scgev

METRICS = ["nmi", "cell_cycle_conservation", "batch_asw", "average"]
PRINTED = {
    "Baseline": (0.6502, 0.8259, 0.7178, 0.7313),
    "GLUE": (0.7754, 0.8355, 0.9100, 0.8403),
    "JAE": (0.7723, 0.9195, 0.8898, 0.8610),
    "scJEGNN": (0.8057, 0.9204, 0.9112, 0.8791),
}


def joined_pca(mdata):
    parts = []
    for adata in mdata.mod.values():
        logged = sc.pp.log1p(sc.pp.normalize_total(adata, target_sum=1e4, out=True).normalized)
        parts.append(sc.pp.pca(logged, 50))
    return np.hstack(parts)


def scores(mdata, hidden):
    """Fit without the hidden cells' labels and read NMI on those cells, or on all where none is hidden."""
    mdata.obs["visible"] = mdata.obs["cell_type"].mask(hidden)
    for flavor in ("original", "default"):
        scgev.tl.scjegnn(mdata, batch_key="batch", label_key="visible", flavor=flavor, key_added=flavor)
    keys = ["Baseline", "original", "default"]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*was trained on the labels")  # the table has a column for that
        table = scgev.metrics.benchmark(mdata, keys, label_key="cell_type", batch_key="batch", panel=False)
    if hidden.any():
        unseen = scgev.metrics.benchmark(mdata, keys, label_key="cell_type", mask_obs=hidden, panel=False)
        table[["nmi", "labels_seen"]] = unseen[["nmi", "labels_seen"]]
        table["average"] = table[METRICS[:3]].mean(axis=1)
    return table


def table_5_1(mdata):
    mdata.obsm["Baseline"] = joined_pca(mdata)
    batches = sorted(mdata.obs["batch"].unique())
    hidden = mdata.obs["batch"].isin(batches[len(batches) * 5 // 8 :]).to_numpy()
    return pd.concat(
        {
            "as printed (42,492 cells)": pd.DataFrame(PRINTED, METRICS).T,
            "all labels seen, as published": scores(mdata, np.zeros_like(hidden)),
            "NMI on hidden labels": scores(mdata, hidden),
        }
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    load = scgev.datasets.bmmc_multiome_small if parser.parse_args().small else scgev.datasets.bmmc_multiome
    print(table_5_1(load()).round(3).to_string())
