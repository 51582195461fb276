from ._benchmark import benchmark as benchmark
from ._cv_curve import cv_curve as cv_curve
from ._folding import folding as folding
from ._integration import integration as integration
from ._loadings import loadings as loadings
from ._scores import scores as scores
from ._spectrum import spectrum as spectrum
from ._training import training as training
