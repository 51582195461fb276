"""The weight of each feature in a fit."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._slots import Data, read_fit

_COLUMN_NAMES = {"weights": "weight", "correlations": "correlation"}


def loadings(
    data: Data | Mapping[str, Any],
    key: str | None = None,
    *,
    component: int | None = None,
    of: Literal["features", "groups"] = "features",
) -> pd.DataFrame:
    """Return every feature's weight in a fit, and its correlation with each score.

    A sparse fit keeps one of several correlated genes, so its weights give a panel and not a list of markers. Rank by a
    ``correlation`` column for markers and for enrichment.

    Parameters
    ----------
    data
        The fitted object, or just its ``uns[key]``.
    key
        The fit's key in ``uns``. It can be left out where there is only one.
    component
        Keep and rank by one component, counted from 1.
    of
        ``"groups"`` gives the cell types of a :func:`~scgev.tl.dimension_folding` fit.

    Returns
    -------
    A table indexed by name, in falling order of ``importance``.

    ``importance``
        The length of the feature's standardised weights; 0 if it was not selected.
    ``weight_1``, ``correlation_1``, ...
        For each component, the weight of the standardised feature and its correlation with the score.
    ``modality``, ``frequency``, ...
        Whatever else the fit stored for each feature. A local fit has a row for each ``patch``.

    Examples
    --------
    >>> import scanpy as sc, scgev
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgev.tl.gev_lda(adata, "bulk_labels")
    >>> scgev.get.loadings(adata, "gev_lda", component=1).columns[:3].tolist()
    ['importance', 'weight_1', 'correlation_1']
    """
    fit = read_fit(data, key)
    if of not in ("features", "groups") or of not in fit:
        raise ValueError(f"A fit of {fit['method']} has no loadings of {of!r}.")
    stored = fit[of]
    if "patches" not in fit:
        return _table(stored, component, of)
    patches = (
        {name: own[number] if own.ndim > 1 else own for name, own in stored.items()}
        | {"patch": np.full(len(stored["names"]), patch)}
        for number, patch in enumerate(fit["patches"])
    )
    return pd.concat([_table(own, component, of) for own in patches]).sort_values(
        "importance", ascending=False, kind="stable"
    )


def _table(stored: Mapping[str, np.ndarray], component: int | None, of: str) -> pd.DataFrame:
    n_comps = stored["weights"].shape[1]
    if component is not None and component not in range(1, n_comps + 1):
        raise ValueError(f"component must be between 1 and {n_comps}, not {component}.")
    chosen = list(range(n_comps)) if component is None else [component - 1]
    # Files do not keep the order of keys.
    others = sorted(stored.keys() - {"names", *_COLUMN_NAMES})
    columns = {"importance": np.linalg.norm(stored["weights"][:, chosen], axis=1)}
    for name in [*_COLUMN_NAMES, *others]:
        if stored[name].ndim == 1:
            columns[name] = stored[name]
        else:
            columns |= {f"{_COLUMN_NAMES.get(name, name)}_{k + 1}": stored[name][:, k] for k in chosen}
    strongest = np.abs(stored["correlations"][:, chosen]).max(axis=1, initial=0)
    table = pd.DataFrame(columns, index=pd.Index(stored["names"], name=of.removesuffix("s")))
    return table.iloc[np.lexsort((-strongest, -columns["importance"]))]
