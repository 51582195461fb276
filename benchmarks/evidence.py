"""How often `supported` is said of nothing, and whether it is said of what is real.

Usage: evidence.py [nulls] [real_nulls] [real]. DRAWS and TOOLS in the environment shorten the nulls.
"""

import os
import sys

import mudata as md
import numpy as np
import pandas as pd
from _real import DATA, logged, read, run
from nulls import NULLS, fitted

import scgev

DRAWS = int(os.environ.get("DRAWS", "200"))
SHOWN = ["supported", "p_value", "unit", "n_samples", "held_out"]


def size(draw):
    return np.mean([draw(np.random.default_rng(1000 + seed))["supported"] for seed in range(DRAWS)])


def nulls():
    sizes = {}
    for tool, null in NULLS:
        if tool in os.environ.get("TOOLS", tool):
            sizes[tool, null.__name__] = size(lambda rng, tool=tool, null=null: null(tool, rng))
            print(tool, null.__name__, sizes[tool, null.__name__], file=sys.stderr)
    return pd.Series(sizes)


def snare():
    mdata = md.read_h5mu(DATA / "snare_cortex_rna_atac.h5mu")
    return {name: logged(adata) for name, adata in mdata.mod.items()}, mdata.obs


def joined(sides, obs):
    mdata = md.MuData(sides)
    mdata.obs = obs.loc[mdata.obs_names]
    return mdata


def real_nulls():
    enge, (sides, obs) = logged(read("enge")), snare()
    ages, donors = enge.obs.groupby("donor", observed=True)["age"].first().to_numpy(), enge.obs["donor"].cat.codes
    by_depth = np.argsort(sides["atac"].X.getnnz(axis=1), kind="stable")

    def shuffled_ages(rng):
        enge.obs["age"] = rng.permutation(ages)[donors]
        return fitted("gev_sir", enge, "age")

    def shuffled_cells(rng):
        """Take 1,500 cells, and give each the peaks of another cell of like depth."""
        places = np.sort(rng.choice(len(by_depth) // 2, 1500, replace=False)) * 2
        rna, atac = sides["rna"][by_depth[places], :400].copy(), sides["atac"][by_depth[places + 1]]
        atac = atac[:, np.argsort(-sides["atac"].X.getnnz(axis=0))[:400]].copy()
        atac.obs_names = rna.obs_names
        return fitted("gev_cca", joined({"rna": rna, "atac": atac}, obs[[]]), n_comps=1)

    cases = {"Enge, ages shuffled among donors": shuffled_ages, "SNARE-seq, shuffled at like depth": shuffled_cells}
    return pd.Series({name: size(draw) for name, draw in cases.items()})


def real():
    liu, kang = read("liu"), logged(read("kang"))
    monocytes = logged(liu[liu.obs["cell_type"] == liu.obs["cell_type"].mode()[0]])
    heart = scgev.pp.pseudobulk(read("kuppe"), "sample", "cell_type")
    summaries = {
        "Liu monocytes, condition": fitted("gev_lda", monocytes, "condition"),
        "Liu, folding": fitted("dimension_folding", scgev.pp.pseudobulk(liu, "sample", "cell_type"), "condition"),
        "Kang, condition": fitted("gev_lda", kang, "condition"),
        "Kang, cell type": fitted("gev_lda", kang, "cell_type"),
        "Kuppe, folding": fitted("dimension_folding", heart, "condition"),
        "Paul, cell type": fitted("gev_lda", logged(read("paul")), "cell_type"),
        "Paul, pseudotime": fitted("gev_sir", logged(read("paul")), "pseudotime_monocle"),
        "Packer, time": fitted("gev_sir", logged(read("packer")), "time"),
        "Enge, age": fitted("gev_sir", logged(read("enge")), "age"),
        "Velmeshev, condition": fitted("gev_lda", logged(read("velmeshev")), "condition"),
        "SNARE-seq, CCA": fitted("gev_cca", joined(*snare())),
    }
    table = pd.DataFrame(summaries).T
    score = table[["held_out_accuracy", "held_out_r2", "held_out_correlation"]].astype(float).max(axis=1)
    return table[SHOWN].assign(score=score, depth=table["depth_correlation_1"]).infer_objects()


if __name__ == "__main__":
    run({"nulls": nulls, "real_nulls": real_nulls, "real": real}, sys.argv[1:])
