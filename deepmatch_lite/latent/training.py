"""The training loop: Adam, with the paper's plateau schedule."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from tqdm.auto import tqdm

from .network import Batch, Network

MIN_LEARNING_RATE = 1e-7


@dataclass(frozen=True, eq=False)
class Rows:
    """A whole table, encoded and on its device, from which batches are cut."""

    numeric: torch.Tensor
    indicators: sparse.csr_array

    def batches(self, rows: np.ndarray, size: int) -> Iterator[Batch]:
        """Yield the rows in order. A last batch of one joins its neighbour, for batch norm."""
        for part in np.split(rows, range(size, len(rows) - 1, size)):
            numeric = self.numeric.index_select(0, torch.from_numpy(part).to(self.numeric.device))
            yield Batch(numeric, self.indicators[part] if self.indicators.shape[1] else None)


@dataclass(eq=False)
class Trainer:
    """A network, the table that it learns, and how."""

    network: Network
    table: Rows
    batch_size: int
    learning_rate: float
    noise: float
    bfloat16: bool
    rng: np.random.Generator
    output_weights: torch.Tensor | None = None

    def __post_init__(self) -> None:
        parameters = [part for part in self.network.parameters() if part.numel()]
        self.optimiser = torch.optim.Adam(parameters, self.learning_rate, fused=True)

    def run(
        self, training: np.ndarray, validation: np.ndarray, epochs: int, progress: bool
    ) -> pd.DataFrame:
        """Train until an epoch at the lowest rate learns nothing, and return the history."""
        schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
            self.optimiser, factor=0.1, patience=0, threshold=1e-3, min_lr=MIN_LEARNING_RATE
        )
        history = []
        with tqdm(total=epochs, unit="epoch", leave=False, delay=1, disable=not progress) as bar:
            for epoch in range(1, epochs + 1):
                rate, loss = self.optimiser.param_groups[0]["lr"], self.epoch(training)
                if not math.isfinite(loss):
                    raise ValueError(f"Training diverged in epoch {epoch}; lower learning_rate.")
                history.append((epoch, loss, self.evaluate(validation), rate))
                bar.set_postfix(loss=f"{loss:.4g}", refresh=False)
                bar.update()
                schedule.step(loss)
                if schedule.best != loss and self.optimiser.param_groups[0]["lr"] == rate:
                    break
        columns = ["epoch", "train_loss", "validation_loss", "learning_rate"]
        return pd.DataFrame(history, columns=columns).set_index("epoch")

    def epoch(self, rows: np.ndarray) -> float:
        """Take one pass over the rows in random order, and return their mean loss."""
        self.network.train()
        total = torch.zeros((), dtype=torch.float64, device=self.table.numeric.device)
        for batch in self.table.batches(self.rng.permutation(rows), self.batch_size):
            inputs = batch.corrupted(self.noise, self.rng) if self.noise else batch
            with torch.autocast(total.device.type, torch.bfloat16, enabled=self.bfloat16):
                loss = self.network.loss(inputs, batch, self.output_weights)
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
            total += loss.detach() * len(batch.numeric)
        return total.item() / len(rows)

    @torch.inference_mode()
    def evaluate(self, rows: np.ndarray) -> float:
        """Return the mean loss of the rows, uncorrupted."""
        self.network.eval()
        batches = self.table.batches(rows, self.batch_size)
        losses = (
            self.network.loss(b, b, self.output_weights).double() * len(b.numeric) for b in batches
        )
        return float(sum(losses)) / len(rows)
