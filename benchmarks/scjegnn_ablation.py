"""What each stage and each loss of scJEGNN adds: the error with that part taken out.

Usage: scjegnn_ablation.py [seed ...]
"""

import sys
from dataclasses import replace

import pandas as pd
from _embeddings import REAL_SETS, hide_labels, read_real, scjegnn, score

import scgev
from scgev._embed import FLAVORS

# Each entry says whether labels are given, and which settings change.
VARIANTS = {
    "Without labels": (False, {}),
    "  no batch offsets": (False, {"batch_offsets": False}),
    "  no damping of strong components": (False, {"flatten": False}),
    "  with cell-cell edges": (False, {"n_neighbors": 15}),
    "  no network": (False, {"cross_modal_gain": 0.0}),
    "With labels": (True, {}),
    "  no class probabilities": (True, {"label_gain": 0.0}),
    "  no shares by batch": (True, {"adapt_shares": False}),
    "  no discount within types": (True, {"type_discount": 0.0}),
}


def error(data, labels, changes, seed):
    FLAVORS["variant"] = replace(FLAVORS["default"], **changes)
    return score(scjegnn(data, labels=labels, flavor="variant", rng=seed), data)["error"]


if __name__ == "__main__":
    runs = []
    for seed in [int(seed) for seed in sys.argv[1:]] or [201]:
        sets = {name: read_real(name) for name in REAL_SETS}
        sets["Simulated"] = hide_labels(scgev.datasets.simulate_multiome(4000, rng=seed))
        errors = {name: {key: error(data, *own, seed) for key, own in VARIANTS.items()} for name, data in sets.items()}
        runs.append(pd.DataFrame(errors))
    table = sum(runs) / len(runs)
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())
