"""Links that `tl.links` calls on real data beside decoys, and with `--speed` its time at the thesis's size."""

import sys
from pathlib import Path

import mudata as md
import numpy as np
import pandas as pd
from _timing import measure
from scipy import sparse, stats

import scgev

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SETS = {"SNARE-seq": ("snare_cortex_rna_atac", "mm10"), "A549": ("scicar_a549_time", "hg19")}


def set_edges(mdata, genes, peaks):
    edges = sparse.csr_matrix((np.ones(len(genes)), (genes, peaks + mdata["rna"].n_vars)), (mdata.n_vars,) * 2)
    mdata.varp["tested"] = edges + edges.T


def like(values, positions, rng, n_draws=1):
    """Draw features within 100 places of each by `values`."""
    order = np.lexsort((rng.random(len(values)), values))
    steps = rng.integers(1, 101, (len(positions), n_draws)) * rng.choice([-1, 1], (len(positions), n_draws))
    return order[np.abs(len(values) - 1 - np.abs(len(values) - 1 - np.argsort(order)[positions, None] - steps))]


def z_test(mdata, genes, peaks, accessibility, rng):
    """The usual test: a correlation as a z-score against 200 peaks of like accessibility."""
    counts, detected = sparse.csr_array(mdata["rna"].X), sparse.csr_array(mdata["atac"].X > 0, dtype=np.float32)
    logs = stats.zscore(np.log1p(1e4 * counts.toarray() / counts.sum(axis=1)[:, None])).astype(np.float32)
    correlations = np.nan_to_num(detected.T @ logs / np.sqrt(accessibility * (1 - accessibility) + 1e-9)[:, None])
    null = correlations[like(accessibility, peaks, rng, 200), genes[:, None]]
    z = (correlations[peaks, genes] - null.mean(axis=1)) / (null.std(axis=1) + 1e-9)
    return stats.false_discovery_control(2 * stats.norm.sf(np.abs(z))) < 0.05


def called(mdata, genes, peaks, seed):
    set_edges(mdata, genes, peaks)
    scgev.tl.links(mdata, feature_graph_key="tested", rng=seed)
    table = scgev.get.associations(mdata, "links").set_index(["feature", "partner"])
    return table["selected"].loc[list(zip(mdata["rna"].var_names[genes], mdata["atac"].var_names[peaks], strict=True))]


def accuracy():
    rows = []
    for name, (file, genome) in SETS.items():
        mdata = md.read(DATA / f"{file}.h5mu")
        scgev.pp.feature_graph(
            mdata, tss=pd.read_csv(next((DATA / "priors").glob(f"tss_{genome}*")), sep=None, engine="python")
        )
        n_genes = mdata["rna"].n_vars
        genes, peaks = sparse.coo_array(mdata.varp["feature_graph"][:n_genes, n_genes:]).coords
        expression, accessibility = (np.ravel((mdata[own].X > 0).mean(axis=0)) for own in ("rna", "atac"))
        for seed in range(3):
            rng = np.random.default_rng(seed)
            decoys = {
                "peak": (genes, like(accessibility, peaks, rng)[:, 0]),
                "gene": (like(expression, genes, rng)[:, 0], peaks),
            }
            for kind, (decoy_genes, decoy_peaks) in decoys.items():
                pairs = np.r_[genes, decoy_genes], np.r_[peaks, decoy_peaks]
                calls = {"tl.links": called(mdata, *pairs, seed), "z-score": z_test(mdata, *pairs, accessibility, rng)}
                for method, own in calls.items():
                    real, decoy = np.asarray(own).reshape(2, -1).sum(axis=1)
                    rows.append(
                        {
                            "set": name,
                            "random": kind,
                            "test": method,
                            "edges": len(genes),
                            "real": real,
                            "decoys": decoy,
                        }
                    )
    print(pd.DataFrame(rows).groupby(["set", "random", "test"], sort=False).mean().round().astype(int))


def speed():
    mdata, rng = scgev.datasets.simulate_multiome(42_492, 13_431, 116_490), np.random.default_rng(0)
    set_edges(mdata, rng.integers(13_431, size=500_000), rng.integers(116_490, size=500_000))
    run = measure(lambda: scgev.tl.links(mdata, feature_graph_key="tested"))
    print(f"500,000 edges: {run.seconds:.1f} s, {run.extra_gb:.1f} GB above the input")


if __name__ == "__main__":
    speed() if "--speed" in sys.argv else accuracy()
