"""Checking that a fit of format 1 is whole, and completing its records of the input."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._records import IncompleteFitError
from ..layout import shapes

# Each entry that projection needs, with the names of its axes. An entry that starts with "?" may be absent.
_SUPERVISED = """features/weights:all,comps features/correlations:all,comps mean:all scale:all levels:levels
    unreported_weights:all,rest params/n_comps params/response_kind ?predictor/intercepts:classes
    ?predictor/log_priors:classes ?predictor/slopes:directions,classes ?predictor/values:classes"""
_ENTRIES = {
    "gev_sir": _SUPERVISED,
    "gev_lda": f"{_SUPERVISED.replace('?', '').replace('classes', 'levels')} features/marks:all features/effect:all",
    "gev_cca": """features/weights:all,comps first/mean:first/assay first/weights:first/assay,comps
        second/mean:second/assay second/weights:second/assay,comps""",
    "lsi": "features/weights:all,comps feature_weights:all score_center:comps score_factor:comps params/flavor",
    "dimension_folding": """features/weights:genes,b grid/rows:all grid/columns:all groups/names:groups left:groups,a
        right:genes,b mean:groups,genes response/kind response/levels:levels predictor/offset:outputs""",
    "scjegnn": """features/weights:all,comps covariance:inputs,inputs model/anchors:anchors,inputs
        model/axes:states,comps model/center:states model/widths:modalities model/feature_degrees:inputs
        ?levels:levels ?model/type_order:levels""",
}
_RECORD = "{0}/var_names:{0} {0}/columns:{0} {0}/repeated:{0} {0}/fingerprint {0}/values/kind {0}/values/max"
_REDUCTION = "lsi/{1}/center:{0} lsi/{1}/feature_weights:{0} lsi/{1}/loadings:{0},k{1} lsi/{1}/shrinkage:k{1}"


def upgrade(fit: dict[str, Any]) -> dict[str, Any]:
    """Return the fit with each record in the present form, which then says nothing of the preparation."""
    _check_whole(fit)
    return _completed(fit)


def _check_whole(fit: dict[str, Any]) -> None:
    method, found = fit["method"], dict(shapes(fit))
    records = {"gev_cca": ["first/assay", "second/assay"], "lsi": ["assay"], "dimension_folding": ["assay"]}.get(
        method, [f"assays/{number}" for number in range(len(fit.get("assays", ())) or 1)]
    )
    entries = ["key obsm_key", *map(_RECORD.format, records), _ENTRIES[method]]
    entries += [_REDUCTION.format(own, number) for number, own in enumerate(records) if method == "scjegnn"]
    entries.append("features/names:genes" if method == "dimension_folding" else "features/names:all")
    lengths = {"all": sum(sum(found.get(f"{own}/var_names", ())) for own in records)}
    for entry in " ".join(entries).split():
        path, _, axes = entry.removeprefix("?").partition(":")
        if path not in found:
            if entry.startswith("?"):
                continue
            raise IncompleteFitError(path, "is missing")
        names = axes.split(",") if axes else []
        expected = tuple(lengths.setdefault(axis, length) for axis, length in zip(names, found[path], strict=False))
        if len(names) != len(found[path]) or expected != found[path]:
            raise IncompleteFitError(path, f"has the shape {found[path]}, which does not suit the rest")


def _completed(entry: Any) -> Any:
    if not isinstance(entry, Mapping):
        return entry
    if "fingerprint" not in entry:
        return {name: _completed(own) for name, own in entry.items()}
    form = {"name": "counts"} if entry["values"]["kind"] == "counts" and entry["values"]["whole"] else {}
    return {
        **entry,
        "values": {**entry["values"], "form": form},
        "other_names": np.empty(0, object),
        "other_columns": np.empty(0, np.int64),
    }
