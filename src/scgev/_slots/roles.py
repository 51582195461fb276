"""What a column of ``obs`` is for, as far as its name tells."""

import re
from typing import Literal

type Role = Literal[
    "cluster", "computed", "type", "donor", "sample", "batch", "time", "treatment", "quantity", "label", "unknown"
]

SAMPLE_ROLES = ("donor", "sample", "batch")
CELL_ROLES = ("cluster", "computed", "type")

_WORDS: dict[Role, str] = {
    "cluster": "leiden louvain cluster clustering kmeans snn res phenograph metacell seacell",
    "computed": "pseudotime dpt latent pca pc umap tsne diffmap lsi phase pred predicted confidence novel",
    "type": "celltype cellstate annotation annot anno subclass lineage compartment ontology population",
    "donor": "donor patient subject individual indiv ind participant person mouse animal embryo",
    "sample": "sample orig library lib specimen biopsy replicate rep channel hashtag hto well slide section",
    "batch": "batch lane plate run pool site dataset study experiment chemistry assay protocol",
    "time": "time timepoint day hour week month year age tp dpi hpi hpf dpf",
    "treatment": "condition cond treatment treated stim stimulation stimulus drug dose disease diagnosis status "
    "genotype phenotype severity infection arm diet sex gender tissue region stage response outcome perturbation",
    "quantity": "n total count pct percent frac fraction score depth size umi doublet",
    "label": "type label class state subtype ident identity split",
}
_ROLES = {word + plural: role for role, words in _WORDS.items() for word in words.split() for plural in ("", "s")}


def role_of(name: str) -> Role:
    """Classify a column's name, in any case and spelling: ``orig.ident``, ``DonorID``, ``RNA_snn_res.0.5``."""
    if re.match(r"(\w+:)?(obsm\.X_|X\[)", name) or name in ("S_score", "G2M_score"):
        return "computed"
    text = re.sub(r"cell[\W_]*(type|state|class|label)", "celltype", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    words = [word if word in _ROLES else word.removesuffix("id") for word in re.findall(r"[a-z]+", text)]
    roles = [_ROLES[word] for word in words if word in _ROLES]
    if not roles:
        return "unknown"
    # The last word says what the column holds: `donor_age` is an age. Only `sample_label` is still a sample.
    if roles[-1] in ("time", "treatment", "quantity") and not set(roles) & set(CELL_ROLES):
        return roles[-1]
    return next(role for role in _WORDS if role in roles)
