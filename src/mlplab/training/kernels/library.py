"""The compiled kernels: built once for each machine, stored, and loaded without importing Numba.

Numba's own cache misses a change to a function in another file, and takes half a second to open.
"""

import contextlib
import ctypes
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path

import platformdirs
from filelock import FileLock
from llvmlite import binding

from mlplab import portable
from mlplab.models import activations, layers
from mlplab.runs.files import write_atomically
from mlplab.terminal import make_console
from mlplab.training.kernels.plan import Packed
from mlplab.training.kernels.target import VARIABLE, Target

_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_SOURCES += [Path(str(module.__file__)) for module in (portable, activations, layers)]  # constants
_engines: list[binding.ExecutionEngine] = []  # each owns the memory that its code is in


@cache
def load_kernels(target: Target) -> Callable[[Packed, Packed], None]:
    """`steps.run_block`. Python's lock is released while it runs."""
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target.machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(_stored_or_compiled(target)))
    engine.finalize_object()
    _engines.append(engine)
    kind = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
    run_block = kind(engine.get_function_address("run_block"))
    return lambda block, team: run_block(block.ctypes.data, team.ctypes.data)


def stored_at(target: Target) -> Path:
    """The name is a hash of all that the code depends on, so a stale file is never opened."""
    versions = [metadata.version(package) for package in ("numba", "llvmlite")]
    digest = hashlib.sha256(repr([target, binding.get_process_triple(), versions]).encode())
    for source in _SOURCES:
        digest.update(source.read_bytes())
    folder = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir()
    return Path(folder, "mlplab", "kernels", f"{digest.hexdigest()[:32]}.o")


def _stored_or_compiled(target: Target) -> bytes:
    path = stored_at(target)
    if code := _read(path):
        return code
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(path.with_suffix(".lock")).acquire()
    except OSError:
        return _compile(target, f"Set NUMBA_CACHE_DIR to keep them: {path.parent} is not writable.")
    with held:  # of two first runs at once, the second waits here and then finds the file
        if not (code := _read(path)):
            code = _compile(target, "This happens once.")
            with contextlib.suppress(OSError):  # a full disk only costs the next run time
                write_atomically(path, hashlib.sha256(code).digest() + code)
    return code


def _read(path: Path) -> bytes | None:
    """None if the file is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, code = content[:32], content[32:]
    return code if hashlib.sha256(code).digest() == checksum else None


def _compile(target: Target, note: str) -> bytes:
    make_console(stderr=True).print(
        f"Compiling the {target.precision} kernels for this CPU. {note}"
    )
    # The user's own Numba settings are for their own code.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment |= {"NUMBA_OPT": "0", VARIABLE: json.dumps(target)}
    environment |= {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-m", f"{__package__}.build"]
    done = subprocess.run(command, env=environment, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"The kernels did not compile:\n{done.stderr.decode(errors='replace')}")
    return done.stdout
