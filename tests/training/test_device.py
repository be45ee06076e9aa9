"""What a GPU needs of a step, checked on torch's meta device, whose tensors cannot be read."""

import sys

import pytest
import torch
from own_code import Blobs
from stacks import make_config, make_stepper
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from mlplab.training.steppers.cohort import Cohort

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


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize(("inputs", "classes", "seeds"), [(140, 3, [0, 0]), (2, 0, [0, 1])])
def test_no_step_involves_the_host(monkeypatch, inputs, classes, seeds, optimizer):
    sources = {seed: Blobs(1400, inputs, classes, batch_size=500, seed=seed) for seed in seeds}
    configs = [
        make_config(
            500,
            {"name": optimizer, "lr": 0.1},
            {"gradient_clip_val": 1.0 if optimizer == "adamw" else None},
            {"seed": seed, "schedule": {"name": "cosine"}},
            **{"hidden_sizes": sizes, "norm": "layer", "activation": activation, "dropout": 0.1},
        )
        for seed, sizes, activation in zip(seeds, ["8x1", 4], ["tanh", "gelu"], strict=True)
    ]
    step, traffic = Cohort._step, []

    def watched(*arguments):
        with HostTraffic() as found:
            outputs = step(*arguments)
        traffic.append(found.calls)
        return outputs

    monkeypatch.setattr(Cohort, "_step", watched)
    adam = sys.modules["torch.optim.adam"]
    monkeypatch.setattr(adam, "_device_dtype_check_for_fused", lambda *_, **__: None)
    with make_stepper("batched", configs, [sources[seed] for seed in seeds], META) as stepper:
        [cohort] = stepper._cohorts
        assert cohort.train(0).is_meta
        assert cohort.evaluate("val").is_meta
    assert traffic == [[], [], []]
