"""The compiler's process: it writes the kernels to standard output, as one object file.

Numba only translates each function. LLVM then optimises them once, all together.
"""

import sys

import numba
from llvmlite import binding

from mlplab.training.kernels.language import TARGET, argument_types
from mlplab.training.kernels.steps import run_block
from mlplab.training.kernels.team import GIVE_WAY


def build() -> bytes:
    entry = numba.cfunc(numba.void(*argument_types(run_block)), error_model="numpy", _nrt=False)
    compiled = entry(run_block)
    module = binding.parse_assembly(compiled.inspect_llvm())
    for value in [*module.functions, *module.global_variables]:
        if value.name == compiled.native_name:
            value.name = "run_block"
        elif not value.is_declaration:
            value.linkage = "internal"
    machine = TARGET.machine()
    options = binding.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = False
    builder = binding.create_pass_builder(machine, options)
    passes = builder.getModulePassManager()
    # No kernel raises, and these prove it. Numba's code for exceptions, which needs Numba, goes.
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, builder)
    needed = {function.name for function in module.functions if function.is_declaration}
    if foreign := [name for name in needed - {GIVE_WAY} if not name.startswith("llvm.")]:
        raise RuntimeError(f"The kernels must stand alone, and they call {', '.join(foreign)}")
    return machine.emit_object(module)


if __name__ == "__main__":
    sys.stdout.buffer.write(build())
