from ._batch_asw import batch_asw as batch_asw
from ._benchmark import benchmark as benchmark
from ._cell_cycle import cell_cycle_conservation as cell_cycle_conservation
from ._nmi import nmi as nmi
from ._subspace import frobenius_distance as frobenius_distance
from ._subspace import score_correlation as score_correlation
from ._subspace import trace_correlation as trace_correlation
