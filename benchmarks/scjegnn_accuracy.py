"""scJEGNN beside PCA + LSI + Harmony on three real sets, scored on cells whose labels were hidden."""

import pandas as pd
from _embeddings import REAL_SETS, baselines, read_real, scjegnn, score

SEEDS = (201, 202, 203)
OURS = {
    "scjegnn, original, labels": {"labels": True, "flavor": "original"},
    "scjegnn": {"labels": False},
    "scjegnn, labels": {"labels": True},
}

for name in REAL_SETS:
    mdata = read_real(name)
    rows = {method: score(embedding, mdata) for method, embedding in baselines(mdata).items()}
    for method, options in OURS.items():
        runs = pd.DataFrame([score(scjegnn(mdata, rng=seed, **options), mdata) for seed in SEEDS])
        rows[method] = {**runs.mean(), "worst error": runs["error"].max()}
    print(f"\n{name}\n{pd.DataFrame(rows).T.round(3).to_string()}", flush=True)
