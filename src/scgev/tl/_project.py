"""Applying a stored fit to other cells."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from .. import _slots
from .._slots import Data, Key, PerModality, public

# Each module defines `project(query, fit, *, layer, device) -> Projection`; only the one in use is imported.
_MODULES = {
    "gev_sir": "tl._gev_sir",
    "gev_lda": "tl._gev_lda",
    "gev_local": "tl._gev_local",
    "gev_cca": "tl._gev_cca",
    "scjegnn": "tl._scjegnn",
    "dimension_folding": "tl._dimension_folding",
    "lsi": "pp._lsi",
}


@public
def project(
    query: Data,
    reference: Data | Mapping[str, Any],
    key: str | None = None,
    *,
    layer: PerModality[Key | None] = None,
    key_added: str | None = None,
    device: str = "auto",
    copy: bool = False,
    **options: Any,
) -> Data | None:
    """Score, and where the fit had a response predict, new cells with a stored fit.

    The query is normalised and scaled as the reference was, from raw counts or from whatever it has; where that cannot
    be done, an error says why. Features are matched by name, symbol, ID or overlap. Those that the query lacks, or has
    only as the zeros of an outer join, are reported in a warning. See :doc:`/inputs`.

    Parameters
    ----------
    query
        The new cells.
    reference
        The fitted object, or just its ``uns[key]``.
    key
        The fit's key in ``uns``. It can be left out where there is only one.
    layer
        The query's layer, or one for each modality. By default the first that can be brought to the reference's
        values, of the fit's layer, ``X``, ``layers["counts"]`` and ``.raw``.
    key_added
        Write under this key, and not under the fit's own.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.
    copy
        Return a changed copy and leave ``query`` as it is.
    **options
        Keywords of one method only, such as ``batch_key`` for a :func:`~scgev.tl.scjegnn` fit.

    Returns
    -------
    The copy if ``copy=True``, otherwise None. Writes to the query:

    ``obsm["X_<key>"]``
        The scores, under the same key as in the reference.
    ``obs["<key>_pred"]``, ``obs["<key>_confidence"]``
        The prediction, where the fit had a response, and for labels its confidence.

    Examples
    --------
    >>> import scanpy as sc, scgev
    >>> cells = sc.datasets.pbmc68k_reduced()
    >>> reference, query = cells[:500].copy(), cells[500:].copy()
    >>> scgev.tl.gev_lda(reference, "bulk_labels")
    >>> scgev.tl.project(query, reference, "gev_lda")
    >>> bool((query.obs["gev_lda_pred"].astype(str) == query.obs["bulk_labels"].astype(str)).mean() > 0.7)
    True
    """
    fit = _slots.read_fit(reference, key)
    if fit["method"] not in _MODULES:
        raise ValueError(f"{fit['key']!r} is a result of {fit['method']}, which gives cells no scores to project.")
    query = _slots.prepare(query, copy)
    keys = _slots.Keys(fit["key"], fit["obsm_key"], fit["key"])
    if key_added is not None:
        keys = _slots.slot_keys(query, fit["key"], key_added)
    method = import_module(f"scgev.{_MODULES[fit['method']]}")
    projection = method.project(query, fit, layer=layer, device=device, **options)
    _slots.write(query, *_slots.removals(_slots.stale_after_projection(query, keys)), *projection.slots(keys))
    return query if copy else None
