"""Thousands of small trials, and many seeds, with 1,024 file descriptors. See docs/speed.md."""

import contextlib
import resource
import threading

import psutil
from timing import run_mlplab

SPIRALS = ["data=spirals", "trainer.max_epochs=10", "model.activation=relu,tanh,sigmoid,gelu"]
SPIRALS += ["model.hidden_sizes=range(4,104,4)"]
CASES = {
    "1,000 trials": [*SPIRALS, "optimizer.lr=range(0.05,0.55,0.05)"],
    "10,000 trials": [*SPIRALS, "optimizer.lr=range(0.005,0.505,0.005)"],
    "1 seed, 1,000 epochs": ["data=spirals", "trainer.max_epochs=1000", "watch=false"],
    "10 seeds, 1,000 epochs": ["data=spirals", "trainer.max_epochs=1000", "seed=range(0,10)"],
    "1 seed, Fashion-MNIST": ["model.hidden_sizes=32", "watch=false"],
    "10 seeds, Fashion-MNIST": ["model.hidden_sizes=32", "seed=range(0,10)"],
}


def watch_memory(samples: list[int], done: threading.Event) -> None:
    """Proportional set size, so that pages which workers share with their parent count once."""
    while not done.wait(0.25):
        with contextlib.suppress(psutil.Error):
            family = psutil.Process().children(recursive=True)
            samples.append(sum(process.memory_full_info().pss for process in family))


resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
for name, overrides in CASES.items():
    samples, done = [0], threading.Event()
    threading.Thread(target=watch_memory, args=(samples, done), daemon=True).start()
    seconds = run_mlplab(overrides).seconds
    done.set()
    print(f"{name:24}{seconds:6.1f} s  {max(samples) / 2**30:.2f} GiB", flush=True)
