"""Import Lightning in a tenth of the usual time, for processes that run only mlplab's own code.

Lightning imports torchmetrics, which imports SciPy, Matplotlib and torchvision wherever they are
installed, and it imports `torch._dynamo` to cooperate with `torch.compile`, and Triton to count
FLOPs. That takes longer than many runs train for. All of them can still be imported afterwards.
"""

import sys
from importlib import import_module, metadata
from types import ModuleType
from typing import Any

_UNUSED = ["scipy", "matplotlib", "torchvision"]
_DYNAMO, _FLOPS = "torch._dynamo", "torch.utils.flop_counter"

# Set by the command line. In a user's own process, their Lightning must be the ordinary one.
allowed = False
was_quick = False


class _IfDynamoIsLoaded(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return _DYNAMO in sys.modules and isinstance(instance, sys.modules[_DYNAMO].OptimizedModule)


def import_lightning_quickly() -> None:
    global was_quick
    import torch  # noqa: F401
    from lightning_utilities.core import imports

    if not allowed or "pytorch_lightning" in sys.modules or _DYNAMO in sys.modules:
        return

    def version(package: str) -> str:
        if package in _UNUSED:
            raise metadata.PackageNotFoundError(package)
        return metadata.version(package)

    dynamo: Any = ModuleType(_DYNAMO)
    dynamo.OptimizedModule = _IfDynamoIsLoaded("OptimizedModule", (), {})
    dynamo.disable = lambda function, *_, **__: function
    flops: Any = ModuleType(_FLOPS)
    flops.FlopCounterMode = lambda *args, **kw: import_module(_FLOPS).FlopCounterMode(*args, **kw)
    stand_ins: dict[str, Any] = dict.fromkeys(_UNUSED)  # None hides a module
    stand_ins |= {_DYNAMO: dynamo, _FLOPS: flops}
    loaded = {name: sys.modules[name] for name in stand_ins if name in sys.modules}
    sys.modules.update(stand_ins)
    imports._version = version  # type: ignore[assignment]
    try:
        import_module("pytorch_lightning")
        was_quick = True
    except (AttributeError, ImportError):
        # A release that needs more of them. Forget it, and it will be imported the slow way.
        for name in list(sys.modules):
            if name.partition(".")[0] in ("pytorch_lightning", "lightning_fabric", "torchmetrics"):
                del sys.modules[name]
    finally:
        imports._version = metadata.version
        imports.package_available.cache_clear()
        imports.module_available.cache_clear()
        for name in stand_ins:
            del sys.modules[name]
        sys.modules.update(loaded)
