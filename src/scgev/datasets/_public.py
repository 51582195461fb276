"""Public data sets, downloaded once and then read from a cache."""

import os
import tempfile
import warnings
import zipfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pooch
import scanpy as sc
from anndata import AnnData
from mudata import MuData
from scipy import sparse

_GITHUB = "https://raw.githubusercontent.com"
_BMMC_SMALL = "openproblems_bmmc_multiome_starter"
_BMMC = "GSE194122_openproblems_neurips2021_multiome_BMMC_processed.h5ad.gz"
_PBMC = "pbmc_granulocyte_sorted_10k_filtered_feature_bc_matrix.h5"

_ADDRESSES = {
    "snare_cortex": f"{_GITHUB}/PeterZZQ/scMoMaT/dbd954de4b1be415cdea543baf2856df0fda6992"
    "/data/real/MOp_5batches/{file}",
    "bmmc_multiome_small": f"{_GITHUB}/openproblems-bio/neurips2021_multimodal_viash"
    f"/3f4c141d71e8d984d674b8c178d61314661b6051/resources_test/common/{_BMMC_SMALL}/{{file}}",
    "bmmc_multiome": "https://ftp.ncbi.nlm.nih.gov/geo/series/GSE194nnn/GSE194122/suppl/{file}",
    "pbmc_multiome": "https://cf.10xgenomics.com/samples/cell-arc/1.0.0/pbmc_granulocyte_sorted_10k/{file}",
    "embryoid_body": "https://data.mendeley.com/public-files/datasets/v6n743h5ng"
    "/files/b1865840-e8df-4381-8866-b04d57309e1d/file_downloaded",
}
_CHECKSUMS = {
    "GxC1.npz": "44e48e6243954feafe0541f33b6b116093ca1ed4a25fc2f3ca146d89d1ab1bab",
    "RxC1.npz": "59d6f46dc4e908194bfc859b7773bc666d96ab74d9386b0a8f92d6b29dfcacf7",
    "genes.txt": "9d722d1d281f5ff152dc8a1fb257fec883b8aa28ea3f4f79783d0595dd8b4833",
    "meta_c1.csv": "05ea13be8042f66ee51516ccf9fd28ca43972498a69748a9e89b5b1ca280b037",
    "regions.txt": "d77319b1ad8a51af2c97ffa5d23d5458e95356b1926e9ae4e0ab821cc7e492a3",
    f"{_BMMC_SMALL}.output_rna.h5ad": "fe6d7abd847cbd99bf95fffa12e9c45e753985e2a01a64729a606d4413a88eba",
    f"{_BMMC_SMALL}.output_mod2.h5ad": "2fbbc7d1ad4d880951881287ec06f3fb56a4cd9227af43c629820cfe0c0479e3",
    _BMMC: None,
    _PBMC: "md5:920b16bf1e63b6610bf74bf9040ed386",
    "scRNAseq.zip": "f0f07b7b5b5bc04e61fbe0e553c1e202e940dd5332cb7ac25f5a27df0170db92",
}
_EMBRYOID_DAYS = {"T0_1A": 0, "T2_3B": 6, "T4_5C": 12, "T6_7D": 18, "T8_9E": 24}


def snare_cortex() -> MuData:
    """SNARE-seq of the adult mouse cortex: 10,309 cells, 1,677 genes and 25,734 peaks.

    Data and labels are from Chen, Lake and Zhang (2019), as carried by scMoMaT. The download is 6 MB.

    Returns
    -------
    Counts in the modalities ``rna`` and ``atac``, with ``obs["cell_type"]`` (where ``Mis`` means unknown),
    ``obs["cell_type_coarse"]`` and ``obs["batch"]``.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.snare_cortex()  # doctest: +SKIP
    """
    cells = pd.read_csv(_fetch("snare_cortex", "meta_c1.csv"), index_col=0, dtype=str)
    columns = {"Ident": "cell_type", "cluster (remapped)": "cell_type_coarse", "Batch": "batch"}
    obs = cells[list(columns)].rename(columns=columns).astype("category")
    genes = _fetch("snare_cortex", "genes.txt").read_text().split()
    peaks = ["{}:{}-{}".format(*name.split("_")) for name in _fetch("snare_cortex", "regions.txt").read_text().split()]
    rna, atac = (
        AnnData(sparse.load_npz(_fetch("snare_cortex", file)).T, obs=obs.copy(), var=pd.DataFrame(index=names))
        for file, names in [("GxC1.npz", genes), ("RxC1.npz", peaks)]
    )
    return _multiome(rna, atac)


def bmmc_multiome_small() -> MuData:
    """Draw of 500 cells, 600 genes and 600 peaks from :func:`bmmc_multiome`.

    This is the starter set of the NeurIPS 2021 competition (Luecken et al. 2021). The download is 2 MB.

    Returns
    -------
    Counts in the modalities ``rna`` and ``atac``, with ``obs["cell_type"]``, ``obs["batch"]``, ``obs["phase"]`` and
    two pseudotimes.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.bmmc_multiome_small()  # doctest: +SKIP
    """
    files = (_fetch("bmmc_multiome_small", f"{_BMMC_SMALL}.output_{part}.h5ad") for part in ["rna", "mod2"])
    return _multiome(*(_read_counts(file) for file in files))


def bmmc_multiome() -> MuData:
    """Human bone marrow multiome of the NeurIPS 2021 competition: 69,249 cells, 13,431 genes and 116,490 peaks.

    Data and labels are from Luecken et al. (2021), GEO accession GSE194122. The cache keeps the unpacked file,
    of several GB. No checksum is known, and the loader has run only on a stand-in file.

    Returns
    -------
    Counts in the modalities ``rna`` and ``atac``, with the study's columns in ``obs``, among them ``cell_type`` and
    ``batch``.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.bmmc_multiome()  # doctest: +SKIP
    """
    return _split(_read_counts(_fetch("bmmc_multiome", _BMMC)), "GEX", "ATAC")


def pbmc_multiome() -> MuData:
    """10x Genomics' multiome of about 10,000 granulocyte-sorted PBMCs from one donor, without labels.

    The loader has run only on a stand-in file.

    Returns
    -------
    Counts in the modalities ``rna`` and ``atac``.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.pbmc_multiome()  # doctest: +SKIP
    """
    adata = sc.io.read_10x_h5(_fetch("pbmc_multiome", _PBMC), gex_only=False)
    adata.var_names_make_unique()
    return _split(adata, "Gene Expression", "Peaks")


def embryoid_body() -> AnnData:
    """Human embryoid bodies at five times over 27 days of differentiation: about 31,000 cells.

    The data are from Moon et al. (2019), unfiltered. The loader has run only on a stand-in file.

    Returns
    -------
    Counts, with ``obs["sample"]`` and ``obs["day"]``, the first day of each sample's window (0, 6, 12, 18, 24).

    Examples
    --------
    >>> import scgev
    >>> adata = scgev.datasets.embryoid_body()  # doctest: +SKIP
    """
    with zipfile.ZipFile(_fetch("embryoid_body", "scRNAseq.zip")) as archive, tempfile.TemporaryDirectory() as folder:
        archive.extractall(folder)
        samples = {name: sc.io.read_10x_mtx(Path(folder, "scRNAseq", name)) for name in _EMBRYOID_DAYS}
    adata = ad.concat(samples, label="sample", index_unique="-", merge="same")
    adata.obs["day"] = adata.obs["sample"].map(_EMBRYOID_DAYS).astype(int)
    return adata


def _fetch(dataset: str, file: str) -> Path:
    folder = Path(os.environ.get("SCGEV_DATA") or pooch.os_cache("scgev")) / dataset
    address, name = _ADDRESSES[dataset].format(file=file), file.removesuffix(".gz")
    return Path(pooch.retrieve(address, _CHECKSUMS[file], fname=name, path=folder, downloader=_download))


def _download(address: str, target: str, _: object) -> None:
    """Fill pooch's temporary file, which it caches only on success. gzip's own checksum stands in for ours."""
    unpack = pooch.Decompress() if address.endswith(".gz") else None
    with tempfile.TemporaryDirectory(dir=Path(target).parent) as folder:
        file = Path(folder, Path(address).name)  # a new file follows the umask, where pooch's own is private
        pooch.HTTPDownloader(progressbar=True)(address, str(file), None)
        Path(unpack(str(file), "download", None) if unpack else file).replace(target)


def _read_counts(path: Path) -> AnnData:
    """Read the counts of a NeurIPS file and leave its normalised ``X`` on disk."""
    with warnings.catch_warnings(action="ignore", category=ad.OldFormatWarning):
        stored = ad.read_h5ad(path, backed="r")
    stored.file.close()
    return AnnData(stored.layers["counts"], obs=stored.obs, var=stored.var)


def _split(adata: AnnData, gene_type: str, peak_type: str) -> MuData:
    return _multiome(*(adata[:, adata.var["feature_types"] == kind].copy() for kind in [gene_type, peak_type]))


def _multiome(rna: AnnData, atac: AnnData) -> MuData:
    for modality in [rna, atac]:
        modality.X = sparse.csr_matrix(modality.X, dtype=np.float32)
    mdata = MuData({"rna": rna, "atac": atac})
    mdata.obs = rna.obs.copy()
    return mdata
