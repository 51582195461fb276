"""A fit is complete in itself, survives every file format, and projects."""

import anndata as ad
import matplotlib.pyplot as plt
import mudata as md
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import scale
from tools import BY_KEY, N_GENES, TYPES, as_mudata

import scgev


def projected(tool, query, reference):
    return scgev.tl.project(query, reference, tool.key, copy=True).obsm[tool.obsm]


@pytest.mark.parametrize("form", ["h5ad", "zarr", "lazy zarr", "h5mu", "MuData zarr"])
def test_a_fit_survives_the_file(tool, fitted, form, tmp_path):
    reference, path = fitted, tmp_path / f"fit.{form[-4:]}"
    if form in ("h5mu", "MuData zarr"):
        reference = as_mudata(tool.data())
        reference.uns[tool.key] = fitted.uns[tool.key]
    (reference.write_zarr if form.endswith("zarr") else reference.write)(path)
    readers = {"zarr": ad.read_zarr, "lazy zarr": ad.experimental.read_lazy, "MuData zarr": md.read_zarr}
    reread = readers.get(form, md.read)(path)
    query, expected = (scgev.tl.project(tool.data(), holder, copy=True) for holder in (reread, fitted))
    assert_allclose(query.obsm[tool.obsm], expected.obsm[tool.obsm])
    pd.testing.assert_frame_equal(query.obs, expected.obs)
    pd.testing.assert_frame_equal(scgev.get.loadings(reread), scgev.get.loadings(fitted))
    pd.testing.assert_series_equal(scgev.get.summary(reread), scgev.get.summary(fitted))


@pytest.mark.parametrize("key", ["gev_lda", "scjegnn"])
def test_labels_stay_as_typed_in_files_and_plots(key, tmp_path):
    mdata = as_mudata(BY_KEY[key].data())
    BY_KEY[key].run(mdata)
    mdata.write(tmp_path / "fit.h5mu")
    reread = md.read(tmp_path / "fit.h5mu")
    assert set(reread.obs[f"{key}_pred"].cat.categories) == set(TYPES)
    (scgev.pl.scores if key == "gev_lda" else scgev.pl.integration)(reread, key, show=False)
    plt.gcf().canvas.draw()
    texts = {text.get_text().replace(r"\$", "$") for text in plt.gcf().findobj(plt.Text)}
    assert set(TYPES) <= texts


def test_a_subset_reference_or_the_bare_fit_projects_as_before(tool, fitted):
    expected = projected(tool, tool.data(), fitted)
    for reference in (fitted[:10, :5].copy(), fitted.uns[tool.key]):
        assert_allclose(projected(tool, tool.data(), reference), expected)


def test_query_features_are_aligned_by_name(tool, fitted):
    query = tool.data()
    extra = query[:, :10].copy()
    extra.var_names += "-new"
    query = ad.concat([query, extra], axis=1, merge="first")
    shuffled = query[:, np.random.default_rng(0).permutation(query.n_vars)]
    tool.assert_same(projected(tool, shuffled, fitted), projected(tool, tool.data(), fitted))


def test_missing_features_are_reported_or_refused(tool, fitted):
    ranked = scgev.get.loadings(fitted).query("importance > 0").index
    with pytest.warns(UserWarning, match=r"lacks 1 of.*%"):
        partial = projected(tool, tool.data()[:, fitted.var_names != ranked[-1]], fitted)
    assert np.corrcoef(partial[:, 1], projected(tool, tool.data(), fitted)[:, 1])[0, 1] > 0.95
    with pytest.raises(ValueError, match="too little overlap"):
        projected(tool, tool.data()[:, fitted.var_names.isin(ranked[len(ranked) * 9 // 10 :])], fitted)


def test_a_query_on_another_scale_is_brought_to_the_references(tool, fitted):
    query = tool.data()
    query.X = np.log1p(query.X) if tool.takes_counts else np.expm1(query.X).round()
    tool.assert_same(projected(tool, query, fitted), projected(tool, tool.data(), fitted))


def test_a_query_scaled_by_itself_is_refused_unless_raw_is_kept(tool, fitted):
    query = tool.data()
    query.raw, query.X = query.copy(), scale(query.X.astype(float))
    tool.assert_same(projected(tool, query, fitted), projected(tool, tool.data(), fitted))
    del query.raw
    with pytest.raises(ValueError, match="scaled by their own means"):
        scgev.tl.project(query, fitted)
    assert not query.obsm


def test_respelled_features_are_matched(tool, fitted):
    query = tool.data()
    query.var_names = query.var_names.str.replace(":", "-").str.swapcase()
    assert_allclose(projected(tool, query, fitted), projected(tool, tool.data(), fitted))


def test_padding_counts_as_missing(tool, fitted):
    query, absent = tool.data(), np.arange(fitted.n_vars) % 4 == 0
    query.X[:, absent] = 0
    with pytest.warns(UserWarning, match="outer join"):
        padded = projected(tool, query, fitted)
    with pytest.warns(UserWarning, match="lacks"):
        tool.assert_same(padded, projected(tool, query[:, ~absent], fitted))


def test_a_thinned_fit_says_that_it_is_incomplete(tool, fitted):
    other = tool.run(tool.data(300), copy=True)
    joined = ad.concat([fitted, other], uns_merge="same", index_unique="-")
    with pytest.raises(ValueError, match="incomplete"):
        scgev.tl.project(tool.data(), joined, tool.key)
    fit = fitted.uns[tool.key]
    with pytest.raises(ValueError, match=r"incomplete.*features/weights"):
        scgev.tl.project(tool.data(), fit | {"features": fit["features"] | {"weights": fit["features"]["weights"][1:]}})


def test_a_second_fit_leaves_nothing_of_the_first():
    mdata = as_mudata(BY_KEY["gev_lda"].data())
    BY_KEY["gev_lda"].run(mdata, key_added="mine")
    assert "mine" in mdata["peaks"].varm
    BY_KEY["gev_cca"].run(mdata, key_added="mine")
    assert not [key for key in mdata.obs if key.startswith("mine")]
    BY_KEY["gev_sir"].run(mdata, key_added="mine", modalities="rna")
    assert "mine" not in [*mdata["peaks"].varm, *mdata["peaks"].obsm, *mdata["GEX"].obsm]
    assert "mine" in mdata["GEX"].varm


def test_a_second_projection_leaves_nothing_of_the_first():
    query = as_mudata(BY_KEY["gev_cca"].data())
    for key in ("gev_cca", "gev_lda", "gev_sir"):
        scgev.tl.project(query, BY_KEY[key].run(query, copy=True), key, key_added="mine")
    assert "mine" not in [*query["peaks"].obsm, *query["GEX"].obsm]
    assert "mine_confidence" not in query.obs


@pytest.mark.filterwarnings("ignore:Nothing was found")
def test_an_integer_mask_and_modalities_without_x_or_of_one_feature(tool):
    adata = tool.data()
    adata.var["highly_variable"] = np.arange(adata.n_vars) % 5 > 0
    expected = tool.run(as_mudata(adata), copy=True)
    parts = dict(as_mudata(adata).mod)
    parts["GEX"].var["highly_variable"] = parts["GEX"].var["highly_variable"].astype(int)
    parts["peaks"].layers["own"], parts["peaks"].X = parts["peaks"].X, None
    mdata = md.MuData(parts | {"airr": ad.AnnData(obs=adata.obs[[]])})
    mdata.obs = adata.obs.copy()
    tool.run(mdata)
    found, expected = ((own["peaks"] if tool.key == "lsi" else own).obsm[tool.obsm] for own in (mdata, expected))
    assert_allclose(found, expected)
    narrow = as_mudata(adata[:, : N_GENES + 2])
    tool.run(narrow, **{"n_comps": 1} if tool.key in ("lsi", "gev_cca") else {})
    assert np.isfinite(projected(tool, narrow, narrow)).all()


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_repeated_names_fit_but_project_only_unambiguously(tool, expected):
    adata = tool.data()
    adata.var_names = adata.var_names[np.arange(adata.n_vars) // 2 * 2]
    tool.assert_same(tool.scores(adata), expected)
    assert np.isfinite(projected(tool, adata, adata)).all()
    with pytest.raises(ValueError, match="ambiguous"):
        projected(tool, adata[:, ::-1], adata)


def test_key_added_is_used_verbatim(tool):
    adata = tool.run(tool.data(), key_added="mine", copy=True)
    assert list(adata.uns) == ["mine"]
    assert "mine" in adata.obsm
    assert all(key.startswith("mine") for key in [*adata.obsm, *adata.varm])
    assert "mine" in scgev.tl.project(tool.data(), adata, "mine", copy=True).obsm


def test_a_later_format_is_refused(tool, fitted):
    with pytest.raises(ValueError, match="newer scgev"):
        scgev.tl.project(tool.data(), fitted.uns[tool.key] | {"format_version": 3})
