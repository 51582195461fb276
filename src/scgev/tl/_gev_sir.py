"""Sparse sliced inverse regression."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from .. import _slots
from .._methods.directions.settings import Flavor, Loss, Settings, Sparsity
from .._slots import AUTO, Data, Key, MaskVar, PerModality, VariesBy, public
from ._supervised import fit_and_write
from ._supervised import project as project


@public
def gev_sir(
    data: Data,
    response: Key | None = None,
    *,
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
    """Find a few sparse directions that carry a response.

    Minimises ``½ tr(W'ΣW) - tr(W'U) + λ penalty(W)``, where Σ is the covariance of the features and U their
    covariance with smooth functions of the response. Cross-validation chooses the penalty and the rank. The matrix is
    taken as given, so normalise and log it first. See :doc:`/methods/gev`.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    response
        A column of ``obs``. Numbers, ordered categories and times written as text are ordinal; anything else is
        nominal, as are the integers of a cell type or a clustering. Cells where it is missing are left out of the fit
        and still get scores. By default the first of these that is mostly filled:
        ``dpt_pseudotime``, ``pseudotime``, ``palantir_pseudotime``, ``latent_time``, ``time``, ``timepoint``, ``day``,
        ``cell_type``, ``leiden``, ``louvain``.
    n_comps
        The number of directions; by default as many as held-out cells confirm. Predictions use all that were found.
    max_features
        The most features to select, in all or as a dict by modality. By default 240 and 10 more for each response
        score, but no more than there are cells.
    covariates
        Columns of ``obs``, such as batch or depth, to partial out of the features and the response while fitting.
        Integer codes count as categories.
    sample_key
        The column that names the independent samples, for the folds and the tests. By default they are recognised by
        how the columns of ``obs`` are nested; see :doc:`/methods/evidence`. False counts every cell as a unit.
    varies_by
        ``"sample"`` for a response that was given to whole populations, as a treatment is, and ``"cell"`` for a
        property of single cells. It matters with fewer than six samples. By default the columns decide.
    n_subsamples
        Repeat the selection on this many random halves, say 50, and store each feature's ``frequency``.
    robust
        Give less weight to cells that lie far from the centre. Rare cell types can be among them.
    refine
        For a continuous response, also try a sparse nonlinear fit, which finds directions that inverse regression
        misses. It is kept only if it predicts held-out cells better.
    penalty
        A fixed λ for the standardised features, in place of all tuning.
    sparsity
        ``"features"`` selects a feature for all directions at once, and ``"entries"`` for each response score alone.
        By default the first, and in the original flavor the second.
    loss
        ``"huber"`` puts the Huber loss on ``ΣW - U``, for at most 3,000 features. For outlying cells use ``robust``.
    flavor
        ``"original"`` is the published method: ten slices, an entrywise penalty and the rank at the eigengap.
    n_folds
        The number of folds.
    modalities
        The modalities, or feature types, to use; by default all. The fit uses the cells that have every one.
    layer
        The matrix to use, or a dict by modality; by default ``X``.
    mask_var
        A boolean array or column of ``var``, or a dict by modality. By default ``highly_variable`` where it exists.
    mask_obs
        The cells to fit on, as a boolean array or column of ``obs``. All cells get scores.
    key_added
        The key in ``obsm``, ``varm`` and ``uns``.
    rng
        The seed of the folds and the permutations.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.
    copy
        Return a changed copy and leave ``data`` as it is.

    Returns
    -------
    The copy if ``copy=True``, otherwise None. Writes:

    ``obsm["X_gev_sir"]``
        The scores, ``(X - mean) @ varm["gev_sir"]``. The first rises with an ordinal response.
    ``varm["gev_sir"]``
        The directions on the input's scale, zero for unused features. In a MuData they go to each modality.
    ``obs["gev_sir_pred"]``, and for categories ``obs["gev_sir_confidence"]`` and ``obs["gev_sir_novel"]``
        As in :func:`gev_lda`. A cell of the fit is predicted by the fold that held it out.
    ``uns["gev_sir"]``
        The fit, for :func:`~scgev.tl.project` and the functions of ``get``.

    Examples
    --------
    >>> import scgev
    >>> adata = scgev.datasets.simulate_sir(model=3)
    >>> scgev.tl.gev_sir(adata, "y")
    >>> adata.obsm["X_gev_sir"].shape
    (200, 2)
    >>> sorted(scgev.get.loadings(adata).query("importance > 0").index)
    ['gene0', 'gene1', 'gene2', 'gene3', 'gene4', 'gene5']
    """
    settings = Settings(n_comps, max_features, penalty, sparsity, loss, robust, refine, flavor, n_folds, n_subsamples)
    data = _slots.prepare(data, copy)
    mask = _slots.read_mask_obs(data, mask_obs)
    fit_and_write(
        data,
        "gev_sir",
        _slots.slot_keys(data, "gev_sir", key_added),
        _slots.find_response(data, mask) if response is None else _slots.read_response(data, response, mask),
        settings,
        rng,
        {"covariates": covariates, "sample_key": sample_key, "varies_by": varies_by},
        {"modalities": modalities, "layer": layer, "mask_var": mask_var, "device": device},
    )
    return data if copy else None
