"""`tl.scjegnn` from counts beside scanpy's PCA and muon's LSI. Usage: scjegnn_speed.py [cells genes peaks]"""

import sys
from functools import partial

import muon
import pandas as pd
import scanpy as sc
from _timing import measure

import scgev


def pca_and_lsi(mdata):
    sc.pp.normalize_total(mdata["rna"], target_sum=1e4)
    sc.pp.log1p(mdata["rna"])
    sc.pp.pca(mdata["rna"], 100)
    muon.atac.pp.tfidf(mdata["atac"])
    muon.atac.tl.lsi(mdata["atac"], n_comps=65)


def main(n_cells=42_492, n_genes=13_431, n_peaks=116_490):
    embed = partial(scgev.tl.scjegnn, batch_key="batch", label_key="cell_type")
    # Large enough to compile the kernels of wide matrices and of approximate neighbours.
    embed(scgev.datasets.simulate_multiome(10_500, 1100, 5000), n_steps=2)
    mdata = scgev.datasets.simulate_multiome(n_cells, n_genes, n_peaks, n_types=22, n_batches=10)
    input_gb = sum(adata.X.data.nbytes + adata.X.indices.nbytes for adata in mdata.mod.values()) / 1e9
    runs = {"scjegnn": measure(partial(embed, mdata))}
    runs["scanpy PCA (100) + muon LSI (65)"] = measure(partial(pca_and_lsi, mdata))
    rows = {
        name: {
            "seconds": run.seconds,
            "x scjegnn": run.seconds / runs["scjegnn"].seconds,
            "GB above input": run.extra_gb,
        }
        for name, run in runs.items()
    }
    print(f"{n_cells:,} x ({n_genes:,} + {n_peaks:,}), {input_gb:.2f} GB")
    print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
