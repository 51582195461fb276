"""Public data sets, downloaded once and then read from a cache."""

import os
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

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
    "worm_embryo": f"{_GITHUB}/cole-trapnell-lab/monocle3/1336cc97d053d46322148947a3375e2beb2f8652"
    "/inst/extdata/worm_embryo/{file}",
    "heart_pseudobulk": f"{_GITHUB}/saezlab/MOFAcellulaR/8cb0785989281f23c1b941db202442624ea9d6bd"
    "/inst/extdata/{file}",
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
    "worm_embryo_coldata.rds": "425ee0efdad1af38e18dee109e1a371b5ebefd85365abd5c81e6daa7b57fd6e3",
    "worm_embryo_expression_matrix.rds": "79fef2d296a982a537ea925728b14e4b779bf162536d23f181fa6f711a5f198a",
    "worm_embryo_rowdata.rds": "e93a2ff0f404b0b71a76e75b6c0c23d6deb5ddc196cca9fc333912a747b30950",
    "testcoldata.rda": "7211aa5bc3cb7ace06baf2db58515ace739fe42578bf0a25524ddc1157b6c57f",
    "testmetadata.rds": "9d7f0fd3a5381b073748d8686beb9a31bdee72959bcd848b9dcd2cdd9e5a0266",
    "testpbcounts.rda": "3e781a39ed7297be1bf4c2c78b0dded53ded85e5ed8a8f22f84599677718541e",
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


def worm_embryo() -> AnnData:
    """Ciliated neurons of the C. elegans embryo and their progenitors: 1,805 cells and 10,000 genes.

    Data and labels are from Packer et al. (2019), as carried by monocle3. The authors estimated each cell's time from
    its expression, and the batches were collected at different times. The download is 2 MB.

    Returns
    -------
    Counts, with ``obs["time"]`` in minutes, ``obs["cell_type"]``, ``obs["lineage"]``, ``obs["batch"]`` and
    ``obs["total_counts"]`` over all genes. WormBase IDs are in ``var["gene_ids"]``.

    Examples
    --------
    >>> import scgev
    >>> adata = scgev.datasets.worm_embryo()  # doctest: +SKIP
    """
    import rdata  # brings xarray, which the other loaders need not wait for

    # The slots of these S4 objects are all that is needed.
    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "DFrame": _slots_of, "dgCMatrix": _slots_of}
    counts, cells, genes = (
        rdata.read_rds(_fetch("worm_embryo", f"worm_embryo_{part}.rds"), constructor_dict=classes)
        for part in ("expression_matrix", "coldata", "rowdata")
    )
    columns = {"embryo.time": "time", "cell.type": "cell_type", "lineage": "lineage", "batch": "batch"}
    obs = pd.DataFrame({name: cells.listData[own] for own, name in columns.items()}, index=cells.rownames)
    obs = obs.astype({"cell_type": "category", "lineage": "category"}).assign(total_counts=cells.listData["n.umi"])
    var = pd.DataFrame({"gene_ids": genes.rownames}, index=genes.listData["gene_short_name"])
    return AnnData(sparse.csr_matrix((counts.x, counts.i, counts.p), counts.Dim[::-1], np.float32), obs=obs, var=var)


def heart_pseudobulk() -> AnnData:
    """Pseudobulk of three cell types in 22 samples of human heart, from donors with and without an infarct.

    The data are MOFAcellulaR's small draw from Kuppe et al. (2022), with 10 or 20 nuclei in a row (1 MB).

    Returns
    -------
    Counts of 29,126 genes with a row for each sample and cell type, as decoupler lays them out. ``obs`` has
    ``sample``, ``cell_type``, ``n_cells``, ``condition`` (myogenic or ischemic), ``batch``, and the ``donor`` in the
    sample's name.

    Examples
    --------
    >>> import scgev
    >>> adata = scgev.datasets.heart_pseudobulk()  # doctest: +SKIP
    """
    import rdata

    counts, rows = (
        rdata.read_rda(_fetch("heart_pseudobulk", f"{name}.rda"))[name] for name in ("testpbcounts", "testcoldata")
    )
    samples = rdata.read_rds(_fetch("heart_pseudobulk", "testmetadata.rds")).set_index("sample")
    obs = rows.join(samples, on="donor_id").astype(str)
    obs = obs.rename(columns={"donor_id": "sample", "patient_group": "condition"}, index=str)
    obs["donor"] = obs["sample"].str.extract(r"_(P\d+)")
    obs = obs.astype("category").assign(n_cells=obs["cell_counts"].astype(int)).drop(columns="cell_counts")
    obs["condition"] = obs["condition"].cat.reorder_categories(["myogenic", "ischemic"])
    table = counts.to_pandas().T.loc[obs.index]
    return AnnData(table.to_numpy(np.float32), obs=obs, var=pd.DataFrame(index=table.columns.rename(None)))


def _slots_of(value: Any, _: object) -> Any:
    return value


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
