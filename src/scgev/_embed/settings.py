"""The flavors, as values of one set of parameters."""

from dataclasses import dataclass, replace
from typing import Any, Self


@dataclass(frozen=True)
class Settings:
    """What each stage does. A fit stores these, so projection does not depend on later defaults."""

    #: Whether LSI is centred and scaled to the noise floor, or is the published one.
    denoise: bool = True
    #: Whether strong components are damped, so that a few of them do not decide every distance.
    flatten: bool = True
    #: Whether cells keep unit length throughout, which removes depth.
    unit_length: bool = True
    n_lsi_atac: int = 56
    n_lsi_other: int = 88
    #: Whether the graph's feature nodes are LSI components, as published, and not genes and peaks.
    component_nodes: bool = False
    batch_offsets: bool = True
    #: Keywords for one plain run of the offsets. Without any, they adapt to the evidence for each batch.
    fixed_clustering: dict[str, Any] | None = None
    n_neighbors: int = 0
    #: The principal components in which neighbours are sought; 0 for all.
    n_search_axes: int = 32
    #: Whether an edge weighs less the longer it is.
    fading_edges: bool = True
    neighbor_weight: float = 1.0
    #: How often cells are averaged over the user's graph before the layers.
    diffusion_steps: int = 0
    encoder_widths: tuple[int, ...] = (128,)
    #: ReLU's kink lets rounding errors steer the training; a smooth activation does not.
    activation: str = "gelu"
    batch_norm: bool = False
    dropout: float = 0.0
    n_free_latents: int = 16
    min_steps: int = 150
    #: Training steps for each √cell.
    steps_per_root: float = 3.0
    #: Whether the network refines the last graph layer. Otherwise its latent layer is the embedding.
    residual: bool = True
    #: The Gaussian noise on the network's input, for one labelled cell.
    noise: float = 0.4
    #: The weights of the losses.
    reconstruction: float = 0.2
    cell_type: float = 1.0
    random_batch: float = 0.0
    cell_cycle: float = 1.0
    #: What the residual embedding takes from the network.
    cross_modal_gain: float = 2.0
    label_gain: float = 1.0
    #: Whether class probabilities follow each batch's own shares of the types.
    adapt_shares: bool = True
    #: How much the embedding discounts variation within the labelled types.
    type_discount: float = 38.0

    def n_lsi(self, is_atac: bool) -> int:
        """Return the default number of a modality's components."""
        return self.n_lsi_atac if is_atac else self.n_lsi_other

    def count_steps(self, n_cells: int) -> int:
        """Return the default number of training steps."""
        return min(max(int(self.steps_per_root * n_cells**0.5), self.min_steps), 4000)

    def adapted(self, n_cells: int, *, has_graph: bool) -> Self:
        """Return the settings for these data. The published method has nothing to adapt."""
        if not self.residual:
            return self
        if has_graph:
            # Damping and unit length hold down single cells' noise. Averaging does that here, and they would bend it.
            return replace(self, flatten=False, unit_length=False, diffusion_steps=8, neighbor_weight=0.0)
        # Averaging over far fewer than the usual √n neighbours would break a type into clumps.
        share = min(1, self.n_neighbors / n_cells**0.5)
        return replace(self, neighbor_weight=self.neighbor_weight * share)


FLAVORS = {
    "default": Settings(),
    "original": Settings(
        denoise=False,
        flatten=False,
        unit_length=False,
        n_lsi_atac=65,
        n_lsi_other=100,
        component_nodes=True,
        batch_offsets=False,
        n_search_axes=0,
        fading_edges=False,
        encoder_widths=(150, 120, 100),
        activation="relu",
        batch_norm=True,
        dropout=0.2,
        n_free_latents=5,
        min_steps=1000,
        steps_per_root=5.0,
        residual=False,
        noise=0.0,
        reconstruction=1.0,
        random_batch=1.0,
        cross_modal_gain=0.0,
        adapt_shares=False,
    ),
}
