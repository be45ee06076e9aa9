"""A trial trained again by a plain loop in torch, and a way to interrupt one."""

from support import record
from torch import nn
from torch.optim import SGD
from torch.optim.lr_scheduler import StepLR

from mlplab.config.build import build_network
from mlplab.config.validate import validate
from mlplab.data.info import DataInfo
from mlplab.data.module import Batches
from mlplab.errors import Interrupted
from mlplab.runs.datasets import Datasets
from mlplab.training.state import TrialState

BLOBS = "data=moons data._target_=own_code.Blobs trainer.max_epochs=3 watch=false workers=1"
BASE = f"{BLOBS} data.rows=50 data.batch_size=16 model.hidden_sizes=6x5 trainer.precision=64-true"


def in_plain_torch(folder, optimizer=None, activation=nn.ReLU, norm=None, loss=None, step=None):
    """The last weights of a trial with these parts, its first weights and its batches."""
    stored = record(folder)
    config, info = validate(stored["config"]), DataInfo(**stored["data"])
    network, first = nn.Sequential(), build_network(config, info)
    for i in range(2):
        linear = getattr(first, f"linear{i}")
        units, inputs = linear.weight.shape
        network.add_module(f"linear{i}", nn.Linear(inputs, units))
        if norm:
            network.add_module(f"norm{i}", norm(units))
        own = activation(units) if activation is nn.PReLU else activation()
        network.add_module(f"activation{i}", own)
    network.add_module("linear2", nn.Linear(units, info.out_features))
    linears = {name: t for name, t in first.state_dict().items() if name.startswith("linear")}
    network.double().load_state_dict(linears, strict=False)
    optimizer = (optimizer or (lambda p: SGD(p, lr=0.1)))(network.parameters())
    scheduler, data = StepLR(optimizer, *step or [99]), Datasets().load(config)
    for epoch in range(3):
        for x, y in Batches(data, "train", 16).at(epoch):
            optimizer.zero_grad()
            y = y.double()[:, None] if y.is_floating_point() else y
            (loss or nn.CrossEntropyLoss())(network(x.double()), y).backward()
            optimizer.step()
        scheduler.step()
    found = network.state_dict().items()
    return {f"network.{name}": tensor for name, tensor in found if "tracked" not in name}


def stop_after_the_first_epoch(monkeypatch):
    add_epoch = TrialState.add_epoch

    def add_then_stop(self, *arguments):
        add_epoch(self, *arguments)
        monkeypatch.setattr(TrialState, "add_epoch", add_epoch)
        raise Interrupted(2)

    monkeypatch.setattr(TrialState, "add_epoch", add_then_stop)
