"""Reading tables of start sites and gene sets, and matching them with an object's genes and peaks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._messages import warn
from .columns import Data, frame_column
from .feature_graph import feature_positions
from .intervals import chromosome_names, parse_intervals
from .modalities import Modality, list_modalities

_NAME_COLUMNS = r"(?i)(gene|feature|ensembl)?_?(symbol|name|id)s?"
_THOUSANDS = r"[,'’\s](?=\d{3}(?!\d))"
# Fewer matches than this share of the shorter list are chance, such as the few symbols that species spell alike.
_LEAST_MATCHED = 0.05


def _read_table(table: pd.DataFrame, keyword: str, columns: Sequence[str]) -> pd.DataFrame:
    """Return the columns as trimmed text, without the rows that lack a value."""
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"`{keyword}` must be a DataFrame with the columns {columns}, not a {type(table).__name__}.")
    if table.index.name is not None and table.index.name not in table.columns:
        table = table.reset_index()
    names = [str(name).strip().lower() for name in table.columns]
    if any(names.count(name) != 1 for name in columns):
        raise ValueError(
            f"`{keyword}` needs the columns {columns}, once each, but has {list(table.columns[:10])}. Rename them, or "
            "check the separator and the header line with which the file was read."
        )
    text = pd.DataFrame({name: table.iloc[:, names.index(name)].astype("string").str.strip() for name in columns})
    missing = text.fillna("") == ""
    if missing.all(axis=1).all():
        raise ValueError(f"`{keyword}` has no rows.")
    if n_partial := int((missing.any(axis=1) & ~missing.all(axis=1)).sum()):
        warn(f"{n_partial:,} rows of `{keyword}` lack a value in one of {columns}, and are left out.")
    return text[~missing.any(axis=1).to_numpy()].reset_index(drop=True)


def read_gene_sets(table: pd.DataFrame) -> pd.DataFrame:
    """Check decoupler's table of ``source`` sets and ``target`` genes."""
    return _read_table(table, "gene_sets", ["source", "target"])


def read_start_sites(table: pd.DataFrame) -> pd.DataFrame:
    """Check a table of ``gene``, ``chrom`` and ``tss``."""
    sites = _read_table(table, "tss", ["gene", "chrom", "tss"])
    positions = pd.to_numeric(sites["tss"].str.replace(_THOUSANDS, "", regex=True), errors="coerce").astype(float)
    if (is_bad := ~((positions >= 0) & (positions % 1 == 0))).any():
        gene, _, value = sites[is_bad].iloc[0]
        raise ValueError(f"The start site of {gene!r} in `tss` is {value!r}. Give whole numbers of bases, from 0.")
    return sites.assign(chrom=chromosome_names(sites["chrom"]), tss=positions)


def _intervals(data: Data, source: Modality, names: pd.Series) -> pd.DataFrame:
    """Return the ``feature``, ``chrom`` and middle ``position`` of each name that is an interval."""
    spans = parse_intervals(names)
    features = feature_positions(data, source.key, source.columns)[spans.index]
    return pd.DataFrame({"feature": features, "chrom": spans["chrom"], "position": (spans["start"] + spans["end"]) / 2})


def _sources(data: Data, *, peaks: bool) -> list[Modality]:
    return [source for source in list_modalities(data, split=True) if (source.kind == "atac") == peaks]


def _genes(data: Data) -> list[Modality]:
    others = _sources(data, peaks=False)
    if not others:
        raise ValueError("The object has only peaks. Pass it with its genes, as a MuData or with `feature_types`.")
    return [source for source in others if source.kind == "rna"] or others


def _listed_intervals(data: Data, source: Modality) -> pd.DataFrame:
    var = source.adata.var
    names = frame_column(var, "interval") if "interval" in var.columns else pd.Series("", range(len(var)))
    return _intervals(data, source, names.iloc[source.columns])


def has_peaks(data: Data) -> bool:
    """Tell whether any modality is of peaks."""
    return bool(_sources(data, peaks=True))


def locate_in(data: Data, source: Modality) -> pd.DataFrame:
    """Locate the peaks of one modality."""
    named = _intervals(data, source, source.adata.var_names[source.columns].to_series())
    return max(named, _listed_intervals(data, source), key=len)


def locate_peaks(data: Data) -> pd.DataFrame:
    """Return each peak's ``feature`` position, ``chrom`` and ``position``, from its name or ``var["interval"]``."""
    found = [locate_in(data, source) for source in _sources(data, peaks=True)]
    if not any(map(len, found)):
        raise ValueError(
            "Start sites need peaks named as 'chr1:100-200', or with such a `var['interval']`, and the object has "
            f"none; its features begin {list(data.var_names[:3])}. Rename the peaks, or pass only `gene_sets`."
        )
    return pd.concat(found)


def locate_genes(data: Data) -> pd.DataFrame:
    """Return the start sites in ``var["interval"]``, as `locate_peaks` does peaks."""
    return pd.concat([_listed_intervals(data, source) for source in _genes(data)])


def match_genes(data: Data, names: pd.Series, keyword: str) -> tuple[pd.DataFrame, bool]:
    """Pair the ``row`` of a name with each ``feature`` that bears it, and tell whether most needed another letter case.

    Genes go by ``var_names``, or by the column of symbols or IDs that matches best.
    """
    listed, found, n_genes, examples = _without_version(names), [], 0, []
    for source in _genes(data):
        var, features = source.adata.var, feature_positions(data, source.key, source.columns)
        columns = var.columns[pd.Index(var.columns, dtype=str).str.fullmatch(_NAME_COLUMNS)]
        spellings = [source.adata.var_names.to_series(), *(frame_column(var, key) for key in columns)]
        own = [_without_version(spelling.iloc[source.columns]) for spelling in spellings]
        found.append(max((_pair(listed, one, features) for one in own), key=lambda pairs: pairs["feature"].nunique()))
        n_genes, examples = n_genes + len(features), list(own[0][:3])
    pairs = pd.concat(found)
    n_matched = pairs["feature"].nunique()
    # A few sets need not meet many genes of a short panel, but a genome's table must.
    if n_matched <= _LEAST_MATCHED * min(n_genes, listed.nunique()):
        raise ValueError(
            f"Only {n_matched:,} of the object's {n_genes:,} genes, such as {examples}, are in `{keyword}`, which has "
            f"{list(listed.unique()[:3])}. Use a table of the same species and the same kind of name (symbol or ID)."
        )
    return pairs, pairs["is_folded"].mean() > 0.5


def _without_version(names: pd.Series) -> pd.Series:
    return names.astype("string").str.replace(r"^(ENS[A-Z]*\d+)\.\d+$", r"\1", regex=True).reset_index(drop=True)


def _pair(listed: pd.Series, own: pd.Series, features: np.ndarray) -> pd.DataFrame:
    """Match exactly, and the rest in any letter case where each side then has one spelling."""
    theirs = pd.DataFrame({"name": listed, "row": np.arange(len(listed))})
    ours = pd.DataFrame({"name": own, "feature": features}).dropna()
    exact = ours.merge(theirs).assign(is_folded=False)
    rest = []
    for side in (ours, theirs):
        folded = side["name"].str.upper()
        is_clear = side["name"].groupby(folded).transform("nunique") == 1
        rest.append(side.assign(name=folded)[is_clear & ~side["name"].isin(exact["name"])])
    return pd.concat([exact, rest[0].merge(rest[1]).assign(is_folded=True)])
