"""Dimension folding of a pseudobulk."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import softmax

from .. import _slots
from .._keywords import check_choice
from .._linalg import correlate
from .._linalg.covariates import covariate_basis
from .._messages import logger, warn
from .._methods.folding import report
from .._methods.folding.cohort import Cohort
from .._methods.folding.effects import row_effects
from .._methods.folding.fit import Folding, fold
from .._methods.folding.options import MIN_UNITS, Method, resolve_options
from .._slots import AUTO, Data, Fit, Key, MaskVar, PerModality, Projection, Response, Slots, public, spread
from .._slots.pseudobulk import Grid, check_pseudobulk, read_grid, read_observed

_ORIGINAL_SLICES = 5


@public
def dimension_folding(
    donors: AnnData,
    response: Key,
    *,
    method: Method = "sir",
    n_comps: tuple[int, int] | None = None,
    max_features: int | Literal["auto"] | None = "auto",
    shrinkage: float | None = None,
    n_slices: int | None = None,
    covariates: Key | Sequence[Key] | None = None,
    sample_key: Key | Literal[False] | None = None,
    flavor: Literal["default", "original"] = "default",
    layer: Key | None = None,
    mask_var: MaskVar = AUTO,
    mask_obs: Key | np.ndarray | None = None,
    key_added: str | None = None,
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | None:
    """Find which cell types and which genes carry a phenotype of the samples.

    Each sample is a matrix ``X`` of groups x genes. The fit finds ``A`` and ``B`` such that the response depends on it
    only through ``A'XB``, from the observed slots alone. See :doc:`/methods/folding`.

    Parameters
    ----------
    donors
        The result of :func:`~scgev.pp.pseudobulk`.
    response
        A column of ``obs``: numbers, ordered categories or classes. Samples without a value still get scores.
    method
        ``"sir"`` finds shifts in mean, ``"save"`` in variance, and ``"dr"`` both. ``"opg"`` and ``"mave"`` find any
        smooth conditional mean, but need two samples for each group x gene entry.
    n_comps
        The ranks ``(d, r)`` of groups and genes. By default cross-validation chooses both.
    max_features
        The most genes that ``B`` may use; cross-validation chooses how many it does. ``"auto"`` is 500 where samples
        are few for their entries. None makes ``B`` dense.
    shrinkage
        How far to shrink the covariance towards the identity, from 0 to 1. By default cross-validation chooses.
    n_slices
        Cut a numeric response into this many slices. By default SIR uses smooth scores, and SAVE and DR up to five.
    covariates
        Columns of ``obs``, such as batch or age, whose effect is removed before the fit.
    sample_key
        The independent unit, such as the donor of several samples. By default it is found among the usual names;
        False takes each row as one.
    flavor
        ``"original"`` is the published method: slices, no shrinkage and a dense ``B``. It needs more samples than
        entries.
    layer
        Read this layer, not ``X``.
    mask_var
        The columns to use. By default ``highly_variable`` where it exists.
    mask_obs
        The samples to fit on. The others still get scores.
    key_added
        Write under this key in ``obsm`` and ``uns``.
    rng
        Seeds the folds, the permutation test and the bootstrap.
    copy
        Return a changed copy and leave ``donors`` as it is.

    Returns
    -------
    The copy if ``copy=True``, otherwise None. Writes:

    ``obsm["X_folding"]``
        ``A'(X - mean)B`` of each sample, flattened row by row. Missing slots add nothing.
    ``uns["folding"]``
        The fit. :func:`~scgev.get.loadings` gives its gene weights, and with ``of="groups"`` its cell-type weights;
        :func:`~scgev.get.summary` gives the evidence.

    Examples
    --------
    >>> import scgev
    >>> donors = scgev.pp.pseudobulk(scgev.datasets.simulate_cohort(), "donor", "cell_type")
    >>> scgev.tl.dimension_folding(donors, "condition", n_comps=(1, 1))
    >>> sorted(scgev.get.loadings(donors, "folding", of="groups").index[:2])
    ['type2', 'type3']
    """
    donors = _slots.prepare(donors, copy)
    check_pseudobulk(donors)
    check_choice("flavor", flavor, ("default", "original"))
    if flavor == "original":
        shrinkage, n_slices = shrinkage or 0.0, n_slices or _ORIGINAL_SLICES
        max_features = None if max_features == "auto" else max_features
    keys = _slots.slot_keys(donors, "folding", key_added)
    target = _slots.read_response(donors, response, _slots.read_mask_obs(donors, mask_obs))
    used, units = target.observed, _slots.read_samples(donors, sample_key, target)
    design = _slots.read_covariates(donors, covariates, used)
    assay = _slots.read_assay(donors, layer=layer, mask_var=mask_var, device="cpu")
    if assay.values == "counts" and assay.matrix.profile().is_integer:
        warn("The matrix looks like raw sums, which differ in depth. Use the `X` that pp.pseudobulk returns.")
    grid = read_grid(assay)
    X, observed = grid.fold(assay.matrix.dense()), read_observed(donors, grid.groups)
    cohort = Cohort(
        X=X[used],
        observed=observed[used],
        response=(target.codes if target.kind == "nominal" else target.values)[used],
        nominal=target.kind == "nominal",
        units=np.arange(used.sum()) if units is None else pd.factorize(units.codes[used])[0],
        basis=covariate_basis(None if design is None else design[used], int(used.sum())),
    )
    estimable = _estimable(cohort, grid)
    cohort = replace(cohort, X=cohort.X[:, estimable], observed=cohort.observed[:, estimable])
    asked: dict[str, Any] = {"method": method, "max_features": max_features, "n_slices": n_slices}
    options = resolve_options(cohort.X.shape, ranks=n_comps, shrinkage=shrinkage, **asked)
    rng = np.random.default_rng(rng)
    folding = fold(cohort, options, rng, validate=True)
    scores = folding.factors.scores((X[:, estimable] - folding.mean) * observed[:, estimable, None])

    content = _describe(cohort, folding, grid, estimable, target, rng)
    content["groups"]["n_samples"] = observed[used].sum(axis=0)
    depth = correlate(_slots.read_depth(donors, assay)[used], scores[used])
    content["summary"] |= {f"depth_correlation_{k + 1}": value for k, value in enumerate(depth)}
    params = asked | {"response": response, "n_comps": folding.setting.ranks, "flavor": flavor}
    params |= {"covariates": covariates, "sample_key": units and units.key}
    params |= {"shrinkage": folding.setting.shrinkage, "penalty": folding.setting.penalty}
    fit = _slots.make_fit("dimension_folding", keys, params=params, assay=assay.record(), **content)
    if not fit["summary"]["supported"]:
        warn(
            f"Nothing was found that predicts {response!r} in held-out samples (p = {fit['summary']['p_value']:.2g}). "
            "The weights are written, but should not be interpreted."
        )
    _slots.write(donors, Slots(obsm={keys.obsm: scores.astype(np.float32)}, uns={keys.uns: fit}))
    return donors if copy else None


def _estimable(cohort: Cohort, grid: Grid) -> np.ndarray:
    estimable = report.estimable_rows(cohort)
    if not estimable.any():
        raise ValueError(
            f"No group is observed in {MIN_UNITS} independent samples that differ in the response. "
            "Add samples, merge groups, or lower `min_cells` in pp.pseudobulk."
        )
    if not estimable.all():
        logger.info("Not estimable, for too few samples: %s.", ", ".join(grid.groups[~estimable]))
    return estimable


def _describe(
    cohort: Cohort, folding: Folding, grid: Grid, estimable: np.ndarray, target: Response, rng: np.random.Generator
) -> dict[str, Any]:
    """Lay the fit out by group and by gene; a group that is not estimable has NaN weights and adds to no score."""
    search, weights = folding.search, folding.standardized.right
    assert search is not None

    def by_group(values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        return spread(values, np.flatnonzero(estimable), len(estimable), fill)

    predictor = report.predictor(cohort, folding, search, rng)
    effects, lower, upper = map(by_group, row_effects(cohort, folding, search, rng))
    group_correlations, gene_correlations = report.correlations(folding, cohort.observed)
    groups = {"names": grid.groups, "weights": effects, "lower": lower, "upper": upper, "estimable": estimable}
    sizes = {"n_obs": len(cohort.X), "n_samples": cohort.units.max() + 1, "n_groups": estimable.sum()}
    sizes |= {"n_features": len(weights), "n_selected": weights.any(axis=1).sum()}
    return {
        "summary": sizes | report.evidence(cohort, search, predictor, rng),
        "groups": groups | {"correlations": by_group(group_correlations)},
        "features": {
            "names": grid.genes,
            "modality": grid.modalities,
            "weights": weights,
            "correlations": gene_correlations,
        },
        "left": by_group(folding.factors.left, 0),
        "right": folding.factors.right,
        "mean": by_group(folding.mean.astype(np.float32), 0),
        "grid": {"rows": grid.rows, "columns": grid.columns},
        "objective": folding.factors.objective,
        "predictor": predictor,
        "response": {"kind": target.kind, "levels": target.levels},
        "held_out": {"scores": report.held_out_scores(folding, search), "response": cohort.response},
    }


def project(query: Data, fit: Fit, *, layer: PerModality[str | None], device: str) -> Projection:
    """Score and predict new samples, which `pp.pseudobulk` has pooled as it did the reference."""
    check_pseudobulk(query)
    rows, columns = fit["grid"]["rows"], fit["grid"]["columns"]
    group_size = np.linalg.norm(fit["left"], axis=1)
    importance = group_size[rows] * np.linalg.norm(fit["features"]["weights"], axis=1)[columns]
    (found,) = _slots.read_query(query, [fit["assay"]], importance=[importance], layer=layer, device=device)
    assert found is not None
    rows, columns = rows[found.present], columns[found.present]
    groups, positions = np.unique(rows, return_inverse=True)
    observed = read_observed(query, fit["groups"]["names"][groups])[:, positions]
    weights = (fit["left"][rows, :, None] * fit["right"][columns, None, :]).reshape(len(rows), -1)
    scores = ((found.assay.matrix.dense() - fit["mean"][rows, columns]) * observed) @ weights
    predicted, kind, levels = (
        report.predict(fit["predictor"], scores),
        fit["response"]["kind"],
        fit["response"]["levels"],
    )
    scores = scores.astype(np.float32)
    if kind == "numeric":
        return Projection(scores, predicted[:, 0])
    if kind == "ordered":
        codes = np.rint(predicted[:, 0]).clip(0, len(levels) - 1).astype(int)
        return Projection(scores, _slots.label_column(codes, levels, ordered=True))
    return Projection(
        scores, _slots.label_column(predicted.argmax(axis=1), levels), softmax(predicted, axis=1).max(axis=1)
    )
