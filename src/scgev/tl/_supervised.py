"""What `gev_sir` and `gev_lda` share: from an object to arrays, and from the fit back to its slots."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Literal

import numpy as np
import pandas as pd

from .. import _slots
from .._linalg import Matrix, correlate, reciprocal
from .._messages import warn
from .._methods.directions.fit import Directions, fit_directions
from .._methods.directions.settings import Settings
from .._methods.directions.study import Study
from .._slots import Assay, Data, Fit, Keys, PerModality, Projection, QueryAssay, Response, Slots
from .._slots.assays import for_each
from .._solve.budget import Budget, default_budget
from .._validate.predictors import Discriminant, restore_predictor


def fit_and_write(
    data: Data,
    method: str,
    keys: Keys,
    response: Response,
    settings: Settings,
    *,
    covariates: str | Sequence[str] | None,
    sample_key: str | Literal[False] | None,
    rng: int | np.random.Generator | None,
    reference: int | None = None,
    **reading: Any,
) -> None:
    """Fit on the cells that have the response and every modality, and score all. `reading` goes to `read_assays`."""
    samples = _slots.read_samples(data, sample_key, response)
    adjusted = _slots.read_covariates(data, covariates, response.observed)
    by_modality = isinstance(settings.max_features, Mapping)
    assays = _slots.read_assays(data, split=by_modality or reading["modalities"] is not None, **reading)
    cells = _slots.shared_cells(assays)
    cells = cells[response.observed[cells]]
    values, levels, reference = _observed(response, cells, reference)
    for assay in assays:
        if assay.values == "counts" and (profile := assay.matrix.profile()).is_integer and profile.maximum > 1:
            warn(f"{method} takes the raw counts of {assay.source.label} as given. Normalise and log them first.")

    generator = np.random.default_rng(rng)
    study = Study(
        Matrix.hstack([assay.on(cells).matrix.kept() for assay in assays]),
        values,
        response.kind,
        _shuffled(_slots.names_of(data.obs)[cells], generator),
        None if samples is None else samples.codes[cells],
        None if adjusted is None else adjusted[cells],
        reference,
    )
    sizes = [len(assay.columns) for assay in assays]
    budget = None
    if by_modality:
        given = for_each([assay.source for assay in assays], settings.max_features, None)
        limits = [limit or default_budget(len(cells), len(levels) - 1) for limit in given.values()]
        budget = Budget(np.array(limits), np.repeat(np.arange(len(assays)), sizes))
    found = fit_directions(study, settings, generator, choose_rank=method == "gev_sir", budget=budget)

    params = asdict(settings) | {
        "response": response.key,
        "response_kind": response.kind,
        "n_comps": found.n_comps,
        "max_features": settings.max_features if budget is None else budget.limits,
        "covariates": [covariates] if isinstance(covariates, str) else covariates,
        "sample_key": None if samples is None else samples.key,
    }
    content = {
        "assays": {number: assay.record() for number, assay in enumerate(assays)},
        "levels": levels,
        "mean": found.mean,
        "scale": found.scale,
        "features": _features(assays, found, levels),
        "unreported_weights": found.weights[:, found.n_comps :],
        "predictor": asdict(found.predictor),
        "eigenvalues": found.eigenvalues,
        "held_out_eigenvalues": found.held_out_eigenvalues,
        "cv": found.cv,
        "label_cells": _slots.names_of(data.obs)[cells] if len(levels) and len(cells) < data.n_obs else None,
    }
    own = [QueryAssay(assay, np.arange(size)) for assay, size in zip(assays, sizes, strict=True)]
    projection = _apply(data, own, content | {"params": params})
    depth = _slots.spread(_slots.read_depth(data, assays[0]), assays[0].cells, data.n_obs)[cells]
    by_depth = {f"depth_correlation_{k}": r for k, r in enumerate(correlate(depth, projection.scores[cells]), 1)}
    fit = _slots.make_fit(method, keys, params=params, summary=found.summary | by_depth, **content)
    loadings = np.split(found.weights[:, : found.n_comps] * reciprocal(found.scale)[:, None], np.cumsum(sizes)[:-1])
    _slots.write(
        data, *projection.slots(keys), Slots(uns={keys.uns: fit}), *_slots.assay_slots(assays, keys.varm, loadings)
    )


def project(query: Data, fit: Fit, *, layer: PerModality[str | None], device: str) -> Projection:
    """Score and predict new cells. A feature that the query lacks counts as the reference's mean."""
    records = _records(fit)
    importance = np.split(np.linalg.norm(_weights(fit), axis=1), _starts(fit)[1:])
    found = _slots.read_query(query, records, importance=importance, layer=layer, device=device)
    return _apply(query, [own for own in found if own is not None], fit)


def _apply(data: Data, found: Sequence[QueryAssay], fit: Fit) -> Projection:
    weights, levels = _weights(fit), fit["levels"]
    scores, is_measured = np.zeros((data.n_obs, weights.shape[1]), np.float32), np.zeros(data.n_obs, bool)
    for own, start in zip(found, _starts(fit), strict=True):
        features, cells = start + own.present, own.assay.cells
        part = own.assay.matrix.standardized(fit["mean"][features], fit["scale"][features]).dot(weights[features])
        if is_measured.any():
            part += scores[cells]
        scores[cells], is_measured[cells] = part, True
    predictor, kind = restore_predictor(fit["predictor"]), fit["params"]["response_kind"]
    if kind == "numeric":
        prediction, confidence = np.where(is_measured, predictor.predict(scores), np.nan), None
    else:
        assert isinstance(predictor, Discriminant)
        codes, confidence = predictor.classify(scores)
        prediction = _slots.label_column(np.where(is_measured, codes, -1), levels, ordered=kind == "ordered")
        confidence[~is_measured] = np.nan
    scores[~is_measured] = np.nan
    return Projection(np.ascontiguousarray(scores[:, : fit["params"]["n_comps"]]), prediction, confidence)


def _records(fit: Fit) -> list[dict[str, Any]]:
    return [fit["assays"][number] for number in sorted(fit["assays"], key=int)]


def _starts(fit: Fit) -> np.ndarray:
    """Where each modality's features begin."""
    return np.cumsum([0, *(len(record["var_names"]) for record in _records(fit))])[:-1]


def _weights(fit: Fit) -> np.ndarray:
    return np.hstack([fit["features"]["weights"], fit["unreported_weights"]])


def _observed(
    response: Response, cells: np.ndarray, reference: int | None
) -> tuple[np.ndarray, np.ndarray, int | None]:
    """Return the response of these cells, coded without the levels that they lack."""
    present, codes = np.unique(response.values[cells], return_inverse=True)
    if len(present) < 2 or (reference is not None and reference not in present):
        raise ValueError(
            f"The {len(cells):,} cells that have every modality lack the values of {response.key!r} that are to be "
            "compared. Choose fewer `modalities`."
        )
    if response.kind == "numeric":
        return response.values[cells], response.levels, None
    return (
        codes,
        response.levels[present.astype(int)],
        None if reference is None else int(present.searchsorted(reference)),
    )


def _shuffled(names: pd.Index, rng: np.random.Generator) -> np.ndarray:
    """Order the cells by a seeded hash of their names, so that the order in the object does not matter."""
    hashes = pd.util.hash_array(names.to_numpy(object), hash_key=rng.bytes(8).hex(), categorize=False)
    return np.argsort(hashes, kind="stable")


def _features(assays: Sequence[Assay], found: Directions, levels: np.ndarray) -> dict[str, Any]:
    features = {
        "names": np.concatenate([assay.var_names for assay in assays]),
        "weights": found.weights[:, : found.n_comps],
        "correlations": found.correlations,
        "frequency": found.frequency,
    }
    if len(assays) > 1:
        features["modality"] = np.concatenate([np.full(len(assay.columns), assay.name, object) for assay in assays])
    if found.class_effects is not None:
        effects = found.class_effects
        features |= {"marks": levels[effects.argmax(axis=1)], "effect": effects.max(axis=1)}
    return features
