"""One small data set and one call of every tool, for the tests that all of them must pass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from operator import attrgetter

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import scgev

TYPES = ["CD4/CD8 T", "naïve B", "$x^$ cell", "_mono"]
N_GENES = 150


@cache
def _simulated(n_obs):
    mdata = scgev.datasets.simulate_multiome(
        n_obs, N_GENES, 120, n_types=4, n_batches=2, n_sites=2, rna_density=0.4, atac_density=0.3
    )
    types = mdata.obs["cell_type"].cat.rename_categories(TYPES)
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"cell_type": types, "batch": mdata.obs["batch"], "time": types.cat.codes + rng.random(n_obs)})
    obs["mouse"] = pd.Categorical(rng.integers(0, 12, n_obs).astype(str))
    names = np.r_[mdata["rna"].var_names, mdata["atac"].var_names]
    var = pd.DataFrame({"feature_types": np.where(np.arange(len(names)) < N_GENES, "GEX", "ATAC")}, index=names)
    return ad.AnnData(np.hstack([mdata[name].X.toarray() for name in ("rna", "atac")]), obs=obs, var=var)


def as_mudata(adata):
    parts = {
        name: adata[:, adata.var["feature_types"] == kind].copy() for name, kind in (("peaks", "ATAC"), ("GEX", "GEX"))
    }
    for part in parts.values():
        del part.obs
    mdata = md.MuData(parts)
    mdata.obs = adata.obs.copy()
    return mdata


@dataclass(frozen=True)
class Tool:
    key: str
    run: Callable
    takes_counts: bool = False

    @property
    def obsm(self):
        return f"X_{self.key}"

    def data(self, n_obs=400):
        """Genes and peaks in one dense AnnData."""
        adata = _simulated(n_obs).copy()
        if not self.takes_counts:
            adata.X = np.log1p(adata.X)
        return adata

    def scores(self, data, **options):
        self.run(data, **options)
        return np.asarray(data.obsm[self.obsm])

    def assert_same(self, actual, expected):
        """Equal within rounding, which training and a solver's tolerance magnify."""
        assert_allclose(actual, expected, atol=0.02 * expected.std())


def _with(name, *arguments, **defaults):
    return lambda data, **options: attrgetter(name)(scgev)(data, *arguments, **defaults | options)


TOOLS = [
    Tool("lsi", _with("pp.lsi", n_comps=4), takes_counts=True),
    Tool("gev_sir", _with("tl.gev_sir", "time")),
    Tool("gev_lda", _with("tl.gev_lda", "cell_type")),
    Tool("gev_local", _with("tl.gev_local", "time", n_patches=2)),
    Tool("gev_cca", _with("tl.gev_cca", ("rna", "atac"), n_comps=2)),
    Tool(
        "scjegnn",
        _with("tl.scjegnn", batch_key="batch", label_key="cell_type", modalities=("rna", "atac"), n_steps=40),
        True,
    ),
]
BY_KEY = {tool.key: tool for tool in TOOLS}
