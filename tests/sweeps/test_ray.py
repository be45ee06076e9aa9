"""Real Ray, in namespaces of its own: only loopback, and no process outlives the test."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import sweep_outcome

pytest.importorskip("ray")
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
]
SWEEP = (
    "-m data=spirals trainer.max_epochs=40 model.hidden_sizes=8,16x16 optimizer=sgd,adamw seed=0,1"
)


@pytest.mark.parametrize(
    ("mode", "settings"), [("local", "search=halving workers=1"), ("cluster", "search=grid")]
)
def test_results_equal_the_local_ones_even_if_a_node_dies(train, mode, settings):
    if (
        sys.platform != "linux"
        or subprocess.run([*ISOLATED, "ip", "link"], capture_output=True).returncode
    ):
        pytest.skip("needs unshare and ip, to keep Ray off the network")
    arguments = f"{SWEEP} {settings}"
    script = [sys.executable, Path(__file__).with_name("ray_nodes.py"), mode]
    done = subprocess.run(
        [*ISOLATED, *script, "trainer=cpu", *arguments.split()],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 workers" in done.stdout or mode == "local"
    assert sweep_outcome("ray") == sweep_outcome(train(arguments))


def test_a_wrong_address_is_refused_at_once(mlplab, tmp_path):
    error = mlplab(
        f"train {SWEEP} hydra/launcher=stacked_ray hydra.launcher.address=nowhere", status=2
    ).err
    assert "HOST:PORT" in error
    assert not any(tmp_path.iterdir())
