"""What a fit and a projection take."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from .._linalg import Matrix
from .._validate.design import Design
from .backends import Backend


@dataclass(frozen=True)
class View:
    """One modality's matrix, whose rows are ``cells`` among all. ``label`` names it in messages."""

    matrix: Matrix
    cells: np.ndarray
    label: str
    kind: str
    is_counts: bool
    n_lsi: int | None = None

    @property
    def is_measured(self) -> np.ndarray:
        """Mark the rows with any value. A row of zeros is how a single matrix holds a modality that a cell lacks."""
        return self.matrix.profile().row_nonzeros > 0


class QueryView(NamedTuple):
    """New cells of the fit's modality ``number``, whose columns are its features ``present``."""

    number: int
    view: View
    present: np.ndarray


@dataclass(frozen=True)
class Context:
    """The batch numbers, cells x columns, and the user's graph, over all cells; and where to compute."""

    batches: np.ndarray
    adjacency: sparse.csr_array | None
    send: Backend
    device: torch.device


@dataclass(frozen=True)
class Targets:
    """What is known of all cells. ``labels`` is -1, and the two ``cycle`` scores NaN, where unknown.

    The rows of the ``design`` are the labelled cells.
    """

    labels: np.ndarray
    cycle: np.ndarray | None = None
    design: Design | None = None

    def of(self, cells: np.ndarray) -> Targets:
        """Keep some cells, among them all that have a label."""
        return Targets(self.labels[cells], None if self.cycle is None else self.cycle[cells], self.design)


@dataclass(frozen=True)
class Cells:
    """The fused ``components`` of some cells, with their rows of the batch numbers and of the user's graph."""

    components: np.ndarray
    batches: np.ndarray
    adjacency: sparse.csr_array | None
