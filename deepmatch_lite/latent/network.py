"""The network of the DeepMatch paper, fed with sparse indicators in place of one-hot tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

# Outputs per block of logits: a small block stays in a processor's cache, a large one fills a GPU.
_HEAD_COLUMNS = {"cpu": 1024, "gpu": 65_536}


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows: their standardised numeric columns and their indicators."""

    numeric: Tensor
    indicators: sparse.csr_array | None

    @cached_property
    def by_column(self) -> Any:
        """The indicators sorted by column, as both ends of the network need them."""
        return self.indicators.tocsc() if self.indicators is not None else None

    def corrupted(self, share: float, rng: np.random.Generator) -> "Batch":
        """Blank a random share of the inputs: numbers go to their mean, and indicators off."""
        kept = torch.from_numpy(rng.random(self.numeric.shape, dtype=np.float32) >= share)
        indicators = self.indicators
        if indicators is not None:
            indicators = indicators.copy()
            indicators.data[rng.random(indicators.nnz) < share] = 0
            indicators.eliminate_zeros()
        return Batch(self.numeric * kept.to(self.numeric.device), indicators)


def _bag_sums(bags: Any, table: Tensor) -> Tensor:
    """Sum the rows of `table` that each run of a compressed sparse matrix lists."""
    members, starts = (torch.from_numpy(v).to(table.device) for v in (bags.indices, bags.indptr))
    return functional.embedding_bag(members, table, starts, mode="sum", include_last_offset=True)


class _Embed(torch.autograd.Function):
    """An embedding bag whose gradient is a second embedding bag, over the transposed indicators.

    That is about three times as fast as torch's own gradient, which sorts every index.
    """

    @staticmethod
    def forward(ctx: Any, table: Tensor, batch: Batch) -> Tensor:
        ctx.batch = batch
        return _bag_sums(batch.indicators, table.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _bag_sums(ctx.batch.by_column, gradient.contiguous()), None


class _CrossEntropy(torch.autograd.Function):
    """The linear heads and their binary cross-entropy, summed and divided by `count`.

    With logit z the loss is softplus(z), less z where the target is 1, so the targets can stay
    sparse. Logits are computed for a block of outputs at a time, with their gradients, so the whole
    matrix is never held. `output_weights`, if given, weights each output.
    """

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor,
        targets: Batch,
        count: int,
        output_weights: Tensor | None,
    ) -> Tensor:
        learning, device = ctx.needs_input_grad[0], hidden.device
        rows, by_column = len(hidden), targets.by_column
        step = _HEAD_COLUMNS["cpu" if device.type == "cpu" else "gpu"]
        starts = np.arange(len(weight)) % step * rows
        places = np.repeat(starts, np.diff(by_column.indptr)) + by_column.indices
        ones = torch.from_numpy(places).to(device)
        if learning:
            ctx.gradients = (
                torch.zeros_like(hidden),
                torch.empty_like(weight),
                torch.empty_like(bias),
            )
        loss, scaled = torch.zeros((), device=device, dtype=torch.float64), hidden / count
        for start in range(0, len(weight), step):
            stop = min(start + step, len(weight))
            on = ones[by_column.indptr[start] : by_column.indptr[stop]]
            logits = torch.addmm(bias[start:stop, None], weight[start:stop], hidden.T).float()
            flat = logits.clamp_(-30, 30).view(-1)  # past 30, exp overflows or goes denormal
            shares = None if output_weights is None else output_weights[start:stop]
            hits = flat.index_select(0, on)
            loss -= hits.sum() if shares is None else (hits * shares[on // rows]).sum()
            odds = logits.exp_()
            total = odds + 1
            if learning:
                odds.div_(total)
                flat.index_add_(0, on, flat.new_full((len(on),), -1))
                if shares is not None:
                    odds.mul_(shares[:, None])
                ctx.gradients[0].add_(odds.T @ weight[start:stop], alpha=1 / count)
                ctx.gradients[1][start:stop] = odds @ scaled
                ctx.gradients[2][start:stop] = odds.sum(dim=1) / count
            sums = total.log_().sum(dim=1)
            loss += (sums if shares is None else sums * shares).sum()
        return (loss / count).float()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None  # unshared, so torch need not copy them
        return *(part.mul_(gradient) for part in gradients), None, None, None


def _block(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.LeakyReLU(inplace=True), nn.BatchNorm1d(outputs)]


class Network(nn.Module):
    """Two dense blocks down to the latent space, one back up, and a head per input column.

    The first linear layer is split in two: a matrix for the numeric columns, and an embedding
    bag for the indicators, which equals a linear layer on their one-hot form.
    """

    def __init__(self, numeric: int, indicators: int, hidden: int, latent: int) -> None:
        super().__init__()

        def uniform(*shape: int, inputs: int) -> nn.Parameter:  # as nn.Linear starts
            return nn.Parameter((2 * torch.rand(shape) - 1) / inputs**0.5)

        self.input_weight = uniform(hidden, numeric, inputs=numeric + indicators)
        self.input_bias = uniform(hidden, inputs=numeric + indicators)
        self.embedding = uniform(indicators, hidden, inputs=numeric + indicators)
        self.encoder = nn.Sequential(
            nn.LeakyReLU(inplace=True), nn.BatchNorm1d(hidden), *_block(hidden, latent)
        )
        self.decoder = nn.Sequential(*_block(latent, hidden))
        self.numeric_weight = uniform(numeric, hidden, inputs=hidden)
        self.numeric_bias = uniform(numeric, inputs=hidden)
        self.head_weight = uniform(indicators, hidden, inputs=hidden)
        self.head_bias = uniform(indicators, inputs=hidden)

    def encode(self, batch: Batch) -> Tensor:
        """Return the rows' latent coordinates."""
        first = functional.linear(batch.numeric, self.input_weight, self.input_bias)
        if batch.indicators is not None:
            first = first + _Embed.apply(self.embedding, batch)
        return self.encoder(first)

    def loss(self, inputs: Batch, targets: Batch, output_weights: Tensor | None = None) -> Tensor:
        """Return squared error and cross-entropy, averaged over all rows and outputs.

        With `output_weights`, a weight for each indicator, the outputs are summed instead.
        """
        hidden = self.decoder(self.encode(inputs))
        outputs = len(self.numeric_bias) + len(self.head_bias)
        count = len(hidden) * (outputs if output_weights is None else 1)
        rebuilt = functional.linear(hidden, self.numeric_weight, self.numeric_bias)
        loss = functional.mse_loss(rebuilt, targets.numeric, reduction="sum") / count
        if targets.indicators is not None:
            heads = self.head_weight, self.head_bias
            loss = loss + _CrossEntropy.apply(
                hidden.float(), *heads, targets, count, output_weights
            )
        return loss
