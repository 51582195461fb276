"""Reading a matrix of ``anndata.experimental.read_lazy`` in taller chunks than its own."""

from functools import partial
from typing import Any


def with_height(data: Any, height: int) -> Any:
    """Return a Dask array that reads ``height`` rows at a time, or ``data`` if it is not anndata's plain reader.

    That reader takes 1,000 rows at a time, and for each decompresses whole chunks of the store. Those grow with the
    matrix, so a pass would be several times slower and worse than linear. Rechunking would only join the small reads.
    """
    import dask.array as da

    # No public name leads to the reader. Any later step, even one fused with it, gives the array another name.
    layer = data.dask.layers.get(data.name) if data.name.startswith("make_dask_chunk-") else None
    for reader, _ in getattr(layer, "indices", ()):
        if isinstance(reader, partial) and reader.func.__module__.startswith("anndata."):
            chunks = da.core.normalize_chunks((height, -1), data.shape)
            return da.map_blocks(reader, dtype=data.dtype, chunks=chunks, meta=data._meta)
    return data
