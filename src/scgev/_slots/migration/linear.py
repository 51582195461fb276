"""The stored models of SIR, LDA, CCA and folding, from format 1 to format 2."""

from typing import Any

import numpy as np

from ..._validate.predictors import Discriminant, Polynomial


def _panel(weights: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> dict[str, Any]:
    """Format 1 kept no covariance, so a missing feature counts as the reference's mean."""
    used = np.flatnonzero(weights.any(axis=1))
    described = {"features": used, "mean": mean[used], "scale": scale[used], "weights": weights[used]}
    return described | {"covariance": np.zeros((0, 0)), "n_rows": 1}


def _without(fit: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fit.items() if name not in names}


def upgrade_directions(fit: dict[str, Any]) -> dict[str, Any]:
    """Gather the weights and the predictor."""
    weights = np.hstack([fit["features"]["weights"], fit["unreported_weights"]])
    head = {"predictor": fit["predictor"], "is_numeric": fit["params"]["response_kind"] == "numeric"}
    model = {"panel": _panel(weights, fit["mean"], fit["scale"]), "head": head}
    return _without(fit, "unreported_weights", "predictor") | {"model": model}


def upgrade_cca(fit: dict[str, Any]) -> dict[str, Any]:
    """Give each side a panel."""
    sides = {}
    for side, standardized in zip(
        ("first", "second"), np.split(fit["features"]["weights"], [len(fit["first"]["mean"])]), strict=True
    ):
        lengths = np.linalg.norm(fit[side]["weights"], axis=1)
        scale = np.linalg.norm(standardized, axis=1) / np.where(lengths > 0, lengths, 1)
        sides[side] = _without(fit[side], "weights") | {"panel": _panel(standardized, fit[side]["mean"], scale)}
    return fit | sides


def upgrade_folding(fit: dict[str, Any]) -> dict[str, Any]:
    """Spell the factors out for each entry."""
    rows, columns, old = fit["grid"]["rows"], fit["grid"]["columns"], fit["predictor"]
    weights = (fit["left"][rows, :, None] * fit["right"][columns, None]).reshape(len(rows), -1)
    predictor: Polynomial | Discriminant = Polynomial.line(old["slopes"][:, 0], old["offset"][0])
    if not (is_numeric := fit["response"]["kind"] != "nominal"):
        predictor = Discriminant(old["slopes"], 0 * old["offset"], old["offset"], np.arange(len(old["offset"])))
    head = {"predictor": predictor.to_record(), "is_numeric": is_numeric, "smoother": old["head"]}
    return _without(fit, "predictor", "response") | {
        "model": {"panel": _panel(weights, fit["mean"][rows, columns], np.ones(len(rows))), "head": head},
        "levels": fit["response"]["levels"],
        "params": fit["params"] | {"response_kind": fit["response"]["kind"]},
    }
