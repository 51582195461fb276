"""The only code that reads, aligns, checks and writes AnnData and MuData."""

from .assays import AUTO, Assay, AssayRecord, MaskVar, PerModality, read_assay, read_assays, shared_cells
from .calls import Key, public
from .columns import Data, has_column, names_of, read_column, read_embedding, read_graph, read_mask_obs, require_data
from .cycle import CYCLE_COLUMNS, TooFewCycleGenesError, read_cell_cycle, score_cell_cycle
from .depth import depth_correlations, depth_covariates, read_depth
from .design import Study, VariesBy, read_study, with_depth
from .fits import FORMAT_VERSION, Fit, Keys, make_fit, read_fit, slot_keys
from .groups import Groups, read_groups
from .query import QueryAssay, read_query
from .responses import Response, find_response, read_response
from .stale import stale_after_projection
from .writing import Projection, Slots, assay_slots, label_column, prepare, removals, spread, write

__all__ = [
    "AUTO",
    "CYCLE_COLUMNS",
    "FORMAT_VERSION",
    "Assay",
    "AssayRecord",
    "Data",
    "Fit",
    "Groups",
    "Key",
    "Keys",
    "MaskVar",
    "PerModality",
    "Projection",
    "QueryAssay",
    "Response",
    "Slots",
    "Study",
    "TooFewCycleGenesError",
    "VariesBy",
    "assay_slots",
    "depth_correlations",
    "depth_covariates",
    "find_response",
    "has_column",
    "label_column",
    "make_fit",
    "names_of",
    "prepare",
    "public",
    "read_assay",
    "read_assays",
    "read_cell_cycle",
    "read_column",
    "read_depth",
    "read_embedding",
    "read_fit",
    "read_graph",
    "read_groups",
    "read_mask_obs",
    "read_query",
    "read_response",
    "read_study",
    "removals",
    "require_data",
    "score_cell_cycle",
    "shared_cells",
    "slot_keys",
    "spread",
    "stale_after_projection",
    "with_depth",
    "write",
]
