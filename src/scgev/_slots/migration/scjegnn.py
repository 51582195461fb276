"""The stored model of a scJEGNN fit, from format 1 to format 2."""

from typing import Any

import numpy as np


def upgrade(fit: dict[str, Any]) -> dict[str, Any]:
    """Return the fit with its model in the present form. Its network and graph are values of today's settings."""
    model = dict(fit["model"])
    settings = {name: value for name, value in model["settings"].items() if name not in ("offset_noise", "consistency")}
    model["settings"] = settings | {
        "flatten": False,
        "unit_length": settings["denoise"],
        "component_nodes": True,
        "fixed_clustering": {"temperature": 0.008, "first_discount": 10.0},
        "n_search_axes": 0,
        "fading_edges": False,
        "neighbor_weight": 1.0,
        "diffusion_steps": 0,
        "adapt_shares": False,
    }
    model["component_nodes"] = {"degrees": model.pop("feature_degrees"), "states": model.pop("feature_states")}
    model["gains"] = np.full(len(model["widths"]), settings["cross_modal_gain"] * settings["residual"])
    model["input_scale"], model["type_counts"] = 1.0, np.ones(len(model["type_order"]), int)
    return fit | {"model": model, "lsi": {number: _recipe(recipe) for number, recipe in fit["lsi"].items()}}


def _recipe(recipe: dict[str, Any]) -> dict[str, Any]:
    is_counts, denoise = recipe["is_counts"], recipe["denoise"]
    weighting = {
        "depth": 1e4 if is_counts and not denoise else 0,
        "log": is_counts,
        "features": "detection" if denoise else "deviation",
        "unit_cells": denoise,
        "centered": denoise,
    }
    arrays = ("feature_weights", "center", "loadings", "shrinkage")
    return {name: recipe[name] for name in arrays} | {"weighting": weighting}
