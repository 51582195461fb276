"""The evidence for a fit."""

from collections.abc import Mapping
from string import digits
from typing import Any

import pandas as pd

from .._slots import Data, read_fit


def summary(data: Data | Mapping[str, Any], key: str | None = None, *, full: bool = False) -> pd.Series:
    """Return the evidence for a fit.

    Parameters
    ----------
    data
        The fitted object, or just its ``uns[key]``.
    key
        The fit's key in ``uns``. It can be left out where there is only one.
    full
        Add the entries of the later components, such as ``depth_correlation_3``.

    Returns
    -------
    For every method, with the meaning that :doc:`/methods/evidence` gives:

    ``supported``, ``p_value``, and if not supported the ``reason``
        The verdict. Both are None for a fit that has nothing to test, such as LSI.
    ``unit``, ``n_samples``
        What the test counts, a column of ``obs`` or ``"cell"``, and how many there are.
    ``held_out``, ``held_out_accuracy``, ``baseline_accuracy``, ...
        What each fold holds out whole, and the performance there beside a trivial baseline.
    ``depth_correlation_1``, ``max_depth_correlation``
        The correlation with depth of the first score, and the strongest of any.

    Each method's page defines the rest.

    Examples
    --------
    >>> import scanpy as sc, scgev
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgev.tl.gev_lda(adata, "bulk_labels")
    >>> scgev.get.summary(adata, "gev_lda")["supported"]
    True
    """
    fit = read_fit(data, key)
    entries = {name: fit["summary"][name] for name in fit["summary_order"]}
    if "unit" in entries:
        entries = dict.fromkeys(["supported", "p_value"]) | entries
    if full:
        details = fit.get("details", {})
        entries |= {
            name: details[name] for name in sorted(details, key=lambda name: (name.rstrip(digits), len(name), name))
        }
    return pd.Series(entries, dtype=object, name=fit["key"])
