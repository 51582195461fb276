"""The cells that a decoder learns from."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from scipy import sparse

from .._records import Record
from .inputs import View

# The most cells, and stored values, that a fit keeps of a modality. More are used where they are at hand.
_MAX_CELLS, _MAX_VALUES = 4096, 2**22


@dataclass(frozen=True)
class Sample(Record):
    """Some cells' corrected components, batch numbers and counts (as CSR), and whether they have another modality."""

    points: Annotated[np.ndarray, "sampled components"]
    batches: Annotated[np.ndarray, "sampled batch_columns"]
    is_paired: Annotated[np.ndarray, "sampled"]
    values: Annotated[np.ndarray, "values"]
    columns: Annotated[np.ndarray, "values"]
    starts: Annotated[np.ndarray, "bounds"]
    n_features: int

    @classmethod
    def draw(cls, view: View, points: np.ndarray, batches: np.ndarray, is_paired: np.ndarray, scale: int = 1) -> Self:
        """Read random rows of the view in one pass. The arrays have a row for each of its rows."""
        lengths = view.matrix.profile().row_nonzeros
        rows = np.random.default_rng(0).permutation(np.flatnonzero(lengths))[: scale * _MAX_CELLS]
        rows = np.sort(rows[np.cumsum(lengths[rows]) <= scale**2 * _MAX_VALUES])
        counts = sparse.csr_array(view.matrix.select(rows).to_array())
        values = counts.data
        if view.matrix.profile().is_integer:
            values = values.astype(np.min_scalar_type(int(values.max())))
        columns = counts.indices.astype(np.min_scalar_type(counts.shape[1]))
        return cls(points[rows], batches[rows], is_paired[rows], values, columns, counts.indptr, counts.shape[1])

    @property
    def counts(self) -> sparse.csr_array:
        """Cells x features."""
        arrays = self.values.astype(np.float32), self.columns.astype(np.int32), self.starts.astype(np.int32)
        return sparse.csr_array(arrays, (len(self.points), self.n_features))

    def of(self, rows: np.ndarray) -> Self:
        """Keep some cells."""
        counts, kept = (
            self.counts[rows],
            {name: getattr(self, name)[rows] for name in ("points", "batches", "is_paired")},
        )
        return replace(self, values=counts.data, columns=counts.indices, starts=counts.indptr, **kept)
