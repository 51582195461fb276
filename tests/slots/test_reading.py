import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.preprocessing import normalize, scale

import scgev
from scgev import _slots


def cells(names="abcdefgh", **obs):
    counts = np.random.default_rng(0).poisson(2, (len(names), 3)).astype(np.float32)
    return ad.AnnData(counts, obs=pd.DataFrame(obs, index=list(names)))


def classify(values):
    return _slots.read_assay(ad.AnnData(values)).values


def paired(rna, atac):
    atac.var_names = "peak" + atac.var_names
    return md.MuData({"GEX": rna, "peaks": atac})


def test_a_column_is_merged_over_modalities_by_cell_name():
    mdata = paired(cells("abc", batch=["x", "y", "z"]), cells("dcb", batch=["w", "z", "y"]))
    mdata.obs = mdata.obs[[]]
    assert dict(zip(mdata.obs_names, _slots.read_column(mdata, "batch"), strict=True)) == dict(
        zip("abcd", "xyzw", strict=True)
    )
    assert _slots.read_column(mdata, "peaks:batch").isna().tolist() == (mdata.obs_names == "a").tolist()


@pytest.mark.parametrize("other", ["z", None])
def test_modalities_that_disagree_are_an_error(other):
    mdata = paired(cells("ab", batch=["x", "y"]), cells("ab", batch=["x", other]))
    mdata.obs = mdata.obs[[]]
    with pytest.raises(ValueError, match=r"disagree on 'batch' for 1 cells.*GEX:batch"):
        _slots.read_column(mdata, "batch")


def test_labels_hidden_on_the_mudata_stay_hidden():
    mdata = paired(cells("abc", label=["x", "y", "y"]), cells("abc"))
    mdata.obs["label"] = ["x", "y", None]
    assert _slots.read_response(mdata, "label").observed.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("column", "kind", "values"),
    [
        ([True, False] * 2, "nominal", [1, 0, 1, 0]),
        (pd.array([True, False, None, True]), "nominal", [1, 0, np.nan, 1]),
        (pd.array([3, 1, None, 3]), "numeric", [3, 1, np.nan, 3]),
        (np.array([3, 1.5, None, 3], object), "numeric", [3, 1.5, np.nan, 3]),
        ([0.5, 1, np.inf, 2], "numeric", [0.5, 1, np.nan, 2]),
        (pd.to_datetime(["2020-01-03", "2020-01-01", None, "2020-01-02"]), "numeric", [2, 0, np.nan, 1]),
        (["b", "a", "nan", "None"], "nominal", [2, 1, np.nan, 0]),
        (
            pd.Categorical(["b", "a", "nan", "b"], ["unused", "b", "nan", "a"], ordered=True),
            "ordered",
            [0, 1, np.nan, 0],
        ),
    ],
)
def test_response_types(column, kind, values):
    response = _slots.read_response(cells("abcd", y=column), "y")
    assert response.kind == kind
    assert_array_equal(response.values, values)


def test_the_default_response_is_the_first_that_is_mostly_filled():
    adata = cells(dpt_pseudotime=[0.1, 0.2] + [np.nan] * 6, leiden=list("xy") * 4, louvain=list("pq") * 4)
    assert _slots.find_response(adata).key == "leiden"
    with pytest.raises(ValueError, match=r"usable columns: \['age'\]"):
        _slots.find_response(cells(age=range(8), barcode=list("ABCDEFGH")))


def test_the_coarsest_unit_that_fixes_the_response_is_the_sample():
    adata = cells(
        sample=list("aabbccdd"), Donor=list("xxxxyyyy"), age=[1] * 4 + [2] * 4, day=[1, 1, 2, 2] * 2, z=range(8)
    )
    rows, rng = np.arange(8), np.random.default_rng(0)
    found = [
        _slots.read_study(adata, rows, _slots.read_response(adata, key), rng).design for key in ("age", "day", "z")
    ]
    assert [(design.unit, design.scheme) for design in found] == [
        ("Donor", "between"),
        ("Donor", "within"),
        ("cell", "rows"),
    ]


@pytest.mark.parametrize("modality", ["rna", "atac"])
def test_counts_are_told_from_processed_values(modality):
    counts = scgev.datasets.simulate_multiome(200)[modality].X
    logged = (1e4 * normalize(counts, "l1")).log1p()
    fractional = counts.copy()
    fractional.data *= np.random.default_rng(0).uniform(0.6, 1, counts.nnz).astype(np.float32)
    idf = sparse.diags(np.log1p(200 / np.maximum(np.ravel(counts.sum(0)), 1)))
    for values in (counts, counts > 0, fractional, 1e4 * normalize(counts, "l1")):
        assert classify(values) == "counts"
    for values in (logged, logged[:, :500], logged @ idf, counts.log1p()):
        assert classify(values) == "normalized"
    assert classify(scale(logged.toarray().astype(float))) == "scaled"


def test_an_interrupted_write_puts_back_what_was_there():
    adata = cells(kept=range(8))
    adata.obsm["scores"] = before = np.zeros((8, 2))
    broken = _slots.Slots(obs={"kept": None, "new": [1, 2]}, obsm={"scores": np.ones((8, 1))}, uns={"fit": {}})
    with pytest.raises(ValueError, match="Length"):
        _slots.write(adata, broken)
    assert adata.obs.to_dict("list") == {"kept": list(range(8))}
    assert_array_equal(adata.obsm["scores"], before)
    assert not adata.uns
