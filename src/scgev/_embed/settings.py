"""The two flavors, as values of one set of parameters."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """What each stage does. A fit stores these, so projection does not depend on later defaults."""

    #: Whether LSI weighs by TF-IDF and shrinks to the noise floor, and cells keep unit length throughout.
    denoise: bool = True
    n_lsi_atac: int = 56
    n_lsi_other: int = 88
    batch_offsets: bool = True
    n_neighbors: int = 15
    encoder_widths: tuple[int, ...] = (128,)
    #: ReLU's kink lets rounding errors steer the training; a smooth activation does not.
    activation: str = "gelu"
    batch_norm: bool = False
    dropout: float = 0.0
    n_free_latents: int = 16
    min_steps: int = 150
    #: Whether the network refines the last graph layer. Otherwise its latent layer is the embedding.
    residual: bool = True
    #: Corruption of the network's input: Gaussian noise for one labelled cell.
    noise: float = 0.4
    #: The weights of the losses.
    reconstruction: float = 0.2
    cell_type: float = 1.0
    random_batch: float = 0.0
    cell_cycle: float = 1.0
    #: What the residual embedding takes from the network.
    cross_modal_gain: float = 1.0
    label_gain: float = 0.6
    #: How much the embedding discounts variation within the labelled types.
    type_discount: float = 15.0

    def n_lsi(self, is_atac: bool) -> int:
        """Return the default number of a modality's components."""
        return self.n_lsi_atac if is_atac else self.n_lsi_other


FLAVORS = {
    "default": Settings(),
    "original": Settings(
        denoise=False,
        n_lsi_atac=65,
        n_lsi_other=100,
        batch_offsets=False,
        n_neighbors=0,
        encoder_widths=(150, 120, 100),
        activation="relu",
        batch_norm=True,
        dropout=0.2,
        n_free_latents=5,
        min_steps=1000,
        residual=False,
        noise=0.0,
        reconstruction=1.0,
        random_batch=1.0,
    ),
}
