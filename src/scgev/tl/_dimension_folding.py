"""Dimension folding of a pseudobulk."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from anndata import AnnData

from .. import _slots
from .._keywords import check_choice
from .._linalg import Matrix
from .._messages import logger, warn
from .._methods.folding import report
from .._methods.folding.assessment import assess
from .._methods.folding.associations import across_rows, gene_tests, log_counts
from .._methods.folding.cohort import Cohort
from .._methods.folding.effects import row_effects
from .._methods.folding.fit import Folding, fold
from .._methods.folding.model import linear_fit
from .._methods.folding.options import MIN_SAMPLES, Method, resolve_options
from .._slots import AUTO, Assay, Data, Fit, Key, MaskVar, PerModality, Projection, Slots, Study, public, spread
from .._slots.grids import Grid, check_pseudobulk, check_response, read_grid, read_n_cells, read_observed, read_sums
from .._slots.predictions import Measured, measured_alike, predict_cells, projection
from .._slots.units import to_log2
from .._validate.linear import LinearFit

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
        The independent unit, such as the donor of several samples. By default it is found among the columns;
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
    ``obs["folding_pred"]``, and for classes ``obs["folding_confidence"]`` and ``obs["folding_novel"]``
        As in :func:`gev_lda`. A sample of the fit is predicted by the fold that held it out.
    ``uns["folding"]``
        The fit. :func:`~scgev.get.loadings` gives its gene weights, and with ``of="groups"`` its cell-type weights;
        :func:`~scgev.get.summary` gives the evidence, and :func:`~scgev.get.associations` tests each gene and group.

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
    check_response(donors, [response, *([covariates] if isinstance(covariates, str) else covariates or [])])
    target, rng = (
        _slots.read_response(donors, response, _slots.read_mask_obs(donors, mask_obs)),
        np.random.default_rng(rng),
    )
    study = _slots.read_study(
        donors, np.arange(donors.n_obs), target, rng, covariates=covariates, sample_key=sample_key, varies_by="sample"
    )
    assay = _slots.read_assay(donors, layer=layer, mask_var=mask_var, device="cpu")
    if assay.values == "counts" and assay.matrix.profile().is_integer:
        warn("The matrix looks like raw sums, which differ in depth. Use the `X` that pp.pseudobulk returns.")
    grid, values, used = read_grid(assay), assay.matrix.dense(), study.cells
    observed, n_cells = read_observed(donors, grid.groups), read_n_cells(donors, grid.groups)
    cohort = Cohort(grid.fold(values[used]), observed[used], study.design)
    estimable = _estimable(cohort, grid)
    cohort = replace(cohort, X=cohort.X[:, estimable], observed=cohort.observed[:, estimable])
    asked: dict[str, Any] = {"method": method, "max_features": max_features, "n_slices": n_slices}
    options = resolve_options(cohort.X.shape, ranks=n_comps, shrinkage=shrinkage, **asked)
    folding = fold(cohort, options, rng, validate=True)
    assessed = assess(cohort, folding, None if n_cells is None else log_counts(n_cells[used])[0], rng)

    content = _describe(cohort, folding, grid, estimable, rng)
    content["groups"]["n_samples"] = observed[used].sum(axis=0)
    mean = content["mean"][grid.rows, grid.columns]
    weights = (content["left"][grid.rows, :, None] * content["right"][grid.columns, None]).reshape(len(mean), -1)
    values = np.where((observed & estimable)[:, grid.rows], values, mean)
    model = linear_fit(values[used], mean, weights, assessed.head, study.design)
    every = Measured(np.arange(donors.n_obs), Matrix(values, "cpu"), np.arange(len(mean)))
    scores, prediction = predict_cells(donors, model.panel, model.head, iter([every]), (used, assessed.own))
    params = asked | {"response": target.key, "response_kind": target.kind, "n_comps": folding.setting.ranks}
    params |= {"flavor": flavor, "covariates": covariates, "sample_key": study.sample_key}
    sizes = {"n_obs": len(used), "n_groups": estimable.sum(), "n_features": len(grid.genes)}
    sizes["n_selected"] = content["right"].any(axis=1).sum()
    by_depth = _slots.depth_correlations(_slots.read_depth(donors, assay)[used], scores[used])
    fit = _slots.make_fit(
        "dimension_folding",
        keys,
        params=params | {"shrinkage": folding.setting.shrinkage, "penalty": folding.setting.penalty},
        summary=assessed.evidence.summary() | assessed.figures | sizes | by_depth,
        assay=assay.record(),
        levels=study.levels,
        model=model.to_record(),
        associations=_associations(donors, assay, grid, study, observed[used], n_cells),
        **content,
    )
    assessed.evidence.warn_unless_supported()
    _slots.write(
        donors, *projection(scores, prediction, target.kind, study.levels).slots(keys), Slots(uns={keys.uns: fit})
    )
    return donors if copy else None


def _associations(
    donors: AnnData, assay: Assay, grid: Grid, study: Study, observed: np.ndarray, n_cells: np.ndarray | None
) -> dict[str, Any]:
    """Test the genes, on the summed counts where they are at hand, and the groups' abundance."""
    sums, n_cells = read_sums(donors, assay), None if n_cells is None else n_cells[study.cells]
    values = grid.fold((assay.matrix.dense() * to_log2([assay]) if sums is None else sums)[study.cells])
    parts = np.zeros(len(grid.genes)) if grid.modalities is None else grid.modalities
    tests = {"features": gene_tests(study.design, values, observed, n_cells, None if sums is None else parts)}
    if n_cells is not None and len(grid.groups) > 1:
        rows = np.flatnonzero(n_cells.any(axis=1))
        tests["groups"] = across_rows(study.design, rows, *log_counts(n_cells[rows]))
    return {name: own.times(1).to_record() for name, own in tests.items()}


def _estimable(cohort: Cohort, grid: Grid) -> np.ndarray:
    estimable = report.estimable_rows(cohort)
    if not estimable.any():
        raise ValueError(
            f"No group is observed in enough samples that differ in the response; the least is {MIN_SAMPLES}. "
            "Add samples, merge groups, or lower `min_cells` in pp.pseudobulk."
        )
    if not estimable.all():
        logger.info("Not estimable, for too few samples: %s.", ", ".join(grid.groups[~estimable]))
    return estimable


def _describe(
    cohort: Cohort, folding: Folding, grid: Grid, estimable: np.ndarray, rng: np.random.Generator
) -> dict[str, Any]:
    """Lay the fit out by group and by gene; a group that is not estimable has NaN weights and adds to no score."""
    weights = folding.standardized.right

    def by_group(values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        return spread(values, np.flatnonzero(estimable), len(estimable), fill)

    effects, lower, upper = map(by_group, row_effects(cohort, folding, rng))
    group_correlations, gene_correlations = report.correlations(folding, cohort.observed)
    groups = {"names": grid.groups, "weights": effects, "lower": lower, "upper": upper, "estimable": estimable}
    return {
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
        "held_out": {"scores": report.held_out_scores(folding), "response": cohort.design.response},
    }


def project(query: Data, fit: Fit, *, layer: PerModality[str | None], device: str) -> Projection:
    """Score and predict new samples, which `pp.pseudobulk` has pooled as it did the reference."""
    check_pseudobulk(query)
    model, rows = LinearFit.from_record(fit["model"]), fit["grid"]["rows"]
    importance, mean = model.panel.importance(len(rows)), fit["mean"][rows, fit["grid"]["columns"]]
    (found,) = _slots.read_query(
        query,
        [fit["assay"]],
        importance=[importance],
        layer=layer,
        device=device,
        require_enough=lambda _, absent: model.panel.require_enough(absent),
    )
    assert found is not None

    def filled(part: Measured) -> Measured:
        groups, positions = np.unique(rows[part.present], return_inverse=True)
        observed = read_observed(query, fit["groups"]["names"][groups]) & fit["groups"]["estimable"][groups]
        values = np.where(observed[part.cells][:, positions], part.matrix.dense(), mean[part.present])
        return replace(part, matrix=Matrix(values, "cpu"))

    scores, prediction = predict_cells(
        query, model.panel, model.head, map(filled, measured_alike(query.n_obs, [found], [len(rows)]))
    )
    return projection(scores, prediction, fit["params"]["response_kind"], fit["levels"])
