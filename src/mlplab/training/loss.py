"""The loss that autograd differentiates. The stack writes its gradient out by hand."""

from torch import Tensor
from torch.nn import functional

from mlplab.config.schema import TrialConfig
from mlplab.data.info import DataInfo


def summed_loss(outputs: Tensor, y: Tensor, config: TrialConfig, info: DataInfo) -> Tensor:
    if info.classes is None:
        return functional.mse_loss(outputs.view_as(y), y, reduction="sum")
    smoothing = config.loss.label_smoothing
    return functional.cross_entropy(outputs, y, reduction="sum", label_smoothing=smoothing)
