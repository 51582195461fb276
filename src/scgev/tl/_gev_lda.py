"""Sparse linear discriminant analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from .. import _slots
from .._methods.directions.settings import Flavor, Loss, Settings, Sparsity
from .._slots import AUTO, Data, Key, MaskVar, PerModality, Response, VariesBy, public
from .._slots.columns import not_found
from ._supervised import fit_and_write
from ._supervised import project as project

_REST = "rest"


@public
def gev_lda(
    data: Data,
    label_key: Key,
    *,
    groups: str | Sequence[str] | None = None,
    reference: str | None = None,
    unlabeled_category: str | None = None,
    n_comps: int | None = None,
    max_features: int | Mapping[str, int] | None = None,
    covariates: Key | Sequence[Key] | None = None,
    sample_key: Key | Literal[False] | None = None,
    varies_by: VariesBy = None,
    n_subsamples: int = 0,
    robust: bool = False,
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
    """Find a sparse panel and the directions that separate classes, and predict each cell's class.

    This is :func:`gev_sir` with class indicators as the response scores. The classifier on the directions is
    calibrated on held-out cells. See :doc:`/methods/gev`.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    label_key
        A column of ``obs``, of any type. Cells where it is missing are left out of the fit and are still predicted.
    groups
        The class, or classes, to set against the reference; by default all.
    reference
        The class to compare with; cells of classes not named are then left out. By default they are pooled as "rest".
    unlabeled_category
        A label that means "unknown".
    n_comps
        The number of directions; by default one less than the classes. Predictions always use all.
    max_features
        The most features to select, in all or as a dict by modality such as ``{"rna": 30, "prot": 10}``. By default
        230 and 10 more for each class, but no more than there are cells.
    covariates, sample_key, varies_by, n_subsamples, robust, penalty, sparsity, loss, n_folds
        As in :func:`gev_sir`.
    flavor
        ``"original"`` is the published method: an entrywise penalty, then LDA with priors on the directions.
    modalities, layer, mask_var, mask_obs, key_added, rng, device, copy
        As in :func:`gev_sir`.

    Returns
    -------
    The copy if ``copy=True``, otherwise None. Writes:

    ``obsm["X_gev_lda"]``
        The scores, ``(X - mean) @ varm["gev_lda"]``. The reference, or the first of two classes, lies low on the first.
    ``varm["gev_lda"]``
        The directions on the input's scale, zero for unused features. In a MuData they go to each modality.
    ``obs["gev_lda_pred"]``, ``obs["gev_lda_confidence"]``, ``obs["gev_lda_novel"]``
        The most probable class, the probability that it is right, and whether the cell is like no labelled one. A cell
        of the fit is predicted by the fold that held it out.
    ``uns["gev_lda"]``
        The fit. In :func:`~scgev.get.loadings`, ``marks`` is the class in which a feature is highest, and ``effect``
        its distance there from the other cells, or from the reference, in standard deviations.

    Examples
    --------
    >>> import scanpy as sc, scgev
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> scgev.tl.gev_lda(adata, "bulk_labels", groups="CD19+ B", max_features=5)
    >>> scgev.get.loadings(adata).loc["CD79A", "marks"]
    'CD19+ B'
    """
    settings = Settings(n_comps, max_features, penalty, sparsity, loss, robust, False, flavor, n_folds, n_subsamples)
    data = _slots.prepare(data, copy)
    mask = _slots.read_mask_obs(data, mask_obs)
    labels = _slots.read_response(data, label_key, mask, labels=True, unlabeled_category=unlabeled_category)
    labels, reference_code = _contrast(labels, groups, reference)
    fit_and_write(
        data,
        "gev_lda",
        _slots.slot_keys(data, "gev_lda", key_added),
        labels,
        settings,
        rng,
        {"covariates": covariates, "sample_key": sample_key, "varies_by": varies_by, "reference": reference_code},
        {"modalities": modalities, "layer": layer, "mask_var": mask_var, "device": device},
    )
    return data if copy else None


def _contrast(
    labels: Response, groups: str | Sequence[str] | None, reference: str | None
) -> tuple[Response, int | None]:
    """Keep the named classes, and return them with the reference's code."""
    names = [str(level) for level in labels.levels]

    def code(name: object) -> int:
        if str(name) not in names:
            raise not_found(name, f"the classes of {labels.key!r}", names)
        return names.index(str(name))

    is_pooled = reference is None or (reference == _REST and _REST not in names)
    named = None if groups is None else sorted({code(name) for name in np.atleast_1d(np.array(groups, object))})
    if named is None or (is_pooled and len(named) == len(names)):
        return labels, None if is_pooled else code(reference)
    if not named or (not is_pooled and code(reference) in named):
        raise ValueError(f"`groups` must name at least one class, and not the reference {reference!r}.")
    is_named = np.isin(labels.values, named)
    if not is_pooled:
        values = np.where(is_named | (labels.values == code(reference)), labels.values, np.nan)
        return replace(labels, values=values), code(reference)
    rest = _REST if _REST not in [names[own] for own in named] else "other classes"
    values = np.where(is_named | ~labels.observed, labels.values, len(names))
    return replace(labels, values=values, levels=np.array([*names, rest], object)), len(names)
