from ._cell_cycle import cell_cycle as cell_cycle
from ._feature_graph import feature_graph as feature_graph
from ._lsi import lsi as lsi
from ._pseudobulk import pseudobulk as pseudobulk
