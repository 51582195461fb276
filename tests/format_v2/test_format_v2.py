"""Fits of format version 2 open and project as they did. The files here must never be regenerated.

Each holds a fit to simulated data, a few query cells, what they projected to, and in `uns["then"]` what `get` returned.
"""

from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from numpy.testing import assert_allclose

import scgev

GEV_PLOTS = [scgev.pl.loadings, scgev.pl.spectrum, scgev.pl.cv_curve]
PLOTS = dict.fromkeys(["gev_sir", "gev_lda", "gev_local", "gev_cca"], GEV_PLOTS) | {
    "lsi": [scgev.pl.loadings],
    "scjegnn": [scgev.pl.loadings, scgev.pl.training],
    "folding": [scgev.pl.folding],
}


def read(key):
    saved = ad.read_h5ad(Path(__file__).with_name(f"{key}.h5ad"))
    assert saved.uns[key]["format_version"] == 2
    return saved


@pytest.mark.parametrize("key", PLOTS)
def test_a_saved_fit_opens_whole(key):
    saved = read(key)
    query = scgev.tl.project(saved, saved.uns[key], key_added="now", copy=True)
    shifts = np.abs(query.obsm["now"] - saved.obsm[f"X_{key}"]).max(axis=1) / saved.obsm[f"X_{key}"].std()
    # Another BLAS can break a near-tie between two of a cell's neighbours the other way.
    assert np.quantile(shifts, 0.9) < 5e-3
    assert shifts.max() < (0.2 if key == "scjegnn" else 5e-3)
    for name in saved.obs.filter(regex=f"^{key}_"):
        then, now = saved.obs[name], query.obs[name.replace(key, "now")]
        if then.dtype.kind == "f":
            assert_allclose(now, then, atol=0.1 if key == "scjegnn" else 2e-3)
        else:
            assert now.tolist() == then.tolist()
    assert_allclose(scgev.get.loadings(saved)["importance"], saved.uns["then"]["importance"], rtol=1e-5)
    assert set(saved.uns[key]["summary"]) <= set(scgev.get.summary(saved).index)
    for plot in PLOTS[key]:
        assert plot(saved, show=False).axes


@pytest.mark.parametrize("key", ["gev_sir", "gev_lda", "gev_local", "gev_cca", "folding", "links"])
def test_saved_tests_of_features_read_as_they_did(key):
    saved = read(key)
    assert_allclose(scgev.get.associations(saved, key)["padj"], saved.uns["then"]["padj"], rtol=1e-5)


def test_a_saved_fit_imputes_as_it_did():
    saved = read("scjegnn")
    imputed = scgev.get.imputed(saved[:, saved.var["feature_types"] == "GEX"].copy(), saved.uns["scjegnn"])
    assert_allclose(imputed.X, saved.uns["then"]["imputed"], rtol=0.05)
