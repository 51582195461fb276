"""scJEGNN on arrays: LSI, batch offsets, graph convolution and the autoencoder."""

from .backends import choose_backend, import_dgl
from .export import dgl_graph, feature_edges
from .inputs import Context, QueryView, Targets, View
from .model import Embedding
from .pipeline import Fitted, JointFit, fit, project, require_room
from .report import describe_features, summarize
from .settings import FLAVORS, Settings

__all__ = [
    "FLAVORS",
    "Context",
    "Embedding",
    "Fitted",
    "JointFit",
    "QueryView",
    "Settings",
    "Targets",
    "View",
    "choose_backend",
    "describe_features",
    "dgl_graph",
    "feature_edges",
    "fit",
    "import_dgl",
    "project",
    "require_room",
    "summarize",
]
