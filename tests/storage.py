"""Every way in which users hold a matrix."""

import anndata as ad
import dask.array as da
import h5py
import numpy as np
from scipy import sparse


def _read_only(values, _):
    values = values.copy()
    values.flags.writeable = False
    return values


def _untidy(values, _):
    """Unsorted, with every entry stored as two halves, an explicit zero in each row, and mixed index types."""
    rows, columns = np.nonzero(values)
    halves = values[rows, columns] / 2
    every_row = np.arange(len(values))
    rows, columns = np.r_[rows, rows, every_row], np.r_[columns, columns, 0 * every_row]
    order = np.lexsort((np.random.default_rng(0).random(len(rows)), rows))
    matrix = sparse.csr_matrix(values.shape, dtype=values.dtype)
    matrix.data = np.r_[halves, halves, 0 * every_row].astype(values.dtype)[order]
    matrix.indices = columns[order].astype(np.int32)
    matrix.indptr = np.searchsorted(rows[order], np.arange(len(values) + 1)).astype(np.int64)
    return matrix


def _backed(convert):
    def store(values, folder):
        file = h5py.File(folder / f"matrix{len(list(folder.iterdir()))}.h5", "w")
        ad.io.write_elem(file, "X", convert(values))
        return file["X"] if convert is np.asarray else ad.io.sparse_dataset(file["X"])

    return store


def _dask(convert):
    def chunked(values, _):
        array = da.from_array(values, chunks=(len(values) // 3 + 1, values.shape[1] // 2 + 1))
        return array.map_blocks(convert, meta=convert(values[:0, :0]))

    return chunked


IN_MEMORY = {
    "dense": lambda values, _: values.astype(np.float32),
    "float64": lambda values, _: np.asfortranarray(values, np.float64),
    "read_only": _read_only,
    "csr_matrix": lambda values, _: sparse.csr_matrix(values),
    "csc_matrix": lambda values, _: sparse.csc_matrix(values),
    "csr_array": lambda values, _: sparse.csr_array(values.astype(np.float64)),
    "csc_array": lambda values, _: sparse.csc_array(values.astype(np.float64)),
    "untidy": _untidy,
    "dask_dense": _dask(np.asarray),
    "dask_csr": _dask(sparse.csr_matrix),
}
STORAGES = IN_MEMORY | {
    "backed_dense": _backed(np.asarray),
    "backed_csr": _backed(sparse.csr_matrix),
    "backed_csc": _backed(sparse.csc_matrix),
}
