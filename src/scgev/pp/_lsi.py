"""Latent semantic indexing."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from .. import _linalg, _slots
from .._keywords import check_choice
from .._linalg import Matrix
from .._linalg.lsi import Weighting, fit_lsi
from .._records import Record
from .._slots import AUTO, AssayRecord, Data, Fit, Key, Keys, MaskVar, Projection, Slots, public

_DEFAULT_N_COMPS = 50


@dataclass(frozen=True)
class _Params(Record):
    n_comps: int
    flavor: str
    normalized_here: bool
    layer: str | None = None


@dataclass(frozen=True)
class _Features(Record):
    names: Annotated[np.ndarray, "features"]
    weights: Annotated[np.ndarray, "features comps"]
    correlations: Annotated[np.ndarray, "features comps"]


@dataclass(frozen=True)
class _Model(Record):
    params: _Params
    assay: AssayRecord
    features: _Features
    feature_weights: Annotated[np.ndarray, "features"]
    score_center: Annotated[np.ndarray, "comps"]
    score_factor: Annotated[np.ndarray, "comps"]
    stdev: Annotated[np.ndarray, "comps"]
    depth_correlation: Annotated[np.ndarray, "comps"]

    def standardized(self, scores: np.ndarray) -> np.ndarray:
        return ((scores - self.score_center) * self.score_factor).astype(np.float32)

    def transform(self, matrix: Matrix, present: np.ndarray) -> np.ndarray:
        weighting = _weighting(self.params.flavor, self.params.normalized_here)
        weighted = weighting.apply(matrix, self.feature_weights[present])
        return self.standardized(weighted.dot(self.features.weights[present]))


@public
def lsi(
    data: Data,
    n_comps: int | None = None,
    *,
    modality: str | None = None,
    layer: Key | None = None,
    mask_var: MaskVar = AUTO,
    mask_obs: Key | np.ndarray | None = None,
    flavor: Literal["default", "original"] = "default",
    key_added: str | None = None,
    rng: int | np.random.Generator | None = 0,
    device: str = "auto",
    copy: bool = False,
) -> Data | None:
    """Reduce a matrix of counts by TF-IDF weighting and a truncated SVD.

    This does the work of muon's ``atac.pp.tfidf`` and ``atac.tl.lsi``, but leaves ``X`` as it is. Values that are
    already normalised are not normalised again. The first component is kept, though it usually tracks depth.

    Parameters
    ----------
    data
        An AnnData or a MuData.
    n_comps
        The number of components: 50, or fewer where the matrix has fewer.
    modality
        The modality or feature type to reduce, where there are several. By default the ATAC one.
    layer
        The matrix to use. By default the counts, from ``layers["counts"]``, ``X`` or ``.raw``.
    mask_var
        A boolean array or column of ``var``. By default ``highly_variable`` where it exists; None takes all features.
    mask_obs
        The cells to fit on, as a boolean array or column of ``obs``. All cells get scores.
    flavor
        ``"default"`` weighs by TF-IDF and standardises the scores, as muon does. ``"original"`` is scJEGNN's published
        first stage: it divides each log-normalised feature by its standard deviation and leaves the scores unscaled.
    key_added
        The key in ``obsm``, ``varm`` and ``uns``.
    rng
        The seed of the SVD.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.
    copy
        Return a changed copy and leave ``data`` as it is.

    Returns
    -------
    The copy if ``copy=True``, otherwise None. Writes to the AnnData, or to the modality:

    ``obsm["X_lsi"]``
        The scores.
    ``varm["LSI"]``
        The right singular vectors, zero for unused features.
    ``uns["lsi"]``
        The fit, with ``stdev`` and each component's ``depth_correlation``.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.simulate_multiome(300)
    >>> scgev.pp.lsi(mdata, 20)
    >>> mdata["atac"].obsm["X_lsi"].shape
    (300, 20)
    """
    check_choice("flavor", flavor, ("default", "original"))
    data = _slots.prepare(data, copy)
    keys = Keys("lsi", "X_lsi", "LSI") if key_added is None else _slots.slot_keys(data, "lsi", key_added)
    mask = _slots.read_mask_obs(data, mask_obs)
    assay = _slots.read_assay(
        data, kind="atac", modality=modality, layer=layer, mask_var=mask_var, device=device, prefer_counts=True
    )
    used = mask[assay.cells]
    normalize = assay.values == "counts"
    weighting, matrix = _weighting(flavor, normalize), assay.matrix if used.all() else assay.matrix.select(used)
    fitted = fit_lsi(matrix, weighting, min(_DEFAULT_N_COMPS, *matrix.shape) if n_comps is None else n_comps, rng)
    svd, feature_weights = fitted.svd, fitted.feature_weights
    if svd.rank < (n_comps or 1):
        raise ValueError(f"The matrix has rank {svd.rank}, so n_comps can be at most {svd.rank}.")
    loadings, scores = svd.loadings[:, : svd.rank], svd.scores[:, : svd.rank]
    depth_correlation = _linalg.correlate(_slots.read_depth(data, assay)[used], scores)
    is_scaled = flavor == "default"
    model = _Model(
        params=_Params(svd.rank, flavor, normalize, assay.layer),
        assay=AssayRecord.from_record(assay.record()),
        features=_Features(assay.var_names, loadings, _linalg.correlate_features(fitted.weighted, scores)),
        feature_weights=feature_weights,
        score_center=scores.mean(axis=0, dtype=float) if is_scaled else np.zeros(svd.rank),
        score_factor=_linalg.reciprocal(scores.std(axis=0, dtype=float)) if is_scaled else np.ones(svd.rank),
        stdev=svd.singular_values[: svd.rank] / np.sqrt(max(len(scores) - 1, 1)),
        depth_correlation=depth_correlation,
    )
    summary = {"n_cells": len(scores), "n_features": len(loadings), "n_comps": svd.rank, "input": assay.values}
    summary |= {f"depth_correlation_{k}": value for k, value in enumerate(depth_correlation, 1)}
    fit = _slots.make_fit("lsi", keys, summary=summary, **model.to_record())
    embedding = model.standardized(scores) if used.all() else model.transform(assay.matrix, np.arange(len(loadings)))
    own = Slots(obsm={keys.obsm: embedding}, uns={keys.uns: fit}, modality=assay.modality)
    _slots.write(data, own, *_slots.assay_slots([assay], keys.varm, [loadings]))
    return data if copy else None


def _weighting(flavor: str, normalize: bool) -> Weighting:
    depth = _linalg.TARGET_SUM if normalize else 0
    if flavor == "original":
        return Weighting(depth, normalize, "deviation")
    return Weighting(depth, normalize, "total" if normalize else "none")


def project(query: Data, fit: Fit, *, layer: str | None, device: str) -> Projection:
    """Score new cells with the reference's feature weights and singular vectors."""
    model = _Model.from_record(fit)
    (found,) = _slots.read_query(query, [model.assay], layer=layer, device=device, prefer_counts=True)
    assert found is not None
    scores = np.full((query.n_obs, len(model.score_center)), np.nan, np.float32)
    for part in found.parts():
        scores[part.assay.cells] = model.transform(part.assay.matrix, part.present)
    modality = found.assay.modality
    return Projection(scores, modality_scores={} if modality is None else {modality: scores[found.assay.cells]})
