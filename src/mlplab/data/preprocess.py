"""What comes before the network: the same in training and in prediction."""

import torch
from torch import Tensor, nn

from mlplab.data.info import DataInfo


class Preprocess(nn.Module):
    offset: Tensor
    scale: Tensor

    def __init__(self, info: DataInfo) -> None:
        super().__init__()
        shape = [-1] + [1] * (len(info.input_shape) - 1)
        self.register_buffer("offset", torch.tensor(info.offset).float().view(shape))
        self.register_buffer("scale", torch.tensor(info.scale).float().view(shape))
        self.centres = any(info.offset)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.scale.dtype, copy=True)
        return (x.sub_(self.offset) if self.centres else x).div_(self.scale)
