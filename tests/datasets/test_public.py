import functools
import gzip
import http.server
import threading
import zipfile

import anndata as ad
import h5py
import mudata
import numpy as np
import pandas as pd
import pooch
import pytest
from scipy import io, sparse

import scgev
from scgev.datasets import _public

COUNTS = sparse.csr_matrix(np.random.default_rng(0).poisson(1.0, (6, 5)).astype(np.float32))
CELLS = [f"cell{i}" for i in range(6)]
FEATURES = ["A", "B", "C", "chr1:1-5", "chr1:7-9"]


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Point every loader at an empty cache and a loopback server; give the served folder and the requests seen."""
    folder, requests = tmp_path / "served", []
    folder.mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *args):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/{{file}}"
        monkeypatch.setattr(_public, "_ADDRESSES", dict.fromkeys(_public._ADDRESSES, address))
        monkeypatch.setenv("SCGEV_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder, requests
        server.shutdown()


def trust(monkeypatch, stand_in):
    monkeypatch.setitem(_public._CHECKSUMS, stand_in.name, pooch.file_hash(stand_in))


def assert_split_counts(mdata):
    assert list(mdata.mod) == ["rna", "atac"]
    assert list(mdata.var_names) == FEATURES
    np.testing.assert_array_equal(mdata["rna"].X.toarray(), COUNTS[:, :3].toarray())
    np.testing.assert_array_equal(mdata["atac"].X.toarray(), COUNTS[:, 3:].toarray())


@pytest.mark.parametrize(
    ("name", "reference"),
    [("snare_cortex", "snare_cortex_rna_atac.h5mu"), ("bmmc_multiome_small", "bmmc_multiome_small.h5mu")],
)
def test_filled_cache_gives_the_published_counts(name, reference, served, shared_data, monkeypatch, tmp_path):
    monkeypatch.setenv("SCGEV_DATA", str(shared_data / "downloads"))
    mdata, expected = getattr(scgev.datasets, name)(), mudata.read_h5mu(shared_data / reference)
    assert served[1] == []
    for modality in ["rna", "atac"]:
        assert (mdata[modality].X != expected[modality].X).nnz == 0
    assert list(mdata["rna"].var_names) == list(expected["rna"].var_names)
    for column in ["cell_type", "batch"]:
        assert list(mdata.obs[column]) == list(expected.obs[column])
    mdata.write_h5mu(tmp_path / "saved.h5mu")
    assert mudata.read_h5mu(tmp_path / "saved.h5mu").shape == expected.shape


@pytest.mark.parametrize(
    ("name", "reference", "columns"),
    [
        ("worm_embryo", "packer_worm_time", ["time", "cell_type", "batch"]),
        ("heart_pseudobulk", "kuppe_heart_pseudobulk", ["sample", "donor", "condition", "cell_type", "n_cells"]),
    ],
)
def test_downloaded_r_files_give_the_published_counts(name, reference, columns, served, shared_data, tmp_path):
    for file in (shared_data / "downloads" / name).iterdir():
        (served[0] / file.name).write_bytes(file.read_bytes())
    getattr(scgev.datasets, name)().write_h5ad(tmp_path / "saved.h5ad")
    adata, expected = ad.read_h5ad(tmp_path / "saved.h5ad"), ad.read_h5ad(shared_data / f"{reference}.h5ad")
    found = adata[expected.obs_names, list(expected.var.get("symbol", expected.var_names))]
    assert (sparse.csr_array(found.X) != sparse.csr_array(expected.X)).nnz == 0
    assert found.X.sum() == adata.X.sum()
    assert found.obs[columns].to_dict("list") == expected.obs[columns].to_dict("list")
    assert len(served[1]) == 3


def test_downloads_once(served, shared_data):
    folder, requests = served
    for file in (shared_data / "downloads" / "bmmc_multiome_small").iterdir():
        (folder / file.name).write_bytes(file.read_bytes())
    assert scgev.datasets.bmmc_multiome_small().shape == scgev.datasets.bmmc_multiome_small().shape == (500, 1200)
    assert len(requests) == 2


def test_wrong_checksum_is_refused_and_not_cached(served, tmp_path):
    (served[0] / "meta_c1.csv").write_text("something else")
    with pytest.raises(ValueError, match="does not match the known hash"):
        scgev.datasets.snare_cortex()
    assert list((tmp_path / "cache" / "snare_cortex").iterdir()) == []


def test_bmmc_multiome_on_a_stand_in(served, tmp_path):
    ad.AnnData(
        COUNTS / 7,
        obs=pd.DataFrame({"cell_type": pd.Categorical(list("aabbcc"))}, index=CELLS),
        var=pd.DataFrame({"feature_types": ["GEX"] * 3 + ["ATAC"] * 2}, index=FEATURES),
        layers={"counts": COUNTS},
    ).write_h5ad(tmp_path / "bmmc.h5ad")
    (served[0] / _public._BMMC).write_bytes(gzip.compress((tmp_path / "bmmc.h5ad").read_bytes()))
    assert_split_counts(scgev.datasets.bmmc_multiome())
    assert list(scgev.datasets.bmmc_multiome().obs["cell_type"]) == list("aabbcc")
    assert len(served[1]) == 1


def test_pbmc_multiome_on_a_stand_in(served, monkeypatch):
    stand_in = served[0] / _public._PBMC
    text = {
        "barcodes": CELLS,
        "features/name": FEATURES,
        "features/id": FEATURES,
        "features/genome": ["GRCh38"] * 5,
        "features/feature_type": ["Gene Expression"] * 3 + ["Peaks"] * 2,
    }
    numbers = {"data": COUNTS.data.astype("i4"), "indices": COUNTS.indices, "indptr": COUNTS.indptr, "shape": [5, 6]}
    with h5py.File(stand_in, "w") as file:
        for key, values in (numbers | {key: np.array(values, "S") for key, values in text.items()}).items():
            file[f"matrix/{key}"] = values
    trust(monkeypatch, stand_in)
    assert_split_counts(scgev.datasets.pbmc_multiome())


def test_embryoid_body_on_a_stand_in(served, monkeypatch, tmp_path):
    io.mmwrite(tmp_path / "matrix.mtx", COUNTS.T)
    with zipfile.ZipFile(served[0] / "scRNAseq.zip", "w") as archive:
        for sample in ["T0_1A", "T2_3B", "T4_5C", "T6_7D", "T8_9E"]:
            archive.write(tmp_path / "matrix.mtx", f"scRNAseq/{sample}/matrix.mtx")
            archive.writestr(f"scRNAseq/{sample}/barcodes.tsv", "\n".join(CELLS))
            archive.writestr(f"scRNAseq/{sample}/genes.tsv", "\n".join(f"ENSG{i}\tG{i}" for i in range(5)))
    trust(monkeypatch, served[0] / "scRNAseq.zip")
    adata = scgev.datasets.embryoid_body()
    assert adata.obs_names.is_unique
    assert list(adata.obs["day"]) == list(np.repeat([0, 6, 12, 18, 24], 6))
    assert list(adata.var["gene_ids"]) == [f"ENSG{i}" for i in range(5)]
    np.testing.assert_array_equal(adata.X[-6:].toarray(), COUNTS.toarray())


def test_a_broken_download_without_a_checksum_is_not_cached(served, tmp_path):
    whole = gzip.compress(np.random.default_rng(0).bytes(1000))
    for broken, error in (whole[:500], EOFError), (b"<html>Try again later</html>", gzip.BadGzipFile):
        (served[0] / _public._BMMC).write_bytes(broken)
        with pytest.raises(error):
            scgev.datasets.bmmc_multiome()
        assert list((tmp_path / "cache" / "bmmc_multiome").iterdir()) == []


def test_cached_files_have_the_mode_of_any_new_file(served, monkeypatch):
    (stand_in := served[0] / "genes.txt").write_text("A")
    trust(monkeypatch, stand_in)
    assert _public._fetch("snare_cortex", "genes.txt").stat().st_mode == stand_in.stat().st_mode
