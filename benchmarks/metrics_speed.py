"""The three NeurIPS 2021 metrics beside scanpy and scikit-learn: python benchmarks/metrics_speed.py [cells]."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scanpy as sc
from _timing import measure

import scgev

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import oracles


def prepared(n_obs):
    adata = scgev.datasets.simulate_multiome(n_obs, 13_431, 0, n_types=22, n_batches=10)["rna"]
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    scgev.pp.cell_cycle(adata)
    scgev.pp.lsi(adata, 39, key_added="embedding")
    return adata


def ours(adata):
    table = scgev.metrics.benchmark(adata, "embedding", label_key="cell_type", batch_key="batch", panel=False)
    return table.iloc[0, :3].tolist()


def peer(adata, resolutions):
    return [
        oracles.nmi(adata, "embedding", resolutions),
        oracles.cell_cycle_conservation(adata, "embedding"),
        oracles.batch_asw(adata, "embedding"),
    ]


if __name__ == "__main__":
    warm = prepared(11_000)  # large enough to compile the approximate neighbours
    ours(warm)
    peer(warm, [1.0])
    adata = prepared(int(sys.argv[1]) if sys.argv[1:] else 42_492)
    runs = {"scgev": measure(lambda: ours(adata)), "peer": measure(lambda: peer(adata, list(np.arange(1, 21) / 10)))}
    columns = ["nmi", "cell_cycle_conservation", "batch_asw", "seconds"]
    table = pd.DataFrame({name: [*run.result, run.seconds] for name, run in runs.items()}, columns).T
    print(table.round(3).to_string(), f"ratio {runs['peer'].seconds / runs['scgev'].seconds:.1f}", sep="\n")
