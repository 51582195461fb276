"""Cross-validation folds over independent units: cells, or samples where they are named."""

import numpy as np
import pandas as pd


def assign_folds(
    response: np.ndarray, n_folds: int, order: np.ndarray, *, nominal: bool, samples: np.ndarray | None = None
) -> np.ndarray:
    """Return each row's fold, balanced over the response, with every sample in one fold.

    `order` is a random permutation of the rows and the only source of chance: how classes and samples are coded
    does not matter. With fewer units than `n_folds` there is one fold for each unit.
    """
    units = np.arange(len(order)) if samples is None else pd.factorize(samples[order])[0]
    values = pd.factorize(response[order])[0] if nominal else response[order]
    if nominal:
        strata = values[np.unique(units, return_index=True)[1]]
    else:  # a unit's stratum is its block of n_folds neighbours in the response
        means = np.bincount(units, values) / np.bincount(units)
        strata = np.argsort(np.argsort(means, kind="stable")) // n_folds
    dealt = np.argsort(np.argsort(strata, kind="stable")) % n_folds
    folds = np.empty(len(order), np.int64)
    folds[order] = dealt[units]
    return folds
