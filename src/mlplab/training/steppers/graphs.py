"""CUDA graphs. A small step is mostly the cost of launching kernels, which they save."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
_EAGER_CALLS = 2  # before a capture, so that the optimiser's state and cuBLAS's workspaces exist


class Graphed:
    """Calls a function of tensors, and then replays it: one graph for each set of shapes."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self._calls: dict[tuple[torch.Size, ...], int] = {}
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, *arguments: Tensor) -> Tensor:
        shapes = tuple(argument.shape for argument in arguments)
        self._calls[shapes] = self._calls.get(shapes, 0) + 1
        if self._calls[shapes] <= _EAGER_CALLS:
            return self.function(*arguments)
        if shapes not in self._graphs:
            graph, inputs = torch.cuda.CUDAGraph(), [argument.clone() for argument in arguments]
            with torch.cuda.graph(graph):
                self._graphs[shapes] = graph, inputs, self.function(*inputs)
        graph, inputs, result = self._graphs[shapes]
        for kept, argument in zip(inputs, arguments, strict=True):
            kept.copy_(argument)
        graph.replay()
        return result.clone()


def side_by_side(tasks: Sequence[Callable[[], T]], streams: Sequence[torch.cuda.Stream]) -> list[T]:
    """In a graph, each task gets a branch of its own, so that small ones fill the GPU together."""
    if not (streams and torch.cuda.is_current_stream_capturing()):
        return [task() for task in tasks]
    main, results = torch.cuda.current_stream(), []
    for task, stream in zip(tasks, streams, strict=True):
        stream.wait_stream(main)
        with torch.cuda.stream(stream):
            results.append(task())
    for stream in streams:
        main.wait_stream(stream)
    return results
