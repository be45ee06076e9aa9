"""What a GPU needs of a step, checked on torch's meta device, whose tensors cannot be read."""

from types import SimpleNamespace

import pytest
import torch
from own_code import Blobs
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from mlplab.config.schema import API_MLP
from mlplab.config.validate import validate
from mlplab.training.stacked import StackedModule

META = torch.device("meta")


class HostTraffic(TorchFunctionMode):
    """Notes each call that takes or makes a tensor on the host, or fills one from Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        # The fused updates have no meta kernels, so only their arguments are looked at.
        found = None if "_fused_" in func.__name__ else func(*args, **kwargs or {})
        tensors = [t for t in tree_leaves((args, kwargs, found)) if isinstance(t, torch.Tensor)]
        if any(t.is_cpu for t in tensors) or func.__name__ in ("tensor", "new_tensor", "as_tensor"):
            self.calls.append(func.__name__)
        return found


@pytest.mark.parametrize("precision", [None, "bf16-mixed"])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize(("inputs", "classes", "seeds"), [(40, 3, [0, 0]), (2, 0, [0, 1])])
def test_after_an_epochs_first_batch_no_step_involves_the_host(
    inputs, classes, seeds, optimizer, precision
):
    sources = {seed: Blobs(1400, inputs, classes, batch_size=500, seed=seed) for seed in seeds}
    clip = 1.0 if optimizer == "adamw" else None
    configs = [
        validate(
            {
                "data": {"_target_": "own_code.Blobs", "batch_size": 500},
                "model": {"_target_": API_MLP, "hidden_sizes": sizes, "norm": "layer"}
                | {"activation": activation},
                "optimizer": {"name": optimizer, "lr": 0.1},
                "schedule": {"name": "cosine"},
                "trainer": {"precision": precision, "gradient_clip_val": clip},
                "seed": seed,
            }
        )
        for seed, sizes, activation in zip(seeds, ["8x1", 4], ["tanh", "gelu"], strict=True)
    ]
    engine = StackedModule(configs, [sources[seed] for seed in seeds], META)
    trainer = SimpleNamespace(strategy=SimpleNamespace(root_device=META), current_epoch=0)
    engine.on_train_epoch_start()
    blocks, validation = iter(engine.loader("train", trainer)), engine.loader("val", trainer)
    first = next(blocks)  # which sends the epoch's order to the device
    with HostTraffic() as traffic:
        for block in [first, *blocks]:
            engine.training_step(block)
        for block in validation:
            engine.validation_step(block)
    assert engine.step == 3
    assert traffic.calls == []
