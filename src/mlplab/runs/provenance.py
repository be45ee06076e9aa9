"""The code, packages and machine that a run came from. No environment variables, no remotes."""

import hashlib
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import psutil
from pydantic import BaseModel

from mlplab.text import printable

PACKAGES = ["mlplab", "torch", "torchvision", "pytorch-lightning", "hydra-core", "numpy", "numba"]


class Provenance(BaseModel, frozen=True):
    command: list[str]
    versions: dict[str, str]
    hardware: dict[str, str]
    # `mlplab`: a hash of its source. In a git checkout also `commit`.
    code: dict[str, str]

    def changes_since(self, earlier: "Provenance") -> list[str]:
        changes = []
        for kind in ("versions", "code", "hardware"):
            before, now = getattr(earlier, kind), getattr(self, kind)
            changes += [
                f"{kind}: {key} was {before.get(key, 'none')} and is now {now.get(key, 'none')}"
                for key in before | now
                if before.get(key) != now.get(key) and key != "diff"  # which only 0.2.0 stored
            ]
        return list(map(printable, changes))


def capture() -> Provenance:
    """Describe this process."""
    source = hashlib.sha256()
    for path in own_source_files():
        source.update(path.read_bytes())
    code = {"mlplab": source.hexdigest()}
    if commit := git("rev-parse", "--verify", "HEAD"):
        code["commit"] = commit.decode().strip()
    return Provenance(
        command=[Path(sys.argv[0]).name.replace("__main__.py", "mlplab"), *sys.argv[1:]],
        versions={"python": platform.python_version()} | {p: metadata.version(p) for p in PACKAGES},
        hardware=_hardware(),
        code=code,
    )


def own_source_files() -> list[Path]:
    return sorted(Path(__file__).parents[1].rglob("*.py"))


def git(*arguments: str) -> bytes:
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false"]
    try:
        return subprocess.run([*command, *arguments], capture_output=True, check=True).stdout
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
