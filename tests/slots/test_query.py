"""A query comes out of `read_query` as scanpy or muon would have prepared it with the reference."""

import anndata as ad
import mudata as md
import muon as mu
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import scgev
from scgev import _slots

N_REFERENCE = 400


def counts(n_obs=600, n_vars=300, depth=3.0):
    """Three types, each with 30 markers that are exactly zero in the others."""
    rng = np.random.default_rng(0)
    types = np.arange(n_obs) % 3
    rates = np.tile(rng.gamma(1, depth / 3, n_vars) + 0.05, (n_obs, 1)) * rng.lognormal(0, 0.3, (n_obs, 1))
    rates[:, :90] *= 3 * (np.arange(90) // 30 == types[:, None])
    obs = pd.DataFrame({"type": pd.Categorical(types)}, index=[f"c{i}" for i in range(n_obs)])
    var = pd.DataFrame(index=[f"Gene{j}" for j in range(n_vars)])
    return ad.AnnData(sparse.csr_matrix(rng.poisson(rates).astype(np.float32)), obs=obs, var=var)


def applied(function, adata, **options):
    adata = adata.copy()
    function(adata, **options)
    adata.uns.clear()
    return adata


def logged(adata, total=1e4, base=None):
    return applied(sc.pp.log1p, applied(sc.pp.normalize_total, adata, target_sum=total), base=base)


def scaled(adata, max_value=4):
    return applied(sc.pp.scale, ad.AnnData(dense(adata), adata.obs, adata.var), max_value=max_value)


def clr(adata, **options):
    return mu.prot.pp.clr(ad.AnnData(dense(adata), adata.obs, adata.var), inplace=False, **options)


def tfidf(adata, **options):
    return ad.AnnData(
        mu.atac.pp.tfidf(adata, inplace=False, **options), adata.obs, adata.var, layers={"counts": adata.X}
    )


def dense(adata):
    return adata.X.toarray() if sparse.issparse(adata.X) else adata.X.copy()


def read(query, reference, **options):
    record = _slots.read_assay(reference).record()
    return _slots.read_query(query, [record], **options)[0]


def brought(query, reference, **options):
    return read(query, reference, **options).assay.matrix.dense()


FORMS = {
    "counts": lambda adata: adata,
    "log": logged,
    "million, base 2": lambda adata: logged(adata, 1e6, 2),
    "median, base 10": lambda adata: logged(adata, None, 10),
    "linear": lambda adata: applied(sc.pp.normalize_total, adata, target_sum=1e4),
    "log of counts": lambda adata: applied(sc.pp.log1p, adata),
    "CLR of cells": lambda adata: clr(adata, axis=1),
    "CLR of features": lambda adata: clr(adata, axis=0),
}
TARGETS = FORMS | {
    "scaled": lambda adata: scaled(logged(adata)),
    "centred CLR": lambda adata: clr(adata, axis=1, flavor="stoeckius"),
    "TF-IDF": tfidf,
    "Signac's TF-IDF": lambda adata: tfidf(adata, log_tf=False, log_idf=False, log_tfidf=True),
    "binary": lambda adata: ad.AnnData(adata.X.sign(), adata.obs, adata.var),
}


@pytest.mark.parametrize("target", TARGETS)
def test_every_form_is_brought_to_every_other(target):
    together = TARGETS[target](counts())
    record = _slots.read_assay(together if "TF" in target else together[:N_REFERENCE].copy()).record()
    for name, form in FORMS.items():
        (found,) = _slots.read_query(form(counts()[N_REFERENCE:].copy()), [record])
        assert_allclose(found.assay.matrix.dense(), dense(together)[N_REFERENCE:], 1e-3, 1e-3, err_msg=name)


@pytest.mark.parametrize("total", [1e4, None])
@pytest.mark.parametrize("subset", ["mask", "cut"])
def test_the_total_is_told_from_a_subset_of_the_genes(total, subset):
    together, kept = logged(counts(), total), np.arange(300) % 3 == 0
    together.var["highly_variable"] = kept
    reference = together[:N_REFERENCE, kept if subset == "cut" else slice(None)].copy()
    narrow = counts()[N_REFERENCE:, kept].copy()
    narrow.obs["total_counts"] = np.ravel(counts().X.sum(axis=1))[N_REFERENCE:]
    for query in (counts()[N_REFERENCE:], logged(counts(), 1e6, 2)[N_REFERENCE:, kept], narrow):
        assert_allclose(brought(query, reference), dense(together)[N_REFERENCE:, kept], atol=1e-3)


def test_totals_are_taken_over_the_features_that_the_reference_had():
    together = logged(counts()[:, 100:].copy())
    assert_allclose(brought(logged(counts()), together), dense(together), atol=1e-3)


def test_one_cell_and_batches_of_different_totals():
    reference = logged(counts())
    assert_allclose(brought(logged(counts()[:1].copy(), 1e6), reference), dense(reference)[:1], atol=1e-3)
    mixed = ad.concat([logged(counts()[:300].copy(), 1e5), reference[300:]])
    assert_allclose(brought(mixed, reference), dense(reference), atol=1e-3)
    with pytest.raises(ValueError, match="raw counts for some cells"):
        read(ad.concat([counts()[:300], reference[300:]]), reference)


def test_conversion_on_every_storage(store, small_blocks):
    together, query = scaled(logged(counts(150))), counts(150)
    query = ad.AnnData(store(dense(query)), var=query.var)
    assert_allclose(brought(query, together), together.X, atol=1e-3)


def test_a_query_of_one_type_scaled_by_itself():
    together = scaled(logged(counts()), None)
    reference, cells = together[:N_REFERENCE].copy(), np.arange(N_REFERENCE + 2, 600, 3)
    query = scaled(logged(counts()[cells].copy()), None)
    assert_allclose(brought(query, reference), together.X[cells], atol=1e-3)
    del query.var["mean"], query.var["std"]
    with pytest.raises(ValueError, match="scaled by their own means"):
        read(query, reference)
    query.layers["counts"] = counts().X[cells]
    assert_allclose(brought(query, reference), together.X[cells], atol=1e-3)


@pytest.mark.parametrize("cells", [slice(None), slice(N_REFERENCE + 2, None, 3), slice(599, None)])
def test_cells_scaled_with_the_reference_need_no_statistics(cells):
    together = scaled(logged(counts()))
    del together.var["mean"], together.var["std"]
    assert_array_equal(brought(together[cells], together[:N_REFERENCE]), together.X[cells])
    with pytest.raises(ValueError, match="cannot be repeated"):
        read(counts()[cells], together)


def test_values_without_zeros_are_scaled_as_the_reference_was():
    values = ad.AnnData(np.random.default_rng(0).normal(1, 3, (200, 30)).astype(np.float32))
    together = scaled(values, None)
    as_scaled = ad.AnnData(together.X[150:])
    for query in (values[150:], as_scaled, scaled(values[150:], None)):
        assert_allclose(brought(query, together[:150]), together.X[150:], atol=1e-4)


def test_what_cannot_be_told_is_not_guessed():
    fractional = counts(depth=1.0)
    fractional.X = dense(fractional).clip(max=12) * 0.7 + np.random.default_rng(0).gamma(0.3, 0.3, fractional.shape)
    with pytest.raises(ValueError, match="could be counts or logs"):
        read(fractional, logged(counts()))
    with pytest.warns(UserWarning, match="could be counts or logs"):
        scgev.pp.lsi(fractional, 3)
    fractional.layers["counts"] = fractional.X
    scgev.pp.lsi(fractional, 3)
    assert fractional.uns["lsi"]["summary"]["input"] == "counts"
    own_factors = counts()
    own_factors.X = sparse.csr_matrix(np.log1p(dense(own_factors) * np.random.default_rng(0).lognormal(size=(600, 1))))
    with pytest.raises(ValueError, match="total that cannot be told"):
        read(counts(), own_factors)


def test_counts_are_found_in_raw_and_not_taken_from_logs():
    adata = scaled(logged(counts())[:, ::2])
    adata.raw, adata.layers["counts"] = counts(), logged(counts()).X[:, ::2]
    adata.obs["donor"] = np.arange(600) // 100
    sums = scgev.pp.pseudobulk(adata, "donor").layers["counts"]
    assert_array_equal(sums, dense(counts())[:, ::2].reshape(6, 100, -1).sum(axis=1))
    assert_allclose(brought(adata, logged(counts())), dense(logged(counts())), atol=1e-3)


@pytest.mark.filterwarnings("ignore:.*outer join")
@pytest.mark.parametrize("label", ["batch", None])
@pytest.mark.parametrize("form", ["counts", "log"])
def test_a_batch_that_an_outer_join_padded(label, form):
    reference, kept = logged(counts()), np.arange(300) % 10 < 6
    cells = FORMS[form](counts())
    query = ad.concat([cells[:350], cells[350:, kept]], join="outer", label=label)
    query = query[np.random.default_rng(0).permutation(600)]
    padded, whole = sorted(read(query, reference).parts(), key=lambda part: len(part.present))
    assert set(query.obs_names[padded.assay.cells]) == set(cells.obs_names[350:])
    assert_array_equal(padded.present, np.flatnonzero(kept))
    assert len(whole.present) == 300
    expected = dense(reference[query.obs_names, kept])
    assert_allclose(brought(query, reference), expected, atol=1e-3 if form == "log" else 0.25)
    scgev.pp.lsi(reference, 3)
    together, alone = (scgev.tl.project(own, reference, copy=True) for own in (query, query[padded.assay.cells]))
    assert_allclose(together.obsm["X_lsi"][padded.assay.cells], alone.obsm["X_lsi"], atol=1e-4)


def test_too_much_padding_is_an_error_unless_a_method_takes_over():
    query = counts()
    query.X = dense(query) * (np.arange(300) % 10 < 3)
    with pytest.raises(ValueError, match=r"outer join.*too little overlap"):
        read(query, counts())
    with pytest.warns(UserWarning, match="70% of their weight"):
        assert len(read(query, counts(), min_overlap=0).present) == 90


@pytest.mark.parametrize("n_cells", [1, 2, 10, 200])
def test_silent_markers_are_not_padding(n_cells):
    query = counts()[::3][:n_cells]
    assert query.X[:, 30:90].nnz == 0
    assert len(read(query, counts()).present) == 300


def test_no_real_type_looks_padded(shared_data):
    adata = ad.read_h5ad(shared_data / "kang_ifnb_small.h5ad")
    for name in adata.obs["cell_type"].unique():
        is_type = adata.obs["cell_type"] == name
        assert len(read(adata[is_type], adata[~is_type]).present) == adata.n_vars


def test_cells_padded_with_a_whole_modality_lack_it():
    mdata = md.MuData({"rna": counts(), "atac": peaks(counts()[:, 200:])})
    records = [assay.record() for assay in _slots.read_assays(mdata)]
    mdata["atac"].X = dense(mdata["atac"]) * (np.arange(600) >= 100)[:, None]
    genes, regions = _slots.read_query(mdata, records, optional=True)
    assert (len(genes.assay.cells), regions.assay.cells.tolist()) == (600, list(range(100, 600)))


@pytest.mark.parametrize("side", ["query", "reference"])
def test_ids_are_matched_through_a_column_of_symbols(side):
    plain, by_id = counts(), counts()[:, ::-1].copy()
    by_id.var["Symbol"] = by_id.var_names.str.upper()
    by_id.var_names = [f"ENSG{j:011}.2" for j in range(300)]
    query, reference = (by_id, plain) if side == "query" else (plain, by_id)
    assert_array_equal(brought(query, reference), dense(reference))


def test_a_respelling_that_is_ambiguous_is_missing():
    query = counts()
    query.var_names = ["GENE0", "gene0", *query.var_names[2:]]
    with pytest.warns(UserWarning, match="lacks 2 of"):
        assert read(query, counts()).present[0] == 2


def peaks(adata, shift=0, template="chr{}:{}-{}"):
    adata = adata.copy()
    adata.var_names = [template.format(j % 3, 2000 * j + shift, 2000 * j + 500 + shift) for j in range(adata.n_vars)]
    return adata


def test_peaks_are_matched_by_overlap():
    reference = peaks(counts())
    assert_array_equal(brought(peaks(counts(), 40, "{}_{}_{}")[:, ::-1], reference), dense(reference))
    with pytest.raises(ValueError, match="none of the fit's"):
        read(peaks(counts(), 700), reference)


def test_a_union_of_peak_sets_is_refused_for_a_fit_and_merged_in_a_query():
    union = ad.concat([peaks(counts()[:300]), peaks(counts()[300:], 7)], join="outer")
    with pytest.raises(ValueError, match="union of their own peak sets"):
        scgev.pp.lsi(union, 3)
    assert_array_equal(brought(union, peaks(counts())), dense(counts()))
    windows = ad.concat([peaks(counts()), peaks(counts(), 7)], axis=1)
    assert _slots.read_assay(windows).matrix.shape == (600, 600)
    assert_array_equal(brought(windows, peaks(counts())), dense(counts()))
