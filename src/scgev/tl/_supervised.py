"""What `gev_sir` and `gev_lda` share: from an object to arrays, and from the fit back to its slots."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from .. import _slots
from .._linalg import Matrix, reciprocal
from .._methods.directions.fit import Directions, fit_directions
from .._methods.directions.settings import Settings
from .._slots import Assay, Data, Fit, Keys, PerModality, Projection, QueryAssay, Response, Slots, Study
from .._slots.assays import for_each
from .._slots.predictions import as_fitted, measured_alike, predict_cells, projection
from .._slots.units import to_log2, warn_of_counts
from .._solve.budget import Budget, default_budget
from .._validate.linear import LinearFit
from .._validate.panel import Panel


def read_supervised(
    data: Data,
    method: str,
    response: Response,
    settings: Settings,
    rng: np.random.Generator,
    design: dict,
    reading: dict,
) -> tuple[list[Assay], Study, Matrix, Budget | None]:
    """Read the cells that have the response and every modality. The dicts go to `read_study` and `read_assays`."""
    by_modality = isinstance(settings.max_features, Mapping)
    assays = _slots.read_assays(data, split=by_modality or reading["modalities"] is not None, **reading)
    study = _slots.with_depth(
        _slots.read_study(data, _slots.shared_cells(assays), response, rng, **design), data, assays[0]
    )
    warn_of_counts(method, assays)
    budget = None
    if by_modality:
        given = for_each([assay.source for assay in assays], settings.max_features, None)
        limits = [limit or default_budget(len(study.cells), len(study.levels) - 1) for limit in given.values()]
        budget = Budget(np.array(limits), np.repeat(np.arange(len(assays)), [len(own.columns) for own in assays]))
    return assays, study, Matrix.hstack([assay.on(study.cells).matrix.kept() for assay in assays]), budget


def describe_input(
    data: Data, assays: Sequence[Assay], study: Study, response: Response, settings: Settings, design: dict
) -> dict[str, Any]:
    """Return what a fit stores about its call and its input."""
    params = asdict(settings) | {
        "response": response.key,
        "response_kind": response.kind,
        "covariates": [keys] if isinstance(keys := design["covariates"], str) else keys,
        "sample_key": study.sample_key,
    }
    is_partly_labelled = len(study.levels) and len(study.cells) < data.n_obs
    features = {"names": np.concatenate([assay.var_names for assay in assays])}
    if len(assays) > 1:
        features["modality"] = np.concatenate([np.full(len(assay.columns), assay.name, object) for assay in assays])
    return {
        "params": params,
        "assays": {number: assay.record() for number, assay in enumerate(assays)},
        "levels": study.levels,
        "label_cells": _slots.names_of(data.obs)[study.cells] if is_partly_labelled else None,
        "features": features,
    }


def fit_and_write(
    data: Data,
    method: str,
    keys: Keys,
    response: Response,
    settings: Settings,
    rng: int | np.random.Generator | None,
    design: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Fit, and score all cells."""
    rng = np.random.default_rng(rng)
    assays, study, X, budget = read_supervised(data, method, response, settings, rng, design, reading)
    found = fit_directions(
        X, study.design, settings, rng, choose_rank=method == "gev_sir", annotate=True, budget=budget
    )
    assert found.own is not None
    assert found.associations is not None
    sizes = [len(assay.columns) for assay in assays]
    own = study.cells, found.own
    scores, prediction = predict_cells(data, found.fit.panel, found.fit.head, as_fitted(data.n_obs, assays), own)
    scores = scores[:, : found.n_comps]

    content = describe_input(data, assays, study, response, settings, design)
    content["params"] |= {"n_comps": found.n_comps} | ({} if budget is None else {"max_features": budget.limits})
    content["features"] |= _loadings(found, study.levels)
    fit = _slots.make_fit(
        method,
        keys,
        summary=found.summary | _slots.depth_correlations(study.design.depth, scores[study.cells]),
        model=found.fit.to_record(),
        associations={"features": found.associations.times(to_log2(assays)).to_record()},
        mean=found.mean,
        scale=found.scale,
        eigenvalues=found.eigenvalues,
        held_out_eigenvalues=found.held_out_eigenvalues,
        cv=found.cv,
        **content,
    )
    loadings = np.split(found.weights[:, : found.n_comps] * reciprocal(found.scale)[:, None], np.cumsum(sizes)[:-1])
    placed = projection(scores, prediction, response.kind, study.levels).slots(keys)
    _slots.write(data, *placed, Slots(uns={keys.uns: fit}), *_slots.assay_slots(assays, keys.varm, loadings))


def read_like(
    query: Data, fit: Fit, panel: Panel, layer: PerModality[str | None], device: str
) -> tuple[list[QueryAssay], list[int]]:
    """Read a query's modalities as the fit's, and return the number of features that the fit has of each."""
    records = [fit["assays"][number] for number in sorted(fit["assays"], key=int)]
    sizes = [len(record["var_names"]) for record in records]
    starts = np.cumsum([0, *sizes])
    found = _slots.read_query(
        query,
        records,
        importance=np.split(panel.importance(starts[-1]), starts[1:-1]),
        layer=layer,
        device=device,
        require_enough=lambda number, absent: panel.require_enough(starts[number] + absent),
    )
    return [own for own in found if own is not None], sizes


def project(query: Data, fit: Fit, *, layer: PerModality[str | None], device: str) -> Projection:
    """Score and predict new cells."""
    model = LinearFit.from_record(fit["model"])
    found, sizes = read_like(query, fit, model.panel, layer, device)
    scores, prediction = predict_cells(query, model.panel, model.head, measured_alike(query.n_obs, found, sizes))
    return projection(scores[:, : fit["params"]["n_comps"]], prediction, fit["params"]["response_kind"], fit["levels"])


def _loadings(found: Directions, levels: np.ndarray) -> dict[str, Any]:
    features = {
        "weights": found.weights[:, : found.n_comps],
        "correlations": found.correlations,
        "frequency": found.frequency,
    }
    if (effects := found.class_effects) is not None:
        features |= {"marks": levels[effects.argmax(axis=1)], "effect": effects.max(axis=1)}
    return features
