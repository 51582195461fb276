from ._associations import associations as associations
from ._dgl_graph import dgl_graph as dgl_graph
from ._imputed import imputed as imputed
from ._loadings import loadings as loadings
from ._summary import summary as summary
