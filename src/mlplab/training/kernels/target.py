"""What the kernels are compiled for."""

import json
import os
from functools import cache
from typing import Literal, NamedTuple

from llvmlite import binding

Precision = Literal["float32", "float64", "bfloat16"]
VARIABLE = "MLPLAB_KERNEL_TARGET"  # tells the compiler's process


class Target(NamedTuple):
    cpu: str
    features: str
    precision: Precision = "float32"  # bfloat16 is float32, with the products' operands rounded
    checked: bool = False  # an index out of bounds stops the process

    @classmethod
    def requested(cls) -> "Target":
        return cls(*json.loads(os.environ[VARIABLE]))

    @property
    def real(self) -> str:
        return "float64" if self.precision == "float64" else "float32"

    @property
    def tile_width(self) -> int:
        """Four rows of weights of this width fill half of the processor's vector registers.

        AVX-512 has 32 registers of 64 bytes. AVX2's 16 of 32 bytes hold as much as NEON's 32 of 16.
        """
        registers = 32 * 64 if self._has("avx512f") else 16 * 32
        return registers // 2 // 4 // (8 if self.real == "float64" else 4)

    @property
    def has_fma(self) -> bool:
        return self._has("fma") or binding.get_process_triple().startswith(("aarch64", "arm64"))

    def machine(self) -> binding.TargetMachine:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        target = binding.Target.from_triple(binding.get_process_triple())
        return target.create_target_machine(self.cpu, self.features, opt=2, jit=True)

    def _has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")


@cache
def this_machine(precision: Precision = "float32") -> Target:
    """Numba's own variables choose another instruction set, or switch bounds checks on."""
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system, and then goes by the CPU's name
        features = ""
    return Target(
        os.environ.get("NUMBA_CPU_NAME", binding.get_host_cpu_name()),
        os.environ.get("NUMBA_CPU_FEATURES", features),
        precision,
        checked=os.environ.get("NUMBA_BOUNDSCHECK") == "1",
    )
