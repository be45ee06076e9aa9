"""Fast, reproducible sweeps over multilayer perceptrons."""

import lazy_loader

# Lazy, so that commands which need no torch start at once.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submodules=["data", "models"],
    submod_attrs={
        "analysis.results": ["Results", "TrialResult"],
        "api": ["sweep", "train"],
        "errors": ["InputError"],
        "inference.predictor": ["load"],
        "training.engines.autograd": ["AutogradModule"],
    },
)
