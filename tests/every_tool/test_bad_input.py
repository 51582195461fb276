"""Bad input is refused, awkward input works, and a call that fails writes nothing."""

import mudata as md
import numpy as np
import pytest
from scipy import sparse
from tools import BY_KEY, as_mudata

import scgev
from scgev._linalg import Matrix

LABELLED = {
    "gev_sir": lambda data, key: scgev.tl.gev_sir(data, key),
    "gev_lda": lambda data, key: scgev.tl.gev_lda(data, key),
    "scjegnn": lambda data, key: scgev.tl.scjegnn(data, label_key=key),
}


def slots(data):
    return [sorted(map(str, getattr(data, name).keys())) for name in ("obs", "var", "obsm", "varm", "obsp", "uns")]


def assert_refused(call, data, error, match):
    before = slots(data)
    with pytest.raises(error, match=match):
        call(data)
    assert slots(data) == before


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_non_finite_values(tool, bad):
    adata = tool.data()
    adata.X[7, -3] = bad
    assert_refused(tool.run, adata, ValueError, f"{adata.obs_names[7]}.*{adata.var_names[-3]}")


@pytest.mark.parametrize(
    ("options", "error", "match"),
    [
        ({"layer": "count"}, KeyError, "'count' is not in"),
        ({"mask_var": "variable"}, KeyError, "'variable' is not in"),
        ({"mask_obs": np.zeros(400, bool)}, ValueError, "no cell"),
        ({"mask_obs": np.arange(400)}, TypeError, "boolean"),
        ({"n_comps": 5000}, ValueError, r"n_comps.*\d"),
        ({"n_comps": 0}, ValueError, "n_comps"),
        ({"flavor": "thesis"}, ValueError, "flavor"),
        ({"device": "cuda:99"}, ValueError, "CUDA"),
        ({"key_added": "a/b"}, ValueError, "slash"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_bad_keywords(tool, options, error, match):
    assert_refused(lambda data: tool.run(data, **options), tool.data(), error, match)


@pytest.mark.parametrize("key", LABELLED)
@pytest.mark.parametrize(
    ("column", "error", "match"),
    [
        ("celltype", KeyError, "Did you mean 'cell_type'"),
        ("same", ValueError, "constant"),
        ("barcode", ValueError, "identifier"),
    ],
)
def test_unusable_labels(key, column, error, match):
    adata = BY_KEY[key].data()
    adata.obs["same"], adata.obs["barcode"] = "x", adata.obs_names
    assert_refused(lambda data: LABELLED[key](data, column), adata, error, match)


@pytest.mark.parametrize("key", LABELLED)
def test_missing_unused_and_tiny_classes(key):
    adata = BY_KEY[key].data()
    labels = adata.obs["cell_type"].cat.add_categories(["unused", "single", "pair"])
    labels.iloc[:40], labels.iloc[40], labels.iloc[41:43] = np.nan, "single", "pair"
    adata.obs["label"] = labels
    LABELLED[key](adata, "label")
    assert np.isfinite(adata.obsm[f"X_{key}"]).all()
    predicted = scgev.tl.project(adata, adata, copy=True).obs[f"{key}_pred"]
    assert set(predicted.cat.categories) == set(labels.dropna())
    assert (predicted.astype(str) == adata.obs["cell_type"].astype(str))[:40].mean() > 0.7


@pytest.mark.parametrize("key", ["gev_lda", "gev_cca", "scjegnn"])
def test_modalities_that_share_no_cell(key):
    parts = as_mudata(BY_KEY[key].data()).mod
    parts["peaks"].obs_names += "-1"
    mdata = md.MuData(dict(parts))
    mdata.obs["cell_type"] = mdata.obs["batch"] = np.tile(["a", "b"], mdata.n_obs // 2)
    assert_refused(BY_KEY[key].run, mdata, ValueError, "share no cell")


@pytest.mark.filterwarnings("ignore:.*var_names.*:UserWarning:mudata")
@pytest.mark.parametrize("key", ["gev_lda", "gev_cca", "scjegnn"])
def test_modalities_that_overlap_in_part_and_share_a_feature_name(key):
    tool = BY_KEY[key]
    whole = as_mudata(tool.data())
    genes, peaks = whole["GEX"][:360].copy(), whole["peaks"][30:].copy()
    peaks.var_names = [genes.var_names[0], *peaks.var_names[1:]]
    mdata = md.MuData({"GEX": genes, "peaks": peaks})
    mdata.obs = whole.obs.loc[mdata.obs_names].copy()
    scores = tool.scores(mdata)
    assert np.isfinite(scores[mdata.obs_names.isin(genes.obs_names.intersection(peaks.obs_names))]).all()
    assert np.isfinite(scores).all() or key == "gev_lda"


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_degenerate_features_and_empty_cells(tool, convert):
    adata = tool.data()
    for first in (0, adata.n_vars - 5):
        adata.X[:, first : first + 3] = [0, 2, 0]
        adata.X[9, first + 2] = 3
        adata.X[:, first + 3] = adata.X[:, first + 4]
    adata.X[:2] = 0
    adata.X = convert(adata.X)
    assert np.isfinite(tool.scores(adata)).all()
    assert np.isfinite(scgev.get.loadings(adata).select_dtypes("number")).all(axis=None)


def test_an_interrupt_in_the_last_pass_writes_nothing(tool, monkeypatch):
    passes, reduce = [], Matrix.reduce

    def counted(*arguments):
        passes.append(None)
        if len(passes) == last:
            raise KeyboardInterrupt
        return reduce(*arguments)

    monkeypatch.setattr(Matrix, "reduce", counted)
    last = None
    tool.run(tool.data())
    last = 2 * len(passes)
    assert_refused(tool.run, tool.data(), KeyboardInterrupt, None)
