"""Time and memory of dimension folding: python benchmarks/folding_speed.py."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scanpy as sc
from _timing import median_of

import scgev
from scgev.estimators import DimensionFolding

EEG = Path(__file__).parents[2] / "shared" / "data" / "eeg_alcohol_61.npz"


def main():
    warnings.filterwarnings("ignore", "Nothing was found")
    cells = scgev.datasets.simulate_cohort(60, 15, 2000, cells_per_donor=500)
    donors = scgev.pp.pseudobulk(cells, "donor", "cell_type")
    calls = {
        "pseudobulk, 30,000 x 2,000": partial(scgev.pp.pseudobulk, cells, "donor", "cell_type"),
        "sc.get.aggregate, sums only": partial(sc.get.aggregate, cells, ["donor", "cell_type"], "sum"),
    }
    for method in ["sir", "save", "dr"]:
        calls[f"{method}, 60 x 15 x 2,000, with CV"] = partial(
            scgev.tl.dimension_folding, donors, "condition", method=method
        )
        if EEG.exists():
            eeg = np.load(EEG)
            calls[f"{method}, EEG, ranks (1, 2)"] = partial(DimensionFolding(method, (1, 2)).fit, eeg["X"], eeg["y"])
    X = np.random.default_rng(0).normal(size=(500, 10, 10))
    for method in ["opg", "mave"]:
        fit = DimensionFolding(method, (1, 2)).fit
        calls[f"{method}, 500 x 10 x 10, ranks (1, 2)"] = partial(fit, X, X[:, 0, 0] + X[:, 0, 1] ** 2)
    runs = {name: median_of(call) for name, call in calls.items()}
    table = pd.DataFrame({name: {"seconds": run.seconds, "extra GB": run.extra_gb} for name, run in runs.items()})
    print(table.T.round(2).to_string())


if __name__ == "__main__":
    main()
