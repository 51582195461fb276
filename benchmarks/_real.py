"""The real data sets, as the benchmarks of evidence, confidence and genes read them."""

import logging
import sys
import warnings
from pathlib import Path

import anndata as ad
import mudata as md
import scanpy as sc

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
sys.path += [str(DATA.parent), str(ROOT / "tests")]
logging.getLogger("scgev").setLevel(logging.WARNING)
warnings.filterwarnings(
    "ignore",
    "Nothing was found|The selected features span only|The query lacks|The effects have|.*no slot of|y_pred contains",
)


def read(name):
    """Return a set's counts or values; of a MuData the first modality, with the shared `obs`."""
    (path,) = DATA.glob(f"{name}*.h5*")
    if path.suffix == ".h5ad":
        return ad.read_h5ad(path)
    mdata = md.read_h5mu(path)
    return ad.AnnData(mdata["rna"].X, obs=mdata.obs.loc[mdata["rna"].obs_names], var=mdata["rna"].var)


def logged(adata):
    """Scale counts to 10,000 and take logarithms, in a copy."""
    adata = adata.copy()
    if adata.X.max() > 20 or adata.X.max() % 1 == 0:
        with warnings.catch_warnings(action="ignore"):  # of cells without counts
            sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    return adata


def run(parts, names):
    for name in names or parts:
        print(f"\n{name}\n{parts[name]().round(3).to_string()}", flush=True)
