"""Run by test_ray.py inside a network namespace: `ray_nodes.py local|cluster MLPLAB-ARGUMENTS`."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent
mode, *arguments = sys.argv[1:]
command = [BIN / "mlplab", "train", *arguments, "hydra/launcher=stacked_ray", "hydra.sweep.dir=ray"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def start_node(*options):
    """A node whose view of this folder is empty, so that it shares no files with the driver."""
    hidden = f'mount -t tmpfs none "{Path.cwd()}" && cd / && exec "$@"'
    ray = [BIN / "ray", "start", "--block", "--num-cpus=1", "--disable-usage-stats", *options]
    ray += ["--node-ip-address=127.0.0.2"]  # Ray would swap 127.0.0.1 for an outward address
    node = subprocess.Popen(["unshare", "--mount", "sh", "-c", hidden, "sh", *ray])
    family = psutil.Process(node.pid)
    wait_until(lambda: any(child.name() == "raylet" for child in family.children()))
    return family


def nothing_is_left():
    """This script is its namespace's init, so ended orphans stay listed until it collects them."""
    with contextlib.suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
    return len(psutil.pids()) == 1


def training(node):
    return [
        child for child in node.children(recursive=True) if "train_copies" in str(child.cmdline())
    ]


subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
if mode == "local":
    driver = subprocess.Popen(command)
    wait_until(lambda: driver.poll() is not None or list(Path("ray").glob("*/result.json")))
    listening = {c.laddr.ip for c in psutil.net_connections() if c.status == "LISTEN"}
    assert listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}, listening
    status = driver.wait()
    wait_until(nothing_is_left)
    sys.exit(status)

os.environ |= {"RAY_USAGE_STATS_ENABLED": "0"}
os.environ |= {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "1000"}
with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as session:
    start_node("--head", "--port=6399", "--include-dashboard=false", f"--temp-dir={session}")
    second = start_node("--address=127.0.0.2:6399")
    driver = subprocess.Popen([*command, "hydra.launcher.address=127.0.0.2:6399"])
    wait_until(lambda: training(second))
    for process in [second, *second.children(recursive=True)]:
        process.send_signal(signal.SIGKILL)
    status = driver.wait()
sys.exit(status)
