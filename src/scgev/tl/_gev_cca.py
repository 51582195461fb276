"""Sparse canonical correlation analysis of two modalities."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from .. import _linalg, _slots
from .._messages import logger
from .._methods.cca.associations import associations
from .._methods.cca.fit import CCAFit, CCAOptions, fit_cca
from .._slots import AUTO, Assay, Data, Fit, Key, MaskVar, PerModality, Projection, Slots, public
from .._slots.assays import for_each
from .._slots.modalities import choose_modalities, list_modalities
from .._slots.predictions import measured_alike
from .._slots.units import to_log2, warn_of_counts
from .._validate.panel import Panel

_SIDES = ("first", "second")


@public
def gev_cca(
    data: Data,
    modalities: Sequence[str] | None = None,
    *,
    n_comps: int | None = None,
    max_features: PerModality[int | None] = None,
    penalty: float | None = None,
    covariates: Key | Sequence[Key] | None = None,
    sample_key: Key | Literal[False] | None = None,
    n_subsamples: int = 0,
    robust: bool = False,
    loss: Literal["squared", "huber"] = "squared",
    flavor: Literal["default", "original"] = "default",
    layer: PerModality[Key | None] = None,
    mask_var: PerModality[MaskVar] = AUTO,
    mask_obs: Key | np.ndarray | None = None,
    key_added: str | None = None,
    rng: int | np.random.Generator | None = 0,
    device: str = "auto",
    copy: bool = False,
) -> Data | None:
    """Find the few features of two modalities that move together, by sparse canonical correlation analysis.

    The matrices are taken as given, so normalise them first. Wide ones are screened through products with the data,
    and their cross-covariance is never formed. See :doc:`/methods/gev_cca`.

    Parameters
    ----------
    data
        A MuData, or an AnnData with ``var["feature_types"]``.
    modalities
        The two modalities. They can be left out where there are only two.
    n_comps
        The number of canonical pairs. By default as many as hold on held-out cells, from one to five.
    max_features
        The most features to select in each modality, or a dict by modality. By default 100 for each pair, up to
        1,000.
    penalty
        A fixed lasso penalty on the standardised features; 0 gives classical CCA. By default cross-validation chooses.
    covariates
        Columns of ``obs``, such as batch, to remove from both modalities while fitting. Depth is removed unasked.
    sample_key
        The column of ``obs`` with the independent units, such as donors. Folds, subsamples and the test then count
        those. By default they are found among the columns; False counts cells.
    n_subsamples
        Refit on this many random halves, and store how often each feature is selected.
    robust
        Shrink outlying cells. This may also weigh down rare cell types.
    loss
        ``"huber"`` solves for the weights under the Huber loss.
    flavor
        ``"original"`` is the published estimator: one lasso for each modality on the leading singular vectors of the
        cross-covariance.
    layer
        The matrix to use in place of ``X``, or a dict by modality.
    mask_var
        A boolean array or column of ``var``, or a dict by modality. By default ``highly_variable`` where it exists;
        None takes all features.
    mask_obs
        The cells to fit on, as a boolean array or column of ``obs``. All cells get scores.
    key_added
        The key in ``obsm``, ``varm`` and ``uns``.
    rng
        The seed of the folds, the screening and the test.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``, for the products with the data.
    copy
        Return a changed copy and leave ``data`` as it is.

    Returns
    -------
    The copy if ``copy=True``, otherwise None. Writes:

    ``obsm["X_gev_cca"]``, ``varm["gev_cca"]`` of each modality
        Its scores and weights. The scores equal ``(X - mean) @ varm``.
    ``obsm["X_gev_cca"]``
        The mean of the two scores, or the one score of a cell that lacks a modality. An AnnData gets the two
        themselves as ``obsm["gev_cca_first"]`` and ``obsm["gev_cca_second"]``, and one ``varm["gev_cca"]``.
    ``uns["gev_cca"]``
        The fit. :func:`~scgev.get.summary` gives the held-out canonical correlations and ``supported``.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.simulate_cca(500, 100)
    >>> scgev.tl.gev_cca(mdata, ("x", "y"))
    >>> summary = scgev.get.summary(mdata, "gev_cca")
    >>> summary["n_comps"], round(summary["held_out_correlation_2"], 1), summary["supported"]
    (2, 0.7, True)
    """
    data = _slots.prepare(data, copy)
    keys = _slots.slot_keys(data, "gev_cca", key_added)
    available = list_modalities(data, split=True)
    sources = choose_modalities(available, modalities)
    if len(names := [source.name for source in sources]) != 2:
        raise ValueError(f"gev_cca takes two modalities, not {names}. Pass a MuData and name two in `modalities`.")
    budgets = for_each(available, max_features, None)
    options = CCAOptions(n_comps, [budgets[name] for name in names], penalty, flavor, loss, robust, n_subsamples)
    mask = _slots.read_mask_obs(data, mask_obs) & np.isin(np.arange(data.n_obs), _slots.shared_cells(sources))
    if not mask.any():
        raise ValueError("`mask_obs` selects no cell that both modalities have.")
    rng = np.random.default_rng(rng)
    study = _slots.read_study(data, np.flatnonzero(mask), None, rng, covariates=covariates, sample_key=sample_key)
    assays = _slots.read_assays(data, modalities=names, layer=layer, mask_var=mask_var, device=device)
    warn_of_counts("gev_cca", assays)

    cells = study.cells
    paired = [assay.on(cells).matrix for assay in assays]
    result = fit_cca(paired, study.design, _slots.depth_covariates(data, assays, cells), options, rng)
    scores = [panel.transform(assay.matrix)[0] for panel, assay in zip(result.panels, assays, strict=True)]
    fitted, depths = (
        [_slots.spread(own, assay.cells, data.n_obs)[cells] for own, assay in zip(values, assays, strict=True)]
        for values in (scores, [_slots.read_depth(data, assay) for assay in assays])
    )
    features = {
        "names": np.concatenate([assay.var_names for assay in assays]),
        "modality": np.repeat(np.array(names, object), [len(assay.columns) for assay in assays]),
        "weights": np.vstack([own * scale[:, None] for own, scale in zip(result.weights, result.scales, strict=True)]),
        "correlations": np.vstack(list(map(_linalg.correlate_features, paired, fitted, strict=True))),
        "frequency": None if result.frequencies is None else np.concatenate(result.frequencies),
    }
    fit = _slots.make_fit(
        "gev_cca",
        keys,
        params={"modalities": names, "n_comps": len(result.correlations), "max_features": result.budgets}
        | {"penalty": penalty, "covariates": covariates, "sample_key": study.sample_key}
        | {"n_subsamples": n_subsamples, "robust": robust, "loss": loss, "flavor": flavor},
        **{
            side: {"assay": assay.record(), "mean": mean, "panel": panel.to_record()}
            for side, assay, mean, panel in zip(_SIDES, assays, result.means, result.panels, strict=True)
        },
        associations={"features": associations(paired, result, fitted).times(to_log2(assays)).to_record()},
        features=features,
        eigenvalues=result.correlations,
        held_out_eigenvalues=result.held_out_correlations,
        cv=_curve(result),
        summary=_summary(result, np.array(list(map(_linalg.correlate, depths, fitted, strict=True))), len(cells)),
    )
    result.evidence.warn_unless_supported()
    if result.evidence.supported and fit["summary"]["budget_binds"]:
        logger.info("The selection fills max_features=%s; a larger budget may correlate better.", result.budgets)
    placed = _placed(data, dict(zip(_SIDES, zip(assays, scores, strict=True), strict=True))).slots(keys)
    _slots.write(data, *placed, Slots(uns={keys.uns: fit}), *_slots.assay_slots(assays, keys.varm, result.weights))
    return data if copy else None


def _curve(result: CCAFit) -> dict[str, Any]:
    costs = result.validation.costs()
    return {
        "penalties": result.penalties,
        "errors": costs.mean(axis=1),
        "standard_errors": costs.std(axis=1, ddof=1) / np.sqrt(costs.shape[1]),
        "chosen": result.penalties[result.choice],
        "measure": "1 - mean squared held-out correlation",
    }


def _summary(result: CCAFit, depth: np.ndarray, n_cells: int) -> dict[str, Any]:
    n_selected = [int(own.any(axis=1).sum()) for own in result.weights]
    summary = result.evidence.summary() | {
        "n_cells": n_cells,
        "n_comps": len(result.correlations),
        "n_features": sum(map(len, result.weights)),
        "n_selected": sum(n_selected),
        **{f"n_selected_{side}": count for side, count in zip(_SIDES, n_selected, strict=True)},
        "budget_binds": any(
            budget <= count and budget < len(own)
            for budget, count, own in zip(result.budgets, n_selected, result.weights, strict=True)
        ),
    }
    per_component = {
        "held_out_correlation": result.held_out_correlations,
        "training_correlation": result.correlations,
        "p_value": result.p_values,
        "depth_correlation": np.where(np.abs(depth[0]) >= np.abs(depth[1]), *depth),
    }
    return summary | {f"{name}_{k}": value for name, own in per_component.items() for k, value in enumerate(own, 1)}


def _placed(data: Data, scored: dict[str, tuple[Assay, np.ndarray]]) -> Projection:
    """Average the scores that each cell has, and keep each side's own."""
    total, count, in_modalities, beside = 0, np.zeros((data.n_obs, 1), np.float32), {}, dict.fromkeys(_SIDES)
    for side, (assay, own) in scored.items():
        total = total + _slots.spread(own, assay.cells, data.n_obs, 0)
        count[assay.cells] += 1
        if assay.modality is not None:
            in_modalities[assay.modality] = _slots.spread(own, assay.cells, data.n_obs)[assay.source.cells]
        elif not assay.source.is_whole_object:
            beside[side] = _slots.spread(own, assay.cells, data.n_obs)
    return Projection(total / np.where(count > 0, count, np.nan), extra_obsm=beside, modality_scores=in_modalities)


def project(query: Data, fit: Fit, *, layer: PerModality[str | None], device: str) -> Projection:
    """Score each modality that the query has."""
    panels, records = (
        [Panel.from_record(fit[side]["panel"]) for side in _SIDES],
        [fit[side]["assay"] for side in _SIDES],
    )
    importance = [panel.importance(len(record["var_names"])) for panel, record in zip(panels, records, strict=True)]
    found = _slots.read_query(
        query,
        records,
        importance=importance,
        layer=layer,
        device=device,
        optional=True,
        require_enough=lambda side, absent: panels[side].require_enough(absent),
    )
    scored = {}
    for side, panel, own, weights in zip(_SIDES, panels, found, importance, strict=True):
        if own is not None:
            scores = np.zeros((query.n_obs, panel.weights.shape[1]), np.float32)
            for group in measured_alike(query.n_obs, [own], [len(weights)]):
                scores[group.cells] = panel.transform(group.matrix, group.present)[0]
            scored[side] = own.assay, scores[own.assay.cells]
    return _placed(query, scored)
