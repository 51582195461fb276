"""Answer the tutorials' two look-ups, of Ensembl's genes and of PROGENy, from tables at hand."""

from contextlib import ExitStack
from io import StringIO
from unittest.mock import patch

import pandas as pd


def serve_tables(start_sites, pathways):
    """Take `gene`, `chrom`, `tss` and `strand`, and `source`, `target` and `weight`. Closing the result undoes it."""
    gtf = "".join(
        f'{row.chrom}\t.\tgene\t{row.tss}\t{row.tss}\t.\t{row.strand}\t.\tgene_name "{row.gene}";\n'
        for row in start_sites.itertuples()
    )
    read_csv, patches = pd.read_csv, ExitStack()

    def read(source, **options):
        return read_csv(StringIO(gtf) if str(source).endswith(".gtf.gz") else source, **options)

    patches.enter_context(patch("pandas.read_csv", read))
    patches.enter_context(patch("decoupler.op.progeny", autospec=True, return_value=pathways))
    return patches
