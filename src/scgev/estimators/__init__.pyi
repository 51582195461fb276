from ._cca import GEVCCA as GEVCCA
from ._folding import DimensionFolding as DimensionFolding
from ._lda import GEVLDA as GEVLDA
from ._local import GEVLocal as GEVLocal
from ._sir import GEVSIR as GEVSIR
