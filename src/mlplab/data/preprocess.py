"""What comes before the network: the same in training and in prediction."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from mlplab.data.info import DataInfo


class Preprocess(nn.Module):
    offset: Tensor
    scale: Tensor

    def __init__(self, info: DataInfo) -> None:
        super().__init__()
        shape = [-1] + [1] * (len(info.input_shape) - 1)
        # A channel's edges are scaled as that channel is.
        copies = 2 if info.edges and len(info.offset) > 1 else 1
        self.register_buffer("offset", torch.tensor(info.offset * copies).float().view(shape))
        self.register_buffer("scale", torch.tensor(info.scale * copies).float().view(shape))
        self.centres, self.edges = any(info.offset), info.edges

    def forward(self, x: Tensor) -> Tensor:
        x = (with_edges(x) if self.edges else x).to(self.scale.dtype, copy=True)
        return (x.sub_(self.offset) if self.centres else x).div_(self.scale)


def with_edges(images: Tensor) -> Tensor:
    """Their channels, and then how far each pixel is from the mean of the 3 x 3 around it.

    The square root brings out faint texture. Every sum is a whole number and the root is rounded to
    one, so each machine gives the same pixels.
    """
    x = images.float()
    padded = pad(x, [1] * 4)
    rows = (padded[:, :, :-2] + padded[:, :, 1:-1]).add_(padded[:, :, 2:])
    sums = (rows[..., :-2] + rows[..., 1:-1]).add_(rows[..., 2:])
    # 85 makes a difference of a third of the range as bright as a pixel can be.
    edges = sums.sub_(x, alpha=9).abs_().mul_(85).sqrt_().round_().clamp_(max=255)
    return torch.cat([images, edges.to(images.dtype)], 1)
