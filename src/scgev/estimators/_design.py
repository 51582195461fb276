"""The design of an estimator's fit, from plain arrays."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length

from .._validate.design import Design, Kind, are_codes


def design_of(
    response: np.ndarray,
    kind: Kind | None,
    groups: ArrayLike | None,
    covariates: ArrayLike | None,
    rng: np.random.Generator,
) -> Design:
    """Code the groups, and expand covariates that are integer codes to indicators."""
    check_consistent_length(response, groups, covariates)
    samples = None if groups is None else pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
    if samples is not None and not samples.any():
        raise ValueError("groups has one value, so nothing can be held out. Leave it out.")
    adjusted = None
    if covariates is not None:
        columns = check_array(np.column_stack([np.asarray(covariates)]), dtype=float).T
        adjusted = np.hstack(
            [own[:, None] == np.unique(own) if are_codes(own) else own[:, None] for own in columns], dtype=float
        )
    return Design(rng.permutation(len(response)), response, kind, samples, adjusted, row_name="row")
