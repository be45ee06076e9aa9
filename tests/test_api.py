import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf
from support import SMALL, outcome, result, wait_until

import mlplab as package
from mlplab import InputError, Results
from mlplab.app.python_overrides import override_lines

CPU = f"{SMALL} trainer=cpu watch=false"
OWN = "model._target_=own_code.Net"


def run_script(source, *arguments):
    Path("script.py").write_text(textwrap.dedent(source).replace("CPU", CPU))
    command = [sys.executable, "script.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return [line[2:] for line in done.stdout.splitlines() if line.startswith("> ")]


def test_every_spelling_trains_what_the_command_line_does(train):
    expected = outcome(train(f"{CPU} model.hidden_sizes=8x4"))
    settings = {"data": "spirals", "data.rows": 200, "trainer": "cpu", "trainer.max_epochs": 3}
    for overrides in (
        f"{CPU} 'model.hidden_sizes=[8, 4]'",
        [*CPU.split(), "model.hidden_sizes=8x4"],
        settings | {"watch": False, "model": {"hidden_sizes": (8, 4)}},
    ):
        found = package.train(overrides)
        assert outcome(found.folder) == expected
    assert len(list(Path("outputs").iterdir())) == 3
    assert found.trials == [found.best]
    assert (found.best.history, found.best.metrics) == (expected["history"], expected["metrics"])


def test_the_callers_torch_settings_neither_count_nor_change(train):
    expected, state = outcome(train(f"{CPU} engine=autograd")), torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            found = package.train(f"{CPU} engine=autograd")
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert outcome(found.folder) == expected
    assert torch.equal(torch.get_rng_state(), state)


def test_a_sweep_returns_its_trials_and_its_winner():
    settings = dict(line.split("=") for line in ["data=spirals", "trainer=cpu"])
    grid = {"optimizer.lr": np.array([1e-9, 0.1]), "seed": range(2), "trainer.max_epochs": 3}
    found = package.sweep(settings | grid)
    assert [tuple(t.swept.values()) for t in found.trials] == [
        (1e-9, 0),
        (1e-9, 1),
        (0.1, 0),
        (0.1, 1),
    ]
    assert found.winners == found.trials[2:]
    assert "optimizer.lr=0.1" in found.best.overrides
    top, _ = found.leaderboard
    mean = np.mean([trial.metrics["val/acc"] for trial in found.winners])
    assert (top["optimizer.lr"], top["n"], top["val/acc"]) == (0.1, 2, pytest.approx(mean))
    assert repr(found).startswith("Results('outputs/")
    assert f"{mean:.4f}" in repr(found)
    assert Results(found.folder).trials == found.trials
    assert (len(package.load(found).members), len(package.load(found.best).members)) == (2, 1)


@pytest.mark.parametrize(
    ("settings", "sweep", "lines"),
    [
        ({"a": [256, 128], "b": [], "c": None}, False, ["a=[256,128]", "b=[]", "c=null"]),
        (
            {"a": [64, [256, 128], []], "b": np.float64(1e-5)},
            True,
            ["a=64,[256,128],[]", "b=1e-05"],
        ),
        ({"a": Path("my (1), é.csv"), "b": "2020"}, False, ["a='my (1), é.csv'", "b='2020'"]),
        ({"a": "it's", "b": " x", "c": "x,y"}, True, [r"a='it\'s'", "b=' x'", "c='x,y'"]),
        ({"+a": [{"_target_": "m.C", "n": (1,)}]}, False, ["+a=[{_target_:m.C,n:[1]}]"]),
        (OmegaConf.create({"a": {"b": [1, "${c}"]}, "c": 2}), True, ["a.b=1,2", "c=2"]),
    ],
)
def test_values_in_a_dict_mean_themselves(settings, sweep, lines):
    assert override_lines(settings, sweep=sweep) == lines


@pytest.mark.parametrize(
    ("function", "overrides", "message"),
    [
        ("train", "model.activation=swish", "model.activation=swish"),
        ("train", "optimizer.lr=0.1,0.3", "to try each of these values"),
        ("train", "-m seed=0,1", "'-m' is not an override"),
        ("train", "data='xor", "No closing quotation"),
        ("train", {"seed": {1, 2}}, "cannot be a setting"),
        ("sweep", {"model.hidden_sizes": []}, r"\[\[\]\]"),
    ],
)
def test_bad_overrides_raise_before_anything_is_written(function, overrides, message):
    with pytest.raises(InputError, match=message):
        getattr(package, function)(overrides)
    assert not Path("outputs").exists()


def test_a_failed_run_raises_and_a_failed_trial_is_reported():
    own = f"{CPU} {OWN}"
    with pytest.raises(RuntimeError, match="out of order"):
        package.train(f"{own} +model.trouble=raise")
    bad, good = package.sweep(f"{own} +model.trouble=raise,null").trials
    assert (bad.status, bad.error, good.status) == (
        "failed",
        "ValueError: out of order",
        "finished",
    )


def test_a_script_needs_no_main_guard_whether_workers_fork_or_spawn():
    """Workers cannot be forked once the caller has traced a model and run autograd."""
    said = run_script("""
        import mlplab, torch
        from mlplab.sweeps.executors import pool
        print("> started", flush=True)
        forked = mlplab.sweep("CPU seed=0,1 engine=autograd")
        torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),))
        torch.ones(2, requires_grad=True).sum().backward()
        print(">", pool._can_fork())
        mlplab.train("CPU engine=autograd")
        spawned = mlplab.sweep("CPU seed=0,1 engine=autograd workers=1")
        print(">", *(trial.status for trial in spawned.trials))
        print(">", forked.best.history == spawned.best.history, __spec__)
    """)
    assert said == ["started", "False", "finished finished", "True None"]


def test_a_users_own_hydra_app_carries_on_undisturbed():
    source = """
        import os, hydra, mlplab
        from hydra.core.hydra_config import HydraConfig

        class Net(mlplab.models.ApiMLP):
            pass

        @hydra.main(config_path=None, version_base="1.1")
        def main(config):
            one = mlplab.train(f"CPU seed={config.seed} model._target_=__main__.Net")
            many = mlplab.sweep(f"CPU seed={config.seed} optimizer.lr=0.1,0.2")
            own = hydra.compose(overrides=["+x=1"])
            print(">", os.path.basename(os.getcwd()), HydraConfig.get().job.name, own,
                  one.best.config["seed"], len(many.trials))

        if __name__ == "__main__":
            main()
    """
    # With version_base 1.1, each job runs in a folder of its own.
    assert run_script(source, "-m", "+seed=5,6") == [
        "0 script {'x': 1} 5 2",
        "1 script {'x': 1} 6 2",
    ]


def test_a_notebook_can_train_sweep_interrupt_and_go_on(tmp_path, monkeypatch):
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import start_new_kernel

    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR":
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    kernel, client = start_new_kernel()

    def cell(code):
        shown = []
        reply = client.execute_interactive(code, output_hook=shown.append, timeout=120)["content"]
        assert reply["status"] == "ok", reply
        assert "stderr" not in [message["content"].get("name") for message in shown], shown
        return [
            m["content"]["data"]["text/plain"] for m in shown if m["msg_type"] == "execute_result"
        ]

    try:
        [single] = cell(f"import mlplab; mlplab.train('{CPU}')")
        assert single.startswith("Results(")
        endless = f"{CPU} seed=0,1 trainer.max_epochs=100000 save_seconds=0 hydra.sweep.dir=long"
        client.execute(f"mlplab.sweep('{endless}')", stop_on_error=False)
        wait_until(Path("long/1/result.json").exists)
        kernel.interrupt_kernel()
        reply = client.get_shell_msg(timeout=60)["content"]
        assert reply["ename"] == "KeyboardInterrupt"
        assert "mlplab resume long" in reply["evalue"]
        assert result("long/1")["status"] == "interrupted"
        assert cell(f"[t.status for t in mlplab.sweep('{CPU} seed=0,1').trials]") == [
            "['finished', 'finished']"
        ]
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
