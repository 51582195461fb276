"""Fits of format version 1 open and project as they did. The files here must never be regenerated.

Each holds a fit to `simulate_multiome` or `simulate_cohort` data, a few query cells, and what they projected to.
"""

from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from numpy.testing import assert_allclose

import scgev

PLOTS = {
    "lsi": [scgev.pl.loadings],
    "gev_sir": [scgev.pl.loadings, scgev.pl.spectrum, scgev.pl.cv_curve],
    "gev_lda": [scgev.pl.loadings, scgev.pl.spectrum, scgev.pl.cv_curve],
    "gev_cca": [scgev.pl.loadings, scgev.pl.spectrum, scgev.pl.cv_curve],
    "scjegnn": [scgev.pl.loadings, scgev.pl.training],
    "folding": [scgev.pl.folding],
}


@pytest.mark.parametrize("key", PLOTS)
def test_a_saved_fit_opens_whole(key):
    saved = ad.read_h5ad(Path(__file__).with_name(f"{key}.h5ad"))
    assert saved.uns[key]["format_version"] == 1
    query = scgev.tl.project(saved, saved.uns[key], key_added="now", copy=True)
    expected = saved.obsm[f"X_{key}"]
    shifts = np.abs(query.obsm["now"] - expected).max(axis=1) / expected.std()
    # Another BLAS can break a near-tie between two of a cell's neighbours the other way.
    assert np.quantile(shifts, 0.9) < 5e-3
    assert shifts.max() < (0.2 if key == "scjegnn" else 5e-3)
    for suffix in ("pred", "confidence"):
        if (then := saved.obs.get(f"{key}_{suffix}")) is None:
            assert f"now_{suffix}" not in query.obs
        elif then.dtype == "category":
            assert query.obs[f"now_{suffix}"].tolist() == then.tolist()
        else:
            assert_allclose(query.obs[f"now_{suffix}"], then, atol=0.1 if key == "scjegnn" else 2e-3)
    assert np.isfinite(scgev.get.loadings(saved)["importance"]).all()
    assert set(scgev.get.summary(saved).index) == set(saved.uns[key]["summary"])
    for plot in PLOTS[key]:
        assert plot(saved, show=False).axes


@pytest.mark.parametrize("key", PLOTS)
def test_a_damaged_fit_says_that_it_is_incomplete(key):
    saved = ad.read_h5ad(Path(__file__).with_name(f"{key}.h5ad"))
    fit, features = saved.uns[key], saved.uns[key]["features"]
    for damaged in ({"names": features["names"]}, features | {"weights": features["weights"][1:]}):
        with pytest.raises(ValueError, match="incomplete"):
            scgev.tl.project(saved, fit | {"features": damaged})
