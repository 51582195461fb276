"""The calls that were slowest, beside another tree of scgev: release_speed.py OTHER_SRC [row ...].

Each tree runs in a process of its own on the same files, after one call on a small input has compiled its kernels.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import anndata as ad
import pandas as pd
from _inputs import LABELS, logged, simulate
from _timing import measure

import scgev

WIDE, TALL, SMALL = (12_000, 50), (300_000, 10), (500, 10)  # cells, classes


def folding(counts):
    return partial(
        scgev.tl.dimension_folding, scgev.pp.pseudobulk(counts, "mouse", "cell_type", min_cells=1), "treated"
    )


def projection(counts):
    reference = counts[:: 1 + counts.n_obs // 30_001].copy()
    scgev.tl.scjegnn(reference, **LABELS)
    return partial(scgev.tl.project, counts, reference, "scjegnn")


# The input, what makes the call from it, and the goal.
ROWS = {
    "gev_lda": (WIDE, lambda counts: partial(scgev.tl.gev_lda, logged(counts), "cell_type"), 4),
    "folding": (WIDE, folding, 4),
    "project": (TALL, projection, 3),
    "nmi": (TALL, lambda counts: partial(scgev.metrics.nmi, counts, "X_lsi", "cell_type"), 3),
    "gev_cca_small": (SMALL, lambda counts: partial(scgev.tl.gev_cca, logged(counts)), 5),
    "gev_cca_large": (TALL, lambda counts: partial(scgev.tl.gev_cca, logged(counts)), 2),
    "panel": (SMALL, lambda counts: partial(scgev.metrics.benchmark, counts, "X_lsi", **LABELS), 3),
}


def time_rows(folder, names):
    warnings.simplefilter("ignore")  # the donors' phenotype is noise
    logging.disable(logging.INFO)
    seconds = {}
    for name in names:
        (n_cells, _), prepare, _ = ROWS[name]
        prepare(ad.read_h5ad(folder / "warm.h5ad"))()
        seconds[name] = measure(prepare(ad.read_h5ad(folder / f"{n_cells}.h5ad"))).seconds
    return seconds


def main(other, *names):
    names = names or list(ROWS)
    with tempfile.TemporaryDirectory() as folder:
        inputs = {"warm": (400, 3)} | {ROWS[name][0][0]: ROWS[name][0] for name in names}
        for name, shape in inputs.items():
            scgev.pp.lsi(counts := simulate(*shape), 30)
            counts.uns, counts.varm = {}, {}
            counts.write(Path(folder, f"{name}.h5ad"))
        table = pd.DataFrame({"goal": {name: ROWS[name][2] for name in names}})
        for column, tree in {"other s": other, "this s": Path(scgev.__file__).parents[1]}.items():
            command = [sys.executable, __file__, "--time", folder, *names]
            output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tree)})
            table[column] = json.loads(output.splitlines()[-1])
    print(table.assign(ratio=table["other s"] / table["this s"]).round(2).to_string())


if __name__ == "__main__":
    if sys.argv[1] == "--time":
        print(json.dumps(time_rows(Path(sys.argv[2]), sys.argv[3:])))
    else:
        main(*sys.argv[1:])
