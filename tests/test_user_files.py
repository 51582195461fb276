"""Files as other programs wrote them run through the functions that suit them."""

import anndata as ad
import h5py
import mudata as md
import numpy as np
import pytest
import scanpy as sc

import scgev

pytestmark = pytest.mark.filterwarnings(
    "ignore::anndata.OldFormatWarning",
    "ignore:Moving element from",
    "ignore:.*names are not unique",
    "ignore:Some cells have zero counts",
    "ignore:The HDF5 file was not created by muon",
)


def with_logs(data):
    for adata in getattr(data, "mod", {"": data}).values():
        adata.layers["counts"] = adata.X.copy()
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    return data


def assert_embedded(data, *keys):
    for key in keys:
        assert np.isfinite(data.obsm[key]).all()
        assert data.obsm[key][:, 0].std() > 0


def test_10x_cite_seq(shared_data):
    adata = with_logs(sc.io.read_10x_h5(shared_data / "user_files/10x_pbmc1k_citeseq.h5", gex_only=False))
    scgev.tl.scjegnn(adata, n_steps=40)
    scgev.tl.gev_cca(adata, ("rna", "protein"), n_comps=2)
    scgev.pp.cell_cycle(adata)
    assert_embedded(adata, "X_scjegnn", "X_gev_cca")
    assert scgev.get.summary(adata, "gev_cca")["held_out_correlation_1"] > 0.7


def test_10x_matrix_folder(shared_data):
    adata = with_logs(sc.io.read_10x_mtx(shared_data / "user_files/10x_v3_mtx"))
    scgev.pp.lsi(adata)
    scgev.tl.scjegnn(adata, n_steps=40)
    assert_embedded(adata, "X_lsi", "X_scjegnn")


def test_h5ad_of_anndata_0_5(shared_data):
    adata = sc.io.read_h5ad(shared_data / "user_files/anndata_0.5_pbmc68k_reduced.h5ad")
    scgev.tl.gev_sir(adata)
    scgev.tl.gev_lda(adata, "bulk_labels")
    assert_embedded(adata, "X_gev_sir", "X_gev_lda")
    assert scgev.get.summary(adata, "gev_lda")["supported"]


@pytest.mark.filterwarnings("ignore::anndata.OldFormatWarning")
def test_h5mu_of_2020(shared_data):
    # mudata no longer reads this file whole.
    with h5py.File(shared_data / "user_files/muon_2020_pbmc_rna_atac.h5mu") as file:
        parts = {
            name: {slot: ad.io.read_elem(own[slot]) for slot in ("X", "obs", "var")}
            for name, own in file["mod"].items()
        }
    mdata = with_logs(md.MuData({name: ad.AnnData(**part) for name, part in parts.items()}))
    scgev.pp.lsi(mdata)
    scgev.tl.scjegnn(mdata, n_steps=40)
    scgev.tl.gev_cca(mdata, ("rna", "atac"))
    assert_embedded(mdata, "X_scjegnn", "X_gev_cca")
    assert_embedded(mdata["atac"], "X_lsi")


def test_neurips_files_with_counts_in_a_layer(shared_data):
    atac, rna = map(sc.io.read_h5ad, sorted((shared_data / "downloads/bmmc_multiome_small").iterdir()))
    mdata = md.MuData({"ATAC": atac, "GEX": rna})
    scgev.tl.scjegnn(mdata, batch_key="batch", label_key="cell_type", n_steps=40)
    assert_embedded(mdata, "X_scjegnn")
    assert [record["layer"] for record in mdata.uns["scjegnn"]["assays"].values()] == ["counts", "counts"]
