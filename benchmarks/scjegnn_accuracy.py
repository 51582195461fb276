"""scJEGNN beside PCA + LSI + Harmony on real sets, scored on cells whose labels were hidden.

Usage: scjegnn_accuracy.py [seed ...]
"""

import sys

import pandas as pd
from _embeddings import REAL_SETS, baselines, read_real, scjegnn, score, structure

SEEDS = [int(seed) for seed in sys.argv[1:]] or [201, 202, 203]


def measure(embedding, mdata):
    return score(embedding, mdata) | {"structure": structure(embedding, mdata)}


for name in REAL_SETS:
    mdata = read_real(name)
    embeddings = baselines(mdata) | {"original, labels": scjegnn(mdata, labels=True, flavor="original", rng=SEEDS[0])}
    rows = {method: measure(embedding, mdata) for method, embedding in embeddings.items()}
    for method, labels in {"scjegnn": False, "scjegnn, labels": True}.items():
        runs = pd.DataFrame([measure(scjegnn(mdata, labels=labels, rng=seed), mdata) for seed in SEEDS])
        rows[method] = {**runs.mean(), "worst error": runs["error"].max()}
    print(f"\n{name}\n{pd.DataFrame(rows).T.round(3).to_string()}", flush=True)
