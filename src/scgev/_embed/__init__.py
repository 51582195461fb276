"""scJEGNN on arrays: LSI, batch offsets, graph convolution and the autoencoder."""

from .backends import Backend, choose_backend
from .export import dgl_graph
from .fusion import fuse, fusion_covariance
from .lsi import Reduction, reduce_modality, reduce_query
from .model import Cells, Embedding, State, embed_query, fit_model
from .settings import FLAVORS, Settings

__all__ = [
    "FLAVORS",
    "Backend",
    "Cells",
    "Embedding",
    "Reduction",
    "Settings",
    "State",
    "choose_backend",
    "dgl_graph",
    "embed_query",
    "fit_model",
    "fuse",
    "fusion_covariance",
    "reduce_modality",
    "reduce_query",
]
