"""A test for every feature of a fit."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._keywords import check_choice
from .._messages import warn
from .._slots import Data, Fit, read_fit
from .._validate.feature_tests import Associations

_TESTED = ("gev_sir", "gev_lda", "gev_cca", "gev_local", "dimension_folding", "links")
_LINK_COLUMNS = ["feature", "partner", "effect", "stat", "pvalue", "padj", "selected"]


def associations(
    data: Data | Mapping[str, Any],
    key: str | None = None,
    *,
    of: Literal["features", "groups"] = "features",
    component: int = 1,
) -> pd.DataFrame:
    """Return which features change with a fit's response, by how much, and at what false discovery rate.

    The tests count the same samples, pairs and covariates as ``supported``. They cover every feature of the fit,
    selected or not. See :doc:`/methods/associations`.

    Parameters
    ----------
    data
        The fitted object, or just its ``uns[key]``.
    key
        The fit's key in ``uns``. It can be left out where there is only one.
    of
        ``"groups"`` tests the abundance of each cell type of a :func:`~scgev.tl.dimension_folding` fit.
    component
        For :func:`~scgev.tl.gev_cca`, the pair whose held-out score the other side's features are tested against.

    Returns
    -------
    A long table, in falling order of strength within each group, patch and level.

    ``feature``
        Its name; with ``of="groups"`` the cell type's, which is also in ``group``.
    ``group``, ``patch``, ``level``, ``modality``, ``partner``
        Where they apply: the cell type, the patch, the class that is set against the reference or the rest, the
        modality, and a link's peak. Of two classes only the second is listed.
    ``effect``
        The log2 fold change for logged data or counts, per unit of a numeric response; else in the data's own unit.
    ``stat``, ``pvalue``, ``padj``
        The t statistic, its two-sided p-value, and that adjusted over the whole table by Benjamini and Hochberg. Where
        there are too few samples the last two are missing, with the cause in a warning and in ``attrs["reason"]``.
    ``selected``
        Whether the fit uses the feature.

    Examples
    --------
    >>> import scgev
    >>> donors = scgev.pp.pseudobulk(scgev.datasets.simulate_cohort(), "donor", "cell_type")
    >>> scgev.tl.dimension_folding(donors, "condition")
    >>> table = scgev.get.associations(donors)
    >>> sorted(table.query("padj < 0.001")["group"].unique())
    ['type2', 'type3']
    >>> table.pivot(index="group", columns="feature", values="stat").shape  # as decoupler takes it
    (6, 300)
    """
    check_choice("of", of, ("features", "groups"))
    fit = read_fit(data, key, methods=_TESTED)
    if "associations" not in fit:
        raise ValueError(f"{fit['key']!r} was saved by an earlier scgev, which did not test features. Fit again.")
    if of not in fit["associations"]:
        raise ValueError("Testing groups needs a dimension_folding fit to several, with their `obsm['n_cells']`.")
    if fit["method"] == "links":
        return pd.DataFrame(fit["associations"][of])[_LINK_COLUMNS]
    tests = Associations.from_record(fit["associations"][of])
    components = tests.labels.pop("component", np.ones(len(tests.freedom), int))
    check_choice("component", component, tuple(np.unique(components).tolist()))
    table = tests.table(_described(fit, of, tests), components == component)
    for column, names in {
        "level": fit.get("levels"),
        "group": fit.get("groups", {}).get("names"),
        "patch": fit.get("patches"),
    }.items():
        if column in tests.labels and names is not None:
            table[column] = names[table[column].to_numpy()]
    if of == "groups":
        table.insert(1, "group", table["feature"])
    if tests.reason is not None:
        table.attrs["reason"] = tests.reason
        if table["pvalue"].isna().all():
            warn(f"The effects have no p-values. {tests.reason}")
    return table


def _described(fit: Fit, of: str, tests: Associations) -> dict[str, np.ndarray]:
    features = fit[of]
    if of == "groups":
        return {"feature": features["names"], "selected": (features["lower"] * features["upper"] > 0).any(axis=1)}
    selected = features["weights"].any(axis=-1)
    modality = {"modality": features["modality"]} if "modality" in features else {}
    return {
        "feature": features["names"],
        **modality,
        "selected": selected[tests.labels["patch"]] if selected.ndim > 1 else selected,
    }
