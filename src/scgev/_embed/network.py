"""Stage 4: the autoencoder, whose latent layer has units for types, batches and the cell cycle."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .backends import cells_at_once
from .graph import N_LAYERS
from .settings import Settings

# Cells of unit length are scaled up to this, so that the first layer starts in its working range.
INPUT_LENGTH = 5.0
_ACTIVATIONS = {"gelu": nn.GELU, "relu": nn.ReLU}


class Autoencoder(nn.Module):
    """Encodes a learned sum of the graph layers and, if residual, the uncorrected components beside it."""

    masks: Tensor

    def __init__(
        self, widths: Sequence[int], n_types: int, n_batches: int, settings: Settings, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.settings, self.generator, device = settings, generator, generator.device
        n_batches *= settings.random_batch > 0
        self.types, self.batches = slice(n_types), slice(n_types, n_types + n_batches)
        self.cycle = slice(self.batches.stop, self.batches.stop + 2)
        n_features, n_latents = sum(widths), self.cycle.stop + settings.n_free_latents
        self.n_latents: int = n_latents
        #: The most axes that the embedding can have.
        self.n_axes: int = n_features + n_types if settings.residual else n_latents
        hidden, self.activation = settings.encoder_widths, _ACTIVATIONS[settings.activation]()
        self.layer_weights = nn.Parameter(torch.full((N_LAYERS,), 1 / N_LAYERS, device=device))
        self.encoder = self._linears([n_features * (1 + settings.residual), *hidden, n_latents])
        self.decoder = self._linears([n_latents, hidden[0], n_features])
        self.norms = nn.ModuleList(
            nn.BatchNorm1d(width, device=device) if settings.batch_norm else nn.Identity() for width in hidden
        )
        #: Modalities x components: which components belong to each.
        self.masks = torch.block_diag(*(torch.ones(1, width, device=device) for width in widths))

    def _linears(self, widths: list[int]) -> nn.ModuleList:
        """Initialise as torch does, but from our own generator and not the global one."""
        layers = nn.ModuleList()
        for n_in, n_out in pairwise(widths):
            layers.append(nn.Linear(n_in, n_out, device="meta").to_empty(device=self.generator.device))
            for values in layers[-1].parameters():
                nn.init.uniform_(values, -(n_in**-0.5), n_in**-0.5, generator=self.generator)
        return layers

    def inputs(self, layers: Tensor, uncorrected: Tensor) -> Tensor:
        """Return cells x views x components."""
        summed = torch.tensordot(self.layer_weights, layers, dims=1)
        return torch.stack([summed, uncorrected], dim=1) if self.settings.residual else summed[:, None]

    def encode(self, inputs: Tensor) -> Tensor:
        """Return the latent layer."""
        hidden, dropout = inputs.flatten(1) * INPUT_LENGTH, self.settings.dropout
        *inner, last = self.encoder
        for linear, norm in zip(inner, self.norms, strict=True):
            hidden = norm(self.activation(linear(hidden)))
            if self.training and dropout:
                hidden = hidden * torch.empty_like(hidden).bernoulli_(1 - dropout, generator=self.generator)
                hidden = hidden / (1 - dropout)
        return last(hidden)

    def decode(self, latent: Tensor) -> Tensor:
        """Return the components."""
        return self.decoder[1](self.activation(self.decoder[0](latent))) / INPUT_LENGTH

    @torch.no_grad()
    def represent(self, layers: Tensor, uncorrected: Tensor, gains: Sequence[float]) -> tuple[Tensor, Tensor]:
        """Return the latent layer, and the last graph layer plus ``gains`` times what other modalities predict."""
        self.eval()
        latent, refined = layers.new_empty(len(uncorrected), self.n_latents), layers[-1].clone()
        step = cells_at_once(layers.device)
        for start in range(0, len(uncorrected), step):
            rows = slice(start, start + step)
            inputs = self.inputs(layers[:, rows], uncorrected[rows])
            latent[rows] = self.encode(inputs)
            for mask, gain in zip(self.masks, gains, strict=True):
                if gain:
                    # What the other modalities predict of this one is signal, since their noise is independent.
                    others = self.encode(inputs * (1 - mask)) if len(self.masks) > 1 else latent[rows]
                    refined[rows] += gain * mask * self.decode(others)
        return latent, nn.functional.normalize(refined, out=refined) if self.settings.unit_length else refined
