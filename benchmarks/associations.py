"""Tests of single genes: effects planted in real cohorts, beside pyDESeq2, and conditions shuffled among donors.

Usage: associations.py [planted] [peer] [shuffled]
"""

import sys
import time

import numpy as np
import pandas as pd
from _real import logged, read, run
from evidence_score import plant, score

import scgev

SEEDS = range(10)


def folding(cells):
    donors = scgev.pp.pseudobulk(cells, "donor", "cell_type")
    scgev.tl.dimension_folding(donors, "condition")
    return scgev.get.associations(donors).set_index("feature")["padj"]


def lda(cells):
    cells = logged(cells)
    scgev.tl.gev_lda(cells, "condition")
    return scgev.get.associations(cells).set_index("feature")["padj"]


def pydeseq2(cells):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    sums = cells.to_df().groupby(cells.obs["donor"], observed=True).sum().astype(int)
    metadata = cells.obs.groupby("donor", observed=True)[["condition"]].first()
    data = DeseqDataSet(counts=sums, metadata=metadata, design="~condition", quiet=True, n_cpus=1)
    data.deseq2()
    stats = DeseqStats(data, contrast=["condition", "treated", "control"], quiet=True, n_cpus=1)
    stats.summary()
    return stats.results_df["padj"]


def planted(methods=(folding, lda)):
    rows = {}
    for name in ("velmeshev", "liu"):
        adata = read(name)
        for method in methods:
            results = []
            for cells, changed in (plant(adata, seed) for seed in SEEDS):
                start = time.process_time()
                results.append([*score(method(cells), changed), time.process_time() - start])
            rows[name, method.__name__] = [*np.mean(results, axis=0)[:2], np.median(results, axis=0)[2]]
    return pd.DataFrame(rows, ["false share", "power", "CPU seconds"]).T


def shuffled():
    cells = read("velmeshev")
    donors, logs = scgev.pp.pseudobulk(cells, "donor", "cell_type"), logged(cells)
    conditions, calls = donors.obs["condition"].copy(), []
    for seed in range(300):
        donors.obs["condition"] = np.random.default_rng(seed).permutation(conditions)
        logs.obs["condition"] = donors.obs["condition"].loc[logs.obs["donor"].astype(str)].to_numpy()
        scgev.tl.dimension_folding(donors, "condition", n_comps=(1, 1), shrinkage=0.9, max_features=None)
        scgev.tl.gev_lda(logs, "condition", penalty=0.5)
        calls.append([(scgev.get.associations(own)["padj"] <= 0.05).any() for own in (donors, logs)])
    return pd.Series(np.mean(calls, axis=0), ["folding", "lda"], name="runs that call any gene")


if __name__ == "__main__":
    run({"planted": planted, "peer": lambda: planted([pydeseq2]), "shuffled": shuffled}, sys.argv[1:])
