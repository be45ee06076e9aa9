"""Stock: a LightningModule on torchvision's dataset and a DataLoader, one trial after another."""

import gzip
import sys
from pathlib import Path

import pytorch_lightning as pl
import torch
from baseline_loop import make_network, make_optimizer
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, random_split
from torchvision import datasets, transforms
from workloads import DATA, TRAIN_ROWS, VAL_ROWS, WORKLOADS, report

WORKLOAD = WORKLOADS[sys.argv[1]]


class Module(pl.LightningModule):
    def __init__(self, width: int, activation: str, rate: float) -> None:
        super().__init__()
        self.network, self.rate = make_network(WORKLOAD, width, activation), rate

    def training_step(self, batch: list[Tensor]) -> Tensor:
        loss = cross_entropy(self.network(batch[0].flatten(1)), batch[1])
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch: list[Tensor]) -> None:
        right = self.network(batch[0].flatten(1)).argmax(1) == batch[1]
        self.log("val/acc", right.float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return make_optimizer(WORKLOAD.optimizer, self.parameters(), self.rate)


raw = Path("FashionMNIST/raw")
raw.mkdir(parents=True)
for path in DATA.glob("*.gz"):
    (raw / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
images = datasets.FashionMNIST(".", transform=transforms.ToTensor())
train, val = random_split(images, [TRAIN_ROWS, VAL_ROWS])
accuracies = []
for trial in WORKLOAD.trials:
    trainer = pl.Trainer(accelerator="cpu", max_epochs=WORKLOAD.epochs, enable_progress_bar=False)
    size = WORKLOAD.batch_size
    trainer.fit(Module(*trial), DataLoader(train, size, shuffle=True), DataLoader(val, size))
    accuracies.append(trainer.callback_metrics["val/acc"].item())
report(accuracies)
