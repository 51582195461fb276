"""The evidence for a fit."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from .._slots import Data, read_fit


def summary(data: Data | Mapping[str, Any], key: str | None = None) -> pd.Series:
    """Return the evidence for a fit.

    Parameters
    ----------
    data
        The fitted object, or just its ``uns[key]``.
    key
        The fit's key in ``uns``. It can be left out where there is only one.

    Returns
    -------
    The cells and samples used, the features selected, held-out performance beside a trivial baseline, ``supported``,
    and each component's correlation with depth. Each method's page defines its entries.

    Examples
    --------
    >>> import scanpy as sc, scgev
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgev.tl.gev_lda(adata, "bulk_labels")
    >>> scgev.get.summary(adata, "gev_lda")["supported"]
    True
    """
    fit = read_fit(data, key)
    return pd.Series(fit["summary"], dtype=object, name=fit["key"])[fit["summary_order"]]
