from ._dimension_folding import dimension_folding as dimension_folding
from ._gev_cca import gev_cca as gev_cca
from ._gev_lda import gev_lda as gev_lda
from ._gev_local import gev_local as gev_local
from ._gev_sir import gev_sir as gev_sir
from ._links import links as links
from ._project import project as project
from ._scjegnn import scjegnn as scjegnn
