"""Denoised and never measured values from a scJEGNN fit."""

from collections.abc import Mapping, Sequence
from typing import Any

from anndata import AnnData

from .._slots import Data, public, read_fit, require_data


@public
def imputed(
    data: Data,
    reference: Data | Mapping[str, Any] | None = None,
    key: str | None = None,
    *,
    modality: str | None = None,
    features: str | Sequence[str] | None = None,
    batch: object | Mapping[str, object] | None = None,
) -> AnnData:
    """Return every cell's expected counts, denoised or for a modality that it never had.

    A count model reads the components of a :func:`~scgev.tl.scjegnn` fit, and each cell's own counts update its
    prediction. See :doc:`/methods/imputation`.

    Parameters
    ----------
    data
        The fitted object, or a query that :func:`~scgev.tl.project` has mapped.
    reference
        For a query: the fitted object, or just its ``uns[key]``.
    key
        The fit's key in ``uns``. It can be left out where there is only one.
    modality
        The modality to impute. By default the one with the ``features``, else RNA.
    features
        The names of the features. By default all that the fit used.
    batch
        Decode every cell as this batch of the fit, and not as its own. With several batch columns, a value of one or a
        dict by column.

    Returns
    -------
    A new AnnData of all cells x the features:

    ``X``
        Expected counts for a cell with 10,000 in this modality. A Dask array if ``data`` is backed or holds one.
    ``var["gain"]``
        The share of a feature's deviance on held-out molecules that the model removes. Near 0, it found nothing.
    ``var["gain_unmeasured"]``
        Where cells lack the modality: the same from the other modalities alone, or NaN without paired cells.
    ``obs``
        That of ``data``, and ``"measured"`` for the cells with counts of their own.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.simulate_multiome(300, n_genes=200, n_peaks=200)
    >>> scgev.tl.scjegnn(mdata, n_steps=20)
    >>> scgev.get.imputed(mdata, features=["gene100", "gene101"]).shape
    (300, 2)
    """
    from .._slots.imputation import impute, read_request

    require_data(data)
    if isinstance(reference, str):
        raise TypeError(f"`reference` is the fitted object. To name a fit, pass key={reference!r}.")
    fit = read_fit(data if reference is None else reference, key, methods=("scjegnn",))
    request = read_request(fit, modality, features, batch)
    return impute(data, fit, request, is_query=reference is not None and reference is not data)
