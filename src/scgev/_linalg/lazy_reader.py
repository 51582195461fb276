"""Reading a matrix of ``anndata.experimental.read_lazy`` in taller chunks than its own."""

from functools import partial
from typing import Any


def with_height(data: Any, height: int) -> Any:
    """Return a Dask array that reads ``height`` rows at a time, or ``data`` if it is not anndata's plain reader.

    That reader takes 1,000 rows at a time, and for each decompresses whole chunks of the store. Those grow with the
    matrix, so a pass would be several times slower and worse than linear. Rechunking would only join the small reads.
    """
    import dask.array as da

    layers = list(getattr(data.dask, "layers", {}).values())
    arguments = getattr(layers[0], "indices", ()) if len(layers) == 1 else ()
    for reader, _ in arguments:
        if isinstance(reader, partial) and _name(reader.func) == "anndata._io.specs.lazy_methods.make_dask_chunk":
            chunks = da.core.normalize_chunks((height, -1), data.shape)
            return da.map_blocks(reader, dtype=data.dtype, chunks=chunks, meta=data._meta)
    return data


def _name(function: Any) -> str:
    return f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', '')}"
