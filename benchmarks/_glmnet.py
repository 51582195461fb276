"""Running glmnet through the Rscript on PATH."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

R_PROGRAM = """
suppressMessages(library(glmnet))
options(warn = -1)
get <- function(name, what = "double") readBin(name, what, file.size(name) / if (what == "double") 8 else 4)
size <- get("size", "integer")
X <- new("dgCMatrix", i = get("i", "integer"), p = get("p", "integer"), x = get("x"), Dim = size)
if (length(X@x) == prod(size)) X <- as.matrix(X)
Y <- matrix(get("Y"), size[1])
set.seed(0)
seconds <- system.time(result <- {{ {call} }})[["elapsed"]]
writeBin(c(seconds, result), "out")
"""


def in_r(call, X, Y, **arrays):
    """Return the seconds that `call` takes inside R, and its numbers."""
    X = sparse.csc_array(X)
    integers = {"size": X.shape, "i": X.indices, "p": X.indptr}
    with tempfile.TemporaryDirectory() as folder:
        for name, values in (integers | arrays | {"x": X.data, "Y": Y.T}).items():
            np.asarray(values, np.int32 if name in integers else float).tofile(Path(folder, name))
        subprocess.run(["Rscript", "-e", R_PROGRAM.format(call=call)], cwd=folder, check=True)
        seconds, *result = np.fromfile(Path(folder, "out"))
    return seconds, np.array(result)
