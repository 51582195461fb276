"""Sparse directions that change along a manifold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from .. import _slots
from .._keywords import check_count
from .._methods.directions.settings import Flavor, Loss, Settings, Sparsity
from .._methods.local import report
from .._methods.local.fit import Patching, fit_local
from .._methods.local.model import LocalFit
from .._slots import AUTO, Data, Fit, Key, MaskVar, PerModality, Projection, Slots, VariesBy, public
from .._slots.patches import PatchReader
from .._slots.predictions import Measured, as_fitted, measured_alike, predict_cells, projection
from .._slots.units import to_log2
from .._validate.head import Prediction
from ._supervised import describe_input, read_like, read_supervised


@public
def gev_local(
    data: Data,
    response: Key | None = None,
    *,
    n_patches: int | None = None,
    patch_key: Key | None = None,
    use_rep: Key | None = None,
    n_comps: int | None = None,
    max_features: int | Mapping[str, int] | None = None,
    covariates: Key | Sequence[Key] | None = None,
    sample_key: Key | Literal[False] | None = None,
    varies_by: VariesBy = None,
    n_subsamples: int = 0,
    robust: bool = False,
    refine: bool = True,
    penalty: float | None = None,
    sparsity: Sparsity | None = None,
    loss: Loss = "squared",
    flavor: Flavor = "default",
    n_folds: int = 5,
    modalities: str | Sequence[str] | None = None,
    layer: PerModality[Key | None] = None,
    mask_var: PerModality[MaskVar] = AUTO,
    mask_obs: Key | np.ndarray | None = None,
    key_added: str | None = None,
    rng: int | np.random.Generator | None = 0,
    device: str = "auto",
    copy: bool = False,
) -> Data | None:
    """Find which features carry a response in each part of the data, such as each branch of a lineage.

    The cells are covered with overlapping patches, the problem of :func:`gev_sir` is solved in each, and the scores are
    joined. See :doc:`/methods/local`.

    Parameters
    ----------
    data, response
        As in :func:`gev_sir`.
    n_patches
        The number of patches, up to 50. By default held-out cells choose it, from 1 to 12.
    patch_key
        A column of ``obs`` with your own patches, such as lineages. Cells without one go to the likeliest.
    use_rep
        The entry of ``obsm`` in which to find the patches; by default 30 principal components of the fit's features.
    max_features
        The most features to select in each patch, as in :func:`gev_sir`.
    refine
        Also try predictions that are smoothed along the manifold, and for one patch the nonlinear fit of
        :func:`gev_sir`. Smoothing reads every feature; the scores never do more than choose a patch by them.
    n_comps, covariates, sample_key, varies_by, n_subsamples, robust, penalty, sparsity, loss, flavor, n_folds
        As in :func:`gev_sir`.
    modalities, layer, mask_var, mask_obs, key_added, rng, device, copy
        As in :func:`gev_sir`.

    Returns
    -------
    The copy if ``copy=True``, otherwise None. Writes:

    ``obsm["X_gev_local"]``
        The joined scores. The first rises with an ordinal response.
    ``obs["gev_local_patch"]``
        The patch to which each cell belongs most.
    ``obs["gev_local_pred"]``, and for categories ``obs["gev_local_confidence"]`` and ``obs["gev_local_novel"]``
        As in :func:`gev_lda`.
    ``uns["gev_local"]``
        The fit. :func:`~scgev.get.loadings` and :func:`~scgev.get.associations` have a column ``patch``.

    Examples
    --------
    >>> import scgev
    >>> adata = scgev.datasets.simulate_branches(1000, 200, n_arms=2)
    >>> scgev.tl.gev_local(adata, "time")
    >>> scgev.get.loadings(adata).query("importance > 0.1").groupby("patch").size().tolist()
    [5, 5]
    """
    settings = Settings(n_comps, max_features, penalty, sparsity, loss, robust, refine, flavor, n_folds, n_subsamples)
    if n_patches is not None:
        check_count("n_patches", n_patches, 1)
    if patch_key is not None and not (n_patches is use_rep is None):
        raise ValueError("`patch_key` gives the patches, so leave out `n_patches` and `use_rep`.")
    data, rng = _slots.prepare(data, copy), np.random.default_rng(rng)
    keys, mask = _slots.slot_keys(data, "gev_local", key_added), _slots.read_mask_obs(data, mask_obs)
    target = _slots.find_response(data, mask) if response is None else _slots.read_response(data, response, mask)
    design = {"covariates": covariates, "sample_key": sample_key, "varies_by": varies_by}
    reading = {"modalities": modalities, "layer": layer, "mask_var": mask_var, "device": device}
    assays, study, X, budget = read_supervised(data, "gev_local", target, settings, rng, design, reading)
    reader = PatchReader.of_fit(data, study.cells, patch_key, use_rep)
    given = (None if own is None else own[study.cells] for own in (reader.labels, reader.space))
    local = fit_local(X, study.design, settings, Patching(n_patches, *given), rng, budget)

    content = describe_input(data, assays, study, target, settings, design)
    content["params"] |= {"n_comps": local.weights.shape[2], "n_patches": len(local.patches)}
    content["params"] |= {"patch_key": patch_key, "use_rep": use_rep}
    content["params"] |= {} if budget is None else {"max_features": budget.limits}
    content["patches"] = (
        np.arange(len(local.patches)).astype(str).astype(object) if reader.names is None else reader.names
    )
    placed = _apply(data, local.fit, content, reader, as_fitted(data.n_obs, assays), (study.cells, local.own))
    scores = placed.scores[study.cells]
    content["features"] |= {
        "weights": local.weights.astype(np.float32),
        "correlations": report.correlations(local, scores),
    }
    content["features"]["frequency"] = report.frequencies(local, n_subsamples, rng) if n_subsamples else None
    fit = _slots.make_fit(
        "gev_local",
        keys,
        summary=local.summary | _slots.depth_correlations(study.design.depth, scores),
        model=local.fit.to_record(),
        cv={number: own.cv for number, own in enumerate(local.patches)},
        associations={"features": report.associations(local).times(to_log2(assays)).to_record()},
        **content,
    )
    _slots.write(data, *placed.slots(keys), Slots(uns={keys.uns: fit}))
    return data if copy else None


def project(query: Data, fit: Fit, *, layer: PerModality[str | None], device: str) -> Projection:
    """Give new cells their patches, scores and predictions."""
    model = LocalFit.from_record(fit["model"])
    reader = PatchReader.of_query(query, fit["params"], fit["patches"])
    found, sizes = read_like(query, fit, model.panel, layer, device)
    return _apply(query, model, fit, reader, measured_alike(query.n_obs, found, sizes), None)


def _apply(
    data: Data,
    model: LocalFit,
    fit: Fit,
    reader: PatchReader,
    groups: Iterator[Measured],
    own: tuple[np.ndarray, Prediction] | None,
) -> Projection:
    patches = np.full(data.n_obs, -1)

    def join(cells: np.ndarray, outputs: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        memberships = reader.memberships(cells, model.memberships(outputs), model.gates[1:], model.agreement)
        patches[cells] = memberships.argmax(axis=1)
        return model.join(outputs, error, memberships)

    inputs, prediction = predict_cells(data, model.panel, model.head, groups, own, join)
    placed = projection(model.embedding(inputs), prediction, fit["params"]["response_kind"], fit["levels"])
    return replace(placed, extra_obs={"patch": _slots.label_column(patches, fit["patches"])})
