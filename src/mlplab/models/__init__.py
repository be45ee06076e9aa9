"""Two implementations of one MLP, with interchangeable `state_dict`s."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "api": ["ApiMLP"],
        "builder": ["layer_shapes", "parse_hidden_sizes"],
        "scratch": ["ScratchMLP"],
    },
)
