"""What each stage and each loss of scJEGNN adds: the error with that part taken out."""

from dataclasses import replace

import pandas as pd
from _embeddings import REAL_SETS, embedding_score, hide_labels, read_real, scjegnn

import scgev
from scgev._embed import FLAVORS

SEEDS = (201, 202, 203)
# Each entry says whether labels are given, and which settings change.
VARIANTS = {
    "Without labels": (False, {}),
    "  no batch offsets": (False, {"batch_offsets": False}),
    "  no cell-cell edges": (False, {"n_neighbors": 0}),
    "  no network": (False, {"cross_modal_gain": 0.0}),
    "  no network, published LSI": (False, {"cross_modal_gain": 0.0, "denoise": False}),
    "With labels": (True, {}),
    "  no reconstruction loss": (True, {"reconstruction": 0.0, "cross_modal_gain": 0.0}),
    "  no discount within types": (True, {"type_discount": 0.0}),
    "  no cell-cycle loss": (True, {"cell_cycle": 0.0}),
    "  plus the random-batch loss": (True, {"random_batch": 1.0}),
}


def error(mdata, labels, changes, seed):
    FLAVORS["variant"] = replace(FLAVORS["default"], **changes)
    embedding = scjegnn(mdata, labels=labels, flavor="variant", rng=seed)
    return embedding_score.score(embedding, mdata.obs, mdata.obs["hidden"].to_numpy())["error"]


real = {name: read_real(name) for name in REAL_SETS}
simulated = {seed: hide_labels(scgev.datasets.simulate_multiome(4000, rng=seed)) for seed in SEEDS}
rows = {}
for variant, (labels, changes) in VARIANTS.items():
    runs = [
        {name: error(mdata, labels, changes, seed) for name, mdata in (real | {"Simulated": simulated[seed]}).items()}
        | {
            "cell cycle conserved": scgev.metrics.cell_cycle_conservation(
                simulated[seed], "X_scjegnn", batch_key="batch"
            )
        }
        for seed in SEEDS
    ]
    rows[variant] = pd.DataFrame(runs).mean()
print(pd.DataFrame(rows).T.round(3).to_string())
