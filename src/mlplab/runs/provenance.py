"""The code, packages and machine that a run came from. No environment variables, no remotes."""

import hashlib
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import psutil
from pydantic import BaseModel

PACKAGES = ["mlplab", "torch", "torchvision", "pytorch-lightning", "hydra-core", "numpy", "numba"]


class Provenance(BaseModel, frozen=True):
    command: list[str]
    versions: dict[str, str]
    hardware: dict[str, str]
    # `mlplab`: a hash of its source. In a git checkout also `commit`, and a hash of any `diff`.
    code: dict[str, str]

    def changes_since(self, earlier: "Provenance") -> list[str]:
        changes = []
        for kind in ("versions", "code", "hardware"):
            before, now = getattr(earlier, kind), getattr(self, kind)
            changes += [
                f"{kind}: {key} was {before.get(key, 'none')} and is now {now.get(key, 'none')}"
                for key in before | now
                if before.get(key) != now.get(key)
            ]
        return changes


def capture() -> tuple[Provenance, bytes]:
    """Describe this process. Also returns the working directory's uncommitted git diff."""
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source.update(path.read_bytes())
    code = {"mlplab": source.hexdigest()}
    diff = b""
    if commit := _git("rev-parse", "--verify", "HEAD"):
        code["commit"] = commit.decode().strip()
        if diff := _git("diff", "HEAD", "--binary", "--no-color", "--no-ext-diff", "--no-textconv"):
            code["diff"] = hashlib.sha256(diff).hexdigest()
    provenance = Provenance(
        command=[Path(sys.argv[0]).name.replace("__main__.py", "mlplab"), *sys.argv[1:]],
        versions={"python": platform.python_version()} | {p: metadata.version(p) for p in PACKAGES},
        hardware=_hardware(),
        code=code,
    )
    return provenance, diff


def _git(*arguments: str) -> bytes:
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        return subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):  # no git, or not a checkout
        return b""


def _hardware() -> dict[str, str]:
    import torch

    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    hardware = {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": next(names, None) or platform.processor(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": str(psutil.cpu_count()),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
    }
    if torch.cuda.is_available():
        hardware["gpu"] = torch.cuda.get_device_name()
    return hardware
