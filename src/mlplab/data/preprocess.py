"""What comes before and after the network: the same in training and in prediction."""

import torch
from torch import Tensor, nn

from mlplab.data.info import DataInfo


class Preprocess(nn.Module):
    offset: Tensor
    scale: Tensor

    def __init__(self, info: DataInfo) -> None:
        super().__init__()
        shape = [-1] + [1] * (len(info.input_shape) - 1)
        self.register_buffer("offset", torch.tensor(info.offset).view(shape))
        self.register_buffer("scale", torch.tensor(info.scale).view(shape))
        self.centres = any(info.offset)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.scale.dtype, copy=True)
        return (x.sub_(self.offset) if self.centres else x).div_(self.scale)


def interpret(outputs: Tensor, info: DataInfo) -> Tensor:
    """Class probabilities, or values in the target's own units."""
    if info.classes is None:
        # float32 has too few digits for a target whose mean is far larger than its spread.
        return outputs.flatten().double() * info.target_scale + info.target_offset
    return outputs.softmax(1)
